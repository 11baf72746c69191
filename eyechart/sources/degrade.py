"""Copies cases at each level of one degradation.

A copy differs from the registered image by the degradation alone. So only `size` and `rotation` change its
width and height, or the clean image would be no baseline for it.
"""

from __future__ import annotations

import io
import math
import random
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, filterfalse
from statistics import NormalDist
from typing import NamedTuple

from PIL import Image, ImageChops, ImageFilter

from eyechart.core import records
from eyechart.core.files import sha256
from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.records import Case, Derived, Ladder, Source
from eyechart.errors import InputError
from eyechart.sources.cases import with_images
from eyechart.sources.images.loading import Loaded, encoded, jpeg_within, quiet_pillow, shrunk
from eyechart.sources.images.store import ImageStore, progress
from eyechart.summary.classes import classes_of
from eyechart.text import counted
from eyechart.threads import in_bounded_memory, on_all_cores

_GREY = "#808080"
_GRAINS = 512  # of noise, along the longer side
_TILES = 24  # that can be covered, along the longer side
_QUALITIES = (90, 80, 70)
_SMALL_FILE = 100 << 10
_FEWEST_LEVELS = 4
_NORMAL = [NormalDist().inv_cdf((byte + 0.5) / 256) for byte in range(256)]
_DIRECTION_ASKED = re.compile(
    r"(?i)\b(?:(?:left|right|top|bottom|upper|lower)-?most|(?:left|right)(?: of| or|-hand| side| half)"
    r"|(?:the|from|upper|lower|top|bottom)[ -](?:left|right(?! (?:answer|option|choice|letter|order)))"
    r"|(?:above|below) (?:the|an?|it|or)|(?:top|bottom) (?:half|row|or|of the (?:image|picture|photo))"
    r"|upside.down|upright|horizontal(?:ly)?|vertical(?:ly)?)\b"
)
_DIRECTION_ANSWERED = re.compile(r"(?i)(?:(?:left|right|top|bottom|above|below|up|down|upper|lower)[ -]?)+")


def _blur(image: Image.Image, percent: float, seed: str) -> Image.Image:
    sigma = max(image.size) * percent / 100
    step = max(1, int(sigma / 2))  # a wide blur leaves no fine detail, so it is made on a smaller image
    if step == 1:
        return image.filter(ImageFilter.GaussianBlur(sigma))
    # Reducing and enlarging blur too, with a variance of a quarter of a small pixel.
    small = image.reduce(step).filter(ImageFilter.GaussianBlur(math.sqrt((sigma / step) ** 2 - 0.25)))
    return small.resize(
        image.size, Image.Resampling.BILINEAR, (0, 0, image.width / step, image.height / step)
    )


def _jpeg(image: Image.Image, quality: float, seed: str) -> Image.Image:
    return Image.open(io.BytesIO(encoded(image, "JPEG", quality=quality)))


def _size(image: Image.Image, side: float, seed: str) -> Image.Image:
    return image.resize(shrunk(image.size, int(side)), Image.Resampling.LANCZOS, reducing_gap=2)


def _resolution(image: Image.Image, side: float, seed: str) -> Image.Image:
    return _size(image, side, seed).resize(image.size, Image.Resampling.BILINEAR)


def _noise(image: Image.Image, percent: float, seed: str) -> Image.Image:
    """Adds grains that get no finer with resolution, so a model that shrinks the image still sees them."""
    width, height = shrunk(image.size, _GRAINS)
    grains = Image.frombytes("L", (width, height), random.Random(seed).randbytes(width * height))
    for sign, combine in ((1, ImageChops.add), (-1, ImageChops.subtract)):  # 8 bits hold one sign at a time
        amounts = grains.point([min(255, max(0, round(sign * z * percent * 2.55))) for z in _NORMAL])
        image = combine(image, amounts.convert(image.mode).resize(image.size, Image.Resampling.NEAREST))
    return image


def _contrast(image: Image.Image, percent: float, seed: str) -> Image.Image:
    return image.point(lambda value: round(128 + (value - 128) * percent / 100))


def _darkness(image: Image.Image, halvings: float, seed: str) -> Image.Image:
    return image.point(lambda value: round(value / 2**halvings))


