"""Remakes docs/web-page.png from a server on SmolLM2: python tests/web/screenshot.py URL"""

import io
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parent.parent))

from harness import ROOT
from web.chat_page import ChatPage, launch_chromium

QUESTIONS = [
    "In two sentences, how does a windmill grind grain?",
    "Write a Python function that turns miles into kilometres.",
]

with sync_playwright() as playwright:
    browser = launch_chromium(playwright)
    tab = browser.new_page(viewport={"width": 1280, "height": 800}, device_scale_factor=1.5)
    page = ChatPage(tab, sys.argv[1], "/")
    page.field("Temperature").fill("0")
    page.field("Max tokens").fill("256")
    tab.wait_for_timeout(3000)
    for question in QUESTIONS:
        page.ask(question)
        tab.wait_for_timeout(2000)
    picture = Image.open(io.BytesIO(tab.screenshot())).convert("RGB")
    picture.quantize(255, Image.Quantize.FASTOCTREE).save(ROOT / "docs/web-page.png", optimize=True)
