"""Makes cases from a seeded sample of a Hub dataset at a recorded commit, which is read as any table is.

`datasets` says which files a split is made of. Parquet files are then read in place, a row group at a time,
because `load_dataset` would first download and unpack every image of every split.
"""

from __future__ import annotations

import hashlib
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from heapq import nsmallest
from itertools import chain, zip_longest
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from eyechart.core.records import Case, Source
from eyechart.errors import InputError, require_extra
from eyechart.probes.base import Probe
from eyechart.sources.cases import OpenSource, first
from eyechart.sources.images.store import ImageStore
from eyechart.sources.presets import MENDED, PRESETS, STRATUM, Preset
from eyechart.sources.spec import DatasetSource, StudySpec
from eyechart.sources.tables.columns import ID_HEADERS, are_ids, header_with
from eyechart.sources.tables.formats import JSON_SUFFIXES, read_rows
from eyechart.sources.tables.grid import HeaderRule, Row, column_name
from eyechart.sources.tables.parquet import parquet_rows
from eyechart.sources.tables.source import ImageFiles, read_table, table_cases
from eyechart.sources.user_files import is_absolute, plain_path
from eyechart.text import counted, printable, unknown
from eyechart.threads import on_all_cores

log = logging.getLogger(__name__)
DEFAULT_N = 500
_USUAL_SPLITS = ("test", "validation", "val", "dev", "train")
_TABLES = (".parquet", ".csv", ".tsv", ".xlsx", *JSON_SUFFIXES)


class _Candidate(NamedTuple):
    rank: bytes
    number: int
    row: Row


def open_dataset(entry: DatasetSource, spec: StudySpec, store: ImageStore) -> OpenSource:
    name = re.sub(r"\W", "_", entry.dataset.rpartition("/")[2].lower())[:80]
    preset = None if "/" in entry.dataset else PRESETS.get(name)
    if not preset and not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", entry.dataset):
        raise InputError(f"{unknown('dataset', entry.dataset, PRESETS)} (any other on the Hub is ORG/NAME)")
    require_extra("datasets", "datasets")
    if entry.path and not entry.path.is_dir():
        raise InputError(f"{entry.path}: no such folder")
    n = min(entry.n or DEFAULT_N, spec.limit or entry.n or DEFAULT_N)
    with _explained(str(entry.path or entry.dataset)):
        repository = _Repository(preset.repository if preset else entry.dataset, entry)
        if preset:
            rows, origin = _preset_rows(repository, preset, entry, n, spec.seed)
            roles = {"difficulty": preset.difficulty} if preset.difficulty else {}
            every_column = list({key for row in rows for key in row.cells})
            entry = replace(entry, columns=roles, keep_columns=every_column, kind=None)
        else:
            rows, origin = _any_rows(repository, entry, n, spec.seed)
    if not rows:
        raise InputError(f"the dataset {repository.where} has no cases")
    table = read_table(rows, entry, spec, repository.where)

    def cases(registered_name: str) -> list[Case]:
        table.prefix_ids(f"{registered_name}-")
        files = ImageFiles(entry.image_root, entry.image_root) if entry.image_root else repository
        with _explained(repository.where):
            # A user cannot edit a dataset, so its bad rows are skipped.
            sampled = table_cases(
                table, repository.where, files, entry.max_side, None, store, registered_name, skips=True
            )
        return [case._replace(credit={**case.credit, "source": repository.name}) for case in sampled]

    # Nothing shows which commit a copy on disk is, so the study says that it rests on the user's word.
    local = {"revision": entry.revision, "local_copy": True} if entry.path else {}
    record = {"repository": repository.name, **origin, "revision": repository.commit, **local}
    prompts = preset.prompts if preset else Probe.prompts
    source = Source(name, prompts, table.difficulty, entry.harder or "higher", dataset=record)
    return OpenSource(source, cases, len(table))


class _Repository(ImageFiles):
    """A dataset's files, on the Hub at one commit or in a copy on disk. Its paths never lead out of it."""

    def __init__(self, name: str, entry: DatasetSource) -> None:
        self.name, self._entry = name, entry
        self.where = str(entry.path.resolve()) if entry.path else name
        self.commit = None if entry.path else resolve_commit(name, entry.revision)
        self._images_in = PurePosixPath()
        super().__init__(Path(self.where))

    def find(self, typed: str) -> Path:
        path = self._images_in / plain_path(typed)
        if is_absolute(typed) or ".." in path.parts:
            raise ValueError("not a path inside the dataset; if you have the images, give --image-root")
        return self._fetched(str(path))

    def is_file(self, typed: str) -> bool:
        return False

    def split(self, config: str | None, split: str | None) -> tuple[str, str, list[str]]:
        """Returns the config and the split that were chosen, and the split's tables."""
        config, splits = data_files(self.where, config, self.commit)
        split = split or next(name for name in (*_USUAL_SPLITS, *splits) if name in splits)
        if split not in splits:
            raise InputError(f"the dataset {self.where}: {unknown('split', split, splits)}")
        files = sorted(file for file in splits[split] if file.lower().endswith(_TABLES))
        if not files:
            raise InputError(f"the dataset {self.where} has no table of questions in its split {split}")
        return config, split, files

    def rows(
        self, files: Sequence[str], header: HeaderRule, columns: Sequence[str] | None = None
    ) -> Iterator[Row]:
        """Yields the files' rows. Parquet is read in place, `columns` only; other files are downloaded."""
        inside = [re.sub(rf"^.*@{self.commit}/", "", file).removeprefix(f"{self.where}/") for file in files]
        folders = {path.parent for path in map(PurePosixPath, inside) if path.stem == "metadata"}
        if len(folders) > 1:
            raise InputError(f"the dataset {self.where} has several metadata files in one split; use --cases")
        self._images_in = next(iter(folders), self._images_in)  # as in an image folder

        def read(number: int) -> Iterator[Row]:
            if files[number].endswith(".parquet"):
                rows = parquet_rows(files[number], columns=columns)
            else:
                table = self._fetched(inside[number])
                rows = read_rows(table, encoding=self._entry.encoding, header=header)
            return (row._replace(place=f"{inside[number]} {row.place}") for row in rows)

        if len(files) == 1:
            return read(0)
        return chain.from_iterable(on_all_cores(lambda number: list(read(number)), range(len(files))))

    def _fetched(self, path: str) -> Path:
        if self._entry.path:
            return super().find(path)
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        try:
            return Path(hf_hub_download(self.name, path, repo_type="dataset", revision=self.commit))
        except LocalEntryNotFoundError:  # the Hub could not be reached
            raise
        except EntryNotFoundError:
            raise ValueError(f"the dataset has no file {path}") from None


