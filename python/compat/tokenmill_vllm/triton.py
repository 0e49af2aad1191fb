"""The `tritonserver` command."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    sys.exit(
        "tritonserver: error: Triton's interface is not available in this version of tokenmill. "
        "`vllm serve MODEL` serves the OpenAI API."
    )
