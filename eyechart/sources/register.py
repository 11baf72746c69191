"""From a study's spec to its `inputs/` folder.

The folder is made under a hidden name and renamed when whole, so a failure or a kill leaves no half of one.
Nothing that was there is ever replaced. The bytes depend on the inputs and the seed alone.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from eyechart.errors import InputError
from eyechart.evidence.encoding import decode, encode
from eyechart.evidence.files import Files, UnreadableError
from eyechart.evidence.layout import CALLS, INPUTS, JOURNAL, MANIFEST, MAX_CALLS
from eyechart.evidence.registration import Registration
from eyechart.evidence.writing import write_registration
from eyechart.protocols.base import Json
from eyechart.registration.cases import Part
from eyechart.registration.controls import blind_controls
from eyechart.registration.from_probe import open_probe
from eyechart.registration.header import choose_prompts, hypothesis_problems, prompt_problems
from eyechart.registration.rules import current_rules
from eyechart.registration.spec import MOST_CASES, ProbeSource, Source, StudySpec, TableSource
from eyechart.registration.store import ImageStore
from eyechart.text import counted

_FOLDER = Path(INPUTS).parent
_STAGING = ".registering-"


def register(spec: StudySpec, folder: Path) -> Registration:
    """Write `inputs/` in `folder`. If it holds this very registration already, write nothing."""
    _check_spec(spec)
    if (folder / INPUTS).is_file():
        return _register_again(spec, folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give -o a folder")
    for name in (_FOLDER, MANIFEST, CALLS, JOURNAL):
        if os.path.lexists(folder / name):
            raise InputError(f"{folder} already has {name}, and no registration; give -o another folder")
    with _staging(folder) as staging:
        registration = write_registration(staging, *_contents(spec, ImageStore(staging)))
        (staging / _FOLDER).rename(folder / _FOLDER)
    for stale in folder.glob(f"{_STAGING}*"):  # left by an attempt that was killed
        shutil.rmtree(stale, ignore_errors=True)
    return registration._replace(folder=folder)


def _register_again(spec: StudySpec, folder: Path) -> Registration:
    with tempfile.TemporaryDirectory() as scratch:
        registration = write_registration(Path(scratch), *_contents(spec, ImageStore(None)))
    files = Files(folder)
    with suppress(UnreadableError):
        for _ in files.lines(INPUTS):
            pass
    if files.digests.get(INPUTS) != registration.pin:
        raise InputError(
            f"{folder} holds a different registration: the cases, images, prompts, seed or eyechart's "
            f"reading rules have changed. Give -o a new folder, or ask what it holds with --inputs {folder}"
        )
    return registration._replace(folder=folder)


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    made = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder) as staging:
            yield Path(staging)
    except BaseException:
        with suppress(OSError):
            for path in made:
                path.rmdir()
        raise


def _check_spec(spec: StudySpec) -> None:
    if not spec.sources:
        raise InputError("nothing to ask: name a probe, a case table or a dataset")
    counts = [("reps", spec.reps), ("limit", spec.limit), ("n", spec.n)]
    counts += [("n", source.n) for source in spec.sources]
    for name, count in counts:
        if count is not None and (type(count) is not int or not 1 <= count <= MOST_CASES):
            raise InputError(f"{name} must be a whole number from 1 to {MOST_CASES:,}, not {count!r}")
    if type(spec.seed) is not int or abs(spec.seed) >= 10**15:
        raise InputError(f"the seed must be a whole number of at most 15 digits, not {spec.seed!r}")
    if spec.control not in (None, "blind"):
        raise InputError(f"the only control is 'blind', not {spec.control!r}")


def _contents(spec: StudySpec, store: ImageStore) -> tuple[Json, list[Json]]:
    parts = _open_sources(spec, store)
    prompts = choose_prompts(spec, parts)
    by_source = _gather(parts)
    cases = [case for own in by_source.values() for case in own]
    if spec.control:
        cases += blind_controls(cases, store)

    problems = prompt_problems(prompts, by_source) + hypothesis_problems(spec.hypotheses, by_source)
    ids = Counter(case["id"] for case in cases)
    problems += [f"{count} cases have the id {id_}" for id_, count in ids.items() if count > 1]
    calls = spec.reps * sum(len(prompts[case["probe"]]) for case in cases)
    if calls > MAX_CALLS:
        problems.append(f"{calls:,} calls a model are past the limit of {MAX_CALLS:,}")
    if problems:
        raise _refusal(problems)

    header = {
        "name": spec.name or "+".join(parts),
        "seed": spec.seed,
        "reps": spec.reps,
        "probes": {name: {**part.facts, "prompts": prompts[name]} for name, (_, part) in parts.items()},
        "rules": current_rules(sorted({case["kind"] for case in cases} - {"code"})),
        **({"hypotheses": spec.hypotheses} if spec.hypotheses else {}),
    }
    # In the order that a reader of the file meets it, so that a plan made now equals one made from the file.
    return decode(encode(header)), cases


def _open_sources(spec: StudySpec, store: ImageStore) -> dict[str, tuple[Source, Part]]:
    parts: dict[str, tuple[Source, Part]] = {}
    for given in spec.sources:
        source = replace(given, n=given.n or spec.n)
        if isinstance(source, ProbeSource):
            part = open_probe(source, spec, store)
        elif isinstance(source, TableSource):
            from eyechart.registration.tables.source import open_table

            part = open_table(source, spec, store)
        else:
            from eyechart.registration.datasets.source import open_dataset

            part = open_dataset(source, spec, store)
        name = source.name or part.name
        if not re.fullmatch(r"\w[\w .+-]{0,79}", name):
            raise InputError(
                f"'{name}' cannot name a probe: use up to 80 letters, digits, spaces and _ . + -"
            )
        if name in parts:
            raise InputError(
                f"two sources are called {name}; in a study file, give one another name with 'as'"
            )
        parts[name] = source, part
    return parts


def _gather(parts: dict[str, tuple[Source, Part]]) -> dict[str, list[Json]]:
    """Every source is tried, so that one attempt shows all that needs mending."""
    cases, errors = {}, []
    for name, (_, part) in parts.items():
        try:
            cases[name] = part.cases(name)
            if not cases[name]:
                raise InputError(f"{name} has no cases")
        except InputError as error:
            errors.append(error)
    if len(errors) > 1:
        raise _refusal([problem for error in errors for problem in error.problems or [error.message]])
    if errors:
        raise errors[0]
    return cases


def _refusal(problems: list[str]) -> InputError:
    return InputError(f"nothing was registered: {counted(len(problems), 'problem')}", problems)
