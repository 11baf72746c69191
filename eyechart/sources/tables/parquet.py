"""Parquet files, on disk or on the Hub. Rows are read without their images, which are fetched when wanted."""

from __future__ import annotations

import datetime
import json
import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import groupby
from typing import Any, NamedTuple

from eyechart.errors import require_extra
from eyechart.sources.tables.grid import Numeral, Row, TypedDate, column_name


class Embedded(NamedTuple):
    """Stands in a cell for an image whose bytes are in the file."""

    file: str
    group: int
    column: str
    row: int
    item: int | None  # its place in a list of images
    name: str | None  # the path that is stored with it


def parquet_rows(file: str, trimmed: bool = True, columns: Collection[str] | None = None) -> Iterator[Row]:
    """Reads only the `columns`, if they are given. Raises ValueError if the file cannot be read."""
    with _opened(file) as parquet:
        leaves = [leaf.path for leaf in parquet.schema]
        light = [leaf for leaf in leaves if not (leaf.endswith(".bytes") and f"{leaf[:-5]}path" in leaves)]
        light = [leaf for leaf in light if columns is None or column_name(leaf.partition(".")[0]) in columns]
        labels, number = _class_labels(parquet.schema_arrow.metadata or {}), 0
        for group in range(parquet.num_row_groups):
            batches = parquet.iter_batches(1024, [group], light)
            for row, record in enumerate(record for batch in batches for record in batch.to_pylist()):
                cells = {}
                for column, value in record.items():
                    if column in labels:
                        value = labels[column].get(value)
                    elif _is_image(value):
                        value = Embedded(file, group, column, row, None, _name(value))
                    elif isinstance(value, list) and value and all(map(_is_image, value)):
                        value = [
                            Embedded(file, group, column, row, *at) for at in enumerate(map(_name, value))
                        ]
                    cells[column_name(column)] = _cell(value, trimmed)
                number += 1
                yield Row(f"row {number}", cells)


def embedded_bytes(images: Iterable[Embedded]) -> Iterator[tuple[Embedded, bytes | None]]:
    """Each row group is read once. None where the file holds only the image's path."""
    for file, in_file in groupby(sorted(images, key=lambda image: image[:3]), lambda image: image.file):
        with _opened(file) as parquet:
            for (group, column), together in groupby(in_file, lambda image: (image.group, image.column)):
                cells = parquet.read_row_group(group, [column]).column(column)
                for image in together:
                    value = cells[image.row].as_py()
                    value = value if image.item is None else value[image.item]
                    yield image, value.get("bytes") if isinstance(value, dict) else value


def _is_image(value: object) -> bool:
    return isinstance(value, bytes) or (isinstance(value, dict) and value.keys() in ({"path"}, {"bytes"}))


def _name(image: Any) -> str | None:
    return image.get("path") if isinstance(image, dict) else None


def _class_labels(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    """The `datasets` library stores a label as its number, and the labels' names in the file's metadata."""
    features = json.loads(metadata.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    return {
        column: dict(enumerate(feature["names"]))
        for column, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }


def _cell(value: Any, trimmed: bool) -> Any:
    if value is None or isinstance(value, (str, bool, Embedded)):
        return value
    if isinstance(value, list):
        return [_cell(item, trimmed) for item in value]
    if isinstance(value, dict):
        return {key: _cell(item, trimmed) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, (int, float)) and not trimmed:
        return value
    if isinstance(value, (int, float, Decimal)):
        return Numeral(str(value).removesuffix(".0"))  # pandas makes floats of whole numbers beside a gap
    return TypedDate(str(value).removesuffix(" 00:00:00")) if isinstance(value, datetime.date) else str(value)


@contextmanager
def _opened(url: str) -> Iterator[Any]:
    require_extra("datasets", "pyarrow", "fsspec")
    from fsspec.core import url_to_fs  # type: ignore[import-untyped]
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    system, path = url_to_fs(url)
    try:
        with system.open(path, "rb", cache_type="none") as file:  # reading ahead would fetch the images
            yield ParquetFile(file, pre_buffer=True)
    except (ArrowException, OSError) as error:
        raise ValueError(f"cannot be read as Parquet: {' '.join(str(error).split())[:300]}") from None
