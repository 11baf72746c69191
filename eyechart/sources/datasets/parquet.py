"""Reading part of a dataset: some columns of every row, and the images of a few rows.

`datasets` says which Parquet files a split is made of. They are then read in place, a row group at a time,
because `load_dataset` would first download and unpack every image of every split.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

from eyechart.errors import InputError
from eyechart.protocols.base import Json
from eyechart.threads import on_all_cores


class Place(NamedTuple):
    file: str
    group: int
    row: int


@contextmanager
def explained(where: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the Hub's, Arrow's and the network's errors share no base
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"cannot read the dataset {where}: {type(error).__name__}: {reason}") from error


def resolve_commit(repository: str, revision: str | None) -> str:
    if revision and re.fullmatch(r"[0-9a-f]{40}", revision):
        return revision
    from huggingface_hub import HfApi

    return str(HfApi().dataset_info(repository, revision=revision, timeout=30).sha)


def split_files(where: str, config: str, split: str, commit: str | None) -> list[str]:
    from datasets import load_dataset_builder

    files = load_dataset_builder(where, config, revision=commit).config.data_files
    if split not in files:
        raise InputError(f"the dataset {where} has no split {split}")
    return sorted(files[split])


def read_rows(files: Iterable[str], columns: Sequence[str], optional: str) -> Iterator[tuple[Place, Json]]:
    def read(file: str) -> tuple[str, list[Any]]:
        with _opened(file) as parquet:
            names = parquet.schema_arrow.names
            if missing := [column for column in columns if column not in names]:
                raise InputError(f"{file} has no column {missing[0]}")
            wanted = list({*columns, optional}.intersection(names))
            return file, [parquet.read_row_group(group, wanted) for group in range(parquet.num_row_groups)]

    for file, groups in on_all_cores(read, files):
        for group, table in enumerate(groups):
            for row, values in enumerate(table.to_pylist()):
                yield Place(file, group, row), values


def read_images(places: Mapping[Place, object], where: str) -> Iterator[tuple[Place, bytes]]:
    """Each image's bytes as they are stored: none is decoded here."""
    with explained(where):
        for file, in_file in groupby(sorted(places), lambda place: place.file):
            with _opened(file) as parquet:
                for group, in_group in groupby(in_file, lambda place: place.group):
                    images = parquet.read_row_group(group, ["image"]).column("image")
                    for place in in_group:
                        yield place, (images[place.row].as_py() or {}).get("bytes") or b""


@contextmanager
def _opened(url: str) -> Iterator[Any]:
    from fsspec.core import url_to_fs  # type: ignore[import-untyped]
    from pyarrow.parquet import ParquetFile

    system, path = url_to_fs(url)
    with system.open(path, "rb", cache_type="none") as file:  # reading ahead would fetch the images
        yield ParquetFile(file, pre_buffer=True)
