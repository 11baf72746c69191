"""Makes cases from the rows of any table. Every bad row and image is found before any is reported."""

from __future__ import annotations

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from eyechart.core.files import Json, sha256
from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.records import CREDIT, Case, Image, Source, Target
from eyechart.errors import InputError
from eyechart.probes.base import Probe
from eyechart.sources.cases import OpenSource, broken_pairs, case_id, checked, first, parts_of
from eyechart.sources.images.loading import pdf_pages, read_image_file, split_page
from eyechart.sources.images.store import ImageStore
from eyechart.sources.spec import RowsSpec, StudySpec, TableSource
from eyechart.sources.tables.answers import AnswerReader, from_assertion, full_question
from eyechart.sources.tables.coco import CocoBoxes
from eyechart.sources.tables.columns import NO_IMAGE, as_text, header_with, image_number, is_answer, items_in
from eyechart.sources.tables.formats import image_rows, read_rows, table_files
from eyechart.sources.tables.grid import Row
from eyechart.sources.tables.parquet import Embedded, embedded_bytes
from eyechart.sources.tables.table import CaseTable, FromBase64
from eyechart.sources.user_files import Finder, is_absolute, plain_path
from eyechart.text import TABLE_NAME, counted, printable

log = logging.getLogger(__name__)
_Picture = str | FromBase64 | Embedded  # an image as a cell gives it; text is a path
_Problem = tuple[int, str]  # with the number of its row, from 0

_LONGEST_ID = 200
MOST_PAGES = 50  # of one PDF in one case
_MOST_LISTED = 1000  # problems
_ABOUT_AN_IMAGE = re.compile(
    r"(?i)\b(?:the|this|these|both) (?:image|picture|photo|photograph|screenshot)s?\b"
)
_UNREAD = Image("")  # stands for an image that is not opened


def open_table(entry: TableSource, spec: StudySpec, store: ImageStore) -> OpenSource:
    header = header_with(entry.columns, bool(entry.question))
    images = image_rows(entry.path) if entry.question and entry.path.is_dir() else []
    rows = images or read_rows(entry.path, sheet=entry.sheet, encoding=entry.encoding, header=header)
    table = read_table(rows, entry, spec, str(entry.path))
    rows_wanted = None if spec.adapts(table.difficulty) else entry.n  # for a pool, `n` counts the calls
    limit = min(filter(None, (rows_wanted, spec.limit)), default=None)
    files = ImageFiles(entry.path if images else table_files(entry.path)[0].parent, entry.image_root)
    origin = {"file": os.fsencode(entry.path.name).decode(errors="replace")}  # the same in every locale
    source = Source(TABLE_NAME, Probe.prompts, table.difficulty, entry.harder or "higher", dataset=origin)
    cases = partial(table_cases, table, str(entry.path), files, entry.max_side, limit, store)
    return OpenSource(source, cases, min(len(table), limit or len(table)))


def read_table(rows: Iterable[Row], entry: RowsSpec, spec: StudySpec, where: str) -> CaseTable:
    """Reads the rows into a table. A column that a hypothesis is about is kept, as if it were asked for."""
    tested = [hypothesis.get("factor", "") for hypothesis in spec.hypotheses]
    try:
        return CaseTable(rows, replace(entry, keep_columns=[*entry.keep_columns, *tested]))
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None


