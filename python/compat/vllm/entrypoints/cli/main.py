"""The `vllm` command."""

from tokenmill.__main__ import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
