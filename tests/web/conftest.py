import shutil

import pytest
from playwright.sync_api import sync_playwright
from tokenizers import Tokenizer

from api_client import NO_SPECULATION
from harness import TINY_LLAMA, Server
from reciter import write_reciter
from web.chat_page import POISON, SCRIPTS, ChatPage, launch_chromium


# Playwright keeps an event loop running, which other folders' tests must not inherit.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield launch_chromium(playwright)


@pytest.fixture
def visit(browser):
    """Opens a server's page, with Playwright's settings for a context. It must not misbehave."""
    pages = []

    def visit(server, path="/", **settings):
        pages.append(ChatPage(browser.new_context(**settings).new_page(), server.url, path))
        return pages[-1]

    yield visit
    for page in pages:
        page.tab.context.close()
    assert [fault for page in pages for fault in page.faults] == []


@pytest.fixture(scope="module")
def reciter_arguments(tmp_path_factory):
    """For a server whose model answers each prompt of SCRIPTS with its script."""
    folder, source = tmp_path_factory.mktemp("reciter"), tmp_path_factory.mktemp("tokenizer")
    tokenizer = Tokenizer.from_file(str(TINY_LLAMA / "tokenizer.json"))
    chains = [[prompt, *script] for prompt, script in SCRIPTS.items()]
    tokenizer.add_tokens([piece for chain in chains for piece in chain if piece != "<|im_end|>"])
    tokenizer.save(str(source / "tokenizer.json"))
    shutil.copy(TINY_LLAMA / "tokenizer_config.json", source)
    ids = [list(map(tokenizer.token_to_id, chain)) for chain in chains]
    write_reciter(folder, source, tokenizer.get_vocab_size(), ids, [tokenizer.token_to_id(POISON)])
    return (
        *(folder, "--served-model-name", "first", "second", "--reasoning-parser", "qwen3"),
        *("--chat-template", "{% for message in messages %}{{ message.content }}{% endfor %}"),
        *("--hf-overrides", '{"max_position_embeddings": 500000}', *NO_SPECULATION),
    )


@pytest.fixture(scope="module")
def server(reciter_arguments):
    with Server(*reciter_arguments, env={"OMP_NUM_THREADS": 1}) as running:
        yield running


@pytest.fixture
def page(visit, server):
    return visit(server)
