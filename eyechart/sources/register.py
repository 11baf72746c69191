"""Writes a study's `inputs/` folder from its spec, or finds the same registration in a folder that has one.

The folder is made under a hidden name and renamed when whole, so a failure or a kill leaves no half of one.
Nothing that was there is ever replaced. The bytes depend on the inputs and the seed alone.
"""

from __future__ import annotations

import logging
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import PIL.Image

from eyechart.core.files import CALLS, INPUTS, MANIFEST, Files, Json
from eyechart.core.records import EMPTY, Case, Derived, Image, Registration, Source
from eyechart.core.schedules import MAX_CALLS
from eyechart.core.verify import read_registration
from eyechart.errors import InputError
from eyechart.probes.drawing import encode_png
from eyechart.rules import released_rules
from eyechart.sources.aside import Parts, held_out
from eyechart.sources.cases import OpenSource, with_images
from eyechart.sources.circular import rotations
from eyechart.sources.datasets import open_dataset
from eyechart.sources.degrade import LADDERS, degraded
from eyechart.sources.from_probe import open_probe
from eyechart.sources.images.loading import Loaded
from eyechart.sources.images.store import ImageStore
from eyechart.sources.ladders import pool_size, with_ladder
from eyechart.sources.prompts import registered_prompts
from eyechart.sources.redraw import restore_images
from eyechart.sources.spec import ProbeSource, StudySpec, TableSource
from eyechart.sources.tables.source import open_table
from eyechart.store.journal import JOURNAL
from eyechart.store.layouts import stored_registration
from eyechart.store.writing import as_json, copy_registration, write_registration
from eyechart.text import counted, source_text, unknown
from eyechart.threads import on_all_cores

log = logging.getLogger(__name__)
GREY = (128, 128, 128)
_FOLDER = Path(INPUTS).parent
_STAGING = ".registering-"
_NOT_FACTORS = ("model", "prompt", "chance")  # what else a hypothesis can be about


def register(spec: StudySpec, folder: Path, models: int = 1) -> Registration:
    """Writes `inputs/` in `folder`, unless it holds this very registration already.

    `models` is how many will be asked, so that too large a plan is refused before any image is made.
    """
    if (folder / INPUTS).is_file():
        return _register_again(spec, folder, models)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give -o a folder")
    for name in (_FOLDER, MANIFEST, CALLS, JOURNAL):
        if os.path.lexists(folder / name):
            raise InputError(f"{folder} already has {name}, and no registration; give -o another folder")
    with _staging(folder) as staging:
        store = ImageStore(staging)
        registration = _write(_make(spec, _open_sources(spec, store, models), store), staging)
        (staging / _FOLDER).rename(folder / _FOLDER)
    for stale in folder.glob(f"{_STAGING}*"):  # left by an attempt that was killed
        shutil.rmtree(stale, ignore_errors=True)
    return registration._replace(folder=folder)


def place_copy(registration: Registration, folder: Path) -> Registration:
    """Copies the registration to `folder`, unless that holds it already, and returns the one there."""
    if not (folder / INPUTS).exists():
        restore_images(registration, folder)
        return copy_registration(registration, folder)
    if folder.resolve() == registration.folder.resolve():
        return registration
    stored = stored_registration(folder)
    # The copy of another project's layout has other bytes, so the records are compared.
    if stored.pin != registration.pin and _records(stored) != _records(registration):
        raise InputError(f"{folder} holds a different registration; give -o a new folder")
    return stored


def _records(registration: Registration) -> object:
    return as_json(registration._replace(folder=Path(), pin="", image_files=EMPTY))


def _register_again(spec: StudySpec, folder: Path, models: int) -> Registration:
    stored = stored_registration(folder)
    files = {image.name: stored.folder / stored.image_file(image) for image in stored.images()}
    with tempfile.TemporaryDirectory() as scratch:
        store = ImageStore(Path(scratch), {name: path for name, path in files.items() if path.exists()})
        if _write(_make(spec, _open_sources(spec, store, models), store), Path(scratch)).pin == stored.pin:
            return stored
    raise InputError(
        f"{folder} holds a different registration: the cases, images, prompts, seed or eyechart's "
        f"reading rules have changed. Give -o a new folder, or ask what it holds with --inputs {folder}"
    )


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    new_folders = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder) as staging:
            yield Path(staging)
    except BaseException:
        with suppress(OSError):
            for path in new_folders:
                path.rmdir()
        raise


