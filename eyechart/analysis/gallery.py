"""The calls that the page holds, with their pictures.

Past its limits it keeps an example of everything, then every call that gave no answer, and then a fair
selection of the rest. A pair stays whole.
"""

from __future__ import annotations

import base64
import io
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from eyechart.analysis.diagnosis import kind_of_miss
from eyechart.analysis.frames import reason_of, with_records
from eyechart.analysis.sampling import in_turns, shuffled_place
from eyechart.core.files import Json
from eyechart.core.records import CREDIT, Call, Scored
from eyechart.summary.intervals import pair_of
from eyechart.summary.markup import visible
from eyechart.summary.results import role_of
from eyechart.summary.score import Score
from eyechart.summary.wording import files_of, for_each_target, shortened, spelled, value_text, wanted
from eyechart.text import short_names, source_text
from eyechart.threads import on_all_cores

MOST_CALLS = 25_000
MOST_BYTES = 12_000_000  # of the calls' text
MOST_CHARACTERS = 8_000  # of one prompt, reply or reasoning
# Pictures of at most this side are taken until they fill this many bytes, and then those of the next size.
PICTURES = ((1600, 14_000_000), (512, 6_000_000))
MOST_LOSSLESS = 150_000  # bytes of a drawing; a larger one is treated as a photograph


class Gallery(NamedTuple):
    cards: list[list[Json]]  # each a call, or the halves of a pair; a call points into `cases`
    cases: list[Json]  # a case points into `images`, and past its end for a picture that was left out
    images: list[Json | None]  # each {src, reduced, exact}
    names: dict[str, list[tuple[str, str]]]  # for models and for probes, each name and how it is shown
    planned: int

    @property
    def shown(self) -> int:
        return sum(map(len, self.cards))


class _Card(NamedTuple):
    study: int
    slots: list[int]


def build_gallery(scores: Sequence[Score]) -> Gallery:
    cards = _select(scores)
    stored = [_stored(score, [c for c in cards if c.study == at]) for at, score in enumerate(scores)]
    models = short_names(model for score in scores for model in score.models)
    probes = {name: source_text(name) for score in scores for name in score.study.registration.sources}
    names = {"model": models, "probe": probes}
    shown = {key: [(text(name), text(short)) for name, short in own.items()] for key, own in names.items()}
    gallery = Gallery([], [], [], shown, sum(score.everything.planned for score in scores))
    pictures: dict[str, tuple[int, Path]] = {}  # by name, in the order in which they are first needed
    places: dict[Hashable, int] = {}
    size = 0
    for at, slots in cards:
        if size > MOST_BYTES:
            break
        score, registration = scores[at], scores[at].study.registration
        gallery.cards.append([])
        for slot in slots:
            call = score.scored[slot].call
            place = places.setdefault((at, call.case.id, call.prompt), len(places))
            if place == len(gallery.cases):
                files = ((i.name, registration.folder / registration.image_file(i)) for i in call.case.images)
                images = [pictures.setdefault(name, (len(pictures), path))[0] for name, path in files]
                gallery.cases.append({**_case(score, call), "images": images})
                size += len(str(gallery.cases[-1]))
            gallery.cards[-1].append({**_call(score, score.scored[slot]), **stored[at][slot], "case": place})
            size += len(str(gallery.cards[-1][-1]))
    gallery.images.extend(_pictures([path for _, path in pictures.values()]))
    return gallery


def text(value: object) -> str:
    return visible(shortened(spelled(value), MOST_CHARACTERS))


def _select(scores: Sequence[Score]) -> list[_Card]:
    """In the order in which they are kept."""
    grouped = [item for at, score in enumerate(scores) for item in _grouped_cards(at, score)]
    seen: Counter[Hashable] = Counter()
    ranked = []
    for group, card in in_turns((group, (group, card)) for group, card in grouped):
        seen[group] += 1
        calls = [scores[card.study].scored[slot] for slot in card.slots]
        control = bool(calls[0].call.case.control)
        if seen[group] == 1 and not control:
            ranked.append((0, card))
        elif any(each.outcome not in ("correct", "wrong") for each in calls):
            ranked.append((1, card))
        else:
            ranked.append((3 if control else 2, card))
    cards: list[_Card] = []
    count = 0
    for _, card in sorted(ranked, key=lambda item: item[0]):
        count += len(card.slots)
        if cards and count > MOST_CALLS:
            break
        cards.append(card)
    return cards


def _grouped_cards(at: int, score: Score) -> Iterator[tuple[tuple[Hashable, ...], _Card]]:
    together: dict[tuple[int, Hashable, str, str, str, str], list[int]] = {}
    for slot, (call, _, _) in enumerate(score.scored):
        case = call.case
        key = call.rep, pair_of(case) or case.id, case.source, call.model, call.prompt, role_of(score, case)
        together.setdefault(key, []).append(slot)
    place = cache(shuffled_place)
    for card in sorted(together, key=lambda key: (key[0], place(key[1]))):
        _, _, probe, model, prompt, role = card
        outcomes = frozenset(score.scored[slot].outcome for slot in together[card])
        yield ((at, probe), (model, prompt), (role, outcomes)), _Card(at, together[card])


def _stored(score: Score, cards: Sequence[_Card]) -> dict[int, Json]:
    """By slot, what only the stored record has."""
    slots = {slot for card in cards for slot in card.slots}
    return {
        slot: {
            "reasoning": text(each.call.response.reasoning),
            "reason": text(reason_of(each, record)),
        }
        for slot, (each, record) in enumerate(with_records(score))
        if slot in slots
    }


def _case(score: Score, call: Call) -> Json:
    case, conversation = call.case, call.conversation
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
    }


def _read(scored: Scored) -> str | None:
    """A line for each field, with its outcome unless it is correct."""
    case = scored.call.case
    if not case.targets[0].field:
        return None if scored.read is None else text(value_text(scored.read, case.targets[0], case))
    reads = (value_text(mark.read, target, case) for target, mark in zip(case.targets, scored.marks))
    said = (
        (read or "null") if mark.outcome == "correct" else f"{read} ({mark.outcome})".lstrip()
        for read, mark in zip(reads, scored.marks)
    )
    return text(for_each_target(case, said, "\n"))


def _pictures(paths: Sequence[Path]) -> Iterator[Json | None]:
    done = 0
    for side, room in PICTURES:
        # They are made only as far as they are used.
        for picture in on_all_cores(partial(_picture, side), paths[done:]):
            yield picture
            done, room = done + 1, room - len(picture["src"] if picture else "")
            if room <= 0:
                break


def _picture(side: int, path: Path) -> Json | None:
    """The pixels alone: no EXIF, comment or profile. None for bytes that hash right and are no picture."""
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as image:
            drawn, reduced = image.format == "PNG", max(image.size) > side
            image.thumbnail((side, side), reducing_gap=1.5)
            pixels = image.convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    pixels.info.clear()
    file, form = io.BytesIO(), "webp"
    if drawn:  # exactly as it was shown, since JPEG would alter a faint or tiny mark
        pixels.save(file, form, lossless=True, method=1, quality=0)
    if not 0 < file.tell() <= MOST_LOSSLESS:
        file, form = io.BytesIO(), "jpeg"
        # Halving the colour's resolution suits a photograph, and smears a drawing's edges.
        pixels.save(file, form, quality=80, subsampling="4:4:4" if drawn else "4:2:0", optimize=True)
    source = f"data:image/{form};base64,{base64.b64encode(file.getvalue()).decode()}"
    return {"src": source, "reduced": reduced, "exact": form == "webp" and not reduced}
