import { KeyError } from "./api.js";
import { byId } from "./dom.js";
import { Stored } from "./storage.js";
import { showView } from "./views.js";

/** The API key, the choice of model and the state of the server. It sends "change" events. */
export class Connection extends EventTarget {
  #api;
  #picker = byId("model");
  #key = byId("key");
  #storedKey = new Stored("sessionStorage", "key");
  #storedModel = new Stored("sessionStorage", "model");
  #refreshes = 0;
  #isOnline = true;
  #needsRetry = false;

  /** "chat", "completion" or "pooling". Null until the server has answered. */
  task = null;
  contextLength = 0;

  constructor(api) {
    super();
    this.#api = api;
    this.#key.value = this.#storedKey.load("");
    this.#key.addEventListener("change", () => this.refresh());
    byId("access").addEventListener("submit", async (event) => {
      event.preventDefault();
      await this.refresh();
      if (this.task) showView("chat");
    });
    byId("enter-key").addEventListener("click", () => {
      showView("settings");
      this.#key.select();
      this.#key.focus();
    });
    this.#picker.addEventListener("change", () => this.#storedModel.save(this.model));
    // Adapters come and go while the server runs.
    window.addEventListener("focus", () => this.refresh());
  }

  get model() {
    return this.#picker.value;
  }

  /** Asks the server what it serves. */
  async refresh() {
    this.#api.key = this.#key.value.trim();
    this.#storedKey.save(this.#api.key);
    const ticket = ++this.#refreshes;
    try {
      const paths = ["v1/models", "web/model"];
      const [models, { task }] = await Promise.all(paths.map((path) => this.#api.json(path)));
      if (ticket !== this.#refreshes) return;
      this.#offer(models.data.map((model) => model.id));
      this.contextLength = models.data[0].max_model_len;
      this.#report(task, null);
    } catch (error) {
      if (ticket === this.#refreshes) this.#report(null, error);
    }
  }

  /** A server that is back may have another model or key. */
  setOnline(isOnline) {
    const status = byId("status");
    if (status.dataset.online !== String(isOnline)) {
      status.dataset.online = isOnline;
      status.textContent = isOnline ? "Online" : "Unreachable";
    }
    if (isOnline && (!this.#isOnline || this.#needsRetry)) this.refresh();
    this.#isOnline = isOnline;
  }

  #offer(names) {
    const chosen = this.#storedModel.load(null);
    const options = names.map((name) => new Option(name, name, false, name === chosen));
    const offered = [...this.#picker.options].map((option) => option.value);
    // Replacing them would close a list that is open.
    if (offered.join("\n") !== names.join("\n")) this.#picker.replaceChildren(...options);
    this.#picker.disabled = false;
  }

  #report(task, error) {
    const isAboutKey = error instanceof KeyError;
    this.task = task;
    this.#needsRetry = error !== null && !isAboutKey;
    this.#key.setAttribute("aria-invalid", isAboutKey && this.#api.key !== "");
    byId("key-problem").textContent = isAboutKey ? error.message : "";
    byId("problem").hidden = error === null;
    byId("problem-text").textContent = error?.message ?? "";
    byId("enter-key").hidden = !isAboutKey;
    this.dispatchEvent(new Event("change"));
  }
}
