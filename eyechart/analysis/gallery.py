"""Selects the calls that the page holds, with their pictures.

Past its limits it keeps the calls that stand beside thresholds and an example of everything, then every call
that gave no answer, and then a fair selection of the rest. A pair stays whole.
"""

from __future__ import annotations

import base64
import io
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from eyechart.analysis.diagnosis import kind_of_miss
from eyechart.analysis.frames import reason_of, with_records
from eyechart.analysis.sampling import in_turns, shuffled_place
from eyechart.core.files import Json
from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.records import CREDIT, DEGRADATIONS, UNSCORED, Call, Case, Scored
from eyechart.sources.images.metadata import stripped_jpeg, stripped_png
from eyechart.summary.intervals import pair_of
from eyechart.summary.markup import visible
from eyechart.summary.ranking import case_identity
from eyechart.summary.results import Results, role_of
from eyechart.summary.score import Score
from eyechart.summary.thresholds import Threshold, amount, brought
from eyechart.summary.wording import (
    files_of,
    for_each_target,
    is_number,
    shortened,
    spelled,
    value_text,
    wanted,
)
from eyechart.text import short_names, source_text
from eyechart.threads import on_all_cores

MOST_CALLS = 25_000
MOST_BYTES = 12_000_000  # of the calls' text
MOST_CHARACTERS = 8_000  # of one prompt, reply or reasoning
LADDER_BYTES = 20_000_000  # of the files of ladders' pictures, which are held as they are
# Other pictures take the first size until its room is used, and then the next. A size is the longest side,
# the bytes of the largest file that is held as it is, and the room in bytes.
PICTURES = ((1600, 150_000, 14_000_000), (512, 30_000, 6_000_000))


class Gallery(NamedTuple):
    cards: list[list[Json]]  # each a call, or the halves of a pair; a call points into `cases`
    cases: list[Json]  # a case points into `images`
    images: dict[int, Json | None]  # each {src, width, height, copy}, or None if it is no picture
    names: dict[str, list[tuple[str, str]]]  # for models and for probes, each name and how it is shown
    planned: int

    @property
    def shown(self) -> int:
        return sum(map(len, self.cards))


class _Card(NamedTuple):
    study: int
    slots: list[int]
    beside_threshold: bool = False


def build_gallery(scores: Sequence[Score]) -> Gallery:
    cards = _select(scores)
    stored = [_stored(score, [c for c in cards if c.study == study]) for study, score in enumerate(scores)]
    fits = [{fit.source: fit for fit in score.thresholds} for score in scores]
    models = short_names(model for score in scores for model in score.models)
    table_file = Results(scores).table_file
    probes = {name: source_text(name, table_file) for s in scores for name in s.study.registration.sources}
    names = {"model": models, "probe": probes}
    shown = {key: [(text(name), text(short)) for name, short in names[key].items()] for key in names}
    gallery = Gallery([], [], {}, shown, sum(score.everything.planned for score in scores))
    pictures: dict[str, tuple[int, Path]] = {}  # by name, in the order in which they are first needed
    of_ladders: set[int] = set()
    places: dict[Hashable, int] = {}
    identities: dict[Hashable, int] = {}
    size = 0
    for study, slots, beside_threshold in cards:
        if size > MOST_BYTES:
            break
        score, registration = scores[study], scores[study].study.registration
        folder = registration.folder
        gallery.cards.append([])
        for slot in slots:
            scored = score.scored[slot]
            call, case = scored.call, scored.call.case
            place = places.setdefault((study, case.id, call.prompt), len(places))
            if place == len(gallery.cases):
                degraded = case.derived and case.derived.transform in DEGRADATIONS and case.derived
                clean = registration.cases[degraded.of].images if degraded else ()
                files = ((i.name, folder / registration.image_file(i)) for i in (*clean, *case.images))
                images = [pictures.setdefault(name, (len(pictures), path))[0] for name, path in files]
                drawn = registration.sources[case.source].ladder and not brought(registration, case)
                of_ladders.update(images if beside_threshold or drawn else ())
                same = identities.setdefault((case.id, case_identity(case)), len(identities))
                about = _case(score, call, fits[study].get(case.source))
                gallery.cases.append({**about, "images": images, "clean": len(clean), "same": same})
                size += len(str(gallery.cases[-1]))
            gallery.cards[-1].append({**_call(score, scored), **stored[study][slot], "case": place})
            size += len(str(gallery.cards[-1][-1]))
    gallery.images.update(_pictures(dict(pictures.values()), of_ladders))
    return gallery


