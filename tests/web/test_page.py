"""Uses the web page in Chromium, against real servers."""

import json
import re

import pytest
from playwright.sync_api import Error, expect

from harness import ROOT, TINY_LLAMA, wait_until
from web.chat_page import MARKUP

GREETING = "Good evening 🦉"
PHONE = {"viewport": {"width": 320, "height": 640}, "is_mobile": True, "has_touch": True}


def is_idle(server):
    return server.http.get("/load").json()["server_load"] == 0


def roles_and_texts(body):
    return [(message["role"], message["content"]) for message in body["messages"]]


def test_a_conversation_is_timed_and_lasts_until_it_is_cleared(page):
    page.ask("Greet")
    expect(page.reply).to_have_text(GREETING)
    expect(page.timings).to_contain_text(re.compile(r"First token [\d.,]+ m?s.*1 in, 4 outTotal"))
    assert page.sent[0].keys() == {"model", "messages", "stream", "stream_options"}

    page.tab.reload()
    page.ask("Ponder")
    expect(page.reply).to_have_text("Done")
    page.last.get_by_text("Reasoning").click()
    expect(page.last.get_by_text("<b>Hm</b>")).to_be_visible()
    history = [("user", "Greet"), ("assistant", GREETING), ("user", "Ponder")]
    assert roles_and_texts(page.sent[1]) == history

    page.button("New chat").click()
    expect(page.turns).to_have_count(0)
    page.ask("Greet")
    assert roles_and_texts(page.sent[2]) == [("user", "Greet")]


def test_markup_is_shown_as_text(page):
    page.ask("<i>Mark up</i>")
    assert page.reply.text_content() == "".join(MARKUP)
    expect(page.last.locator(".prompt")).to_have_text("<i>Mark up</i>")
    expect(page.last.locator("p *")).to_have_count(0)
    with pytest.raises(Error, match="TrustedHTML"):
        page.reply.evaluate("reply => { reply.innerHTML = reply.textContent }")
    wait_until(lambda: page.tab.title() and page.faults, "the browser's report")
    page.faults.clear()


def test_settings_reach_the_server_and_outlive_a_reload(page):
    values = {"Temperature": 0, "Top p": 0.5, "Top k": 3, "Repetition penalty": 1.1, "Seed": 0}
    for label, value in (values | {"Max tokens": 2, "System prompt": "Be brief."}).items():
        page.field(label).fill(str(value))
    page.field("Model").select_option("second")
    page.tab.reload()
    page.ask("Greet")
    expect(page.reply).to_have_text("Good evening")
    expect(page.timings).to_contain_text("Cut off at the token limit")
    [body] = page.sent
    names = ["temperature", "top_p", "top_k", "repetition_penalty", "seed"]
    assert [body[name] for name in names] == list(values.values())
    assert (body["model"], roles_and_texts(body)[0]) == ("second", ("system", "Be brief."))

    page.button("Reset to defaults").click()
    page.tab.reload()
    expect(page.field("Max tokens")).to_have_value("")


def test_stopping_keeps_the_text_and_frees_the_server_as_the_charts_show(page, server):
    expect(page.reading("Output")).to_have_text("0 tokens/s")
    page.send("Ramble")
    expect(page.reading("Running")).to_have_text("1")
    expect(page.reading("Output")).to_have_text(re.compile(r"^[1-9].* tokens/s"))
    expect(page.reading("In use")).to_have_text(re.compile(r"[1-9].*%"))
    for label in ["First token", "Between tokens"]:
        expect(page.reading(label)).to_have_text(re.compile(r"\d m?s"))
    line = page.tab.get_by_role("figure", name="Throughput").locator(".line[data-series='0']")
    assert line.evaluate("line => line.getBBox().height") > 30

    page.button("Stop").click()
    expect(page.timings).to_contain_text(re.compile(r"tokens/s.*Stopped"))
    assert page.reply.text_content().startswith("on and on and")
    expect(page.timings).to_be_in_viewport()
    expect(page.box).to_be_focused()
    expect(page.reading("Running")).to_have_text("0")
    assert is_idle(server)


