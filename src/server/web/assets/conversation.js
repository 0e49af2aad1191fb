import { Stored } from "./storage.js";
import { addChunk, newTurn, requestFor } from "./turn.js";

/** The turns so far, which outlive a reload. It sends a "change" event whenever they change. */
export class Conversation extends EventTarget {
  #api;
  #stored = new Stored("sessionStorage", "turns");
  #running = null;
  turns = this.#stored.load([]);

  constructor(api) {
    super();
    this.#api = api;
    for (const turn of this.turns) turn.ending ??= "stopped";
    window.addEventListener("pagehide", () => this.#stored.save(this.turns));
  }

  get isBusy() {
    return this.#running !== null;
  }

  /** `options` are those of requestFor. A failure becomes part of the turn. */
  async ask(prompt, options) {
    const turn = newTurn(prompt);
    this.turns.push(turn);
    const { path, body } = requestFor(this.turns, options);
    this.#running = new AbortController();
    const { signal } = this.#running;
    const start = performance.now();
    this.#changed();
    try {
      for await (const chunk of this.#api.stream(path, body, signal)) {
        addChunk(turn, chunk, (performance.now() - start) / 1000);
        this.#changed();
      }
    } catch (error) {
      turn.ending = signal.aborted ? "stopped" : "error";
      if (!signal.aborted) turn.error = error.message;
    }
    this.#running = null;
    this.#stored.save(this.turns);
    this.#changed();
  }

  askAgain(options) {
    return this.ask(this.turns.pop().prompt, options);
  }

  /** Closes the connection, which ends the request on the server too. */
  stop() {
    this.#running?.abort();
  }

  clear() {
    this.stop();
    this.turns = [];
    this.#stored.save(this.turns);
    this.#changed();
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}
