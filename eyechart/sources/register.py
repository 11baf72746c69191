"""From a study's spec to its `inputs/` folder, and finding the same registration in a folder that has one.

The folder is made under a hidden name and renamed when whole, so a failure or a kill leaves no half of one.
Nothing that was there is ever replaced. The bytes depend on the inputs and the seed alone.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import PIL.Image

from eyechart.core.files import CALLS, INPUTS, MANIFEST, Files, Json, sha256
from eyechart.core.records import EMPTY, Case, Derived, Image, Part, Registration, Source
from eyechart.core.schedules import MAX_CALLS
from eyechart.core.verify import read_registration
from eyechart.errors import InputError
from eyechart.probes.drawing import encode_png
from eyechart.rules import name_of, released_rules
from eyechart.sources.cases import IMAGE_MARK, OpenSource, with_images
from eyechart.sources.circular import rotations
from eyechart.sources.datasets import open_dataset
from eyechart.sources.degrade import degraded
from eyechart.sources.from_probe import open_probe
from eyechart.sources.images import ImageStore, Loaded
from eyechart.sources.ladders import pool_size, with_ladder
from eyechart.sources.prompts import registered_prompts
from eyechart.sources.spec import ProbeSource, StudySpec, TableSource
from eyechart.sources.tables.columns import image_number
from eyechart.sources.tables.source import open_table
from eyechart.store.journal import JOURNAL
from eyechart.store.layouts import stored_registration
from eyechart.store.writing import as_json, copy_registration, write_registration
from eyechart.text import counted, unknown
from eyechart.threads import on_all_cores

GREY = (128, 128, 128)
_FOLDER = Path(INPUTS).parent
_STAGING = ".registering-"
_NOT_FACTORS = ("model", "prompt", "chance")  # what else a hypothesis can be about


def register(spec: StudySpec, folder: Path) -> Registration:
    """Write `inputs/` in `folder`. If it holds this very registration already, write nothing."""
    if (folder / INPUTS).is_file():
        return _register_again(spec, folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give -o a folder")
    for name in (_FOLDER, MANIFEST, CALLS, JOURNAL):
        if os.path.lexists(folder / name):
            raise InputError(f"{folder} already has {name}, and no registration; give -o another folder")
    with _staging(folder) as staging:
        registration, _ = _write(spec, staging)
        (staging / _FOLDER).rename(folder / _FOLDER)
    for stale in folder.glob(f"{_STAGING}*"):  # left by an attempt that was killed
        shutil.rmtree(stale, ignore_errors=True)
    return registration._replace(folder=folder)


def place_copy(registration: Registration, folder: Path) -> Registration:
    """The registration in `folder`: copied there, unless the folder holds the same one already."""
    if not (folder / INPUTS).exists():
        return copy_registration(registration, folder)
    if folder.resolve() == registration.folder.resolve():
        return registration
    there = stored_registration(folder)
    # The copy of another project's layout has other bytes, so the records are compared.
    if there.pin != registration.pin and _records(there) != _records(registration):
        raise InputError(f"{folder} holds a different registration; give -o a new folder")
    return there


def _records(registration: Registration) -> object:
    return as_json(registration._replace(folder=Path(), pin="", image_files=EMPTY))


def _register_again(spec: StudySpec, folder: Path) -> Registration:
    stored = stored_registration(folder)
    with tempfile.TemporaryDirectory() as scratch:
        held = {image.name: stored.folder / stored.image_file(image) for image in stored.images()}
        made, built_in = _write(
            spec, Path(scratch), {name: path for name, path in held.items() if path.exists()}
        )
        # Format 1 held only a part of the rules, so its registrations count as an earlier release's here.
        earlier = stored.rules != made.rules and name_of(stored.rules) is not None
        if made.pin == stored.pin or (earlier and _asks_the_same(stored, made, built_in)):
            return stored
    raise InputError(
        f"{folder} holds a different registration: the cases, images, prompts, seed or eyechart's "
        f"reading rules have changed. Give -o a new folder, or ask what it holds with --inputs {folder}"
    )


def _asks_the_same(stored: Registration, made: Registration, built_in: Collection[str]) -> bool:
    """Compares what the user chose, and not what a release decides: rules, encoding, its probes' drawings."""

    def outline(registration: Registration) -> object:
        sources = {
            name: (source.prompts, source.code, source.dataset)
            for name, source in registration.sources.items()
        }
        levels = {
            (case.source, case.factors.get(registration.sources[case.source].difficulty or ""))
            for case in registration.cases.values()
            if case.source in built_in
        }
        chosen = registration.name, registration.seed, registration.reps, registration.hypotheses
        return chosen, sources, [case.source for case in registration.cases.values()], levels

    def same_part(old: Part, new: Part) -> bool:
        if isinstance(old, str) or isinstance(new, str):
            return old == new
        # An image that the stored registration has too was not written again.
        holder = made if (made.folder / made.image_file(new)).exists() else stored
        return old.name == new.name or _pixels(stored, old) == _pixels(holder, new)

    def same_case(old: Case, new: Case) -> bool:
        if old.targets != new.targets:
            return False
        # Format 1 sent `<image 1>` as text, and took the columns `system` and `image_2` for factors.
        if IMAGE_MARK.search(old.question) or any(
            name == "system" or image_number(name) for name in old.factors
        ):
            same_images = all(any(same_part(image, each) for each in new.images) for image in old.images)
            return same_images and IMAGE_MARK.sub("", old.question) == new.question
        alike = old.system == new.system and len(old.parts) == len(new.parts)
        return alike and all(map(same_part, old.parts, new.parts))

    return outline(stored) == outline(made) and all(
        same_case(old, case)
        for old, case in zip(stored.cases.values(), made.cases.values())
        if case.source not in built_in and not case.derived
    )


