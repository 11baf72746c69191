"""Cases from a public VQA dataset: a seeded, balanced sample at a recorded commit.

`datasets` says which Parquet files a split is made of. They are then read in place, a row group at a time,
because `load_dataset` would first download and unpack every image of every split.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from heapq import nsmallest
from itertools import chain, groupby, zip_longest
from typing import Any, NamedTuple

from eyechart.core.files import Json
from eyechart.core.records import Case, Source, Target
from eyechart.errors import InputError, require_extra
from eyechart.probes.base import asking
from eyechart.sources.cases import OpenSource, checked, parts_of
from eyechart.sources.images import ImageStore
from eyechart.sources.spec import DatasetSource, StudySpec
from eyechart.text import counted, unknown
from eyechart.threads import on_all_cores

DEFAULT_N = 500


class Question(NamedTuple):
    answer: str | list[str]
    stratum: str  # a sample takes equally many of each
    factors: Json


class Dataset(NamedTuple):
    repository: str
    split: str
    columns: tuple[str, ...]  # besides `question` and `image_key`; never the image
    question: Callable[[Json], Question | None]  # None for a row outside the slice
    kind: str = "vqa"
    config: str = "default"
    id_column: str = "question_id"
    image_key: str = "image_id"
    image_config: str | None = None  # if the images are a table of their own, whose `id` joins `image_key`
    difficulty: str | None = None


def _commonest(answers: list[str]) -> tuple[str, int]:
    return Counter(answer.strip().lower() for answer in answers).most_common(1)[0]


def _textvqa(row: Json) -> Question:
    words = len(_commonest(row["answers"])[0].split())
    length = "one word" if words < 2 else "two words" if words == 2 else "longer"
    return Question(row["answers"], length, {"answer_length": length})


def _textvqa_ocr(row: Json) -> Question | None:
    """Where the answer is a word that is written in the picture, and people agree on it."""
    word, votes = _commonest(row["answers"])
    if votes < 0.8 * len(row["answers"]) or word not in {token.lower() for token in row["ocr_tokens"]}:
        return None
    if word in ("yes", "no") or not any(map(str.isalnum, word)):
        return None
    length = "1-3" if len(word) < 4 else "4-6" if len(word) < 7 else "7+"
    return Question(word, length, {"characters": length})


def _vqav2(row: Json) -> Question:
    stratum = row["multiple_choice_answer"] if row["answer_type"] == "yes/no" else row["answer_type"]
    return Question(
        [answer["answer"] for answer in row["answers"]],
        stratum if stratum in ("yes", "no", "number") else "other",
        {"answer_type": row["answer_type"]},
    )


def _vqav2_counting(row: Json) -> Question | None:
    count = row["multiple_choice_answer"]
    if not row["question"].lower().startswith("how many") or count not in map(str, range(11)):
        return None
    return Question(_vqav2(row).answer, count, {"count": int(count)})


def _gqa(row: Json) -> Question:
    closed = row["answer"] in ("yes", "no")
    return Question(
        [row["answer"]],
        row["answer"] if closed else "other",
        {"answer_type": "yes/no" if closed else "other"},
    )


_TEXTVQA = Dataset("lmms-lab-encoder/textvqa", "validation", ("answers",), _textvqa)
_VQAV2 = Dataset(
    "lmms-lab-encoder/VQAv2", "validation", ("answers", "multiple_choice_answer", "answer_type"), _vqav2
)
DATASETS = {
    "textvqa": _TEXTVQA,
    "textvqa_ocr": _TEXTVQA._replace(columns=("answers", "ocr_tokens"), question=_textvqa_ocr, kind="text"),
    "vqav2": _VQAV2,
    "vqav2_counting": _VQAV2._replace(question=_vqav2_counting, difficulty="count"),
    "gqa": Dataset(
        "lmms-lab-encoder/GQA",
        "testdev",
        ("answer",),
        _gqa,
        config="testdev_balanced_instructions",
        id_column="id",
        image_key="imageId",
        image_config="testdev_balanced_images",
    ),
}


class Place(NamedTuple):
    file: str
    group: int
    row: int


class _Candidate(NamedTuple):
    rank: bytes
    id: str
    text: str
    question: Question
    image_key: str
    place: Place


def open_dataset(source: DatasetSource, spec: StudySpec, store: ImageStore) -> OpenSource:
    name = source.dataset.lower().replace("-", "_")
    if name not in DATASETS:
        raise InputError(unknown("dataset", source.dataset, DATASETS))
    require_extra("datasets", "datasets")
    dataset = DATASETS[name]
    if source.path and not source.path.is_dir():
        raise InputError(f"{source.path}: no such folder")
    where = str(source.path.resolve()) if source.path else dataset.repository
    with explained(where):
        commit = None if source.path else resolve_commit(where, source.revision)

    origin = {"repository": dataset.repository, "config": dataset.config, "split": dataset.split}
    # Nothing shows which commit a copy on disk is, so the study says that it rests on the user's word.
    pinned = {"revision": source.revision, "local_copy": True} if source.path else {"revision": commit}
    n = min(source.n or DEFAULT_N, spec.limit or source.n or DEFAULT_N)
    prompts = asking("with a single word or phrase")
    registered = Source(name, prompts, dataset.difficulty, dataset={**origin, **pinned})
    return OpenSource(registered, partial(_cases, dataset, where, commit, n, spec.seed, store))


def _cases(
    dataset: Dataset, where: str, commit: str | None, n: int, seed: int, store: ImageStore, name: str
) -> list[Case]:
    with explained(where):
        files = split_files(where, dataset.config, dataset.split, commit)
        rows = read_rows(files, ["question", dataset.image_key, *dataset.columns], dataset.id_column)
        sample = _balanced(_candidates(dataset, rows, seed), n)
        places = {each.image_key: each.place for each in sample}
        if dataset.image_config:
            files = split_files(where, dataset.image_config, dataset.split, commit)
            places = {
                str(row["id"]): at for at, row in read_rows(files, ["id"], "id") if str(row["id"]) in places
            }
    keys = {place: key for key, place in places.items()}
    photos = ((keys[place], partial(bytes, data)) for place, data in read_images(keys, where))
    images, refused = store.keep_files(name, photos, len(keys))

    cases, problems = [], []
    for each in sample:
        id_, target = f"{name}-{each.id}", Target(dataset.kind, each.question.answer)
        credit = {"title": f"image {each.image_key}", "source": dataset.repository}
        try:
            if each.image_key not in images:
                raise ValueError(f"image {each.image_key}: {refused.get(each.image_key, 'missing')}")
            parts = parts_of([images[each.image_key]], each.text)
            cases.append(checked(Case(id_, name, parts, (target,), each.question.factors, credit=credit)))
        except ValueError as error:
            problems.append(f"{id_}: {error}")
    if problems:
        raise InputError(f"the sample of {where} has {counted(len(problems), 'problem')}", problems)
    return cases


def _candidates(dataset: Dataset, rows: Iterable[tuple[Place, Json]], seed: int) -> Iterable[_Candidate]:
    for number, (place, row) in enumerate(rows):
        if question := dataset.question(row):
            id_ = str(row.get(dataset.id_column, number))
            # By digest, so that the sample depends on neither the order of the files nor Python's version.
            rank = hashlib.sha256(f"{seed}/{id_}".encode()).digest()
            yield _Candidate(rank, id_, row["question"], question, str(row[dataset.image_key]), place)


def _balanced(candidates: Iterable[_Candidate], n: int) -> list[_Candidate]:
    """One from each stratum in turn, so that a smaller sample is the start of a larger one."""
    strata: dict[str, list[_Candidate]] = {}
    for candidate in candidates:
        stratum = strata.setdefault(candidate.question.stratum, [])
        stratum.append(candidate)
        if len(stratum) > 2 * n:
            stratum[:] = _lowest(n, stratum)
    turns = zip_longest(*(_lowest(n, strata[name]) for name in sorted(strata)))
    return list(filter(None, chain.from_iterable(turns)))[:n]


def _lowest(n: int, candidates: list[_Candidate]) -> list[_Candidate]:
    return nsmallest(n, candidates, key=lambda candidate: candidate.rank)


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
