"""The `tokenmill` command, which hands its process over to the native program."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn


def executable() -> Path:
    """The native program that came with this package."""
    return Path(__file__).absolute().parent / "bin" / "tokenmill"


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    program = executable()
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("TOKENMILL_RAY_PYTHON", sys.executable)
    try:
        os.execv(program, ["tokenmill", *(sys.argv[1:] if arguments is None else arguments)])
    except OSError as error:
        sys.exit(f"tokenmill: error: cannot run {program}: {error.strerror}")


if __name__ == "__main__":
    main()