def _pixels(registration: Registration, image: Image) -> tuple[tuple[int, int], str]:
    with PIL.Image.open(
        registration.folder / registration.image_file(image), formats=("JPEG", "PNG")
    ) as file:
        return file.size, sha256(file.convert("RGB").tobytes())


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


def _write(spec: StudySpec, folder: Path, held: Mapping[str, Path] = EMPTY) -> tuple[Registration, set[str]]:
    """The registration as a reader will find it, and the names of its sources that are built-in probes."""
    spec.require_within_limit()
    store = ImageStore(folder, held)
    opened = _open_sources(spec, store)
    _require_adaptable(spec, [each.source for each in opened.values()])
    by_source = _make_cases(opened)
    if spec.first_line:
        by_source = {name: list(map(_on_first_line, own)) for name, own in by_source.items()}
    cases = [case for own in by_source.values() for case in own]
    if spec.control or spec.circular:
        cases += [
            *(_blind_controls(cases, store) if spec.control else ()),
            *(rotations(cases) if spec.circular else ()),
        ]
    sources = {}
    for given, (name, each) in zip(spec.sources, opened.items()):
        n, own = given.n or spec.n, by_source[name]
        sources[name] = with_ladder(
            each.source, own, each.unit, each.guess, spec.adapts(each.source.difficulty), n
        )
        for degradation in spec.degrade if any(case.images for case in own) else ():
            source, copies = degraded(
                each.source, own, degradation, store, spec.seed, pool_size(n) if spec.adaptive else None
            )
            assert source.ladder
            sources[source.name] = with_ladder(
                source, copies, source.ladder.unit, each.guess, spec.adaptive, n
            )
            by_source[source.name] = copies
            cases += copies
    if spec.degrade and len(sources) == len(opened):
        raise InputError("no case has an image, so there is nothing to degrade")

    problems = [*_prompt_problems(sources, by_source), *_hypothesis_problems(spec.hypotheses, by_source)]
    ids = Counter(case.id for case in cases)
    problems += [f"{count} cases have the id {id_}" for id_, count in ids.items() if count > 1]
    calls = spec.reps * sum(len(sources[case.source].prompts) for case in cases)
    if calls > MAX_CALLS:
        problems.append(f"{calls:,} calls a model are past the limit of {MAX_CALLS:,}")
    if problems:
        raise _refusal(problems)

    name, by_id = spec.name or "+".join(opened), {case.id: case for case in cases}
    made = Registration(name, sources, by_id, released_rules(), spec.seed, spec.reps, spec.hypotheses)
    files = Files(folder)
    try:
        write_registration(folder, made)
        registration = read_registration(files)
    except (TypeError, ValueError) as error:  # a name or a design, given in Python, that JSON cannot hold
        raise _refusal([str(error)]) from None
    if files.problems:
        raise _refusal(files.problems)
    return registration, {name for name, each in opened.items() if each.built_in}


def _open_sources(spec: StudySpec, store: ImageStore) -> dict[str, OpenSource]:
    """By name, each with the prompts to register."""
    opened: dict[str, OpenSource] = {}
    prompt_ids = ["default", *spec.wordings]
    for given in spec.sources:
        # Of a dataset that is a pool, `n` counts the calls and not the rows.
        pool = spec.adaptive and not spec.degrade and "difficulty" in getattr(given, "columns", ())
        given = replace(given, n=None if pool else given.n or spec.n)
        if isinstance(given, ProbeSource):
            each = open_probe(given, spec, store)
        elif isinstance(given, TableSource):
            each = open_table(given, spec, store)
        else:
            each = open_dataset(given, spec, store)
        name = given.name or each.source.name
        if not re.fullmatch(r"\w[\w .+-]{0,79}", name):
            raise InputError(
                f"'{name}' cannot name a probe: use up to 80 letters, digits, spaces and _ . + -"
            )
        if name in opened:
            raise InputError(
                f"two sources are called {name}; in a study file, give one another name with 'as'"
            )
        prompt_ids += [*each.source.prompts, *given.wordings]
        prompts = registered_prompts(name, each.source.prompts, given, spec, store)
        opened[name] = each._replace(source=each.source._replace(name=name, prompts=prompts))
    for id_ in spec.prompts:
        if id_ not in prompt_ids:
            raise InputError(unknown("prompt", id_, dict.fromkeys(prompt_ids)))
    return opened