def text(value: object) -> str:
    return visible(shortened(spelled(value), MOST_CHARACTERS))


def level_words(fit: Threshold, level: float) -> str:
    """Returns words such as "height 4.5 px"."""
    return f"{fit.quantity} {amount(level, fit.unit)}".strip()


def pictured_levels(fit: Threshold) -> list[float]:
    """Returns the easiest level that was asked, and the nearest to the threshold, or else the hardest."""
    asked = [rung for rung, (_, _, planned) in enumerate(fit.levels) if planned]
    _, place, _ = fit.rungs(fit.ladder) or (0, len(fit.levels), 0)
    nearest = sorted(asked, key=lambda rung: abs(rung - place))
    return [fit.ladder[rung] for rung in dict.fromkeys(asked[:1] + nearest[:1])]


def _select(scores: Sequence[Score]) -> list[_Card]:
    """Returns the cards that fit, in the order in which they are kept."""
    grouped = [item for study, score in enumerate(scores) for item in _grouped_cards(study, score)]
    to_picture = {
        (study, fit.model, fit.source, fit.prompt, level)
        for study, score in enumerate(scores)
        for fit in score.thresholds
        for level in pictured_levels(fit)
    }
    seen: Counter[Hashable] = Counter()
    ranked = []
    for group, card in in_turns((group, (group, card)) for group, card in grouped):
        seen[group] += 1
        score = scores[card.study]
        calls = [score.scored[slot] for slot in card.slots]
        control = bool(calls[0].call.case.control)
        at_levels = {
            (card.study, c.model, c.case.source, c.prompt, _level(score, c.case)) for c, _, _ in calls
        }
        if at_levels & to_picture:
            to_picture -= at_levels
            ranked.append((0, card._replace(beside_threshold=True)))
        elif seen[group] == 1 and not control:
            ranked.append((1, card))
        elif any(scored.outcome not in ("correct", "wrong") for scored in calls):
            ranked.append((2, card))
        else:
            ranked.append((4 if control else 3, card))
    cards: list[_Card] = []
    count = 0
    for _, card in sorted(ranked, key=lambda item: item[0]):
        count += len(card.slots)
        if cards and count > MOST_CALLS:
            break
        cards.append(card)
    return cards


def _level(score: Score, case: Case) -> Any:
    """Returns None for a case that is on no level of its source, such as a practice case or a control."""
    level = score.study.registration.sources[case.source].level(case)
    return level if is_number(level) else None


def _grouped_cards(study: int, score: Score) -> Iterator[tuple[tuple[Hashable, ...], _Card]]:
    slots_of: dict[tuple[int, Hashable, str, str, str, str], list[int]] = {}
    for slot, (call, _, _) in enumerate(score.scored):
        case = call.case
        key = call.rep, pair_of(case) or case.id, case.source, call.model, call.prompt, role_of(score, case)
        slots_of.setdefault(key, []).append(slot)
    place = cache(shuffled_place)
    in_order = sorted(slots_of.items(), key=lambda item: (item[0][0], place(item[0][1])))
    for (_, _, probe, model, prompt, role), slots in in_order:
        outcomes = frozenset(score.scored[slot].outcome for slot in slots)
        yield ((study, probe), (model, prompt), (role, outcomes)), _Card(study, slots)


def _stored(score: Score, cards: Sequence[_Card]) -> dict[int, Json]:
    """Returns by slot what only the stored record has, and the outcome before any grade."""
    slots = {slot for card in cards for slot in card.slots}
    return {
        slot: {
            "reasoning": text(scored.call.response.reasoning),
            "reason": text(reason_of(scored, record)),
            "by_rules": score.by_rules[slot].outcome,
        }
        for slot, (scored, record) in enumerate(with_records(score))
        if slot in slots
    }


