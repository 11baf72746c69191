#!/usr/bin/env python3
"""Check the evidence of the pinned studies: `eyechart verify`, with the pins file beside this one."""

import sys

from eyechart.cli import main

if __name__ == "__main__":
    sys.exit(main(["verify", *sys.argv[1:]], launcher=__file__))
