"""The web page as its tests use it, and what their model says."""

import shutil

from playwright.sync_api import expect

expect.set_options(timeout=60_000)

NO_BACKGROUND_TRAFFIC = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--disable-gpu", "--no-first-run", "--no-proxy-server"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
END = "<|im_end|>"
POISON = " and then"  # The logits after it are NaN.
MARKUP = ["<img src=x onerror=alert(1)>", "\n<script>alert(2)</script>", " **&amp;** " + "w" * 200]
SCRIPTS = {
    "Greet": ["Good", " evening", " 🦉", END],
    "Ponder": ["<think>", "<b>Hm</b>", "</think>", "Done", END],
    "<i>Mark up</i>": [*MARKUP, END],
    "Ramble": ["on ", "and ", "on "],
    "Fail": ["Well", POISON],
}


def launch_chromium(playwright):
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH: run scripts/test"
    return playwright.chromium.launch(executable_path=chromium, args=NO_BACKGROUND_TRAFFIC)


class ChatPage:
    def __init__(self, tab, origin, path):
        self.tab = tab
        self.faults = []  # Exceptions, breaches of the security policy and requests to elsewhere.
        self.sent = []  # The bodies of its POST requests.
        self._origin = origin
        tab.on("pageerror", lambda error: self.faults.append(error.message))
        tab.on("console", self._note_message)
        tab.on("request", self._note_request)
        tab.goto(origin + path)
        self.box = tab.get_by_label("Message")
        self.turns = tab.get_by_role("article")
        self.last = self.turns.last
        self.reply = self.last.locator(".reply")
        self.timings = self.last.get_by_label("Timings")

    def button(self, name):
        return self.tab.get_by_role("button", name=name, exact=True)

    def field(self, label):
        return self.tab.get_by_label(label)

    def reading(self, label):
        """The figure beside a chart's line."""
        return self.tab.locator(f"dt:text-is('{label}') + dd")

    def send(self, text):
        expect(self.button("Send")).to_be_enabled()
        earlier = self.turns.count()
        self.box.fill(text)
        self.box.press("Enter")
        expect(self.turns).to_have_count(earlier + 1)

    def ask(self, text):
        self.send(text)
        expect(self.last).to_have_attribute("aria-busy", "false")
        expect(self.button("Send")).to_be_visible()

    def _note_message(self, message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _note_request(self, request):
        if not request.url.startswith(f"{self._origin}/"):
            self.faults.append(request.url)
        if request.method == "POST":
            self.sent.append(request.post_data_json)