def _open_sources(spec: StudySpec, store: ImageStore, models: int) -> dict[str, OpenSource]:
    """Opens the sources by name, with the prompts to register. It refuses all that it can without cases."""
    by_name: dict[str, OpenSource] = {}
    prompt_ids = ["default", *spec.wordings]
    for entry in spec.sources:
        # For a dataset that is a pool, `n` counts the calls and not the rows.
        pool = spec.adaptive and not spec.degrade and "difficulty" in getattr(entry, "columns", ())
        entry = replace(entry, n=None if pool else entry.n or spec.n)
        if isinstance(entry, ProbeSource):
            opened = open_probe(entry, spec, store)
        elif isinstance(entry, TableSource):
            opened = open_table(entry, spec, store)
        else:
            opened = open_dataset(entry, spec, store)
        name = entry.name or opened.source.name
        if not re.fullmatch(r"\w[\w .+-]{0,79}", name):
            raise InputError(
                f"'{name}' cannot name a probe: use up to 80 letters, digits, spaces and _ . + -"
            )
        if name in by_name:
            raise InputError(
                f"two sources are called {name}; in a study file, give one another name with 'as'"
            )
        prompt_ids += [*opened.source.prompts, *entry.wordings]
        prompts = registered_prompts(name, opened.source.prompts, entry, spec, store)
        origin = opened.source.probe or ({"custom": True} if opened.source.difficulty else {})
        source = opened.source._replace(name=name, prompts=prompts, probe=origin)
        by_name[name] = opened._replace(source=source)
    for id_ in spec.prompts:
        if id_ not in prompt_ids:
            raise InputError(unknown("prompt", id_, dict.fromkeys(prompt_ids)))
    calls = models * spec.reps * sum(opened.size * len(opened.source.prompts) for opened in by_name.values())
    if calls > MAX_CALLS:
        raise InputError(f"{calls:,} calls are past the limit of {MAX_CALLS:,}")
    _require_adaptable(spec, [opened.source for opened in by_name.values()])
    return by_name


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
    if flag := next(filter(repeats.get, repeats), None):
        raise InputError(f"an adaptive run asks each case that it chooses once, so it cannot take {flag}")


def _make(spec: StudySpec, opened: Mapping[str, OpenSource], store: ImageStore) -> Registration:
    """Lists the sources' own cases first, then controls, rotations, degraded copies and those set aside."""
    by_source = _make_cases(opened)
    needs_answers = spec.degrade or spec.circular or spec.training is not None
    if needs_answers and any(case.unscored for group in by_source.values() for case in group):
        raise InputError(
            "--degrade, --circular, --why and --answer need answers; give them with eyechart label"
        )
    if spec.first_line:
        by_source = {name: list(map(_on_first_line, group)) for name, group in by_source.items()}
    divided = {name: _divided(spec, opened[name], group) for name, group in by_source.items()}
    by_source = {name: parts.scored for name, parts in divided.items()}
    originals = [case for group in by_source.values() for case in group]
    controls = _blind_controls(originals, store) if spec.control else []
    rotated = rotations(originals) if spec.circular else []
    sources, further = _ladders(spec, opened, by_source, store)
    for name, parts in divided.items():
        for aside_name, aside in parts.aside(name).items():
            if aside_name in sources:
                raise InputError(f"two sources are called {aside_name}; give one another name with 'as'")
            drawn = {} if parts.seed is None else {"seed": parts.seed, "training": spec.training}
            sources[aside_name] = Source(aside_name, sources[name].prompts, drawn=drawn)
            further[aside_name] = aside
    cases = [*originals, *controls, *rotated, *(case for group in further.values() for case in group)]
    by_source.update(further)
    problems = [
        *_prompt_problems(sources, by_source),
        *_hypothesis_problems(spec.hypotheses, by_source),
        *_case_problems(cases, sources, spec.reps),
    ]
    if problems:
        raise _refusal(problems)
    name, by_id = spec.name or "+".join(opened), {case.id: case for case in cases}
    return Registration(name, sources, by_id, released_rules(), spec.seed, spec.reps, spec.hypotheses)


