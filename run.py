#!/usr/bin/env python3
"""Record a study, or show a recorded request: `eyechart run`, with the pins file beside this one."""

import sys

from eyechart.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]], launcher=__file__))
