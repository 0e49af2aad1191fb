import { byId } from "./dom.js";

/** The box for a message, with its buttons and keys. `onSend` returns whether it took the text. */
export class Composer {
  #prompt = byId("prompt");
  #send = byId("send");
  #stop = byId("stop");
  #clear = byId("clear");

  constructor({ onSend, onStop, onClear }) {
    const form = byId("composer");
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (!this.#prompt.value.trim() || !onSend(this.#prompt.value)) return;
      this.#prompt.value = "";
      this.#fitHeight();
      this.focus();
    });
    this.#prompt.addEventListener("input", () => this.#fitHeight());
    this.#prompt.addEventListener("keydown", (event) => {
      // An input method takes Enter to choose a word.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    });
    document.addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !event.isComposing) onStop();
    });
    this.#stop.addEventListener("click", onStop);
    this.#clear.addEventListener("click", () => {
      onClear();
      this.focus();
    });
  }

  /** `placeholder` is null for a model that takes no text. */
  show({ placeholder, canSend, canClear, isBusy }) {
    if (!isBusy && document.activeElement === this.#stop) this.focus();
    this.#prompt.disabled = placeholder === null;
    this.#prompt.placeholder = placeholder ?? "";
    this.#send.disabled = !canSend;
    this.#send.hidden = isBusy;
    this.#stop.hidden = !isBusy;
    this.#clear.disabled = !canClear;
  }

  /** Not on a touch screen, where the keyboard would cover the reply. */
  focus() {
    if (!matchMedia("(pointer: coarse)").matches) this.#prompt.focus();
  }

  #fitHeight() {
    this.#prompt.style.height = "auto";
    this.#prompt.style.height = `${this.#prompt.scrollHeight}px`;
  }
}
