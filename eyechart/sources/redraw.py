"""Draws the built-in probes' cases again, to check a study's truth and to restore the images of a pool."""

from __future__ import annotations

import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import PIL.Image

from eyechart.core.files import IMAGES, MANIFEST
from eyechart.core.records import Case, Image, Prompt, Registration, Source
from eyechart.errors import EvidenceError, InputError
from eyechart.probes.registry import BUILT_IN, make_probe
from eyechart.sources.from_probe import Draw, probe_aside, probe_cases, source_of
from eyechart.sources.images.store import ImageStore
from eyechart.sources.ladders import with_ladder
from eyechart.sources.spec import MOST_CASES
from eyechart.store.writing import as_json
from eyechart.text import counted, printable

_PIXELS = "its pixels differ"


class Redrawn(NamedTuple):
    """Counts what was drawn again and found the same."""

    cases: int
    images: int  # those that the study holds; a published pool lacks the ones that were never asked
    unchecked: dict[str, str]  # for each source or prompt, why it could not be drawn again


def check_redrawn(registration: Registration) -> Redrawn:
    """Raises EvidenceError if a case is not what its probe draws, and InputError if none can be drawn."""
    aside = {case.source for case in registration.cases.values() if case.aside}
    originals = {
        name: source
        for name, source in registration.sources.items()
        if not (_is_copy(source) or name in aside)
    }
    unchecked = {name: why for name, source in originals.items() if (why := _why_not_drawable(source))}
    if len(unchecked) == len(originals):
        reasons = [f"{name}: {why}" for name, why in unchecked.items()]
        raise InputError("none of the study's cases can be drawn again", reasons)
    problems, cases, images, custom_prompts = [], 0, set[str](), {}
    for source in (source for name, source in originals.items() if name not in unchecked):
        with tempfile.TemporaryDirectory() as scratch:
            store, stored = ImageStore(Path(scratch)), _stored_cases(registration, source)
            drawn_source, drawn = _draw_again(registration, source, store)
            if _scale(drawn_source) != _scale(source):
                problems.append(
                    f"{source.name}: its levels, unit, guess rate or practice are not the probe's"
                )
            for id_, prompt in source.prompts.items():
                if prompt._replace(id="") != drawn_source.prompts.get(id_, Prompt(""))._replace(id=""):
                    custom_prompts[f"the prompt {id_} of {source.name}"] = "it is not the probe's own"
            if [case.id for case in stored] != [case.id for case in drawn]:
                problems.append(f"{source.name}: its cases are not the first that the probe draws")
                continue
            for case, fresh in zip(stored, drawn):
                problems += [
                    f"case {case.id}: {why}" for why in _differences(registration, case, fresh, store)
                ]
            cases += len(stored)
            images.update(i.name for case in stored for i in case.images if _file(registration, i).exists())
    if problems:
        if all(problem.endswith(_PIXELS) for problem in problems):
            cause = (
                f"the study's questions and answers are its probes' own, but {_other_pillow(registration)}"
            )
            raise EvidenceError(cause, problems)
        raise EvidenceError("the study's cases are not what its probes draw", problems)
    return Redrawn(cases, len(images), unchecked | custom_prompts)


def restore_images(registration: Registration, folder: Path) -> None:
    """Draws into the study `folder` the images that the registration's folder lacks. Raises InputError."""
    (folder / IMAGES).mkdir(parents=True, exist_ok=True)
    for source in registration.sources.values():
        cases = (case for case in registration.cases.values() if _drawn_by(case) == source.name)
        missing = {i.name for case in cases for i in case.images if not _file(registration, i).exists()}
        if not missing:
            continue
        why = _why_not_drawable(source)
        with tempfile.TemporaryDirectory() as scratch:
            if not why:
                _draw_again(registration, source, ImageStore(Path(scratch)))
            if lost := [name for name in missing if not Path(scratch, IMAGES, name).exists()]:
                raise InputError(
                    f"{registration.folder} keeps only the images that its adaptive run asked, and "
                    f"{counted(len(lost), 'other')} of {source.name} cannot be drawn again: "
                    f"{why or _other_pillow(registration)}. To ask another model, you can also give the "
                    f"command that made the study again, with --seed {registration.seed}"
                )
            for name in missing:
                shutil.move(Path(scratch, IMAGES, name), folder / IMAGES / name)