def test_the_keyboard_is_enough(page, server):
    keys = page.tab.keyboard
    expect(page.button("Send")).to_be_enabled()
    keys.press("Enter")
    keys.type("Now")
    keys.press("Shift+Enter")
    keys.type("Ramble")
    keys.press("Enter")
    expect(page.reply).to_contain_text("on and")
    keys.type("Greet")
    keys.press("Enter")  # Too early, so the text stays.
    keys.press("Escape")
    expect(page.timings).to_contain_text("Stopped")
    expect(page.box).to_have_value("Greet")
    assert list(map(roles_and_texts, page.sent)) == [[("user", "Now\nRamble")]]
    wait_until(lambda: is_idle(server), "the request to end")
    keys.press("Tab")
    keys.press("Enter")
    expect(page.turns).to_have_count(0)


def test_errors_are_shown_and_a_request_can_be_tried_again(page):
    page.field("Top p").fill("2")
    page.box.fill("Greet")
    page.button("Send").click()
    expect(page.field("Top p")).to_be_focused()
    expect(page.box).to_have_value("Greet")

    page.field("Top p").fill("0")  # Only the server knows that this is wrong.
    page.ask("Greet")
    expect(page.last).to_contain_text("top_p must be in (0, 1]")
    page.field("Top p").fill("1")
    page.button("Try again").click()
    expect(page.reply).to_have_text(GREETING)
    expect(page.turns).to_have_count(1)
    assert [len(body["messages"]) for body in page.sent] == [1, 1]

    page.ask("Fail")
    expect(page.reply).to_contain_text("Well")
    expect(page.last.locator(".error")).to_contain_text("NaN")

    page.tab.route("**/completions", lambda route: route.fulfill(status=502, body="<h1>Oh</h1>"))
    page.ask("Greet")
    expect(page.last).to_contain_text("The server answered 502 Bad Gateway.")


def test_it_notices_a_server_that_goes_and_one_that_comes(visit, start_server, reciter_arguments):
    server = start_server(*reciter_arguments, env={"OMP_NUM_THREADS": 1})
    page = visit(server)
    page.send("Ramble")
    expect(page.reply).to_contain_text("on and")
    server.process.kill()
    expect(page.last).to_contain_text("The connection closed before the reply had ended.")
    expect(page.tab.get_by_role("status")).to_have_text("Unreachable")
    page.ask("Greet")
    expect(page.last).to_contain_text("The server cannot be reached.")

    # The harness's own --port comes last, so a shell puts another after it.
    same_port = ("bash", "-c", f'exec "$@" --port {server.port}', "-")
    start_server(TINY_LLAMA, "--served-model-name", "other", wrapper=same_port, wait=False)
    expect(page.tab.get_by_role("status")).to_have_text("Online")
    expect(page.field("Model")).to_have_value("other")


def test_a_phone_gets_in_with_a_key_under_a_root_path(visit, start_server, reciter_arguments):
    server = start_server(*reciter_arguments, "--api-key", "sésame🔑", "--root-path", "/a/llm")
    page = visit(server, "/a/llm", **PHONE)
    paths = []
    page.tab.on("request", lambda request: paths.append(request.url.removeprefix(server.url)))
    expect(page.tab.get_by_role("alert")).to_contain_text("This server needs an API key.")
    page.button("Enter the key").tap()
    page.tab.keyboard.type("wrong\n")
    expect(page.tab.locator("#access")).to_contain_text("The API key is wrong.")
    page.field("API key").fill(" sésame🔑 ")
    page.field("API key").press("Enter")
    page.ask("Greet")
    expect(page.reply).to_have_text(GREETING)

    page.tab.reload()
    page.ask("<i>Mark up</i>")
    assert "sésame" not in page.tab.evaluate("JSON.stringify(localStorage)")
    assert [path for path in paths if not path.startswith("/a/llm/")] == []
    for view, part in {"Settings": "#settings", "Metrics": "#charts", "Chat": "#scroller"}.items():
        page.button(view).tap()
        expect(page.tab.locator(part)).to_be_visible()
        assert page.tab.locator(part).evaluate("part => part.scrollWidth - part.clientWidth") == 0
        assert page.tab.evaluate("document.documentElement.scrollWidth") == 320


def test_a_model_without_a_chat_template_continues_text(visit, start_server, copy_model):
    folder = copy_model()
    config = json.loads((folder / "tokenizer_config.json").read_text())
    config.pop("chat_template", None)
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").unlink(missing_ok=True)
    server = start_server(folder, "--max-model-len", 64)
    page = visit(server)
    expect(page.tab.get_by_text("This model has no chat template")).to_be_visible()
    page.field("Temperature").fill("0")
    page.ask("The mill")
    body = {"prompt": "The mill", "temperature": 0, "max_tokens": 32}
    expected = server.http.post("/v1/completions", json=body).json()["choices"][0]["text"]
    assert page.reply.text_content() == expected.lstrip("\n") != ""


