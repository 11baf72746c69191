"""Finds the function that `file.py:function` or `module:function` names.

This runs its user's code, so it is given names from flags, study files and Python, and never from a journal.
"""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from eyechart.errors import InputError
from eyechart.run.secrets import environment_secrets
from eyechart.settings import PROVIDERS
from eyechart.text import printable

log = logging.getLogger(__name__)

_ADDRESS = re.compile(r"(?P<source>.+\.py|(?!\d)\w+(?:\.\w+)*):(?P<attribute>(?!\d)\w+(?:\.(?!\d)\w+)*)")
_folders: set[Path] = set()  # that files have been run from, in this process


class Apps:
    """Finds functions from one folder. Each file is run once, however many of its functions are named."""

    def __init__(self, base: Path | None = None) -> None:
        self._base = (base or Path()).resolve()
        self._files: dict[Path, ModuleType] = {}

    def find(self, name: str, *, served: bool = False) -> tuple[str, Callable[..., Any]] | None:
        """Returns the name without its folder, and the function, or None for another kind of model.

        With `served` there is a base URL, and a name such as `llava:latest` is that server's.
        """
        if name.partition(":")[0] in (*PROVIDERS, "python", "person") and ":" in name:
            return None
        if name.endswith(".py"):
            raise InputError(f"name the function too, as in {printable(name, 200)}:answer")
        if not (address := _ADDRESS.fullmatch(name)):
            return None
        source, attribute = address["source"], address["attribute"]
        path = (self._base / Path(source).expanduser()).resolve() if source.endswith(".py") else None
        package = source.partition(".")[0]
        if not path and (served or not self._is_importable(package)):
            return None
        if path and not path.is_file():
            raise InputError(f"{printable(name, 200)}: there is no file {printable(str(path))}")
        try:
            function: Any = reduce(getattr, attribute.split("."), self._module(source, path))
        except InputError:
            raise
        except (Exception, SystemExit) as error:  # the user's own code can raise anything
            log.debug("the function cannot be loaded", exc_info=True)
            cause = environment_secrets().scrub(re.sub(r"module 'eyechart_\w+'", "the file", str(error)))
            raise InputError(printable(f"cannot load {name}: {type(error).__name__}: {cause}", 500)) from None
        if not callable(function):
            raise InputError(f"{printable(name, 200)} is a {type(function).__name__}, and not a function")
        return f"{path.name if path else source}:{attribute}", function

    def _is_importable(self, package: str) -> bool:
        in_folder = PathFinder.find_spec(package, [str(self._base)])
        return bool(in_folder or package in sys.modules or find_spec(package))

    def _module(self, source: str, path: Path | None) -> ModuleType:
        from eyechart.probes.registry import run_file

        _import_from(path.parent if path else self._base)
        if not path:
            return import_module(source)
        if path not in self._files:
            self._files[path] = run_file(path)
        return self._files[path]


def _import_from(folder: Path) -> None:
    """Let the code import what lies beside it, as under `python file.py`.

    Python keeps one module of a name, so a second copy of an app would silently use the first one's modules.
    """
    for other in _folders - {folder}:
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__file__", None) if "." not in name else None
            is_from_other = file and Path(file) in (other / f"{name}.py", other / name / "__init__.py")
            if is_from_other and PathFinder.find_spec(name, [str(folder)]):
                raise InputError(
                    printable(f"{folder} and {other} both have a module {name}, and Python can hold only one")
                    + "; give each a run of its own, and compare the two"
                )
    _folders.add(folder)
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
