"""The report: one HTML file that makes no request. Its policy allows its own style, script and inline images.

Its gallery shows calls. Past the gallery's limits, it takes a fair selection of whole pairs.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup
from PIL import Image

from eyechart.analysis.figures import draw_figures
from eyechart.analysis.results import Analysis
from eyechart.analysis.sampling import in_turns, shuffled_place
from eyechart.analysis.sections import sections
from eyechart.analysis.table import reason_of
from eyechart.analysis.wording import (
    NO_FINDINGS,
    OBSERVATIONS_NOTE,
    files_of,
    for_each_target,
    shortened,
    spelled,
    visible,
    wanted,
)
from eyechart.core.files import Json
from eyechart.core.records import Call, Scored
from eyechart.store.layouts import stored_calls
from eyechart.summary.intervals import pair_of
from eyechart.summary.score import Score
from eyechart.text import counted, percent
from eyechart.threads import on_all_cores
from eyechart.version import VERSION

FIRST_FINDINGS = 8  # the others are folded
MOST_OPEN_OBSERVATIONS = 18
MOST_ROWS = 500  # of one table
MOST_TABLES = 300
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


def render_page(analysis: Analysis, gallery: Gallery) -> bytes:
    style, script = _template("page.css"), _template("page.js")
    environment = Environment(
        autoescape=True, finalize=_shown, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(counted=counted, percent=percent, grouped="{:,}".format, base64=_base64)
    calls = {"cards": gallery.cards, "cases": gallery.cases, "images": gallery.images}
    page = environment.from_string(_template("page.html")).render(
        analysis=analysis,
        plates=draw_figures(analysis, "svg"),
        tables=sections(analysis),
        gallery=gallery,
        # With no `<`, no reply can end the element or open a comment in it.
        calls=Markup(json.dumps(calls, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")),
        style=Markup(style),
        script=Markup(script),
        policy=Markup(
            f"default-src 'none'; img-src data:; style-src {_allowed(style)}; script-src {_allowed(script)}; "
            "base-uri 'none'; form-action 'none'"
        ),
        no_findings=NO_FINDINGS,
        observations_note=OBSERVATIONS_NOTE,
        first_findings=FIRST_FINDINGS,
        most_open_observations=MOST_OPEN_OBSERVATIONS,
        most_rows=MOST_ROWS,
        most_tables=MOST_TABLES,
        most_characters=MOST_CHARACTERS,
        thumbnail_side=THUMBNAIL_SIDE,
        version=VERSION,
    )
    return page.encode()


def _template(name: str) -> str:
    return (Path(__file__).with_name("templates") / name).read_text(encoding="utf-8")


def _shown(value: object) -> object:
    return visible(value) if type(value) is str else value


def _base64(data: bytes) -> Markup:
    return Markup(base64.b64encode(data).decode())


def _allowed(source: str) -> str:
    return f"'sha256-{_base64(hashlib.sha256(source.encode()).digest())}'"


def build_gallery(scores: Sequence[Score]) -> Gallery:
    cards, paths = _select(scores)
    reasoning = [
        _reasonings(score, {slot for card in cards if card.study == at for slot in card.slots})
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
            scored = scores[at].scored[slot]
            call = scored.call
            images = [image_places[image.name] for image in call.case.images]
            while len(gallery.images) <= max(images, default=-1):
                gallery.images.append(next(thumbnails))
                size += len(gallery.images[-1] or "")
            place = case_places.setdefault((at, call.case.id, call.prompt), len(case_places))
            if place == len(gallery.cases):
                gallery.cases.append({**_case(scores[at], call), "images": images})
                size += len(str(gallery.cases[-1]))
            gallery.cards[-1].append({**_call(scored, reasoning[at].get(slot, "")), "case": place})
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
        images = {image.name: image for slot in card.slots for image in study.calls[slot].case.images}
        new = [image for name, image in images.items() if name not in paths]
        calls += len(card.slots)
        if cards and (calls > MOST_CALLS or len(paths) + len(new) > MOST_IMAGES):
            break
        cards.append(card)
        registration = study.registration
        paths.update((image.name, registration.folder / registration.image_file(image)) for image in new)
    return cards, paths


def _grouped_cards(at: int, score: Score) -> Iterator[tuple[Sequence[Hashable], _Card]]:
    together: dict[tuple[int, Hashable, str, str, str, bool], list[int]] = {}
    for slot, (call, _, _) in enumerate(score.scored):
        case = call.case
        key = call.rep, pair_of(case) or case.id, case.source, call.model, call.prompt, bool(case.control)
        together.setdefault(key, []).append(slot)
    place = cache(shuffled_place)
    for card in sorted(together, key=lambda key: (key[0], place(key[1]))):
        _, _, probe, model, prompt, is_control = card
        outcomes = is_control or frozenset(score.scored[slot].outcome for slot in together[card])
        yield ((at, probe), (model, prompt), outcomes), _Card(at, together[card])


def _reasonings(score: Score, slots: set[int]) -> dict[int, str]:
    stored = enumerate(stored_calls(score.study))
    return {slot: call.response.reasoning for slot, (call, _) in stored if slot in slots}


def _case(score: Score, call: Call) -> Json:
    case, conversation = call.case, call.conversation
    answers = (wanted(t) + (f" within {t.tolerance}" if t.tolerance else "") for t in case.targets)
    return {
        "study": _text(score.name),
        "id": _text(case.id),
        "file": _text(files_of(case)),
        "probe": _text(case.source),
        "prompt": _text(call.prompt),
        "system": _text(conversation.system),
        "examples": len(call.arm.prompt.examples),
        "asked": _text(conversation.text),
        "expected": _text(for_each_target(case, answers, "\n")),
        "factors": [[_text(name), _text(level)] for name, level in case.factors.items()],
        "control": _text(case.control),
        "credit": _text(list(filter(None, map(case.credit.get, ("title", "author", "licence", "source"))))),
    }


def _call(scored: Scored, reasoning: str) -> Json:
    call = scored.call
    return {
        "model": _text(call.model),
        "rep": call.rep,
        "outcome": scored.outcome,
        "reply": None if call.reply is None else _text(call.reply),
        "reasoning": _text(reasoning),
        "read": _read(scored),
        "reason": _text(reason_of(scored)),
    }


def _read(scored: Scored) -> str | None:
    """A line for each field, with its outcome unless it is correct."""
    if not scored.call.case.targets[0].field:
        return None if scored.read is None else _text(scored.read)
    said = (
        (spelled(mark.read) or "null")
        if mark.outcome == "correct"
        else f"{spelled(mark.read)} ({mark.outcome})".lstrip()
        for mark in scored.marks
    )
    return _text(for_each_target(scored.call.case, said, "\n"))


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
