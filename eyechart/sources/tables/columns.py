"""Finds the role of each column of a case table, and refuses the headers that are mistakes."""

from __future__ import annotations

import ast
import json
import logging
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice, takewhile
from typing import Any

from eyechart.core.files import Json
from eyechart.core.kinds import KINDS, LETTERS
from eyechart.core.records import CREDIT
from eyechart.sources.tables.grid import FIELD_COLUMN, HeaderRule, column_name
from eyechart.text import printable, unknown

log = logging.getLogger(__name__)
Columns = Mapping[str, Sequence[Any]]  # by name, a cell for each row; None where it is empty

CHECKING = ("kind", "options", "tolerance", "pattern", "checks", "pair")
OPTIONS = tuple(f"option_{letter}" for letter in LETTERS.lower())
CONVENTIONS = ("coordinates", "date_order", "box_format", "order")  # they hold for each field of an answer
ORDERS = ("any", "fixed")
OPTIONAL = frozenset({*CHECKING, "system", "cluster", "hint", "accepted", *CONVENTIONS})
_ROLES = frozenset({"id", "question", "answer", *OPTIONAL, *CREDIT, *OPTIONS})
_KINDS = [kind for kind in KINDS if kind not in ("labels", "code", "items")]
REPLY_ROLES = ("reply", "model")  # of a table of replies; they say nothing about a case
NO_IMAGE = "none"  # in an image column: the question has no image, on purpose

# The headers that fill a role where no column has the role's own name.
USUAL_HEADERS = {
    "image": (
        *("file_name", "file", "filename", "file_names", "file_path", "filepath", "path", "photo", "picture"),
        *("images", "image_path", "image_file", "image_name", "image_url", "img", "img_path"),
        *("img_filename", "image_filename"),
    ),
    "question": ("prompt", "text", "query"),
    "answer": (
        *("label", "expected", "__expected", "answers", "expected_answer", "correct_answer"),
        *("ground_truth", "gt", "gt_answer", "target"),
    ),
}
ID_HEADERS = ("question_id", "index", "idx", "pid", "qid")

FORMULA_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!")
NOTHING = frozenset({"na", "n/a", "nan", "null", "-"})  # what R, pandas and people put for no value
FLAG_WORDS = dict.fromkeys(("yes", "y", "true", "1"), "yes") | dict.fromkeys(("no", "n", "false", "0"), "no")
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
IMAGE_FILE = re.compile(r"(?i)\.(?:jpe?g|png|webp|tiff?|bmp|gif|hei[cf]|avif|pdf)(?:#page=[0-9-]+)?\W{0,4}$")
_IMAGE_WORD = re.compile(r"(?<![a-z])(?:image|img|photo|picture|pic|file|filename|filepath|path)s?(?![a-z])")


@lru_cache(maxsize=4096)
def image_number(column: str) -> int | None:
    """Returns 1 for `image`, 2 for `image_2` or `image2`, and None for a column that holds no image."""
    match = re.fullmatch(r"image(?:[_-]?([0-9]{1,3}))?", column)
    return int(match[1] or 1) if match else None


def is_role(name: str) -> bool:
    return name in _ROLES or image_number(name) is not None or bool(FIELD_COLUMN.fullmatch(name))


def is_answer(role: str) -> bool:
    return role in ("answer", "pattern", "checks") or role.startswith("answer.")


def header_with(stated: Mapping[str, str], has_question: bool = False) -> HeaderRule:
    """Returns the rule that a header has two of the three main roles, by own, usual or `stated` names."""
    roles = {header: role for role, headers in USUAL_HEADERS.items() for header in headers}
    roles.update({column_name(header): column_name(role) for role, header in stated.items()})

    def fits(names: set[str]) -> bool:
        present = {roles.get(name, name) for name in names}
        has_image = any(image_number(role) is not None for role in present)
        return sum((has_image, has_question or "question" in present, any(map(is_answer, present)))) > 1

    return HeaderRule("image, question and answer (--column ROLE=HEADER names others)", fits)


HEADER = header_with({})


