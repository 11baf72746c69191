#!/usr/bin/env python3
"""Re-derive the tallies of the pinned studies: `eyechart score`, with the pins file beside this one."""

import sys

from eyechart.cli import main

if __name__ == "__main__":
    sys.exit(main(["score", *sys.argv[1:]], launcher=__file__))
