"""Declares public datasets by name: where each lies, and how its rows become rows of a case table."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from eyechart.core.files import Json
from eyechart.core.kinds import LETTERS
from eyechart.core.records import Prompt
from eyechart.probes.base import asking
from eyechart.sources.tables.grid import Numeral

STRATUM = "stratum"  # among a row's cells; a sample takes equally many rows of each
MENDED = "mended"  # among a row's cells: what was changed in it, for the user to be told
# By question number, the answers that lmms-eval found to be swapped within their pairs.
_MMVP_ANSWERS = {99: "(b)", 100: "(a)", 279: "(b)", 280: "(a)"}


def _after_options(answer_format: str) -> dict[str, Prompt]:
    """Returns prompts with the instruction on its own line, or it would read as part of the last option."""
    prompts = asking(answer_format).items()
    return {id_: prompt._replace(template=prompt.template.replace("} ", "}\n", 1)) for id_, prompt in prompts}


_LETTER = _after_options("with the letter of the right option")


class Preset(NamedTuple):
    repository: str
    split: str
    columns: tuple[str, ...]  # those that the dataset must have
    # Takes a row, with its `number` from 0 and its `config`. Returns None for a row outside the slice.
    cells: Callable[[Json], Json | None]
    optional: tuple[str, ...] = ("question_id",)
    configs: tuple[str, ...] = ("default",)
    prompts: Mapping[str, Prompt] = asking("with a single word or phrase")
    image_config: str | None = None  # if the images are a table of their own, in which `image` is an `id`
    file: str | None = None  # its table, if the repository's card does not say which it is
    difficulty: str | None = None


def _vqa(row: Json, answer: object, stratum: str, **more: object) -> Json:
    return {
        "id": row.get("question_id", row["number"]),
        "image": row["image"],
        "title": f"image {row['image_id']}",
        "question": row["question"],
        "answer": answer,
        "kind": "vqa",
        STRATUM: stratum,
        **more,
    }


def _commonest(answers: list[str]) -> tuple[str, int]:
    return Counter(answer.strip().lower() for answer in answers).most_common(1)[0]


def _textvqa(row: Json) -> Json:
    words = len(_commonest(row["answers"])[0].split())
    length = "one word" if words < 2 else "two words" if words == 2 else "longer"
    return _vqa(row, row["answers"], length, answer_length=length)


def _textvqa_ocr(row: Json) -> Json | None:
    """Keeps a row whose answer is a word that is written in the picture, if people agree on it."""
    word, votes = _commonest(row["answers"])
    if votes < 0.8 * len(row["answers"]) or word not in {token.lower() for token in row["ocr_tokens"]}:
        return None
    if word in ("yes", "no") or not any(map(str.isalnum, word)):
        return None
    length = "1-3" if len(word) < 4 else "4-6" if len(word) < 7 else "7+"
    return _vqa(row, word, length, characters=length, kind="text")


def _vqav2(row: Json) -> Json:
    stratum = row["multiple_choice_answer"] if row["answer_type"] == "yes/no" else row["answer_type"]
    stratum = stratum if stratum in ("yes", "no", "number") else "other"
    return _vqa(row, [vote["answer"] for vote in row["answers"]], stratum, answer_type=row["answer_type"])


def _vqav2_counting(row: Json) -> Json | None:
    count = row["multiple_choice_answer"]
    if not row["question"].lower().startswith("how many") or count not in map(str, range(11)):
        return None
    return _vqa(row, [vote["answer"] for vote in row["answers"]], count, count=Numeral(count))


def _gqa(row: Json) -> Json:
    closed = row["answer"] in ("yes", "no")
    row = {**row, "question_id": row["id"], "image": row["imageid"], "image_id": row["imageid"]}
    stratum, answer_type = (row["answer"], "yes/no") if closed else ("other", "other")
    return _vqa(row, [row["answer"]], stratum, answer_type=answer_type)


def _taken(row: Json, *names: str) -> Json:
    return {name: row[name] for name in names if name in row}


def _numbered(images: int) -> tuple[str, ...]:
    return tuple(f"image_{number}" for number in range(1, images + 1))


def _mmbench(row: Json) -> Json | None:
    """Skips a question's rotations, which lie a million apart in `index`, since `--circular` makes them."""
    if int(row["index"]) >= 10**6:
        return None
    options = [row[letter] for letter in "abcd" if row[letter] and row[letter] != "nan"]
    cells = _taken(row, "image", "question", "hint", "answer", "category")
    return {**cells, "id": row["index"], "options": options, "kind": "letter", "ability": row["l2-category"]}


def _mmmu_pro(row: Json) -> Json:
    cells = {**_taken(row, "id", "question", "options", "answer", "subject", *_numbered(7)), "kind": "letter"}
    if nested := re.fullmatch(r"(?s)\[\s*(\[.*\])\s*\]", str(row["options"])):
        cells |= {"options": nested[1], MENDED: "its options were a list inside a list, and were taken out"}
    return cells


