"""What tells one Python function from another, so that the replies of two never pass for one model's.

The digest covers a function's code, its defaults, its closure, and the values that it names in its
module. It leaves out what changes as the function is called: a variable that it assigns does not count,
and a container or an object counts as it was when this process first saw it. Libraries count by name alone.
"""

from __future__ import annotations

import dis
import site
import sys
import sysconfig
import weakref
from collections.abc import Iterator
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from eyechart.core.files import sha256

MAX_DEPTH = 12
_CONSTANTS = (type(None), int, float, complex, str, bytes, range, Enum, PurePath)
_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())

# By id: a digest, and the object or a weak reference to it, which keeps the id from being used again unseen.
_first_seen: dict[int, tuple[str, object]] = {}


def fingerprint(function: object) -> str:
    # A function that an installed package supplies as the model counts by its code too.
    own = _of_function(function, ()) if isinstance(function, FunctionType) else _digest(function, ())
    return f"sha256:{sha256(own.encode())}"


def _digest(value: Any, within: tuple[int, ...]) -> str:
    """`within` holds the ids of the values that this one was reached through."""
    if isinstance(value, _CONSTANTS):
        return ascii(value)
    if isinstance(value, ModuleType):
        return value.__name__
    if id(value) in within or len(within) > MAX_DEPTH:
        return ""
    within = (*within, id(value))
    if isinstance(value, FunctionType) and not _is_library(value.__module__):
        return _of_function(value, within)
    if isinstance(value, CodeType):
        return _all((value.co_code, value.co_names, value.co_varnames, value.co_consts), within)
    if isinstance(value, MethodType):
        return _all((value.__func__, value.__self__), within)
    if isinstance(value, partial):
        return _all((value.func, value.args, value.keywords), within)
    if isinstance(value, tuple):
        return _all(value, within)
    if id(value) not in _first_seen:
        _first_seen[id(value)] = _of_object(value, within), _held(value)
    return _first_seen[id(value)][0]


def _all(values: Any, within: tuple[int, ...]) -> str:
    return sha256(ascii([_digest(each, within) for each in values]).encode())


def _of_function(function: FunctionType, within: tuple[int, ...]) -> str:
    code, names = function.__code__, function.__globals__
    steps = [(step.opname, step.argval) for step in _instructions(code)]
    assigned = {name for operation, name in steps if operation in ("STORE_DEREF", "STORE_GLOBAL")}
    enclosed = []
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        try:
            enclosed.append(None if name in assigned else cell.cell_contents)
        except ValueError:  # the variable has no value yet
            enclosed.append(None)
    named = sorted({name for operation, name in steps if operation == "LOAD_GLOBAL"} - assigned)
    used = [names[name] for name in named if name in names]
    defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
    return _all((code, *defaults, *enclosed, *used), within)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _of_object(value: Any, within: tuple[int, ...]) -> str:
    if isinstance(value, (set, frozenset)):  # whose order differs between processes
        return _all(sorted(_digest(each, within) for each in value), within)
    if isinstance(value, (list, dict)):
        return _all(list(value.items()) if isinstance(value, dict) else value, within)
    kind = type(value)
    if _is_library(kind.__module__):
        name = value.__qualname__ if isinstance(value, (type, FunctionType)) else kind.__qualname__
        return _all((name, getattr(value, "__dict__", {}).get("__wrapped__")), within)
    methods = [
        each for base in kind.__mro__ for each in vars(base).values() if isinstance(each, FunctionType)
    ]
    return _all((kind.__qualname__, *methods, *getattr(value, "__dict__", {}).items()), within)


def _held(value: object) -> object:
    """Weakly where that is possible, since the object may be a model's weights."""
    key = id(value)
    try:
        return weakref.ref(value, lambda _: _first_seen.pop(key, None))
    except TypeError:
        return value


def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module in sys.builtin_module_names or file.startswith(_LIBRARIES)
