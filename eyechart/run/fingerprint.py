"""What tells one Python function from another, so that the replies of two never pass for one model's.

The digest covers a function's code, its defaults, its closure, and the values that it names, in its own
module and in the user's other modules and classes. It leaves out what changes as the function is called: a
variable that it assigns, or that a function which it names assigns, does not count, and a container, an
object or an attribute that is assigned counts as it was when this process first saw it. Libraries count by
name alone.
"""

from __future__ import annotations

import dis
import site
import sys
import sysconfig
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property, lru_cache, partial
from itertools import chain
from pathlib import PurePath
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from eyechart.core.files import sha256

MAX_DEPTH = 12
_CONSTANTS = (type(None), int, float, complex, str, bytes, range, PurePath)
_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
# By type, the attributes that say all about such a value.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    CodeType: ("co_code", "co_names", "co_varnames", "co_consts"),
    Enum: ("_name_", "_value_"),
    MethodType: ("__func__", "__self__"),
    ModuleType: ("__name__",),
    partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget",),
    cached_property: ("func",),
}

# By id: a digest, and the object or a weak reference to it, which keeps the id from being used again unseen.
_first_seen: dict[int, tuple[str, object]] = {}
# Likewise, of a module or a class: the first values of the attributes that a function may assign.
_first_attributes: dict[int, tuple[dict[str, object], object]] = {}


def fingerprint(function: object) -> str:
    return f"sha256:{_Digests(function).of(function, ())}"


