"""What tells one Python function from another, so that the replies of two never pass for one model's.

The digest covers a function's code, its defaults, its closure, and the values that it names in its
module. It leaves out what changes as the function is called: a variable that it assigns, or that a function
which it names assigns, does not count, and a container or an object counts as it was when this process first
saw it. Libraries count by name alone.
"""

from __future__ import annotations

import dis
import site
import sys
import sysconfig
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial
from pathlib import PurePath
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from eyechart.core.files import sha256

MAX_DEPTH = 12
_CONSTANTS = (type(None), int, float, complex, str, bytes, range, Enum, PurePath)
_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())

# By id: a digest, and the object or a weak reference to it, which keeps the id from being used again unseen.
_first_seen: dict[int, tuple[str, object]] = {}


def fingerprint(function: object) -> str:
    # A function that an installed package supplies as the model counts by its code too.
    if isinstance(function, FunctionType):
        own = _of_function(function, {id(function): function})
    else:
        own = _digest(function, {})
    return f"sha256:{sha256(own.encode())}"


def _digest(value: Any, within: dict[int, object]) -> str:
    """`within` holds the values that this one was reached through, by id."""
    if isinstance(value, _CONSTANTS):
        return ascii(value)
    if isinstance(value, ModuleType):
        return value.__name__
    if id(value) in within or len(within) > MAX_DEPTH:
        return ""
    within = {**within, id(value): value}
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


def _all(values: Any, within: dict[int, object]) -> str:
    return sha256(ascii([_digest(each, within) for each in values]).encode())


def _of_function(function: FunctionType, within: dict[int, object]) -> str:
    code, names = function.__code__, function.__globals__
    enclosed = [None if name in _names(code, "STORE_DEREF") else value for name, value in _closure(function)]
    assigned = set(_assigned(names, within.values()))
    used = [names[name] for name in sorted(_names(code, "LOAD_GLOBAL") - assigned) if name in names]
    defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).items())
    return _all((code, *defaults, *enclosed, *used), within)


def _assigned(module: dict[str, Any], values: Iterable[object]) -> Iterator[str]:
    """A module's variables that are assigned by these values, or by what they name, enclose or wrap."""
    waiting, seen = list(values), set()
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen.add(id(value))
        waiting.append(_attributes(value).get("__wrapped__"))
        if not isinstance(value, FunctionType):
            continue
        if own := value.__globals__ is module:
            yield from _names(value.__code__, "STORE_GLOBAL")
        if own or not _is_library(value.__module__):
            waiting += map(value.__globals__.get, _names(value.__code__, "LOAD_GLOBAL"))
            waiting += (enclosed for _, enclosed in _closure(value))


def _closure(function: FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        try:
            yield name, cell.cell_contents
        except ValueError:  # the variable has no value yet
            yield name, None


@lru_cache(4096)
def _names(code: CodeType, operation: str) -> frozenset[str]:
    return frozenset(step.argval for step in _instructions(code) if step.opname == operation)


def _attributes(value: object) -> dict[str, Any]:
    """With its slots, and without running a `__getattr__`, which may raise anything or give anything."""
    found: dict[str, Any] = {}
    for base in type(value).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):  # it has no value yet
                    found[name] = slot.__get__(value)
    with suppress(AttributeError):
        found |= object.__getattribute__(value, "__dict__")
    return found


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _of_object(value: Any, within: dict[int, object]) -> str:
    if isinstance(value, (set, frozenset)):  # whose order differs between processes
        return _all(sorted(_digest(each, within) for each in value), within)
    if isinstance(value, (list, dict)):
        return _all(list(value.items()) if isinstance(value, dict) else value, within)
    kind = type(value)
    if _is_library(kind.__module__):
        name = value.__qualname__ if isinstance(value, (type, FunctionType)) else kind.__qualname__
        return _all((name, _attributes(value).get("__wrapped__")), within)
    methods = [
        each for base in kind.__mro__ for each in vars(base).values() if isinstance(each, FunctionType)
    ]
    return _all((kind.__qualname__, *methods, *_attributes(value).items()), within)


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
