#!/usr/bin/env python3
"""Download the pinned studies: `eyechart fetch`, with the pins file beside this one."""

import sys

from eyechart.cli import main

if __name__ == "__main__":
    sys.exit(main(["fetch", *sys.argv[1:]], launcher=__file__))