def _write(draft: Registration, folder: Path) -> Registration:
    """Writes the registration, and returns it as a reader will find it."""
    files = Files(folder)
    try:
        write_registration(folder, draft)
        registration = read_registration(files)
    except (TypeError, ValueError) as error:  # a name or a design, given in Python, that JSON cannot hold
        raise _refusal([str(error)]) from None
    if files.problems:
        raise _refusal(files.problems)
    return registration


def _make_cases(opened: Mapping[str, OpenSource]) -> dict[str, list[Case]]:
    """Returns the cases by source. Every source is tried, so one attempt shows all that needs mending."""
    cases, errors = {}, []
    for name, source in opened.items():
        try:
            cases[name] = source.cases(name)
            if not cases[name]:
                raise InputError(f"{name} has no cases")
        except InputError as error:
            errors.append(error)
    if len(errors) > 1:
        raise _refusal([problem for error in errors for problem in error.problems or [error.message]])
    if errors:
        raise errors[0]
    return cases


def _divided(spec: StudySpec, opened: OpenSource, cases: list[Case]) -> Parts:
    if spec.training is None or not all(case.choices for case in cases):
        return Parts(cases, [], [])
    if opened.draw_aside:
        return opened.draw_aside(cases, spec.training)
    parts = held_out(spec.seed, cases, spec.training)
    if held := len(cases) - len(parts.scored):
        note = f"{held:,} of the {len(cases):,} rows of {source_text(opened.source.name)} are set aside"
        log.warning("note: %s for the habit and the readout, and are not scored for any model", note)
    return parts


def _on_first_line(case: Case) -> Case:
    targets = (
        target._replace(kind="first_line") if target.kind == "regex" else target for target in case.targets
    )
    return case._replace(targets=tuple(targets))


def _ladders(
    spec: StudySpec, opened: Mapping[str, OpenSource], cases: Mapping[str, list[Case]], store: ImageStore
) -> tuple[dict[str, Source], dict[str, list[Case]]]:
    """Returns each source with its ladder, then one for each degradation of it; and the degraded cases."""
    sources, degraded_cases = {}, {}
    for entry, (name, original) in zip(spec.sources, opened.items()):
        n, originals = entry.n or spec.n, cases[name]
        adaptive = spec.adapts(original.source.difficulty)
        sources[name] = with_ladder(original.source, originals, original.unit, original.guess, adaptive, n)
        if not any(case.images for case in originals):
            continue
        for degradation in spec.degrade:
            per_level = pool_size(n) if spec.adaptive else None
            source, copies = degraded(original.source, originals, degradation, store, spec.seed, per_level)
            unit = LADDERS[degradation].unit
            sources[source.name] = with_ladder(source, copies, unit, original.guess, spec.adaptive, n)
            degraded_cases[source.name] = copies
    if spec.degrade and not degraded_cases:
        raise InputError("no case has an image, so there is nothing to degrade")
    return sources, degraded_cases


def _blind_controls(cases: Sequence[Case], store: ImageStore) -> list[Case]:
    """Copies each case that has images with all of them grey, to show what the question alone gives away."""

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


def _case_problems(cases: Sequence[Case], sources: Mapping[str, Source], reps: int) -> Iterator[str]:
    for id_, count in Counter(case.id for case in cases).items():
        if count > 1:
            yield f"{count} cases have the id {id_}"
    calls = reps * sum(len(sources[case.source].prompts) for case in cases)
    if calls > MAX_CALLS:
        yield f"{calls:,} calls a model are past the limit of {MAX_CALLS:,}"


def _prompt_problems(sources: Mapping[str, Source], cases: Mapping[str, Sequence[Case]]) -> Iterator[str]:
    """Yields a problem for each prompt that leaves out `{question}` where the cases' questions differ."""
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
        unordered = texts or factor in ("model", "prompt")
        if unordered and "direction" in hypothesis and "level" not in hypothesis:
            yield f"hypothesis {number}, on {probe}: {factor} has no order, so its direction needs a level"


def _refusal(problems: list[str]) -> InputError:
    return InputError(f"nothing was registered: {counted(len(problems), 'problem')}", problems)
