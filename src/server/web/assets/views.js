const buttons = document.querySelectorAll(".views button");

/** Chooses what a narrow screen shows: "chat", "settings" or "metrics". A wide one shows all. */
export function showView(name) {
  document.body.dataset.view = name;
  for (const button of buttons) button.setAttribute("aria-pressed", button.value === name);
}

for (const button of buttons) button.addEventListener("click", () => showView(button.value));
