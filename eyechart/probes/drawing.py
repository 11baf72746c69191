"""Drawing a probe's samples as PNG files, on every core, and laying pictures out on a contact sheet."""

from __future__ import annotations

import io
import math
import textwrap
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageOps

from eyechart.errors import EyechartError, InputError
from eyechart.probes.base import Probe, Sample
from eyechart.probes.kit.pen import INK, SCALE, font
from eyechart.text import printable
from eyechart.threads import on_all_cores

PNG_LEVEL = 3  # on the probes' drawings: as fast as level 1, and 1.6 times as fast as Pillow's default
_PALETTE_LEVEL = 5  # a palette picture has few bytes to search, so a harder search costs little
_BATCH = 8  # samples to a task; even, so that pairs stay together
_GAP, _LINE, _MOST_LINES = 14, 16, 6
_PAPER = "#e9ebee"


class Drawn(NamedTuple):
    sample: Sample
    pngs: tuple[bytes, ...]


def draw_probe(probe: Probe, samples: Callable[[], Iterable[Sample]]) -> Iterator[Drawn]:
    """`draw`, with whatever the probe's own code raises turned into one line that says where."""
    try:
        yield from draw(samples())
    except EyechartError:
        raise
    except Exception as error:  # the user's own code can raise anything
        file = probe.generate.__code__.co_filename
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        place = f" at {Path(file).name} line {lines[-1]}" if lines else ""
        raise InputError(f"probe {probe.name} failed{place}: {type(error).__name__}: {error}") from error


def draw(samples: Iterable[Sample]) -> Iterator[Drawn]:
    """Draw and encode each sample's pictures, in order, holding only a few batches at a time."""
    for drawn in on_all_cores(_draw_batch, _batches(samples)):
        yield from drawn


def _batches(samples: Iterable[Sample]) -> Iterator[list[tuple[Sample, object]]]:
    def job(sample: object) -> tuple[Sample, object]:
        if not isinstance(sample, Sample):
            raise InputError(f"a probe's generate must give Sample objects, not {type(sample).__name__}")
        return sample, () if sample.image is None else _snapshot(sample.image)

    jobs = map(job, samples)
    while batch := list(islice(jobs, _BATCH)):
        yield batch


def _snapshot(image: object) -> object:
    """The probe may go on to draw on the same image, or to change the variables that a lambda refers to."""
    if isinstance(image, FunctionType):
        image = image()
    if isinstance(image, (list, tuple)):
        return list(map(_snapshot, image))
    return image.copy() if isinstance(image, Image.Image) else image


def _draw_batch(batch: list[tuple[Sample, object]]) -> list[Drawn]:
    drawn: list[Drawn] = []
    for sample, image in batch:
        shared = drawn and image is not None and image is drawn[-1].sample.image  # by the halves of a pair
        drawn.append(Drawn(sample, drawn[-1].pngs if shared else _pngs(image)))
    return drawn


def _pngs(image: object) -> tuple[bytes, ...]:
    if callable(image):
        image = image()
    if isinstance(image, (list, tuple)):
        return tuple(png for each in image for png in _pngs(each))
    if not isinstance(image, Image.Image):
        raise InputError(
            f"a sample's image must be a PIL image or a function giving one, not {type(image).__name__}"
        )
    return (encode_png(image),)


def encode_png(image: Image.Image) -> bytes:
    if not image.width or not image.height:
        raise InputError("an image is empty: its width or height is 0")
    # Always a copy: saving keeps state on the image, which other threads may share.
    image = image.copy() if image.mode in ("1", "L", "LA", "I;16", "P", "RGBA") else image.convert("RGB")
    if image.mode == "RGB":
        image.info = {}  # a colour profile or key of the mode that it had before
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=_PALETTE_LEVEL if image.mode == "P" else PNG_LEVEL)
    return file.getvalue()


class Tile(NamedTuple):
    image: Image.Image
    heading: str
    caption: str


def contact_sheet(tiles: Sequence[Tile], columns: int, side: int) -> Image.Image:
    """Pictures are fitted into squares of `side` pixels. A long caption is cut."""
    captions = [_wrapped(tile.caption, side // 6) for tile in tiles]
    columns = min(columns, len(tiles))
    across, down = side + _GAP, side + _GAP + 6 + _LINE * (1 + max(map(len, captions)))
    sheet = Image.new("RGB", (_GAP + columns * across, _GAP + math.ceil(len(tiles) / columns) * down), _PAPER)
    draw = ImageDraw.Draw(sheet)
    for place, (tile, caption) in enumerate(zip(tiles, captions)):
        x, y = _GAP + place % columns * across, _GAP + place // columns * down
        picture = ImageOps.pad(tile.image.convert("RGB"), (side, side), Image.Resampling.LANCZOS, "white")
        sheet.paste(picture, (x, y))
        draw.rectangle((x - 1, y - 1, x + side, y + side), outline="#c9ccd2")
        _write(sheet, (x, y + side + 4), printable(tile.heading, side // 8), 15, INK)
        for row, line in enumerate(caption, 1):
            _write(sheet, (x, y + side + 7 + row * _LINE), line, 12, "#3f434a")
    return sheet


def _wrapped(caption: str, width: int) -> list[str]:
    lines = [line for part in caption.splitlines() for line in textwrap.wrap(printable(part), width)]
    return lines[:_MOST_LINES]


def _write(sheet: Image.Image, corner: tuple[int, int], text: str, size: int, ink: str) -> None:
    """Drawn large and scaled down: at these sizes the typeface's own spacing runs words together."""
    large = font(size * SCALE)
    mask = Image.new("L", (math.ceil(large.getlength(text)) + SCALE, 2 * size * SCALE))
    ImageDraw.Draw(mask).text((0, 0), text, 255, large)
    sheet.paste(ink, corner, mask.reduce(SCALE))
