"""The `tritonserver` command."""

import sys
from typing import NoReturn

from tokenmill.__main__ import main as run_tokenmill


def main() -> NoReturn:
    run_tokenmill(["triton", *sys.argv[1:]])
