"""With `python -m`, the same as `tokenmill run-batch`."""

import sys

from tokenmill.__main__ import main

if __name__ == "__main__":
    main(["run-batch", *sys.argv[1:]])
