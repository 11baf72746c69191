"""From samples to PNG bytes: lossless, the same bytes for the same pixels, on every core."""

from __future__ import annotations

import io
import struct
import traceback
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

from PIL import Image

from eyechart.errors import EyechartError, InputError
from eyechart.probes.base import Probe, Sample
from eyechart.threads import on_all_cores

_BATCH = 8  # samples to a task; even, so that pairs stay together


class Drawn(NamedTuple):
    sample: Sample
    png: bytes
    size: tuple[int, int]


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
    """Draw and encode each sample's picture, in order, holding only a few batches at a time."""
    for drawn in on_all_cores(_draw_batch, _batches(samples)):
        yield from drawn


def _batches(samples: Iterable[Sample]) -> Iterator[list[tuple[Sample, object]]]:
    jobs = ((sample, _source(sample)) for sample in samples)
    while batch := list(islice(jobs, _BATCH)):
        yield batch


def _source(sample: Sample) -> object:
    if not isinstance(sample, Sample):
        raise InputError(f"a probe's generate must give Sample objects, not {type(sample).__name__}")
    # The probe may go on to draw on the same image, or to change the variables that a lambda refers to.
    if isinstance(sample.image, Image.Image):
        return sample.image.copy()
    if isinstance(sample.image, FunctionType):
        drawn = sample.image()
        return drawn.copy() if isinstance(drawn, Image.Image) else drawn
    return sample.image


def _draw_batch(batch: list[tuple[Sample, object]]) -> list[Drawn]:
    drawn: list[Drawn] = []
    for sample, source in batch:
        if drawn and source is drawn[-1].sample.image:  # a pair that shares its picture
            drawn.append(drawn[-1]._replace(sample=sample))
            continue
        image = source() if callable(source) else source
        if not isinstance(image, Image.Image):
            raise InputError(
                f"a sample's image must be a PIL image or a function giving one, not {type(image).__name__}"
            )
        drawn.append(Drawn(sample, encode_png(image), image.size))
    return drawn


def encode_png(image: Image.Image) -> bytes:
    if not image.width or not image.height:
        raise InputError("a sample's image is empty")
    if image.mode not in ("1", "L", "LA", "I;16", "P", "RGBA"):
        return _unfiltered_png(image if image.mode == "RGB" else image.convert("RGB"))
    file = io.BytesIO()
    image.copy().save(file, "PNG")  # saving keeps state on the image, which other threads may share
    return file.getvalue()


def _unfiltered_png(image: Image.Image) -> bytes:
    """Pillow always tries PNG's row filters on RGB. On drawings they triple the time and save nothing."""
    # Each row must start with a zero, for "no filter": pad every row's end, then shift by one.
    rows = b"\0" + image.tobytes("raw", "RGB", 3 * image.width + 1)[:-1]
    header = struct.pack(">IIBBBBB", *image.size, 8, 2, 0, 0, 0)  # 8 bits a channel, true colour
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows, 3), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
