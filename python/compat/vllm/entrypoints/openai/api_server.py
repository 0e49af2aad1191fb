"""With `python -m`, the same as `tokenmill serve`."""

import sys

from tokenmill.__main__ import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
