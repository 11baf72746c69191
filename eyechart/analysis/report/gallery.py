"""The calls that the page shows, as plain data. Past its limits it takes a fair selection of whole pairs."""

from __future__ import annotations

import base64
import io
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from eyechart.analysis.reasoning import reasonings
from eyechart.analysis.report.wording import expected, shortened, spelled, visible
from eyechart.analysis.sampling import in_turns, shuffled_place
from eyechart.protocols.base import Json
from eyechart.scoring.intervals import pair_of
from eyechart.scoring.tally import Score
from eyechart.threads import on_all_cores

MOST_CALLS = 5_000
MOST_IMAGES = 1_000
MOST_BYTES = 15_000_000  # of pictures and text
MOST_CHARACTERS = 8_000  # of one prompt, reply or reasoning
THUMBNAIL_SIDE = 512


class Gallery(NamedTuple):
    cards: list[list[Json]]  # each a call, or the halves of a pair; a call points into `cases`
    cases: list[Json]
    images: list[str | None]
    planned: int

    @property
    def shown(self) -> int:
        return sum(map(len, self.cards))


class _Card(NamedTuple):
    study: int
    slots: list[int]


def build_gallery(scores: Sequence[Score]) -> Gallery:
    cards, paths = _select(scores)
    reasoning = [
        reasonings(score.study, {slot for card in cards if card.study == at for slot in card.slots})
        for at, score in enumerate(scores)
    ]
    gallery = Gallery([], [], [], sum(score.everything.planned for score in scores))
    thumbnails = on_all_cores(_thumbnail, paths.values())  # made only as far as they are used
    image_places = {image: place for place, image in enumerate(paths)}
    case_places: dict[Hashable, int] = {}
    size = 0
    for at, slots in cards:
        if size > MOST_BYTES:
            break
        gallery.cards.append([])
        for slot in slots:
            case, arm = scores[at].study.calls[slot][:2]
            image = image_places.get(case["image"])
            if image == len(gallery.images):
                gallery.images.append(next(thumbnails))
                size += len(gallery.images[-1] or "")
            place = case_places.setdefault((at, case["id"], arm.prompt), len(case_places))
            if place == len(gallery.cases):
                gallery.cases.append({**_case(scores[at], case, arm.prompt), "image": image})
                size += len(str(gallery.cases[-1]))
            gallery.cards[-1].append({**_call(scores[at], slot, reasoning[at].get(slot, "")), "case": place})
            size += len(str(gallery.cards[-1][-1]))
    gallery.cards.sort(key=lambda card: gallery.cases[card[0]["case"]]["control"])
    return gallery


def _select(scores: Sequence[Score]) -> tuple[list[_Card], dict[str, Path]]:
    """The cards in their fair order, and their images in the order in which they are first needed."""
    cards: list[_Card] = []
    paths: dict[str, Path] = {}
    calls = 0
    for card in in_turns(item for at, score in enumerate(scores) for item in _grouped_cards(at, score)):
        study = scores[card.study].study
        images = dict.fromkeys(study.calls[slot].case["image"] for slot in card.slots)
        new = [image for image in images if image and image not in paths]
        calls += len(card.slots)
        if cards and (calls > MOST_CALLS or len(paths) + len(new) > MOST_IMAGES):
            break
        cards.append(card)
        paths.update((image, study.registration.image_path(image)) for image in new)
    return cards, paths


def _grouped_cards(at: int, score: Score) -> Iterator[tuple[Sequence[Hashable], _Card]]:
    calls, marks = score.everything.calls, score.everything.marks
    together: dict[tuple[int, Hashable, str, str, bool], list[int]] = {}
    for slot, (case, arm, rep, _, _) in enumerate(calls):
        key = rep, pair_of(case) or case["id"], arm.model, arm.prompt, "control" in case
        together.setdefault(key, []).append(slot)
    place = cache(shuffled_place)
    for key in sorted(together, key=lambda key: (key[0], place(key[1]))):
        slots = together[key]
        case, arm = calls[slots[0]][:2]
        outcomes = "control" in case or frozenset(marks[slot].outcome for slot in slots)
        yield ((at, arm.probe), (arm.model, arm.prompt), outcomes), _Card(at, slots)


def _case(score: Score, case: Json, prompt: str) -> Json:
    within = f" within {case['tolerance']}" if case.get("tolerance") else ""
    credit = case.get("credit", {})
    return {
        "study": _text(score.study.name),
        "id": _text(case["id"]),
        "probe": _text(case["probe"]),
        "prompt": _text(prompt),
        "asked": _text(score.study.registration.prompt(case, prompt)),
        "expected": _text(expected(case) + within),
        "factors": [[_text(name), _text(level)] for name, level in case["factors"].items()],
        "control": _text(case.get("control")),
        "credit": _text([credit[key] for key in ("title", "author", "licence", "source") if credit.get(key)]),
    }


def _call(score: Score, slot: int, reasoning: str) -> Json:
    call, mark = score.everything.calls[slot], score.everything.marks[slot]
    return {
        "model": _text(call.arm.model),
        "rep": call.rep,
        "outcome": mark.outcome,
        "reply": None if call.reply is None else _text(call.reply),
        "reasoning": _text(reasoning),
        "read": None if mark.read is None else _text(mark.read),
    }


def _text(value: object) -> str:
    return visible(shortened(spelled(value), MOST_CHARACTERS))


def _thumbnail(path: Path) -> str | None:
    """The pixels alone: no EXIF, comment or profile. None for bytes that hash right and are no picture."""
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as image:
            # Halving the colour's resolution suits a photograph, and smears a drawing's edges.
            subsampling = "4:2:0" if image.format != "PNG" else "4:4:4"
            image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), reducing_gap=1.5)
            pixels = image.convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    pixels.info.clear()
    file = io.BytesIO()
    pixels.save(file, "JPEG", quality=80, subsampling=subsampling, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