def _any_rows(
    repository: _Repository, entry: DatasetSource, n: int, seed: int
) -> tuple[list[Row], dict[str, str]]:
    config, split, files = repository.split(entry.config, entry.split)
    stated = {column_name(role): column_name(header) for role, header in entry.columns.items()}
    rows = enumerate(repository.rows(files, header_with(entry.columns, bool(entry.question))))
    pair = stated.get("pair", "pair")
    candidates = (("", _candidate(seed, row.cells.get(pair) or number, number, row)) for number, row in rows)
    sample = _sample(candidates, n, pair)
    if "id" not in stated:
        sampled = [candidate.row.cells for candidate in sample]
        usable = (name for name in ("id", *ID_HEADERS) if are_ids([cells.get(name) for cells in sampled]))
        header = next(usable, None)
        for candidate in sample:
            candidate.row.cells["id"] = candidate.row.cells.pop(header) if header else str(candidate.number)
    return [candidate.row for candidate in sample], {"config": config, "split": split}


def _preset_rows(
    repository: _Repository, preset: Preset, entry: DatasetSource, n: int, seed: int
) -> tuple[list[Row], dict[str, str]]:
    configs, split = (entry.config,) if entry.config else preset.configs, entry.split or preset.split
    header = HeaderRule(", ".join(preset.columns), set(preset.columns).issubset)

    unusable: list[str] = []

    def candidates(config: str) -> Iterator[tuple[str, _Candidate]]:
        files = [preset.file] if preset.file else repository.split(config, split)[2]
        for number, row in enumerate(repository.rows(files, header, (*preset.columns, *preset.optional))):
            if missing := [column for column in preset.columns if column not in row.cells]:
                raise InputError(f"the dataset {repository.where} has no column {missing[0]}")
            try:
                cells = preset.cells({**row.cells, "number": str(number), "config": config})
            except (ValueError, TypeError, AttributeError, LookupError):  # an empty or odd cell
                unusable.append(row.place)
                continue
            if cells:
                stratum, unit = cells.pop(STRATUM, ""), cells.get("pair", cells["id"])
                case_row = Row(f"question {cells['id']}", cells, row.problem)
                yield stratum, _candidate(seed, unit, number, case_row)

    rows = [candidate.row for candidate in _sample(chain.from_iterable(map(candidates, configs)), n, "pair")]
    if unusable:
        count, listing = counted(len(unusable), "row"), printable(", ".join(unusable[:5]), 500)
        log.warning("%s: %s left out, for a cell that cannot be read: %s", entry.dataset, count, listing)
    for row in rows:
        if mended := row.cells.pop(MENDED, None):
            log.warning("%s: %s: %s", entry.dataset, printable(row.place, 200), mended)
    if preset.image_config:
        image_config = re.sub("instructions$", "images", entry.config or preset.image_config)
        image_rows = repository.rows(repository.split(image_config, split)[2], header, ("id", "image"))
        images = {row.cells["id"]: row.cells["image"] for row in image_rows}
        for row in rows:
            row.cells["image"] = images.get(row.cells["image"], row.cells["image"])
    return rows, {"config": ", ".join(configs), "split": split}


def _candidate(seed: int, unit: object, number: int, row: Row) -> _Candidate:
    """Ranks a row by a digest, which no version of Python changes. A pair's halves rank alike."""
    return _Candidate(hashlib.sha256(f"{seed}/{unit}".encode()).digest(), number, row)


def _sample(candidates: Iterable[tuple[str, _Candidate]], n: int, pair: str) -> list[_Candidate]:
    """Takes one from each stratum in turn, so that a smaller sample is the start of a larger one."""

    def lowest(stratum: list[_Candidate]) -> list[_Candidate]:
        return nsmallest(2 * n, stratum, key=lambda candidate: candidate.rank)  # enough for n pairs

    strata: dict[str, list[_Candidate]] = {}
    for name, candidate in candidates:
        stratum = strata.setdefault(name, [])
        stratum.append(candidate)
        if len(stratum) > 4 * n:
            stratum[:] = lowest(stratum)
    turns = chain.from_iterable(zip_longest(*(lowest(strata[name]) for name in sorted(strata))))
    return list(first(n, filter(None, turns), lambda drawn: str(drawn.row.cells.get(pair) or "") or None))


@contextmanager
def _explained(where: str) -> Iterator[None]:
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


def data_files(where: str, config: str | None, commit: str | None) -> tuple[str, dict[str, list[str]]]:
    """Returns the config's name, and the files of each of its splits."""
    from datasets import load_dataset_builder

    chosen = load_dataset_builder(where, config, revision=commit).config
    return chosen.name, {str(split): list(files) for split, files in chosen.data_files.items()}