def _blink(row: Json) -> Json:
    """Asks the row's `prompt`, less its options, since it explains the task and its `question` does not."""
    return {
        **_taken(row, "options", "answer", *_numbered(4)),
        "id": row["idx"],
        "question": _split_options(row["prompt"], len(row["options"]))[0],
        "kind": "letter",
        "task": row["config"],
        STRATUM: row["config"],
    }


def _pope(row: Json) -> Json:
    cells = _taken(row, "image", "question", "answer", "category")
    stratum = f"{row.get('category')} {row['answer']}"
    return {**cells, "id": row.get("id", row["number"]), "kind": "yes_no", STRATUM: stratum}


def _mmvp(row: Json) -> Json:
    """Pairs rows 1 and 2, and so on. A row's photograph is named by its number."""
    number = int(row["number"]) + 1
    answer = _MMVP_ANSWERS.get(number, row["correct_answer"])
    corrected = f"its answer is taken to be {answer}, as lmms-eval corrects it"
    return {
        **({} if answer == row["correct_answer"] else {MENDED: corrected}),
        "id": str(number),
        "image": f"MMVP Images/{number}.jpg",
        "question": row["question"],
        "options": re.split(r"\([a-e]\)", row["options"])[1:],
        "answer": answer,
        "kind": "letter",
        "pair": str((number + 1) // 2),
    }


def _realworldqa(row: Json) -> Json:
    """Takes any options out of the question, and drops its last sentence, which says how to answer."""
    question = re.sub(r"\s*Please answer directly with [^.]*\.\s*$", "", row["question"])
    cells = {"id": row["number"], "image": row["image"], "question": question, "answer": row["answer"]}
    for count in range(6, 1, -1) if row["answer"].strip() in list(LETTERS) else ():
        stem, options = _split_options(question, count)
        if options:
            return {**cells, "question": stem, "options": options, "kind": "letter"}
    return cells


def _split_options(text: str, count: int) -> tuple[str, list[str]]:
    """Splits off the `count` lettered options that end a text. Without them, it returns the whole text."""
    options = "".join(rf"\s\(?{letter}[.):]\s*(.+?)" for letter in LETTERS[:count])
    match = re.fullmatch(rf"((?s:.*)){options}", re.sub(r"\s*\n\s*(?=\(?[A-Z][.):])", "\n", text.strip()))
    return (match[1], list(match.groups()[1:])) if match else (text, [])


_IMAGE = ("image", "question")
_TEXTVQA = Preset("lmms-lab-encoder/textvqa", "validation", (*_IMAGE, "image_id", "answers"), _textvqa)
_VQAV2 = Preset(
    "lmms-lab-encoder/VQAv2",
    "validation",
    (*_IMAGE, "image_id", "answers", "multiple_choice_answer", "answer_type"),
    _vqav2,
)
_BLINK_TASKS = (
    "Art_Style Counting Forensic_Detection Functional_Correspondence IQ_Test Jigsaw Multi-view_Reasoning "
    "Object_Localization Relative_Depth Relative_Reflectance Semantic_Correspondence Spatial_Relation "
    "Visual_Correspondence Visual_Similarity"
)
PRESETS = {
    "textvqa": _TEXTVQA,
    "textvqa_ocr": _TEXTVQA._replace(columns=(*_TEXTVQA.columns, "ocr_tokens"), cells=_textvqa_ocr),
    "vqav2": _VQAV2,
    "vqav2_counting": _VQAV2._replace(cells=_vqav2_counting, difficulty="count"),
    "gqa": Preset(
        "lmms-lab-encoder/GQA",
        "testdev",
        ("id", "imageid", "question", "answer"),
        _gqa,
        configs=("testdev_balanced_instructions",),
        image_config="testdev_balanced_images",
    ),
    "mmbench": Preset(
        "lmms-lab-encoder/MMBench",
        "dev",
        (*_IMAGE, "index", "hint", "answer", "category", "l2-category", *"abcd"),
        _mmbench,
        configs=("en",),
        prompts=_LETTER,
    ),
    "mmmu_pro": Preset(
        "MMMU/MMMU_Pro",
        "test",
        ("id", "question", "options", "answer", *_numbered(7)),
        _mmmu_pro,
        optional=("subject",),
        configs=("standard (10 options)",),
        prompts=_LETTER,
    ),
    "blink": Preset(
        "BLINK-Benchmark/BLINK",
        "val",
        ("idx", "prompt", "options", "answer", "image_1"),
        _blink,
        optional=_numbered(4),
        configs=tuple(_BLINK_TASKS.split()),
        prompts=_LETTER,
    ),
    "pope": Preset(
        "lmms-lab-encoder/POPE",
        "test",
        (*_IMAGE, "answer"),
        _pope,
        optional=("id", "category"),
        prompts=asking("yes or no"),
    ),
    "mmvp": Preset(
        "MMVP/MMVP",
        "train",
        ("question", "options", "correct_answer"),
        _mmvp,
        prompts=_LETTER,
        file="Questions.csv",
    ),
    "realworldqa": Preset(
        "xai-org/RealworldQA",
        "test",
        (*_IMAGE, "answer"),
        _realworldqa,
        prompts=_after_options("with the right option's letter, or else with a single word or number"),
    ),
}
