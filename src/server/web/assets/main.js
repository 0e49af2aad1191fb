import { Api } from "./api.js";
import { Composer } from "./composer.js";
import { Connection } from "./connection.js";
import { Conversation } from "./conversation.js";
import { byId } from "./dom.js";
import { count } from "./format.js";
import { monitor } from "./monitor.js";
import { Settings } from "./settings.js";
import { Transcript } from "./transcript.js";
import { showView } from "./views.js";

const WORDING = {
  chat: { title: "Start a conversation", text: "", placeholder: "Write a message" },
  completion: {
    title: "Continue a text",
    text: "This model has no chat template, so it continues each text on its own.",
    placeholder: "Write the start of a text",
  },
  pooling: {
    title: "This model does not chat",
    text: "It embeds, classifies or scores texts through the API. The charts show its traffic.",
    placeholder: null,
  },
  unknown: { title: "tokenmill", text: "", placeholder: "Write a message" },
};

const api = new Api();
const connection = new Connection(api);
const conversation = new Conversation(api);
const settings = new Settings(byId("settings"));
const transcript = new Transcript({
  list: byId("transcript"),
  scroller: byId("scroller"),
  onRetry: () => {
    if (start((options) => conversation.askAgain(options))) composer.focus();
  },
});
const composer = new Composer({
  onSend: (prompt) => start((options) => conversation.ask(prompt, options)),
  onStop: () => conversation.stop(),
  onClear: () => conversation.clear(),
});

const canSend = () => ["chat", "completion"].includes(connection.task) && !conversation.isBusy;

/** Calls `ask` with the present settings if it can, and returns whether it did. */
function start(ask) {
  if (!canSend()) return false;
  if (!settings.isValid) {
    showView("settings");
    settings.pointOutMistake();
    return false;
  }
  const { task, model, contextLength } = connection;
  ask({ task, model, contextLength, system: settings.system, sampling: settings.sampling });
  return true;
}

function render() {
  const { task, contextLength } = connection;
  const { turns, isBusy } = conversation;
  const { title, text, placeholder } = WORDING[task ?? "unknown"];
  const context = task ? `The context holds ${count(contextLength)} tokens.` : "";
  byId("welcome").hidden = turns.length > 0;
  byId("welcome-title").textContent = title;
  byId("welcome-text").textContent = `${text} ${context}`;
  transcript.show(turns);
  composer.show({ placeholder, canSend: canSend(), canClear: turns.length > 0, isBusy });
  settings.allowSystemPrompt(task === "chat" || task === null);
}

let frame = 0;

/** A fast model sends many tokens for each frame of the screen. */
function renderSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(render);
}

connection.addEventListener("change", renderSoon);
conversation.addEventListener("change", renderSoon);
render();
composer.focus();
connection.refresh();
monitor(api, byId("charts"), (isOnline) => connection.setOnline(isOnline));