def _case(score: Score, call: Call, fit: Threshold | None) -> Json:
    """`fit` is any that was made on the case's source."""
    case, conversation, level = call.case, call.conversation, _level(score, call.case)
    falling = score.study.registration.sources[case.source].harder == "lower"
    answers = (wanted(t, case) + (f" within {t.tolerance}" if t.tolerance else "") for t in case.targets)
    return {
        "study": text(score.name),
        "id": text(case.id),
        "file": text(files_of(case)),
        "probe": text(case.source),
        "prompt": text(call.prompt),
        "system": text(conversation.system),
        "examples": len(call.arm.prompt.examples),
        "asked": text(conversation.text),
        "expected": text(case.answer),
        "wanted": text(for_each_target(case, answers, "\n")),
        "factors": [[text(name), text(level)] for name, level in case.factors.items()],
        "role": role_of(score, case),
        "practice": case.practice,
        "level": text(level_words(fit, level)) if fit and level is not None else "",
        "hardness": level and (-level if falling else level),
        "regions": _places(case, ([t.answer, *t.accepted] for t in case.targets)),
        "of": case.derived and text(case.derived.of),
        "credit": text(list(filter(None, map(case.credit.get, CREDIT)))),
    }


def _call(score: Score, scored: Scored) -> Json:
    call = scored.call
    return {
        "model": text(call.model),
        "rep": call.rep,
        "outcome": scored.outcome,
        "miss": text(kind_of_miss(score.rules, scored)),
        "reply": None if call.reply is None else text(call.reply),
        "read": _read(scored),
        "places": _places(call.case, ([mark.read] for mark in scored.marks)),
        "missed": [
            [text(target.field), text(mark.read)]
            for target, mark in zip(call.case.targets, scored.marks)
            if target.field and mark.outcome not in ("correct", UNSCORED)
        ],
    }


def _places(case: Case, values: Iterable[Iterable[Any]]) -> list[Sequence[float]]:
    """Returns the boxes and points among some values for each target, in fractions of the first image."""
    places: list[Sequence[float]] = []
    for target, candidates in zip(case.targets, values):
        for value in candidates if target.kind in PLACE_KINDS else ():
            if isinstance(value, (list, tuple)):  # what an import's source read can be anything
                places += value if target.kind == "boxes" else [value]
    return places


def _read(scored: Scored) -> str | None:
    """Returns what was read. Each field has a line, with its outcome unless it is correct."""
    case = scored.call.case
    if not case.targets[0].field:
        return None if scored.read is None else text(value_text(scored.read, case.targets[0], case))
    reads = (value_text(mark.read, target, case) for target, mark in zip(case.targets, scored.marks))
    lines = (
        (read or "null") if mark.outcome == "correct" else f"{read} ({mark.outcome})".lstrip()
        for read, mark in zip(reads, scored.marks)
    )
    return text(for_each_target(case, lines, "\n"))


def _pictures(paths: dict[int, Path], of_ladders: Container[int]) -> Iterator[tuple[int, Json | None]]:
    """Yields each picture with its place, for as many as there is room."""
    others, room = [], LADDER_BYTES
    for place, path in paths.items():
        if place in of_ladders and (size := path.stat().st_size) <= room:
            room -= size
            yield place, _picture(0, size, path)
        else:
            others.append(place)
    for side, largest, room in PICTURES:
        # They are made only as far as they are used.
        pictures = on_all_cores(partial(_picture, side, largest), [paths[place] for place in others])
        for done, picture in enumerate(pictures, 1):
            yield others[done - 1], picture
            room -= len(picture["src"] if picture else "")
            if room <= 0 or done == len(others):
                others = others[done:]
                break


def _picture(side: int, largest: int, path: Path) -> Json | None:
    """Returns a file of up to `largest` bytes as it is, less metadata, or else a JPEG that fits in `side`."""
    data = path.read_bytes()
    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG")) as image:
            (width, height), form, copy = image.size, "png" if image.format == "PNG" else "jpeg", "exact"
            encoded = len(data) <= largest and (stripped_png if form == "png" else stripped_jpeg)(data)
            if not encoded:
                image.thumbnail((side, side) if side else image.size, reducing_gap=1.5)
                pixels, file = image.convert("RGB"), io.BytesIO()
                pixels.info.clear()
                # Halving the colour's resolution suits a photograph, and smears a drawing's edges.
                subsampling = "4:4:4" if form == "png" else "4:2:0"
                pixels.save(file, "jpeg", quality=80, subsampling=subsampling, optimize=True)
                encoded, form, copy = file.getvalue(), "jpeg", "reduced" if pixels.width < width else "JPEG"
                width, height = pixels.size
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    source = f"data:image/{form};base64,{base64.b64encode(encoded).decode()}"
    return {"src": source, "width": width, "height": height, "copy": copy}
