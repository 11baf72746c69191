"""Writing probes out to be looked at: their images, a contact sheet each, and one case table for all."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from eyechart.errors import InputError
from eyechart.probes.base import Probe, Sample
from eyechart.probes.sheet import Tile, contact_sheet
from eyechart.registration.cases import case_id
from eyechart.registration.from_probe import draw_samples
from eyechart.registration.tables.columns import COLUMNS
from eyechart.registration.tables.grid import column_name

SHEET_CASES = 40
_COLUMNS = ("id", "image", "question", "answer", "kind", "options", "tolerance", "pair", "probe")

Row = dict[str, object]


def file_stem(probe: Probe) -> str:
    return re.sub(r"[^\w-]", "_", probe.name)


def write_images(probe: Probe, n: int, seed: int, folder: Path) -> Iterator[Row]:
    """Write `NAME/*.png` and the sheet `NAME.png` in `folder`, giving each case's row of the table."""
    stem = file_stem(probe)
    tiles = []
    for number, (sample, png, _) in enumerate(draw_samples(probe, n, seed)):
        image = f"{stem}/{number:04}.png"
        if not number:  # only now, so that a probe that fails at once leaves nothing to clear away
            (folder / stem).mkdir(parents=True)
        (folder / image).write_bytes(png)
        if number < SHEET_CASES:
            factors = ", ".join(f"{name} {level}" for name, level in sample.factors.items())
            caption = f"{sample.question}\n{factors}"
            tiles.append(Tile(Image.open(io.BytesIO(png)), f"{number}: {sample.answer}", caption))
        yield {"id": case_id(stem, number), "image": image, **_row(probe, sample)}
    if not tiles:
        raise InputError(f"probe {probe.name} gives no samples")
    contact_sheet(tiles, columns=8, side=240).save(folder / f"{stem}.png")


def _row(probe: Probe, sample: Sample) -> Row:
    return {
        "question": sample.question,
        "answer": sample.answer,
        "kind": sample.kind or probe.kind,
        "options": "|".join(map(str, sample.options)),
        "tolerance": sample.tolerance,
        "pair": None if sample.pair is None else f"{probe.name}-{sample.pair}",
        "probe": probe.name,
        **{_factor_column(str(name)): level for name, level in sample.factors.items()},
    }


def _factor_column(name: str) -> str:
    taken = column_name(name) in COLUMNS or name.lower() == "probe"
    return f"factor_{name}" if taken or not name[:1].isalpha() else name


def write_case_table(rows: Sequence[Row], path: Path) -> None:
    columns = list(dict.fromkeys([*_COLUMNS, *(column for row in rows for column in row)]))
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # without the mark, Excel misreads UTF-8
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({column: _as_text(cell) for column, cell in row.items()} for row in rows)


def _as_text(cell: object) -> object:
    """A leading space stops a spreadsheet from seeing a formula, and a case table's reader drops it."""
    return f" {cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@")) else cell
