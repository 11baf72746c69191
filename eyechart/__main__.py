"""`python3 -m eyechart` is `eyechart`."""

import sys

from eyechart.cli import main

if __name__ == "__main__":
    sys.exit(main())
