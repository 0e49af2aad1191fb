"""Stands in for the script of this name that starts Triton's OpenAI front end.

It works from any folder, and needs only tokenmill: the Python package, or the program on PATH.
"""

import os
import sys
from typing import NoReturn

ALL_PORTS = "--enable-kserve-frontends"
ONE_PORT = [
    "--allow-openai=true",
    "--allow-http=false",
    "--allow-grpc=false",
    "--allow-metrics=false",
]


def main() -> NoReturn:
    flags = [flag for flag in sys.argv[1:] if flag != ALL_PORTS]
    arguments = ["triton", *([] if ALL_PORTS in sys.argv else ONE_PORT), *flags]
    try:
        from tokenmill.__main__ import main as run_tokenmill
    except ImportError:
        try:
            os.execvp("tokenmill", ["tokenmill", *arguments])
        except FileNotFoundError:
            sys.exit("tokenmill is not on PATH: install it, or activate its virtual environment")
    run_tokenmill(arguments)


if __name__ == "__main__":
    main()