class ImageFiles:
    """Finds a table's images. Under a `root`, the end of a path from another computer is enough."""

    def __init__(self, folder: Path, root: Path | None = None) -> None:
        if root and not root.is_dir():
            raise InputError(f"--image-root {root}: no such folder")
        self._finder, self._moved = Finder(root or folder), root is not None
        self._taken_for: dict[Path, str] = {}
        self._page_counts: dict[str, int] = {}
        self.read_from: dict[_Picture, str] = {}  # where each image that was read lies, with its page

    def find(self, typed: str) -> Path:
        """Returns the file that a typed path leads to. Raises ValueError."""
        if not (self._moved and is_absolute(typed)):
            return self._finder.find(typed)
        path, folded = self._finder.find_moved(typed), plain_path(typed).casefold()
        if (other := self._taken_for.setdefault(path, folded)) != folded:
            raise ValueError(f"both it and {other[:300]} would be {path}; give --image-root a folder above")
        return path

    def is_file(self, typed: str) -> bool:
        try:
            return os.path.isfile(self._finder.find(typed))
        except ValueError:
            return False

    def pages(self, typed: str) -> list[str]:
        """Returns a path for each page that a PDF's path stands for, and any other path as it is."""
        if match := re.fullmatch(r"(?is)(.+)#page=([0-9]{1,9}) ?[-–] ?([0-9]{1,9})", typed):
            file, numbers = match[1], range(int(match[2]), int(match[3]) + 1)
        elif typed.lower().rstrip('"').endswith(".pdf") and (count := self._page_count(typed)) > 1:
            file, numbers = plain_path(typed), range(1, count + 1)
        elif re.search(r"(?i)\.pdf#page(?!=[0-9]{1,9}$)", typed):
            raise ValueError(
                f"image {typed[:300]}: write #page=2 or #page=1-3, and put | between several paths"
            )
        else:
            return [typed]
        if not 0 < len(numbers) <= MOST_PAGES:
            cause = f"{len(numbers):,} pages are past the limit of {MOST_PAGES}"
            cause = cause if numbers else "its range of pages runs backwards"
            raise ValueError(f"image {typed[:300]}: {cause}; give a range such as #page=1-3")
        return [f"{file}#page={number}" for number in numbers]

    def _page_count(self, typed: str) -> int:
        if typed not in self._page_counts:
            try:
                self._page_counts[typed] = pdf_pages(self.find(typed)) or 1
            except ValueError:
                self._page_counts[typed] = 1  # the cause is reported when the file is read
        return self._page_counts[typed]

    def read(self, typed: str) -> bytes:
        file, page = split_page(typed)
        path = self.find(file)
        if not os.path.lexists(path):
            mend = "" if self._moved else "; if the images lie elsewhere, give --image-root"
            raise ValueError(f"no such file; looked for {path.absolute()}{mend}")
        self.read_from[typed] = f"{path}#page={page}" if page else str(path)
        return read_image_file(path, page)


def table_cases(
    table: CaseTable,
    where: str,
    files: ImageFiles,
    max_side: int | None,
    limit: int | None,
    store: ImageStore,
    name: str,
    *,
    skips: bool = False,
) -> list[Case]:
    """Returns the cases of the first `limit` rows. Every row is checked, but only their images are read.

    With `skips`, bad rows are left out and named, as long as they are fewer than half.
    """
    table.report(name)
    reader = _RowReader(table, name, files, store)
    pairs = [pair and str(pair) for pair in table.column("pair")]
    chosen = set(first(limit, range(len(table)), pairs.__getitem__)) if limit else range(len(table))
    refused = reader.keep_images(sorted(chosen) if limit else chosen, max_side)
    cases: dict[int, Case] = {}
    problems: list[_Problem] = []
    for number in range(len(table)):
        try:
            pictures = reader.pictures(number)
            if refused and number in chosen:
                unusable = dict.fromkeys(page for page in reader.pages(pictures) if page in refused)
                problems += [(number, refused[page]) for page in unusable]
            case = reader.case(number, pictures)
            if number in chosen:
                cases[number] = case
        except ValueError as error:
            problems.append((number, str(error)))
    problems += [*_broken_pairs(pairs), *reader.forgotten_images()]
    if not problems and (stray := reader.answers.stray_column(table.roles)):
        raise InputError(f"{where}: the column {stray[:80]} is about no field of any answer")
    listed = [f"{table.places[number]}: {problem}" for number, problem in sorted(problems)[:_MOST_LISTED]]
    if problems:
        bad, halved = {number for number, _ in problems}, {pairs[number] for number, _ in problems} - {None}
        cases = {row: case for row, case in cases.items() if row not in bad and pairs[row] not in halved}
        if not skips or 2 * len(cases) <= len(table):
            raise InputError(
                f"{where} has {counted(len(problems), 'problem')}, so nothing was registered",
                [f"{Path(where).name} {line}" for line in listed],
            )
        log.warning("%s: %s left out of the sample:", name, counted(len(table) - len(cases), "row"))
        for line in listed[:20]:
            log.warning("  %s", printable(line, 500))
    _report_inferred(name, [case for number, case in cases.items() if "kind" not in table.cells(number)])
    if any(_has_unstated_box(case, table.cells(number)) for number, case in cases.items()):
        log.warning(
            "%s: boxes are taken to be two corners; for a width and a height give --box-format xywh", name
        )
    if table.other_columns and not any(map(is_answer, table.roles)):
        log.warning("%s: it has no answers; if a column holds them, give --column answer=HEADER", name)
    if places := [table.places[number] for number in reader.without_image if number in chosen]:
        listing = ", ".join(places[:5]) + ", ..." * (len(places) > 5)
        log.warning("%s: %s will be asked without an image: %s", name, counted(len(places), "row"), listing)
    return list(cases.values())