class _Digests:
    """Of one model and of all that it reaches."""

    def __init__(self, model: object) -> None:
        self._model = model
        self._known: dict[tuple[int, int], str] = {}  # of functions and classes, by id and depth
        self._variables: set[tuple[int, str]] = set()  # that are assigned, by the id of a namespace or a cell
        self._stored: set[str] = set()  # the names of the attributes that are assigned
        self._modules: dict[int, ModuleType] = {}  # those that are named, by the id of their namespace
        reached = self._reached(self._parts)
        codes = [each.__code__ for each in reached if self._counts_by_code(each)]
        called = self._reached(partial(self._callable_parts, set().union(*map(_attribute_names, codes))))
        for function in filter(self._counts_by_code, called):
            code, assigned = function.__code__, _names(function.__code__, "STORE_DEREF")
            self._variables |= {(id(function.__globals__), name) for name in _names(code, "STORE_GLOBAL")}
            self._variables |= {(id(cell), name) for name, cell in _cells(function) if name in assigned}
        self._stored.update(*(_names(code, "STORE_ATTR") for code in codes))
        self._modules = {id(vars(each)): each for each in reached if isinstance(each, ModuleType)}

    def of(self, value: Any, within: tuple[int, ...]) -> str:
        """`within` holds the ids of the values that this one was reached through."""
        if isinstance(value, _CONSTANTS):
            return ascii(value)
        if id(value) in within or len(within) > MAX_DEPTH:
            return ""
        if isinstance(value, (FunctionType, type)):
            if (key := (id(value), len(within))) not in self._known:
                self._known[key] = self._of_parts(value, within)
            return self._known[key]
        if isinstance(value, (tuple, *_WRAPPERS)):
            return self._of_parts(value, within)
        if id(value) not in _first_seen:
            _first_seen[id(value)] = self._of_parts(value, within), _held(value, _first_seen)
        return _first_seen[id(value)][0]

    def _of_parts(self, value: object, within: tuple[int, ...]) -> str:
        within = (*within, id(value))
        digests = [self.of(part, within) for part in self._parts(value)]
        # The order of a set differs between processes.
        return sha256(ascii(sorted(digests) if isinstance(value, (set, frozenset)) else digests).encode())

    def _reached(self, parts_of: Callable[[Any], Iterable[object]]) -> list[Any]:
        reached: dict[int, object] = {}
        level = [self._model]
        for _ in range(MAX_DEPTH + 1):
            new = {
                id(each): each for each in level if not (isinstance(each, _CONSTANTS) or id(each) in reached)
            }
            reached |= new
            level = [part for each in new.values() for part in parts_of(each)]
        return list(reached.values())

    def _callable_parts(self, named: set[str], value: Any) -> Iterable[object]:
        """Without the functions in a container, and the methods that no code names, which may never run."""
        if isinstance(value, type) and not _is_library(value.__module__):
            return [
                member for name, member in self._class_members(value) if name in named or name[:2] == "__"
            ]
        return () if isinstance(value, (list, set, frozenset, dict)) else self._parts(value)

    def _counts_by_code(self, value: object) -> bool:
        """A function that an installed package supplies as the model does too."""
        return isinstance(value, FunctionType) and (value is self._model or not _is_library(value.__module__))

    def _parts(self, value: Any) -> list[object]:
        if self._counts_by_code(value):
            return list(self._function_parts(value))
        for wrapper, names in _WRAPPERS.items():
            if isinstance(value, wrapper):
                return [getattr(value, name) for name in names]
        if isinstance(value, (tuple, list, set, frozenset, dict)):
            own = () if type(value).__module__ == "builtins" else (type(value),)
            return [*own, *(value.items() if isinstance(value, dict) else value)]
        if isinstance(value, type) and not _is_library(value.__module__):
            return [*(base.__qualname__ for base in value.__mro__), *chain(*self._class_members(value))]
        if not _is_library(type(value).__module__):
            return [type(value), *_attributes(value).items()]
        named = value if isinstance(value, (type, FunctionType)) else type(value)
        return [named.__qualname__, _attributes(value).get("__wrapped__")]

    def _function_parts(self, function: FunctionType) -> Iterator[object]:
        code = function.__code__
        yield from (code, function.__defaults__, tuple((function.__kwdefaults__ or {}).items()))
        module, read = function.__globals__, _names(code, "LOAD_GLOBAL") - _names(code, "STORE_GLOBAL")
        owner = self._modules.get(id(module))
        named = self._values(module, self._members(owner) if owner else module, read)
        for name, cell in _cells(function):
            if (id(cell), name) not in self._variables:
                with suppress(ValueError):  # the variable has no value yet
                    named.append(cell.cell_contents)
        attributes, opened = _attribute_names(code), []
        for value in named:  # the list grows by what is named in each of the user's modules, as `helper.ask`
            yield value
            if isinstance(value, ModuleType) and not _is_library(value.__name__) and value not in opened:
                opened.append(value)
                named += self._values(vars(value), self._members(value), attributes)

    def _values(self, namespace: object, members: Mapping[str, object], names: Iterable[str]) -> list[object]:
        unassigned = (name for name in sorted(names) if (id(namespace), name) not in self._variables)
        return list(map(members.get, unassigned))

    def _class_members(self, kind: type) -> Iterator[tuple[str, object]]:
        for base in (base for base in kind.__mro__ if not _is_library(base.__module__)):
            for name, member in sorted(self._members(base).items()):
                if isinstance(member, (FunctionType, *_WRAPPERS)) or name == "__call__" or name[:2] != "__":
                    yield name, member

    def _members(self, owner: object) -> dict[str, object]:
        """Of a module or a class. One that is None counts as absent."""
        if id(owner) not in _first_attributes:
            _first_attributes[id(owner)] = {}, _held(owner, _first_attributes)
        now, first = vars(owner), _first_attributes[id(owner)][0]
        members = {**now, **{name: first.setdefault(name, now.get(name)) for name in self._stored}}
        return {name: member for name, member in members.items() if member is not None}


def _cells(function: FunctionType) -> Iterator[tuple[str, CellType]]:
    return zip(function.__code__.co_freevars, function.__closure__ or ())


@lru_cache(16384)
def _names(code: CodeType, operation: str) -> frozenset[str]:
    return frozenset(step.argval for step in _instructions(code) if step.opname == operation)


def _attribute_names(code: CodeType) -> frozenset[str]:
    return _names(code, "LOAD_ATTR") | _names(code, "LOAD_METHOD")


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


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


def _held(value: object, table: dict[int, Any]) -> object:
    """Weakly where that is possible, since the object may be a model's weights."""
    key = id(value)
    try:
        return weakref.ref(value, lambda _: table.pop(key, None))
    except TypeError:
        return value


def _is_library(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return module in sys.builtin_module_names or file.startswith(_LIBRARIES)
