import re
import subprocess
import sys

import pytest

from harness import ROOT, TINY_LLAMA, TOKENMILL, environment


@pytest.mark.parametrize(
    ("flags", "rows"),
    [
        ([], ["/v1/completions", "generate", "gRPC"]),
        (["--stream"], ["/v1/completions", "generate", "gRPC"]),
        (["--beside", TINY_LLAMA], ["first", "second"]),
    ],
)
def test_the_benchmark_reports_each_row(flags, rows):
    sizes = ["--clients", "2", "--rounds", "2", "--tokens", "8", *flags]
    command = [sys.executable, ROOT / "bench/triton_ports.py", TINY_LLAMA, "--program", TOKENMILL]
    table = subprocess.check_output([*command, *sizes], env=environment(), text=True, timeout=120)
    assert re.findall(r"\| (\S+) \| \d+ \| [\d.]+% ", table) == rows