def _rotation(image: Image.Image, degrees: float, seed: str) -> Image.Image:
    """Turns the image clockwise with nothing cut off, and scales it so that the longer side does not grow."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    width, height = image.size
    across, down = abs(width * cos) + abs(height * sin), abs(width * sin) + abs(height * cos)
    scale = max(1, max(across, down) / max(image.size))
    size = max(1, round(across / scale)), max(1, round(down / scale))
    a, b, x, y = round(cos * scale, 12), round(sin * scale, 12), size[0] / 2, size[1] / 2
    to_source = (a, b, width / 2 - a * x - b * y, -b, a, height / 2 + b * x - a * y)
    return image.transform(
        size, Image.Transform.AFFINE, to_source, Image.Resampling.BILINEAR, fillcolor=_GREY
    )


def _occlusion(image: Image.Image, percent: float, seed: str) -> Image.Image:
    """Covers tiles in grey. Each level covers the tiles of the level before it, and more."""
    columns, rows = shrunk(image.size, _TILES)
    draw = random.Random(seed)
    tiles = sorted(range(columns * rows), key=lambda _: draw.random())
    covered = image.copy()
    for tile in tiles[: math.ceil(len(tiles) * percent / 100)]:
        row, column = divmod(tile, columns)
        left, right = (image.width * edge // columns for edge in (column, column + 1))
        top, bottom = (image.height * edge // rows for edge in (row, row + 1))
        covered.paste(_GREY, (left, top, right, bottom))
    return covered


class Degradation(NamedTuple):
    apply: Callable[[Image.Image, float, str], Image.Image]  # to an image, at a level, with a seed
    levels: tuple[float, ...]  # from the easiest to the hardest
    unit: str


LADDERS = {
    "blur": Degradation(_blur, (0.1, 0.2, 0.35, 0.6, 1, 1.6, 2.5, 5), "% of the longer side"),
    "jpeg": Degradation(_jpeg, (60, 40, 25, 15, 10, 7, 4, 1), "JPEG quality"),
    "resolution": Degradation(_resolution, (1280, 768, 448, 288, 192, 128, 80, 40, 16), "pixels"),
    "noise": Degradation(_noise, (2, 5, 10, 20, 40, 80, 160, 500), "% of white"),
    "contrast": Degradation(_contrast, (70, 40, 20, 10, 5, 2.5, 1.2, 0.5), "% kept"),
    "darkness": Degradation(_darkness, (0.5, 1, 2, 3, 4, 5, 6, 8), "halvings"),
    "rotation": Degradation(_rotation, (2, 5, 10, 20, 45, 90, 135, 180), "degrees"),
    "occlusion": Degradation(_occlusion, (2, 5, 10, 20, 35, 50, 70, 95), "% covered"),
    "size": Degradation(_size, (2048, 1024, 768, 512, 384, 256, 128, 64, 32, 16), "pixels"),
}


def degraded(
    source: Source,
    cases: Sequence[Case],
    name: str,
    store: ImageStore,
    seed: int,
    per_level: int | None = None,
) -> tuple[Source, list[Case]]:
    """Returns the copies' source and the copies. With `per_level`, each level has its own sample of cases."""
    cases = [case for case in cases if case.images]
    check = {"rotation": _untrue_when_turned, "size": _untrue_when_smaller}.get(name)
    if check and (problems := list(check(cases))):
        untrue = f"{name} would make the expected answer untrue in {counted(len(problems), 'case')}"
        raise InputError(f"{source.name}: {untrue}; leave those out, or use another degradation", problems)
    levels, new_name = _levels(name, cases), f"{source.name}+{name}"
    if per_level is None:
        wanted = [(case, level) for case in cases for level in levels]
    else:
        wanted = [
            (case, level) for level in levels for case in _sample(cases, per_level, f"{seed}/{name}/{level}")
        ]

    needed: dict[str, tuple[records.Image, set[float]]] = {}
    for case, level in wanted:
        for image in case.images:
            needed.setdefault(image.name, (image, set()))[1].add(level)

    def make(job: tuple[records.Image, set[float]]) -> dict[float, records.Image]:
        return in_bounded_memory(job[0].size or (0, 0), lambda: _copies(*job, name, store, seed))

    with quiet_pillow():
        copies = dict(zip(needed, list(progress(on_all_cores(make, needed.values()), new_name, len(needed)))))

    def copy(case: Case, level: float) -> Case:
        def copy_of(image: records.Image) -> records.Image:
            changes, original = [*image.changes, f"{name}: {level}"], image.original or image.digest
            return copies[image.name][level]._replace(changes=changes, original=original, file=image.file)

        return with_images(case, copy_of)._replace(
            id=f"{case.id}+{name}-{level}",
            source=new_name,
            factors={**case.factors, name: level},
            derived=Derived(case.id, name, level),
            pair=None,
        )

    ladder = Ladder(levels, LADDERS[name].unit, of=source.name)
    harder = "higher" if levels[0] < levels[-1] else "lower"
    new_source = Source(new_name, source.prompts, name, harder, code=source.code, ladder=ladder)
    return new_source, [copy(case, level) for case, level in wanted]


