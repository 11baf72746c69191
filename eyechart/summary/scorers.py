"""Probes that score in Python. The code never comes from the evidence: the reader names their own copy.

The scorer is always a new object, made with the registered options, so that everyone gets the same tally.
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from eyechart.core.files import sha256
from eyechart.core.records import Case, Source
from eyechart.core.score import Scorer
from eyechart.errors import InputError

# Source files, or probes that are loaded in this process. Both are known by their file's digest.
Code = Sequence[object]


def find_scorer(source: Source, code: Code) -> Scorer:
    """It, and the scorer that it gives, raise InputError for whatever goes wrong in the probe's code."""
    probe, wanted = source.name, source.code
    made_by = _find_class(probe, wanted, code)
    try:
        scorer = made_by(**wanted.get("options", {}))
    except Exception as error:
        raise InputError(f"probe {probe}: cannot be set up with its registered options: {error!r}") from error

    def score(case: Case, reply: str) -> bool | None:
        target = case.targets[0]
        sample = SimpleNamespace(
            image=None,
            lures=dict(target.lures),
            factors=dict(case.factors),
            **{key: getattr(target, key) for key in ("answer", "kind", "options", "tolerance")},
            **{key: getattr(case, key) for key in ("question", "pair", "system", "cluster")},
        )
        try:
            correct = scorer.score(sample, reply)
        except Exception as error:
            raise InputError(f"probe {probe}: score() failed on case {case.id}: {error!r}") from error
        if correct not in (True, False, None):
            raise InputError(f"probe {probe}: score() must give True, False or None, not {correct!r}")
        return None if correct is None else bool(correct)

    return score


def _find_class(probe: str, wanted: Mapping[str, Any], code: Code) -> Any:
    others = []
    for copy in code:
        if isinstance(copy, Path):
            source = copy.read_bytes()
            if sha256(source) == wanted.get("sha256"):
                return _load(copy, source, str(wanted.get("class")))
            others.append(f"{copy} has the sha256 {sha256(source)}")
        elif type(copy).__name__ == wanted.get("class") and _file_digest(copy) == wanted.get("sha256"):
            return type(copy)
    raise InputError(
        f"probe {probe} is scored by Python code: read your copy of {wanted.get('file')} "
        f"(sha256 {wanted.get('sha256')}), then name it with --code FILE",
        others,
    )


def _file_digest(probe: object) -> str | None:
    file = getattr(sys.modules.get(type(probe).__module__), "__file__", None)
    return file and sha256(Path(file).read_bytes())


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
