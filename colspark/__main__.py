"""`python -m colspark`, for when the `colspark` command is not on the path."""

import sys

from colspark.cli import main

if __name__ == "__main__":
    sys.exit(main())
