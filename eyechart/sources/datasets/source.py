"""Cases from a public dataset: a seeded, balanced sample at a recorded commit."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from functools import partial
from heapq import nsmallest
from itertools import chain, zip_longest
from typing import NamedTuple

from eyechart.errors import InputError, require_extra
from eyechart.probes.base import asking
from eyechart.protocols.base import Json
from eyechart.registration.cases import Part, case_problem
from eyechart.registration.datasets.catalogue import DATASETS, Dataset, Question
from eyechart.registration.datasets.parquet import (
    Place,
    explained,
    read_images,
    read_rows,
    resolve_commit,
    split_files,
)
from eyechart.registration.photos import keep_photos
from eyechart.registration.spec import DatasetSource, StudySpec
from eyechart.registration.store import ImageStore
from eyechart.text import counted, unknown

DEFAULT_N = 500


class _Candidate(NamedTuple):
    rank: bytes
    id: str
    text: str
    question: Question
    image_key: str
    place: Place


def open_dataset(source: DatasetSource, spec: StudySpec, store: ImageStore) -> Part:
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
    facts: Json = {"dataset": {**origin, **pinned}}
    if dataset.difficulty:
        facts.update(difficulty=dataset.difficulty, harder="higher")
    n = min(source.n or DEFAULT_N, spec.limit or source.n or DEFAULT_N)
    prompts = asking("with a single word or phrase")
    return Part(name, prompts, facts, partial(_cases, dataset, where, commit, n, spec.seed, store))


def _cases(
    dataset: Dataset, where: str, commit: str | None, n: int, seed: int, store: ImageStore, name: str
) -> list[Json]:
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
    images, refused = keep_photos(name, photos, len(keys), store)

    cases, problems = [], []
    for each in sample:
        case = {
            "id": f"{name}-{each.id}",
            "probe": name,
            "question": each.text,
            "kind": dataset.kind,
            "answer": each.question.answer,
            "factors": each.question.factors,
            "credit": {"title": f"image {each.image_key}", "source": dataset.repository},
            **images.get(each.image_key, {}),
        }
        if each.image_key not in images:
            problems.append(f"{case['id']}: image {each.image_key}: {refused.get(each.image_key, 'missing')}")
        elif problem := case_problem(case):
            problems.append(f"{case['id']}: {problem}")
        cases.append(case)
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
