"""The Tab key in real shells."""

import os
import pty
import re
import select
import subprocess

import pytest

from harness import BIN_DIR, environment, run_tokenmill

SHELLS = {
    "bash": ("bash --norc --noprofile -i", 'eval "$(tokenmill completion bash)"'),
    "zsh": (
        "zsh -f -i",
        'bindkey -e; autoload compinit; compinit -uD; eval "$(tokenmill completion zsh)"',
    ),
}

# What is typed, and what Tab makes of it.
LINES = [
    ("collect-e", "collect-env"),
    ("bench thr", "bench throughput"),
    ("bench latency --num-iters-w", "bench latency --num-iters-warmup"),
    ("cache clear --weight-cache-d", "cache clear --weight-cache-dir"),
    ("serve m --max-model-l", "serve m --max-model-len"),
    ("serve m --no-enable-prefix", "serve m --no-enable-prefix-caching"),
    ("serve m --dtype bf", "serve m --dtype bfloat16"),
    ("serve m --dtype=bf", "serve m --dtype=bfloat16"),
    ("--model m --ssl-certf", "--model m --ssl-certfile"),
    ("serve m --config opt", "serve m --config options.yaml"),
    ("serve m --config=opt", "serve m --config=options.yaml"),
    ("serve m --port opt", "serve m --port opt"),
    ("serve acm", "serve acme/owl-1B"),
    ("inspect --model=acm", "inspect --model=acme/owl-1B"),
]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    (folder / "options.yaml").touch()
    (folder / "hub/models--acme--owl-1B").mkdir(parents=True)
    return folder


def settings(home):
    path = f"{BIN_DIR}:{os.environ['PATH']}"
    return {"PATH": path, "HOME": home, "HF_HUB_CACHE": home / "hub", "TERM": "vt100"}


def read_until(terminal, pattern):
    output = b""
    while not (found := re.search(pattern, output)):
        assert select.select([terminal], [], [], 60)[0], output
        output += os.read(terminal, 4096)
    return found


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(home, shell):
    command, set_up = SHELLS[shell]
    terminal, far_end = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], far_end)
    command = ["setsid", "--ctty", *command.split()]
    with subprocess.Popen(command, cwd=home, env=environment(settings(home)), **streams) as process:
        try:
            os.write(terminal, f"{set_up}; PS1=ready$((1+1))\n".encode())
            read_until(terminal, b"ready2")
            for typed, expected in LINES:
                # Ctrl-A goes to the line's start, so that the line is printed instead of run.
                os.write(terminal, f"tokenmill {typed}\t\x01echo got$((1+1)) \n".encode())
                found = read_until(terminal, rb"(?s)got2 tokenmill ([^\r\n]*).*ready2")
                assert found[1].decode() == expected
        finally:
            process.kill()
            os.close(terminal)
            os.close(far_end)


def test_fish_completes(home):
    questions = "".join(f"echo (complete -C 'tokenmill {typed}')\n" for typed, _ in LINES)
    command = ["fish", "--no-config", "-c", f"tokenmill completion fish | source\n{questions}"]
    output = subprocess.check_output(command, cwd=home, env=environment(settings(home)), text=True)
    for (typed, expected), offered in zip(LINES, output.splitlines(), strict=True):
        assert offered.split("\t")[0] == ("" if typed == expected else expected.split()[-1])


def candidates(*words):
    result = run_tokenmill("__complete", *words)
    assert (result.returncode, result.stderr) == (0, "")
    return [line.split("\t")[0] for line in result.stdout.splitlines()]


def test_every_command_offers_the_flags_of_its_help():
    def check(*command):
        offered = candidates(*command, "--")
        listed = run_tokenmill(*command, "--help=all").stdout.split("\nAccepted, with no effect")[0]
        listed = re.sub(r"(?m)^Triton's, .*\n(  .*\n)+", "", listed.split("\nNot supported")[0])
        working = re.findall(r"(?m)^  (--[\w-]+).*\n(?! +Not supported:| +No effect:)", listed)
        assert set(working) <= set(offered), command
        assert all(flag.startswith("--") for flag in offered), command

    commands = candidates("")
    assert commands == re.findall(r"^  (\S+)  ", run_tokenmill("--help").stdout, re.MULTILINE)
    for command in commands:
        if candidates(command, "--"):
            check(command)
            continue
        actions = candidates(command, "")
        assert actions
        for action in actions:
            check(command, action)


def test_an_unknown_shell_is_refused():
    result = run_tokenmill("completion", "csh")
    assert (result.returncode, result.stdout) == (2, "")
    assert "bash, zsh or fish" in result.stderr
