import { fromTemplate, showText } from "./dom.js";
import { count, duration, tokenRate } from "./format.js";

const ENDINGS = {
  stopped: "Stopped",
  length: "Cut off at the token limit",
  abort: "Ended by the server",
};
const NEAR_END_PIXELS = 48;

/** Shows the turns of a conversation, always as text. */
export class Transcript {
  #list;
  #scroller;
  #onRetry;
  #shown = [];

  constructor({ list, scroller, onRetry }) {
    this.#list = list;
    this.#scroller = scroller;
    this.#onRetry = onRetry;
  }

  /** Follows a growing reply, unless the reader has scrolled away from it. */
  show(turns) {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    const wasAtEnd = scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS;
    const elements = this.#list.children;
    const shown = elements.length;
    while (elements.length > turns.length) this.#list.lastElementChild.remove();
    for (const [index, turn] of turns.entries()) {
      // Of those shown, only the last can have grown, but any may have been replaced.
      if (index < shown - 1 && turn === this.#shown[index]) continue;
      fill(elements[index] ?? this.#append(), turn);
    }
    this.#shown = [...turns];
    if (wasAtEnd || turns.length > shown) this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  #append() {
    const element = fromTemplate("turn-template");
    element.querySelector("button").addEventListener("click", this.#onRetry);
    return this.#list.appendChild(element);
  }
}

function fill(element, turn) {
  const part = (selector) => element.querySelector(selector);
  element.setAttribute("aria-busy", turn.ending === null);
  showText(part(".prompt"), turn.prompt);
  showText(part(".reasoning p"), turn.reasoning.trimStart());
  part(".reasoning").hidden = !turn.reasoning.trim();
  showText(part(".reply"), turn.reply.replace(/^\n+/, ""));
  showText(part(".error p"), turn.error);
  part(".error").hidden = !turn.error;
  part(".timings").replaceChildren(...timings(turn).map(listItem));
}

function timings({ first, usage, elapsed, ending }) {
  const facts = [];
  if (first) {
    facts.push(`First token ${duration(first.elapsed)}`);
    const laterTokens = usage.completion_tokens - first.tokens;
    const laterTime = elapsed - first.elapsed;
    if (laterTokens > 0 && laterTime > 0) facts.push(tokenRate(laterTokens / laterTime));
    facts.push(`${count(usage.prompt_tokens)} in, ${count(usage.completion_tokens)} out`);
    facts.push(`Total ${duration(elapsed)}`);
  }
  if (ending in ENDINGS) facts.push(ENDINGS[ending]);
  return facts;
}

const listItem = (textContent) => Object.assign(document.createElement("li"), { textContent });
