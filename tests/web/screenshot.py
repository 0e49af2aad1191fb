"""Remakes docs/web-page.png from a server on SmolLM2: python tests/web/screenshot.py URL"""

import io
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parent.parent))

from harness import ROOT
from web.chat_page import ChatPage, launch_chromium

# The first ones only fill the charts.
EARLIER = ["Tell a story about a miller.", "How is bread made?", "Why does the wind blow?"] * 2
QUESTIONS = ["What is a windmill? Answer in two sentences.", "List three kinds of flour."]

with sync_playwright() as playwright:
    browser = launch_chromium(playwright)
    tab = browser.new_page(viewport={"width": 1280, "height": 800}, device_scale_factor=1.5)
    page = ChatPage(tab, sys.argv[1], "/")
    page.field("Temperature").fill("0")
    page.field("Max tokens").fill("200")
    for question in EARLIER:
        page.ask(question)
        page.button("New chat").click()
        tab.wait_for_timeout(3000)
    for question in QUESTIONS:
        tab.wait_for_timeout(2000)
        page.ask(question)
    tab.mouse.move(0, 0)
    picture = Image.open(io.BytesIO(tab.screenshot())).convert("RGB")
    picture.quantize(255, Image.Quantize.FASTOCTREE).save(ROOT / "docs/web-page.png", optimize=True)
