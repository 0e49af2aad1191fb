import re
import subprocess
import sys

from harness import ROOT, TINY_LLAMA, TOKENMILL, environment


def test_the_benchmark_reports_both_kinds_of_output():
    sizes = ["--clients", "2", "--rounds", "2", "--tokens", "8"]
    command = [sys.executable, ROOT / "bench/structured.py", TINY_LLAMA, "--program", TOKENMILL]
    table = subprocess.check_output([*command, *sizes], env=environment(), text=True, timeout=120)
    assert re.search(r"free text \| \d+ \| 100% .*\n\| JSON schema \| \d+ \| \d+% ", table)