def test_a_pooling_model_has_only_the_charts(visit, start_server):
    model = ROOT / "tests/fixtures/pooling/bert-classifier"
    page = visit(start_server(model, "--tokenizer", TINY_LLAMA))
    expect(page.tab.get_by_text("This model does not chat")).to_be_visible()
    expect(page.box).to_be_disabled()
    expect(page.reading("Waiting")).to_have_text("0")


def test_a_page_elsewhere_can_call_only_if_its_origin_is_allowed(browser, server, start_server):
    flags = ["--api-key", "sesame", "--allowed-origins", json.dumps([server.url])]
    target = start_server(TINY_LLAMA, *flags, "--allow-credentials")
    call = """([url, key]) => fetch(`${url}/v1/completions`, {
      method: "POST",
      credentials: "include",
      headers: { Authorization: `Bearer ${key}`, "Content-Type": "application/json" },
      body: JSON.stringify({ prompt: "Hi", max_tokens: 1 }),
    }).then((response) => response.status, (error) => error.name)"""
    with browser.new_context() as context:
        tab = context.new_page()
        tab.goto(f"{server.url}/version")
        assert tab.evaluate(call, [target.url, "sesame"]) == 200
        assert tab.evaluate(call, [target.url, "wrong"]) == 401
        tab.goto(f"{start_server(TINY_LLAMA).url}/version")
        assert tab.evaluate(call, [target.url, "sesame"]) == "TypeError"


def luminance(colour):
    channels = [int(colour[at : at + 2], 16) / 255 for at in (1, 3, 5)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_both_themes_have_the_contrast_that_wcag_asks_for(page):
    def shade(name):
        read = "name => getComputedStyle(document.body).getPropertyValue(name)"
        return luminance(page.tab.evaluate(read, f"--{name}"))

    pairs = [(ink, paper) for ink in ["text", "muted"] for paper in ["page", "panel", "card"]]
    pairs += [("text", "tint"), ("on-accent", "accent"), ("danger", "danger-tint")]
    for scheme in ["light", "dark"]:
        page.tab.emulate_media(color_scheme=scheme)
        assert (shade("page") < shade("text")) == (scheme == "dark")
        for pair in pairs:
            darker, lighter = sorted(map(shade, pair))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, (scheme, pair)


def test_a_stream_reads_alike_wherever_it_is_cut(page):
    stream = ': keep-alive\n\ndata: {"a": "é🦉"}\r\n\r\ndata: [DONE]\n\n'
    readings = page.tab.evaluate(
        """async (text) => {
          const { readEvents } = await import("./web/events.js");
          const bytes = new TextEncoder().encode(text);
          return Promise.all([...bytes.keys()].map((cut) => {
            const body = new ReadableStream({ start(stream) {
              for (const part of [bytes.slice(0, cut), bytes.slice(cut)]) stream.enqueue(part);
              stream.close();
            } });
            return Array.fromAsync(readEvents({ body }));
          }));
        }""",
        stream,
    )
    assert readings == [['{"a": "é🦉"}', "[DONE]"]] * len(stream.encode())


def test_a_sample_is_the_growth_between_two_scrapes(page):
    def scrape(time, tokens, seconds, requests):
        values = {
            "generation_tokens_total": tokens,
            "time_to_first_token_seconds_sum": seconds,
            "time_to_first_token_seconds_count": requests,
        }
        labels = '{engine="0",model_name="a} 7 \\"b\\""}'
        return time, "".join(f"# x\nvllm:{name}{labels} {v}\n" for name, v in values.items())

    scrapes = [scrape(0, 100, 1, 1), scrape(2, "1.5e2", 2.5, 4), scrape(3, 150, 2.5, 4)]
    samples = page.tab.evaluate(
        """async (scrapes) => {
          const { parseMetrics, sampleBetween } = await import("./web/samples.js");
          const parsed = scrapes.map(([time, text]) => ({ time, totals: parseMetrics(text) }));
          const samples = parsed.map((now, index) => sampleBetween(parsed[index - 1], now));
          return samples.map((sample) => `${sample.outputRate} ${sample.firstToken}`);
        }""",
        [*scrapes, scrape(4, 0, 0, 0)],
    )
    assert samples == ["NaN NaN", "25 0.5", "0 NaN", "NaN NaN"]
