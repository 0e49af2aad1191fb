import { Stored } from "./storage.js";

/** The form with the system prompt and the sampling fields, which are named as in the API. */
export class Settings {
  #form;

  constructor(form) {
    this.#form = form;
    const stored = new Stored("localStorage", "settings");
    const saved = stored.load({});
    for (const field of form.querySelectorAll("[name]")) field.value = saved[field.name] ?? "";
    form.addEventListener("input", () => stored.save(Object.fromEntries(new FormData(form))));
    form.addEventListener("reset", () => stored.save({}));
    form.addEventListener("submit", (event) => event.preventDefault());
  }

  get system() {
    return this.#form.elements.system.value.trim();
  }

  /** An empty field is left out, so that the model's own default holds. */
  get sampling() {
    const filled = [...this.#form.querySelectorAll("input")].filter((field) => field.value !== "");
    return Object.fromEntries(filled.map((field) => [field.name, field.valueAsNumber]));
  }

  get isValid() {
    return this.#form.checkValidity();
  }

  pointOutMistake() {
    this.#form.reportValidity();
  }

  allowSystemPrompt(isAllowed) {
    this.#form.elements.system.disabled = !isAllowed;
  }
}
