import re
import subprocess
import sys

from harness import BIN_DIR, ROOT, TINY_LLAMA, environment


def test_it_times_python_and_the_server():
    command = [sys.executable, ROOT / "bench/python_api.py", TINY_LLAMA, "--build", BIN_DIR.parent]
    table = subprocess.check_output([*command, "--rounds", "2"], env=environment(), text=True)
    ways = re.findall(r"^\| (.+) \| \d+ \| \d+ to \d+ \|$", table, re.MULTILINE)
    assert ways == ["LLM.generate", "Server"]
