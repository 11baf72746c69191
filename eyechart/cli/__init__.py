"""The command line: it parses, calls `api` and prints.

For a command NAME, its module has `NAME_flags(parser)` and `NAME_command(args)`, which returns the exit
status. Only the module in use is imported.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from eyechart.cli.terminal import complain, progress, terminal
from eyechart.errors import EyechartError, InputError
from eyechart.text import table, unknown
from eyechart.version import VERSION

# Each command's module, and what it does.
COMMANDS = {
    "list-probes": ("sources", "list the probes"),
    "generate": ("sources", "draw a probe's images and a contact sheet"),
    "register": ("sources", "fix and hash the questions and checks of a study"),
    "run": ("run", "register, ask the models, record every call and score"),
    "exam": ("run", "find where each model's sight gives out, in about 1,200 calls"),
    "label": ("sources", "give the expected answers of images or of a study's cases, in a browser"),
    "import": ("sources", "turn another tool's log, or a table of replies, into a study"),
    "pin": ("publish", "write a study's id and tally into the pins file"),
    "publish": ("publish", "upload a study to a Hugging Face dataset, and pin it"),
    "fetch": ("check", "download pinned studies"),
    "verify": ("check", "check a study's evidence"),
    "score": ("check", "verify a study and re-derive its tally"),
    "analyse": ("analysis", "say what fails, at what difficulty, and whether it is real"),
    "compare": ("analysis", "test the difference between two models or runs, or two judges' agreement"),
    "plot": ("analysis", "draw figures for a paper"),
    "report": ("analysis", "write findings, figures and calls as one HTML file"),
    "judge": ("judge", "have a model or a person grade replies, or label traces by a rubric"),
    "analyse-judgments": ("judge", "count a judge's labels"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see '{self.prog} --help')")


def main(argv: Sequence[str] | None = None, launcher: str | None = None) -> int:
    """`launcher` is the script that was started, if any: the pins file beside it is then the default."""
    with terminal() as output:
        try:
            status = _dispatch(list(sys.argv[1:] if argv is None else argv), launcher)
        except EyechartError as error:
            status = complain(error)
        except OSError as error:
            status = complain(
                InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error))
            )
        except KeyboardInterrupt:
            progress("eyechart: interrupted")
            status = 3
        output.flush()
        if output.failure:
            return status or complain(
                InputError(f"the output could not be written: {output.failure.strerror}")
            )
    return status


def parser_for(command: str) -> argparse.ArgumentParser:
    home, about = COMMANDS[command]
    parser = _Parser(prog=f"eyechart {command}", description=about, allow_abbrev=False)
    module, name = import_module(f"{__name__}.{home}"), command.replace("-", "_")
    getattr(module, f"{name}_flags")(parser)
    parser.set_defaults(main=getattr(module, f"{name}_command"))
    return parser


def _dispatch(argv: list[str], launcher: str | None) -> int:
    command = argv[0] if argv else "--help"
    if command in ("-h", "--help"):
        print("usage: eyechart COMMAND [--help]\n\nAn eye exam for vision-language models.\n")
        rows = [(name, about) for name, (_, about) in COMMANDS.items()]
        print(table(["Command", "What it does"], rows, left=2))
        return 0
    if command == "--version":
        print(f"eyechart {VERSION}")
        return 0
    if command not in COMMANDS:
        raise InputError(unknown("command", command, COMMANDS))
    try:
        args = parser_for(command).parse_intermixed_args(argv[1:])
        args.command, args.launcher = command, launcher and Path(launcher).resolve()
        return int(args.main(args))
    except ImportError as error:
        # This is a launcher or a bare checkout, which lacks even the core libraries.
        raise InputError(
            f"{error}; with Python 3.10 or later, in the eyechart folder run: pip install ."
        ) from None
