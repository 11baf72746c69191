"""The command line: it parses, calls and prints.

A command is a module with `add_arguments(parser)` and `main(args) -> int`. Only the one in use is imported.
"""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from eyechart.errors import EyechartError, InputError
from eyechart.text import printable, table, unknown
from eyechart.version import VERSION

COMMANDS = {
    "list-probes": "list the probes",
    "generate": "draw a probe's images and a contact sheet",
    "register": "fix and hash the questions and checks of a study",
    "run": "register, ask the models, record every call and score",
    "import": "turn vlm-perception's results into a study",
    "pin": "write a study's id and tally into the pins file",
    "publish": "upload a study to a Hugging Face dataset, and pin it",
    "fetch": "download pinned studies",
    "verify": "check a study's evidence",
    "score": "verify a study and re-derive its tally",
    "analyse": "say what fails, at what difficulty, and whether it is real",
    "compare": "test the difference between two models or runs",
    "plot": "draw figures for a paper",
    "report": "write findings, figures and calls as one HTML file",
    "judge": "have a model label reasoning traces by a rubric",
    "analyse-judgments": "count a judge's labels",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see '{self.prog} --help')")


def main(argv: Sequence[str] | None = None, launcher: str | None = None) -> int:
    """`launcher` is the script that was started, if any: the pins file beside it is then the default."""
    _set_up_streams()
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv), launcher)
        sys.stdout.flush()
    except EyechartError as error:
        return complain(error)
    except BrokenPipeError:  # a reader such as `head` has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        return complain(InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error)))
    except KeyboardInterrupt:
        print("eyechart: interrupted", file=sys.stderr)
        return 3
    return status


def complain(error: EyechartError) -> int:
    """Print the error, and return its exit status."""
    print("\n  ".join(map(printable, [f"eyechart: {error.message}", *error.problems])), file=sys.stderr)
    return error.status


def progress(line: str) -> None:
    print(printable(line), file=sys.stderr)


def parser_for(command: str) -> argparse.ArgumentParser:
    parser = _Parser(prog=f"eyechart {command}", description=COMMANDS[command], allow_abbrev=False)
    module = import_module(f"{__name__}.{'import_' if command == 'import' else command.replace('-', '_')}")
    module.add_arguments(parser)
    parser.set_defaults(main=module.main)
    return parser


def _dispatch(argv: list[str], launcher: str | None) -> int:
    command = argv[0] if argv else "--help"
    if command in ("-h", "--help"):
        print("usage: eyechart COMMAND [--help]\n\nAn eye exam for vision-language models.\n")
        print(table(["Command", "What it does"], COMMANDS.items(), left=2))
        return 0
    if command == "--version":
        print(f"eyechart {VERSION}")
        return 0
    if command not in COMMANDS:
        raise InputError(unknown("command", command, COMMANDS))
    try:
        args = parser_for(command).parse_intermixed_args(argv[1:])
        args.argv = argv
        args.launcher = launcher and Path(launcher).resolve()
        return int(args.main(args))
    except ImportError as error:
        # A launcher or a bare checkout, where not even the core libraries are there.
        raise InputError(
            f"{error}; with Python 3.10 or later, in the eyechart folder run: pip install ."
        ) from None


def _set_up_streams() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # any reply can be printed, in any locale
    if level := os.environ.get("EYECHART_LOG"):
        import logging

        logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
        # Ours alone: other libraries' debug lines hold whole URLs, and a URL can hold a key.
        logging.getLogger("eyechart").setLevel(getattr(logging, level.upper(), logging.INFO))