def _untrue_when_turned(cases: Sequence[Case]) -> Iterator[str]:
    for case in cases:
        if kinds := [target.kind for target in case.targets if target.kind in PLACE_KINDS]:
            yield f"{case.id}: its answer is a {kinds[0]}, which would move"
        elif match := _DIRECTION_ASKED.search(case.question):
            yield f"{case.id}: its question says '{match[0]}', which would change"
        elif case.targets[0].kind == "time" and re.search(r"(?i)\b(?:clock|watch)", case.question):
            yield f"{case.id}: it asks for the time on a dial, which would change where there are no numerals"
        elif words := [t.answer for t in case.targets if _DIRECTION_ANSWERED.fullmatch(str(t.answer))]:
            yield f"{case.id}: its answer is '{words[0]}', which would change"


def _untrue_when_smaller(cases: Sequence[Case]) -> Iterator[str]:
    """Finds questions that state a size or ask in pixels. Boxes and points are shares, and stay true."""
    for case in cases:
        numbers = set(re.findall(r"\d+", re.sub(r"(?<=\d),(?=\d{3})", "", case.question)))
        states_size = any(set(map(str, image.size or (0,))) <= numbers for image in case.images)
        in_pixels = re.search(r"(?i)pixels?\b|(?<![a-z])px\b", case.question)
        if states_size and (in_pixels or any(target.coordinates == "pixels" for target in case.targets)):
            yield f"{case.id}: its question states the image's size, which would change"
        elif in_pixels and any(target.kind in ("number", "count") for target in case.targets):
            yield f"{case.id}: its question is about pixels, which would change"


def _levels(name: str, cases: Sequence[Case]) -> tuple[float, ...]:
    """Returns the levels, without the resolutions and sizes that would change none of the images."""
    levels = LADDERS[name].levels
    if name not in ("resolution", "size"):
        return levels
    longest = max((max(image.size or (0,)) for case in cases for image in case.images), default=0)
    return levels[-max(_FEWEST_LEVELS, sum(level < longest for level in levels)) :]


def _sample(cases: Sequence[Case], size: int, seed: str) -> list[Case]:
    """Samples cases. An answer that dominates takes turns with the others, or a level could lack those."""
    # Sorting by digest depends on neither the order of the cases nor Python's version.
    shuffled = sorted(cases, key=lambda case: sha256(f"{seed}/{case.id}".encode()))
    if cases and (classes := classes_of(cases)) and classes.dominated:
        pairs = zip(filterfalse(classes.is_commonest, shuffled), filter(classes.is_commonest, shuffled))
        shuffled = list(chain.from_iterable(pairs))
    return shuffled[:size]


def _copies(
    image: records.Image, levels: set[float], name: str, store: ImageStore, seed: int
) -> dict[float, records.Image]:
    data = store.read(image)
    clean: Image.Image = Image.open(io.BytesIO(data), formats=("JPEG", "PNG"))
    # A PNG that compresses as badly as this holds a photograph.
    raw_bytes = clean.width * clean.height * (1 if clean.mode == "L" else 3)
    is_drawing = clean.format == "PNG" and len(data) <= max(_SMALL_FILE, raw_bytes / 4)

    def keep(level: float) -> records.Image:
        if name == "jpeg" and not is_drawing:
            return store.keep(Loaded(encoded(clean, "JPEG", quality=level), "jpg", clean.size, []))
        copy = LADDERS[name].apply(clean, level, f"{seed}/{image.digest}")
        if is_drawing:
            return store.keep(Loaded(encoded(copy, "PNG"), "png", copy.size, []))
        saved, _ = jpeg_within(copy, max(len(data), _SMALL_FILE), _QUALITIES)
        return store.keep(Loaded(saved, "jpg", copy.size, []))

    try:
        clean.load()
    except OSError as error:  # registering checked it without decoding it
        raise InputError(f"image {image.file or image.name}: cannot be decoded: {error}") from None
    clean = clean if clean.mode in ("L", "RGB") else clean.convert("RGB")
    return {level: keep(level) for level in levels}
