"""Writes probes out to be looked at: their images, a contact sheet each, and one case table for all."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from PIL import Image

from eyechart.core.kinds import PLACE_KINDS, axes_of
from eyechart.errors import InputError
from eyechart.probes.base import Probe, Sample
from eyechart.probes.drawing import Tile, contact_sheet
from eyechart.sources.cases import case_id
from eyechart.sources.from_probe import draw_samples
from eyechart.sources.spec import MOST_CASES
from eyechart.sources.tables.columns import NO_IMAGE
from eyechart.sources.tables.writing import factor_column, table_bytes
from eyechart.store.writing import has_files
from eyechart.text import printable

TABLE = "cases.csv"
SHEET_CASES = 40
_COLUMNS = ("id", "image", "question", "answer", "kind", "options", "tolerance", "pair", "probe")

_Cells = dict[str, object]


def generate(probes: Sequence[Probe], n: int | None, seed: int, folder: Path) -> dict[str, int]:
    """Writes `STEM/*.png` and a sheet `STEM.png` a probe, and the table. Returns each stem's case count."""
    if n is not None and (type(n) is not int or not 1 <= n <= MOST_CASES):
        raise InputError(f"n must be a whole number from 1 to {MOST_CASES:,}, not {n!r}")
    if not probes:
        raise InputError("nothing to draw: name a probe")
    if folder.is_file() or has_files(folder):
        raise InputError(f"{printable(str(folder))} is in use; give -o a new or empty folder")
    by_stem = {re.sub(r"[^\w-]", "_", probe.name): probe for probe in probes}
    rows = {
        stem: list(_write_images(probe, n or probe.default_n, seed, folder, stem))
        for stem, probe in by_stem.items()
    }
    (folder / TABLE).write_bytes(table_bytes(_COLUMNS, list(chain.from_iterable(rows.values()))))
    return {stem: len(probe_rows) for stem, probe_rows in rows.items()}


def _write_images(probe: Probe, n: int, seed: int, folder: Path, stem: str) -> Iterator[_Cells]:
    """Writes a probe's images and its contact sheet, and yields each case's row of the table."""
    tiles = []
    for number, (sample, pngs) in enumerate(draw_samples(probe, n, seed)):
        if not number:  # only now, so that a probe that fails at once leaves nothing to clear away
            (folder / stem).mkdir(parents=True)
        endings = [""] if len(pngs) == 1 else [f"-{place + 1}" for place in range(len(pngs))]
        paths = [f"{stem}/{number:04}{ending}.png" for ending in endings]
        for path, png in zip(paths, pngs):
            (folder / path).write_bytes(png)
        if number < SHEET_CASES:
            factors = ", ".join(f"{name} {level}" for name, level in sample.factors.items())
            tiles.append(
                Tile(_side_by_side(pngs), f"{number}: {sample.answer}", f"{sample.question}\n{factors}")
            )
        yield {
            "id": case_id(stem, number),
            "image": "|".join(paths) or NO_IMAGE,
            **_cells(probe, sample, pngs),
        }
    if not tiles:
        raise InputError(f"probe {probe.name} gives no samples")
    contact_sheet(tiles, columns=8, side=240).save(folder / f"{stem}.png")


def _side_by_side(pngs: Sequence[bytes]) -> Image.Image:
    images = [Image.open(io.BytesIO(png)).convert("RGBA") for png in pngs] or [Image.new("RGBA", (1, 1))]
    height = max(image.height for image in images)
    gap, left = height // 20, 0
    strip = Image.new("RGB", (sum(image.width + gap for image in images) - gap, height), "white")
    for image in images:
        strip.paste(image, (left, 0), image)
        left += image.width + gap
    return strip


def _cells(probe: Probe, sample: Sample, pngs: Sequence[bytes]) -> _Cells:
    kind = sample.kind or probe.kind
    coordinates = probe.completed(sample).coordinates if kind in PLACE_KINDS else None
    optional = {"system": sample.system, "cluster": sample.cluster, "coordinates": coordinates}
    answer: Any = sample.answer
    if kind in PLACE_KINDS:  # a probe gives fractions of the image
        swapped, scale = axes_of(coordinates or "pixels")
        sides = scale or Image.open(io.BytesIO(pngs[0])).size
        boxes = answer if kind == "boxes" else [answer]
        boxes = [[round(box[edge ^ swapped] * sides[edge % 2], 6) for edge in range(4)] for box in boxes]
        answer = boxes if kind == "boxes" else boxes[0]
    return {
        "question": sample.question,
        "pattern" if kind in ("regex", "first_line") else "answer": (
            json.dumps(answer, ensure_ascii=False) if isinstance(answer, (dict, list, tuple)) else answer
        ),
        "kind": kind,
        "options": "|".join(map(str, sample.options)),
        "tolerance": sample.tolerance,
        "pair": None if sample.pair is None else f"{probe.name}-{sample.pair}",
        "probe": probe.name,
        **{column: cell for column, cell in optional.items() if cell is not None},
        **{factor_column(str(name)): level for name, level in sample.factors.items()},
    }