def _require_adaptable(spec: StudySpec, sources: Sequence[Source]) -> None:
    if not spec.adaptive:
        return
    if not spec.degrade and not any(spec.adapts(source.difficulty) for source in sources):
        raise InputError(
            "an adaptive run needs a probe with a difficulty, --column difficulty=HEADER, or --degrade"
        )
    repeats = {
        "--reps": spec.reps > 1,
        "--control": spec.control and not spec.degrade,
        "--circular": spec.circular and not spec.degrade,
    }
    for flag in filter(repeats.get, repeats):
        raise InputError(f"an adaptive run asks each case that it chooses once, so it cannot take {flag}")


def _on_first_line(case: Case) -> Case:
    return case._replace(
        targets=tuple(t._replace(kind="first_line") if t.kind == "regex" else t for t in case.targets)
    )


def _make_cases(opened: Mapping[str, OpenSource]) -> dict[str, list[Case]]:
    """Every source is tried, so that one attempt shows all that needs mending."""
    cases, errors = {}, []
    for name, each in opened.items():
        try:
            cases[name] = each.cases(name)
            if not cases[name]:
                raise InputError(f"{name} has no cases")
        except InputError as error:
            errors.append(error)
    if len(errors) > 1:
        raise _refusal([problem for error in errors for problem in error.problems or [error.message]])
    if errors:
        raise errors[0]
    return cases


def _blind_controls(cases: Sequence[Case], store: ImageStore) -> list[Case]:
    """Each case that has images again, with all of them grey, to show what the question alone gives away."""

    def keep_grey(size: tuple[int, int] | None) -> Image:
        assert size
        return store.keep(Loaded(encode_png(PIL.Image.new("RGB", size, GREY)), "png", size, []))

    cases = [case for case in cases if case.images]
    sizes = list({image.size for case in cases for image in case.images})
    greys = dict(zip(sizes, on_all_cores(keep_grey, sizes)))
    halves = Counter((case.source, case.pair) for case in cases)
    return [
        with_images(case, lambda image: greys[image.size])._replace(
            id=f"{case.id}-blind",
            derived=Derived(case.id, "blind"),
            pair=case.pair if halves[case.source, case.pair] == 2 else None,
            credit=EMPTY,
        )
        for case in cases
    ]


def _prompt_problems(sources: Mapping[str, Source], cases: Mapping[str, Sequence[Case]]) -> Iterator[str]:
    """A prompt may leave out `{question}` only where every case asks the same."""
    for name, source in sources.items():
        for id_, prompt in source.prompts.items():
            if "{question}" not in prompt.template and len({case.question for case in cases[name]}) > 1:
                lost = "so the cases' questions would not be sent"
                yield f"{name}: the prompt {id_} has no {{question}}, {lost}"


def _hypothesis_problems(hypotheses: Sequence[Json], cases: Mapping[str, Sequence[Case]]) -> Iterator[str]:
    for number, hypothesis in enumerate(hypotheses, 1):
        probe, factor = hypothesis.get("probe", ""), hypothesis.get("factor", "")
        if probe not in cases:
            yield f"hypothesis {number}: {unknown('probe', probe, cases)}"
            continue
        factors = [*dict.fromkeys(name for case in cases[probe] for name in case.factors), *_NOT_FACTORS]
        if factor not in factors:
            yield f"hypothesis {number}, on {probe}: {unknown('factor', factor, factors)}"
            continue
        levels = dict.fromkeys(case.factors[factor] for case in cases[probe] if factor in case.factors)
        texts = [level for level in levels if isinstance(level, str)]
        if "level" in hypothesis and texts and str(hypothesis["level"]) not in map(str, levels):
            yield f"hypothesis {number}, on {probe}: {unknown('level', str(hypothesis['level']), texts)}"
        if (
            "direction" in hypothesis
            and "level" not in hypothesis
            and (texts or factor in ("model", "prompt"))
        ):
            yield f"hypothesis {number}, on {probe}: {factor} has no order, so its direction needs a level"


def _refusal(problems: list[str]) -> InputError:
    return InputError(f"nothing was registered: {counted(len(problems), 'problem')}", problems)