class _RowReader:
    """Makes the case of each row in turn. Raises ValueError for a bad row."""

    def __init__(self, table: CaseTable, name: str, files: ImageFiles, store: ImageStore) -> None:
        self._table, self._name, self._files, self._store = table, name, files, store
        self.answers = AnswerReader(self._sound_cells(), table.semicolons)
        self._image_columns = {image_number(role) or 0: table.column(role) for role in table.image_roles}
        self._images: dict[_Picture, Image] = {}
        self._ids: dict[str, int] = {}
        self._repeats: Counter[str] = Counter()
        # VLMEvalKit gives an image once, and in later rows the id of the row that has it.
        first_images = zip(table.column("id"), self._image_columns.get(1, ()))
        self._by_id = {str(id_): cell for id_, cell in first_images if id_ and _are_embedded(cell)}
        self.without_image: list[int] = []  # the rows whose image cells are empty

    def pictures(self, number: int) -> list[_Picture] | None:
        """Returns a row's images in order, or None if its image cells are empty."""
        if number in self._table.problems:
            raise ValueError(self._table.problems[number])
        row = ((place, column[number]) for place, column in self._image_columns.items())
        cells = {place: cell for place, cell in row if cell is not None}
        filled = {place: cell for place, cell in cells.items() if not _is_none(cell)}
        pictures: list[_Picture] = []
        for expected, (place, cell) in enumerate(filled.items(), 1):
            if place != expected:
                raise ValueError(f"it has image {place}, and no image {expected}")
            in_cell = self._in_cell(cell)
            if not all(in_cell):
                raise ValueError("its list of images has an empty path")
            if len(in_cell) > 1 and len(filled) > 1:
                raise ValueError("it has several image columns, so each must hold one path")
            pictures += in_cell
        return pictures if cells else None

    def pages(self, pictures: Sequence[_Picture] | None) -> list[_Picture]:
        """Returns the pictures, with the pages of each PDF in its place."""
        groups = (self._files.pages(item) if isinstance(item, str) else [item] for item in pictures or ())
        return [page for pages in groups for page in pages]

    def keep_images(self, numbers: Iterable[int], max_side: int | None) -> dict[_Picture, str]:
        """Stores the images of these rows, and returns the problem of each one that cannot be used."""
        wanted: dict[_Picture, None] = {}
        for number in numbers:
            try:
                wanted.update(dict.fromkeys(self.pages(self.pictures(number))))
            except ValueError:
                continue  # it is reported with the row's other problems
        try:
            stored, refused = self._store.keep_files(
                self._name, self._readers(wanted), len(wanted), max_side=max_side
            )
        except ValueError as error:
            raise InputError(f"{self._name}: {error}") from None
        self._images = {
            picture: image._replace(file=_file_name(picture)) for picture, image in stored.items()
        }
        paths = ((image, self._files.read_from.get(picture)) for picture, image in self._images.items())
        self._store.paths.update(((image.name, image.file), path) for image, path in paths if path)
        names = {
            picture: picture if isinstance(picture, str) else _file_name(picture) or "in the table"
            for picture in refused
        }
        return {picture: f"image {names[picture][:300]}: {reason}" for picture, reason in refused.items()}

    def case(self, number: int, pictures: list[_Picture] | None) -> Case:
        cells = self._cells(number)
        question = as_text(cells.get("question", ""))
        id_ = self._id(number, cells, pictures or [], question)
        images = [
            [self._images.get(page, _UNREAD) for page in self.pages([picture])] for picture in pictures or ()
        ]
        if self._table.may_lack_answers and all(cells[role] is None for role in filter(is_answer, cells)):
            targets: tuple[Target, ...] = (self.answers.unscored(cells),)
        else:
            targets = self.answers.targets(cells, partial(self._size, images, cells.get("answer")))
        if images and len(images[0]) > 1 and any(target.kind in PLACE_KINDS for target in targets):
            raise ValueError("a box or a point is on one page of a PDF; name it, as in #page=2")
        parts = parts_of(images, question and full_question(question, cells, targets[0]))
        texts: Json = {key: as_text(cells[key]) for key in ("cluster", "pair", "system") if key in cells}
        credit = {key: as_text(cells[key]) for key in CREDIT if key in cells}
        shared = self._table.shared
        targets, factors = shared(targets), shared(self._table.factors(number))
        case = checked(Case(id_, self._name, parts, targets, factors, credit=shared(credit), **texts))
        if pictures is None:
            self.without_image.append(number)
        return case

    def forgotten_images(self) -> Iterator[_Problem]:
        """Yields a problem for each empty image cell whose question seems to need an image."""
        if not self.without_image:
            return
        questions, empty = self._table.column("question"), set(self.without_image)
        rows = enumerate(zip(questions, self._image_columns.get(1, ())))
        with_image = {str(question): row for row, (question, cell) in rows if cell and not _is_none(cell)}
        mend = f"give its path, or write {NO_IMAGE} under 'image' to ask it without one"
        for number in empty:
            if (question := str(questions[number])) in with_image:
                other = self._table.places[with_image[question]]
                yield number, f"it has no image path, and {other} asks the same about an image; {mend}"
            elif match := _ABOUT_AN_IMAGE.search(question):
                yield number, f"it has no image path, and its question says '{match[0]}'; {mend}"

    def _cells(self, number: int) -> Json:
        cells = self._table.cells(number)
        if self._table.roles.get("answer") == "__expected" and "answer" in cells:
            cells.update(from_assertion(cells.pop("answer")))
        return cells

    def _sound_cells(self) -> Iterator[Json]:
        for number in range(len(self._table)):
            try:
                yield self._cells(number)
            except ValueError:
                continue  # it is reported when its case is made

    def _in_cell(self, cell: Any) -> Sequence[_Picture]:
        cell = self._by_id.get(cell, cell) if isinstance(cell, str) else cell
        if _are_embedded(cell):
            return cell if isinstance(cell, list) else [cell]
        if isinstance(cell, str) and (not re.search(r"\||^\[", cell) or self._files.is_file(cell)):
            return [str(cell)]
        return items_in(cell)

    def _readers(self, pictures: Collection[_Picture]) -> Iterator[tuple[_Picture, Callable[[], bytes]]]:
        for picture in pictures:
            if isinstance(picture, str):
                yield picture, partial(self._files.read, picture)
            elif isinstance(picture, FromBase64):
                yield picture, picture.path.read_bytes
        for picture, data in embedded_bytes(picture for picture in pictures if isinstance(picture, Embedded)):
            if data is None and picture.name:
                yield picture, partial(self._files.read, picture.name)
            else:
                yield picture, partial(bytes, data or b"")

    def _size(self, images: Sequence[list[Image]], answer: object) -> tuple[int, int]:
        if not images:
            raise ValueError("its answer is in pixels, and it has no image to measure them by")
        if images[0][0] is _UNREAD:  # the row becomes no case, so any size that holds its box will do
            return 100_000, 100_000
        width, height = self._store.brought_size(images[0][0])
        if isinstance(answer, CocoBoxes) and (stated := answer.size) and stated != (width, height):
            raise ValueError(
                f"its boxes are for an image of {stated[0]} by {stated[1]}, and the upright image is "
                f"{width} by {height}; give the image that was annotated"
            )
        return width, height

    def _id(self, number: int, cells: Json, pictures: Sequence[_Picture], question: str) -> str:
        """Returns a row's id. One that the user did not choose begins with any name that the source has."""
        prefix = "" if self._name == TABLE_NAME else f"{self._name}-"
        if "id" in cells:
            id_ = ("" if self._table.own_ids else prefix) + as_text(cells["id"])
        elif names := list(filter(None, map(_file_name, pictures))):
            id_ = stem = prefix + printable("+".join(names))[-100:]
            if id_ in self._ids:  # by its question, not its place, so that it stays when rows are added
                id_ = stem = f"{stem}#{sha256(question.encode(errors='replace'))[:8]}"
                if id_ in self._ids:
                    self._repeats[stem] += 1
                    id_ = f"{stem}-{self._repeats[stem] + 1}"
        else:
            id_ = case_id(self._name, number)
        if len(id_) > _LONGEST_ID or not id_.isprintable():
            raise ValueError(f"an id must be one line of at most {_LONGEST_ID} characters")
        if (earlier := self._ids.setdefault(id_, number)) != number:
            raise ValueError(f"the id {id_} is also on {self._table.places[earlier]}")
        return id_


