"""The `tritonserver` command, which is `tokenmill triton`."""

from __future__ import annotations

import subprocess
import sys
from typing import NoReturn

from tokenmill import __main__ as program


def main() -> NoReturn:
    probe = subprocess.run([program.executable(), "triton", "--help"], capture_output=True)
    if b"unknown command" in probe.stderr:
        sys.exit(
            "tritonserver: error: this version of tokenmill does not have Triton's interface. "
            "`vllm serve MODEL` serves the OpenAI API."
        )
    program.main(["triton", *sys.argv[1:]])
