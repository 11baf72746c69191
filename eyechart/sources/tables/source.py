"""Cases from a table of the user's own images. Every bad row and image is found before any is reported."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from eyechart.core.kinds import LETTERS
from eyechart.core.records import Case, Image, Source
from eyechart.errors import InputError
from eyechart.probes.base import Probe
from eyechart.sources.cases import OpenSource, broken_pairs, case_id, checked, first, parts_of, with_images
from eyechart.sources.images import MOST_MEGABYTES, ImageStore
from eyechart.sources.reading import Finder, read_bytes
from eyechart.sources.spec import StudySpec, TableSource
from eyechart.sources.tables.columns import CREDIT, NO_IMAGE, as_text, image_paths, is_factor
from eyechart.sources.tables.formats import Table, read_table
from eyechart.sources.tables.grid import Row
from eyechart.sources.tables.values import Numbers, factor_levels, questions_about_codes, target_of
from eyechart.text import counted, printable

log = logging.getLogger(__name__)
_LONGEST_ID = 200
_ABOUT_AN_IMAGE = re.compile(
    r"(?i)\b(?:the|this|these|both) (?:image|picture|photo|photograph|screenshot)s?\b"
)
_Problem = tuple[int, str]  # with the number of its row, from 0


def open_table(given: TableSource, spec: StudySpec, store: ImageStore) -> OpenSource:
    limit = min(filter(None, (given.n, spec.limit)), default=None)
    return OpenSource(Source("cases", Probe.prompts), partial(_cases, given, limit, store))


def _cases(given: TableSource, limit: int | None, store: ImageStore, name: str) -> list[Case]:
    table, finder = read_table(given.path, given.sheet), Finder(given.path.parent)
    rows, reader = table.rows, _RowReader(table, name, finder)
    paths: dict[int, list[str] | None] = {}  # by row; None where its image cells are empty
    cases: dict[int, Case] = {}
    problems: list[_Problem] = []
    for number, row in enumerate(rows):
        try:
            paths[number] = reader.paths(row)
            cases[number] = reader.case(row, number, paths[number] or [])
        except ValueError as error:
            problems.append((number, str(error)))
    problems += [*_clashes(rows, cases), *_forgotten_images(rows, cases, paths)]

    kept = list(first(limit, range(len(rows)), lambda number: _pair(rows[number])))
    used = dict.fromkeys((number, path) for number in kept for path in paths.get(number) or ())
    files = {path: partial(_read_image, finder, path) for _, path in used}
    images, refused = store.keep_files(name, files.items(), len(files))
    problems += [(number, f"image {path[:300]}: {refused[path]}") for number, path in used if path in refused]
    if problems:
        raise InputError(
            f"{given.path} has {counted(len(problems), 'problem')}, so nothing was registered",
            [f"{given.path.name} {rows[number].place}: {problem}" for number, problem in sorted(problems)],
        )
    _report_inferred(name, [cases[number] for number in kept if "kind" not in rows[number].cells])
    if places := [rows[number].place for number in kept if paths[number] is None]:
        where = ", ".join(places[:5]) + ", ..." * (len(places) > 5)
        log.warning("%s: %s will be asked without an image: %s", name, counted(len(places), "row"), where)
    return [with_images(cases[number], lambda image: images[image.name]) for number in kept]


class _RowReader:
    """Reads a row by what the whole table shows of its numbers and factors. Raises ValueError."""

    def __init__(self, table: Table, name: str, finder: Finder) -> None:
        rows, self._name, self._finder = table.rows, name, finder
        # A factor's `1.5` may be a version, so only these two columns show which decimal mark answers have.
        answers = (row.cells.get(column) for row in rows for column in ("answer", "tolerance"))
        self._numbers = Numbers(answers, table.semicolons)
        every_cell = (cell for row in rows for cell in row.cells.values())
        self._levels = factor_levels(rows, Numbers(every_cell, table.semicolons))
        self._about_codes = questions_about_codes(rows)

    def paths(self, row: Row) -> list[str] | None:
        if row.problem:
            raise ValueError(row.problem)
        return image_paths(row, self._is_file)

    def case(self, row: Row, number: int, paths: Sequence[str]) -> Case:
        """Until its files are read, its images are named by their paths as typed."""
        cells = row.cells
        for column, cell in cells.items():
            if is_factor(column) and not isinstance(cell, (str, bool)):
                raise ValueError(f"the factor {column} must be text, a number or a flag")
        id_, question = (
            as_text(cells.get("id", case_id(self._name, number))),
            as_text(cells.get("question", "")),
        )
        if len(id_) > _LONGEST_ID or not id_.isprintable():
            raise ValueError(f"an id must be one line of at most {_LONGEST_ID} characters")
        target = target_of(cells, self._numbers, question in self._about_codes)
        if question and target.kind == "letter":
            question += "".join(f"\n{mark}. {option}" for mark, option in zip(LETTERS, target.options))
        factors = {name: own[cells[name]] for name, own in self._levels.items() if cells.get(name) in own}
        cluster, pair, system = (
            as_text(cells[key]) if key in cells else None for key in ("cluster", "pair", "system")
        )
        credit = {key: as_text(cells[key]) for key in CREDIT if key in cells}
        parts = parts_of([Image(path) for path in paths], question)
        return checked(Case(id_, self._name, parts, (target,), factors, cluster, None, pair, system, credit))

    def _is_file(self, typed: str) -> bool:
        try:
            return os.path.isfile(self._finder.find(typed))
        except ValueError:
            return False


def _read_image(finder: Finder, typed: str) -> bytes:
    path = finder.find(typed)
    if not os.path.lexists(path):
        raise ValueError(f"no such file; looked for {path.absolute()}")
    return read_bytes(path, MOST_MEGABYTES)


def _pair(row: Row) -> str | None:
    return str(row.cells["pair"]) if "pair" in row.cells else None


def _clashes(rows: Sequence[Row], cases: Mapping[int, Case]) -> Iterator[_Problem]:
    # Pairs are counted in the rows, or the sound half of a pair with a bad row would be reported too.
    broken = broken_pairs(map(_pair, rows))
    seen: dict[str, int] = {}
    for number, case in cases.items():
        if (earlier := seen.setdefault(case.id, number)) != number:
            yield number, f"the id {case.id} is also on {rows[earlier].place}"
        if halves := broken.pop(case.pair or "", None):
            yield number, f"pair {case.pair} has {counted(halves, 'row')}, not 2"


def _forgotten_images(
    rows: Sequence[Row], cases: Mapping[int, Case], paths: Mapping[int, list[str] | None]
) -> Iterator[_Problem]:
    """An empty image cell is refused where the table suggests that its question needs an image."""
    with_image = {case.question: number for number, case in cases.items() if case.images}
    mend = f"give its path, or write {NO_IMAGE} under 'image' to ask it without one"
    for number, case in cases.items():
        if paths[number] is not None:
            continue
        if case.question in with_image:
            other = rows[with_image[case.question]].place
            yield number, f"it has no image path, and {other} asks the same about an image; {mend}"
        elif found := _ABOUT_AN_IMAGE.search(case.question):
            yield number, f"it has no image path, and its question says '{found[0]}'; {mend}"


def _report_inferred(name: str, cases: Sequence[Case]) -> None:
    if not cases:
        return
    inferred = Counter(case.targets[0].kind for case in cases)
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in inferred.most_common())
    log.warning("%s: kinds inferred from the answers: %s; a 'kind' column sets them", printable(name), kinds)
    texts = {case.answer.lower() for case in cases if case.targets[0].kind == "text"}
    if texts & {"true", "false"} or texts >= {"y", "n"}:
        log.warning("%s: TRUE, FALSE, Y and N count as text; the kind yes_no makes them yes and no", name)