def _has_unstated_box(case: Case, cells: Json) -> bool:
    return "box_format" not in cells and any(target.kind in PLACE_KINDS for target in case.targets)


def _is_none(cell: Any) -> bool:
    return isinstance(cell, str) and cell.lower() == NO_IMAGE


def _are_embedded(cell: Any) -> bool:
    return isinstance(cell[0] if isinstance(cell, list) and cell else cell, (FromBase64, Embedded))


def _file_name(picture: _Picture) -> str | None:
    """Returns the path as typed, less anything that tells of the folders on the user's computer."""
    typed = picture if isinstance(picture, str) else getattr(picture, "name", None)
    if not typed:
        return None
    path = unicodedata.normalize("NFC", plain_path(typed))
    return path.rpartition("/")[2] if is_absolute(typed) else re.sub(r"^(?:\.{1,2}/)+", "", path)


def _broken_pairs(pairs: Sequence[str | None]) -> Iterator[_Problem]:
    # Pairs are counted in the rows, or the sound half of a pair with a bad row would be reported too.
    broken = broken_pairs(pairs)
    for number, pair in enumerate(pairs):
        if halves := broken.pop(pair or "", None):
            yield number, f"pair {pair} has {counted(halves, 'row')}, not 2"


def _report_inferred(name: str, cases: Sequence[Case]) -> None:
    whole = Counter(case.targets[0].kind if not case.targets[0].field else "json" for case in cases)
    if not whole:
        return
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in whole.most_common())
    origin = "questions" if cases[0].unscored else "answers"
    log.warning(
        "%s: kinds inferred from the %s: %s; a 'kind' column sets them", printable(name), origin, kinds
    )
    fields = {
        f"{re.sub(r'[.][0-9]+', '', target.field)} {target.kind}": None
        for case in cases
        for target in case.targets
        if target.field and target.kind != "json" and not target.field.endswith("#")
    }
    if fields:
        note = f"{name}: fields: {', '.join(fields)}; a column such as kind.total sets one"
        log.info("%s", printable(note, 1000))
    texts = {str(case.answer).lower() for case in cases if case.targets[0].kind == "text"}
    if texts & {"true", "false"} or texts >= {"y", "n"}:
        log.warning("%s: TRUE, FALSE, Y and N count as text; the kind yes_no makes them yes and no", name)
