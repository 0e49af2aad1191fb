import re
import subprocess
import sys

from harness import ROOT, TINY_LLAMA, TOKENMILL, environment


def test_the_benchmark_reports_every_case():
    command = [sys.executable, ROOT / "bench/parallel_speed.py", TINY_LLAMA, "--program", TOKENMILL]
    sizes = ["--rounds", "1", "--scale", "0.05"]
    table = subprocess.check_output([*command, *sizes], env=environment(), text=True, timeout=120)
    rows = re.findall(r"\| (\w+) \| (\d+) \| [\d.]+ \| \d+% ", table)
    assert rows == [("tensor", "1"), ("tensor", "16"), ("pipeline", "64")]