def roles_of(columns: Columns, stated: Mapping[str, str], optional: Collection[str] = ()) -> dict[str, str]:
    """Returns the column of each role. `difficulty` is there only if stated. Raises ValueError."""
    roles = _stated_roles(columns, stated)
    displaced = {*roles, *(("image", "image_1") if 1 in map(image_number, roles) else ())}
    free = [name for name in columns if name not in displaced and name not in roles.values()]
    role_named = [name for name in free if is_role(name) and name not in OPTIONS]
    accepted = {str(cell).lower() for cell in columns.get("accepted", ()) if cell}
    if "accepted" in role_named and accepted and accepted <= FLAG_WORDS.keys():
        role_named.remove("accepted")  # it says whether the thing was accepted, and is a factor
    if "order" in role_named and not any(str(cell).lower() in ORDERS for cell in columns["order"]):
        role_named.remove("order")  # such as the number of an order, which is a factor
    roles.update({name: name for name in role_named})
    present = {
        "image": any(image_number(role) is not None for role in roles),
        "question": "question" in roles,
        "answer": any(map(is_answer, roles)),
    }
    for role, headers in USUAL_HEADERS.items():
        candidates = [] if present[role] else [name for name in free if name in headers]
        if len(candidates) > 1:
            raise ValueError(
                f"the columns {' and '.join(candidates)} could each be the {role}; choose one, as in "
                f"--column {role}={candidates[0]}. {column_listing(columns)}"
            )
        if not (candidates or present[role] or role in ("image", *optional)):
            raise ValueError(
                f"has no column '{role}'; name it with --column {role}=HEADER. {column_listing(columns)}"
            )
        roles.update(zip([role], candidates))
    ids = (name for name in ID_HEADERS if name in free and "id" not in roles and are_ids(columns[name]))
    roles.update(zip(["id"], ids))
    if roles.keys().isdisjoint(("options", *OPTIONS)):
        roles.update(_spread_options(free))
    others = [name for name in free if name not in roles.values()]
    _refuse_misspelt(roles, others)
    _check_images(roles, {name: columns[name] for name in others})
    return roles


def column_listing(names: Collection[str]) -> str:
    return f"Its columns are {', '.join(names)[:300]}"


def require_column(header: str, role: str, names: Collection[str]) -> None:
    if column_name(header) not in names:
        raise ValueError(f"has no column '{header[:80]}' to be the {role}. {column_listing(names)}")


def _stated_roles(columns: Columns, stated: Mapping[str, str]) -> dict[str, str]:
    roles = {}
    for typed, header in stated.items():
        role = column_name(typed)
        role = f"option_{role}" if len(role) == 1 else role
        if not is_role(role) and role not in ("difficulty", *REPLY_ROLES):
            known = ["image", "difficulty", *sorted(_ROLES - {*OPTIONS})]
            raise ValueError(f"--column: {unknown('role', typed, known)}")
        require_column(header, role, columns)
        roles[role] = column_name(header)
    return roles


def are_ids(cells: Sequence[Any]) -> bool:
    return all(isinstance(cell, str) for cell in cells) and len(set(cells)) == len(cells)


def _spread_options(names: Collection[str]) -> dict[str, str]:
    """Finds the columns `A`, `B` and so on, or `option_a`, or `choice_1`, for as long as none is missing."""
    for prefix in ("", "option_", "option", "choice_", "choice"):
        for marks in (LETTERS.lower(), range(26), range(1, 27)) if prefix else (LETTERS.lower(),):
            run = list(takewhile(names.__contains__, (f"{prefix}{mark}" for mark in marks)))
            if len(run) > 1:
                return dict(zip(OPTIONS, run))
    return {}


def _refuse_misspelt(roles: Mapping[str, str], others: Sequence[str]) -> None:
    """Refuses a misspelt column such as `tolerance`, which as a factor would change what is correct."""
    absent = [known for known in CHECKING if known not in roles]
    for name in others:
        stem, dot, field = name.partition(".")
        meant = _meant(stem, ["answer", "kind", "tolerance", "options", "accepted"] if dot else absent)
        if meant:
            raise ValueError(
                f"has a column '{name}'; did you mean '{meant}{dot}{field}'? If it is a factor, rename it"
            )


