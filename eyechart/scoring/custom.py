"""Probes that score in Python. The code never comes from the evidence: the reader names their own copy.

The scorer is always a new object, made with the registered options, so that everyone gets the same tally.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from eyechart.errors import InputError
from eyechart.evidence.encoding import sha256
from eyechart.protocols.base import Json

# Source files, or probes that were registered in this process.
Code = Sequence[object]


def find_scorer(probe: str, wanted: Json, code: Code) -> Callable[[Json, str], bool | None]:
    """`wanted` is the probe's registered {class, file, sha256, options}."""
    made_by = _find_class(probe, wanted, code)
    try:
        scorer = made_by(**wanted.get("options", {}))
    except Exception as error:
        raise InputError(f"probe {probe}: cannot be set up with its registered options: {error!r}") from error

    def score(case: Json, reply: str) -> bool | None:
        sample = SimpleNamespace(
            image=None,
            options=tuple(case.get("options", ())),
            lures=case.get("lures", {}),
            **{key: case.get(key) for key in ("question", "answer", "kind", "tolerance", "factors", "pair")},
        )
        try:
            correct = scorer.score(sample, reply)
        except Exception as error:
            raise InputError(f"probe {probe}: score() failed on case {case['id']}: {error!r}") from error
        if correct not in (True, False, None):
            raise InputError(f"probe {probe}: score() must give True, False or None, not {correct!r}")
        return None if correct is None else bool(correct)

    return score


def _find_class(probe: str, wanted: Json, code: Code) -> Any:
    others = []
    for copy in code:
        if isinstance(copy, Path):
            source = copy.read_bytes()
            if sha256(source) == wanted.get("sha256"):
                return _load(copy, source, str(wanted.get("class")))
            others.append(f"{copy} has the sha256 {sha256(source)}")
        elif type(copy).__name__ == wanted.get("class"):
            return type(copy)
    raise InputError(
        f"probe {probe} is scored by Python code: read your copy of {wanted.get('file')} "
        f"(sha256 {wanted.get('sha256')}), then name it with --code FILE",
        others,
    )


def _load(path: Path, source: bytes, name: str) -> type:
    module = ModuleType(f"eyechart_probe_{sha256(source)}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look a class's module up here
    try:
        exec(compile(source, path, "exec"), module.__dict__)  # the bytes that were hashed, not a second read
    except Exception as error:
        raise InputError(f"{path}: could not load {name}: {error!r}") from error
    found = getattr(module, name, None)
    # The name and the options come from the evidence, which must not get to call what the file imports.
    if not (isinstance(found, type) and found.__module__ == module.__name__ and hasattr(found, "score")):
        raise InputError(f"{path} defines no class {name} with a score method")
    return found
