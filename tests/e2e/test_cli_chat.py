"""`tokenmill chat` and `complete`, through pipes and on a terminal."""

import contextlib
import os
import pty
import select
import socket
import subprocess

import pytest

from agents import THOUGHT, WORDS, as_logged, tool_server
from api_client import CHAT, HELLO, complete, post, wait_for_metric
from harness import TINY_LLAMA, TOKENMILL, environment, wait_until

NO_KEY = {"OPENAI_API_KEY": None}


@pytest.fixture(scope="module")
def server():
    """Greedy by default, and it never reaches the end of its text."""
    greedy = ("--override-generation-config", '{"temperature": 0}')
    with tool_server(TINY_LLAMA, *greedy, "--max-model-len", 400_000) as running:
        yield running


def run(command, url, *arguments, typed="", env=None):
    return subprocess.run(
        [TOKENMILL, command, "--url", url, *map(str, arguments)],
        env=environment(NO_KEY | (env or {})),
        input=typed.encode(),
        capture_output=True,
        timeout=120,
    )


def answer(server, messages):
    return post(server, CHAT, messages=messages, max_tokens=5)["choices"][0]["message"]["content"]


@pytest.mark.parametrize("suffix", ["/v1", "/v1/", ""])
def test_a_quick_completion_prints_only_its_text(server, suffix):
    result = run("complete", server.url + suffix, "-q", "Owls hunt", "--max-tokens", 5, "--stats")
    assert result.stdout.decode() == complete(server, "Owls hunt", max_tokens=5)["text"] + "\n"
    assert b"Using model: tiny\n[5 tokens" in result.stderr


def test_a_piped_chat_keeps_its_history(server):
    flags = ("--system-prompt", "Be brief", "--max-tokens", 5)
    result = run("chat", server.url, *flags, typed="Hello\r\n\nAgain")
    history = [{"role": "system", "content": "Be brief"}, *HELLO]
    first = answer(server, history)
    server.wait_for_log(as_logged(f"{first}<|im_end|>\n<|im_start|>user\nAgain<|im_end|>"))
    history += [{"role": "assistant", "content": first}, {"role": "user", "content": "Again"}]
    assert result.stdout.decode() == f"{first}\n{answer(server, history)}\n"


def test_reasoning_stays_out_of_the_answer(scripted):
    result = run("chat", scripted.url, "--quick", "Hello", "--max-tokens", 6)
    assert result.stdout.decode() == WORDS + "\n"
    assert result.stderr.decode().endswith(THOUGHT + "\n")


def test_failures_name_their_cause(start_server):
    guarded = start_server(TINY_LLAMA, "--api-key", "sesame")
    key = {"OPENAI_API_KEY": "sesame"}
    assert run("complete", guarded.url, "-q", "Hi", env=key).returncode == 0
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        results = {
            "--api-key": run("chat", guarded.url, "-q", "Hi"),
            "`owl` does not exist": run(
                "chat", guarded.url, "--model-name=owl", typed="Hi", env=key
            ),
            f"http://{address}/v1/models": run("complete", address, "-q", "Hi"),
        }
    for cause, result in results.items():
        assert (result.returncode, result.stdout) == (1, b"")
        assert cause in result.stderr.decode()


class Terminal:
    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.unread = b""

    def type(self, text):
        for byte in text.encode():
            os.write(self.descriptor, bytes([byte]))
            self._read()  # Or the echo fills the terminal's buffer.

    def expect(self, text):
        wait_until(lambda: text.encode() in self._read(), f"{text!r} on the terminal")
        self.unread = self.unread.split(text.encode(), 1)[1]

    def _read(self):
        while select.select([self.descriptor], [], [], 0)[0]:
            self.unread += os.read(self.descriptor, 65536)
        return self.unread


@contextlib.contextmanager
def on_terminal(*arguments):
    """Ends the session with Ctrl-D, which must be a success."""
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", "--wait", TOKENMILL, *map(str, arguments)],
        env=environment(NO_KEY | {"TERM": "xterm", "LC_ALL": "C"}),
        **dict.fromkeys(["stdin", "stdout", "stderr"], theirs),
    )
    try:
        terminal = Terminal(ours)
        terminal.expect("> ")
        yield terminal
        terminal.type("\x04")
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_a_terminal_edits_long_lines_and_outlives_an_error(start_server):
    flags = ("--max-model-len", 64, "--enable-log-requests")
    server = start_server(TINY_LLAMA, *flags, env={"VLLM_LOGGING_LEVEL": "DEBUG"})
    with on_terminal("chat", "--url", server.url, "--max-tokens", 1, "--stats") as terminal:
        terminal.type("7" * 5000 + "\n")
        terminal.expect("your request has 50")
        terminal.expect("> ")
        terminal.type("café!\x1b[Ds\n")
        terminal.expect("[1 tokens")
        terminal.expect("> ")
    server.wait_for_log(as_logged("has the prompt: <|im_start|>user\ncafés!<|im_end|>"))


def test_ctrl_c_stops_the_reply_and_not_the_session(server):
    with on_terminal("complete", "--url", server.url, "--max-tokens", 200_000) as terminal:
        terminal.type("Hello\n")
        wait_for_metric(server, "num_requests_running", 1)
        terminal.type("\x03")
        terminal.expect("\n> ")
        wait_for_metric(server, "num_requests_running", 0)