def _meant(name: str, known: list[str]) -> str | None:
    if "tolerance" in known and re.search(r"(?<![a-z])tol(?:erance)?(?![a-z])|±|\+/-", name):
        return "tolerance"  # as in "Tolerance (bar)"
    return next(iter(get_close_matches(name, known, n=1, cutoff=0.85)), None)


def _check_images(roles: Mapping[str, str], others: Columns) -> None:
    """Raises ValueError where a column that is meant for the model would not be sent."""
    images: dict[int, str] = {}
    for role, name in roles.items():
        if (number := image_number(role)) == 0:
            raise ValueError(f"has a column '{name}'; number the image columns from 1")
        if number and images.setdefault(number, name) != name:
            raise ValueError(f"has two columns for image {number}: '{images[number]}' and '{name}'")
    for name, cells in others.items():
        has_files = any(map(_is_image, islice(filter(None, cells), 1000)))
        stem = name.rstrip("_0123456789")
        is_alike = _IMAGE_WORD.search(name) or get_close_matches(stem, ["image"], 1, 0.75)
        if not images and (has_files or is_alike):
            raise ValueError(
                f"has no column 'image'; if '{name}' holds the images, give --column image={name}. "
                f"If the questions have no images, add a column 'image' with {NO_IMAGE} in it"
            )
        if has_files and is_alike and name[-1].isdigit():
            meant = f"image_{name[len(name.rstrip('0123456789')) :]}"
            raise ValueError(f"has a column '{name}'; did you mean '{meant}'? If it is a factor, rename it")
        if has_files:
            _warn_of_column(name, "is not sent; a further image goes in 'image_2'")
        elif "system" not in roles and get_close_matches(name, ["system", "system_prompt"], 1, 0.8):
            _warn_of_column(name, "is not sent; a system prompt goes in 'system'")
        elif "cluster" not in roles and re.fullmatch(r"cluster(?:s|_?id)", name):
            _warn_of_column(name, "groups nothing; cases that belong together share a 'cluster'")


def _is_image(cell: Any) -> bool:
    first = cell[0] if isinstance(cell, list) else cell
    return bool(IMAGE_FILE.search(first[:1000])) if isinstance(first, str) else isinstance(first, tuple)


def _warn_of_column(name: str, consequence: str) -> None:
    log.warning("the column %s %s", printable(name, 80), consequence)


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        raise ValueError("a list, an object, an image or a null stands where text or a number should")
    return str(value)  # no longer a Numeral or a TypedDate


def stated_kind(cells: Json) -> str | None:
    if "kind" not in cells:
        return None
    kind = re.sub(r"[-/ ]", "_", as_text(cells["kind"]).lower())
    if kind not in _KINDS:
        raise ValueError(unknown("kind", kind, _KINDS))
    return kind


def stated_word(cells: Json, role: str, words: Sequence[str]) -> str | None:
    """Returns the cell of a role that holds one of a few words. Raises ValueError for any other."""
    word = re.sub(r"[ _]", "-", as_text(cells[role]).lower()) if role in cells else None
    if word is not None and word not in words:
        raise ValueError(unknown(role, word, words))
    return word


def items_in(cell: Any) -> list[str]:
    """Returns the items of a list, or of text with | between them. An empty item stays."""
    items = written_list(cell)
    if items is None:
        items = cell if isinstance(cell, list) else as_text(cell).split("|")
    return [as_text(item).strip() for item in items]


def written_list(cell: Any) -> list[Any] | None:
    """Returns the list of texts that a cell spells out as JSON or Python does, or else None."""
    if not (isinstance(cell, str) and re.fullmatch(r"""\[\s*['"].*['"]\s*\]""", cell, re.DOTALL)):
        return None
    # NumPy writes no commas, and Python would join its items into one.
    texts = re.findall(_QUOTED, cell) if re.fullmatch(rf"\[(?:\s*(?:{_QUOTED}))+\s*\]", cell) else None
    for parse in (json.loads, ast.literal_eval):  # pandas writes a list into a cell as Python does
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return list(parse(f"[{','.join(texts)}]" if texts else cell))
    raise ValueError(f"cannot read the list {cell[:80]}; put | between its items")