def _other_pillow(registration: Registration) -> str:
    """Says that this Pillow gives other pictures, and which one the study's manifest names."""
    manifest = registration.folder / MANIFEST
    recorded = manifest.read_text("utf-8", "replace") if manifest.exists() else ""
    differs = f"Pillow {PIL.__version__} gives other pictures"
    if not (named := re.search(r'"pillow": ?"(\d[\d.]{0,10})"', recorded)):
        return f"{differs}. Try the version that its author had"
    if named[1] == PIL.__version__:
        return differs
    return f"{differs}. Try the author's version: pip install pillow=={named[1]}"


def _why_not_drawable(source: Source) -> str | None:
    """Returns why a source cannot be drawn again, if so. Only built-in code runs, whatever a study names."""
    name, version = source.probe.get("name"), source.probe.get("version")
    if not isinstance(name, str) or name not in BUILT_IN:
        return "it is not a built-in probe of a recorded version"
    if version != (current := make_probe(name, {}).version):
        return (
            f"it is version {printable(str(version), 20)} of {name}, and this release draws version {current}"
        )
    return None


def _draw_again(registration: Registration, source: Source, store: ImageStore) -> tuple[Source, list[Case]]:
    options = source.probe.get("options")
    probe = make_probe(source.probe["name"], options if isinstance(options, dict) else {})
    probe = probe.on_ladder() if source.adaptive else probe
    stored = _stored_cases(registration, source)
    n = sum(not (case.practice or case.aside) for case in stored) // (2 if probe.paired else 1)
    cases = probe_cases(probe, Draw(max(n, 1), registration.seed, None, source.adaptive), store, source.name)
    calls = source.ladder.calls if source.ladder else None
    drawn_source = with_ladder(source_of(probe), cases, probe.unit, probe.guess, source.adaptive, calls)
    if stored and stored[-1].aside:
        training = registration.sources[stored[-1].source].drawn.get("training")
        count = min(training, MOST_CASES) if type(training) is int and training > 0 else 0
        aside = probe_aside(probe, registration.seed, store, cases, count).aside(source.name)
        cases = [*cases, *(case for group in aside.values() for case in group)]
    return drawn_source, cases


def _differences(registration: Registration, case: Case, fresh: Case, store: ImageStore) -> Iterator[str]:
    def asked(version: Case) -> object:
        return [part if isinstance(part, str) else part.size for part in version.parts], version.system

    def pixels(png: bytes) -> bytes:
        return PIL.Image.open(io.BytesIO(png), formats=["PNG"]).convert("RGB").tobytes()

    if as_json(case.targets) != as_json(fresh.targets):
        answers = f": the answer is {case.answer}, and the probe's is {fresh.answer}"
        yield "its answer or check differs" + answers * (case.answer != fresh.answer)
    if (case.factors, case.pair, case.cluster) != (fresh.factors, fresh.pair, fresh.cluster):
        yield "its level or another factor differs"
    if asked(case) != asked(fresh):
        yield "its question or the size of its picture differs"
        return
    for image, fresh_image in zip(case.images, fresh.images):
        if image.name != fresh_image.name and (file := _file(registration, image)).exists():
            try:
                same = pixels(file.read_bytes()) == pixels(store.read(fresh_image))
            except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
                same = False
            if not same:
                yield _PIXELS


def _scale(source: Source) -> object:
    """Returns all that says what a level of the source means."""
    return source.difficulty, source.harder, as_json(source.ladder)


def _is_copy(source: Source) -> bool:
    return bool(source.ladder and source.ladder.of)


def _stored_cases(registration: Registration, source: Source) -> list[Case]:
    cases = (case for case in registration.cases.values() if _drawn_by(case) == source.name)
    return [case for case in cases if case.aside or not case.derived]


def _drawn_by(case: Case) -> str:
    """Returns the name of the source whose probe draws the case."""
    return case.derived.of if case.derived and case.aside else case.source


def _file(registration: Registration, image: Image) -> Path:
    return registration.folder / registration.image_file(image)
