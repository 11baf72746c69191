"""The datasets that eyechart knows: where each lies, and how one of its rows becomes a question."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from eyechart.protocols.base import Json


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
