"""Uploads a verified study to a Hugging Face dataset, in one commit.

The upload holds the study's documents, its registered images and a card. Nothing else in its folder is read.
"""

from __future__ import annotations

import logging
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token

from eyechart.core.files import CALLS, INPUTS, MANIFEST
from eyechart.core.records import CREDIT, Case
from eyechart.core.verify import Study
from eyechart.errors import EyechartError, IncompleteError, InputError
from eyechart.hub.client import Hub
from eyechart.hub.fetch import ARCHIVE_NAME, pack
from eyechart.hub.pin import Pinnable
from eyechart.hub.pins import Address, check_dataset
from eyechart.sources.images.metadata import images_with_location
from eyechart.summary.markup import markdown_table, markdown_text
from eyechart.summary.score import Score
from eyechart.summary.scorecard import page_tables, verdict
from eyechart.summary.thresholds import brought
from eyechart.text import TextTable, counted, source_text
from eyechart.version import VERSION

CARD = "README.md"
MARK = "<!-- Written by eyechart publish. Remove this line, and it will leave the card as you edit it. -->"
MOST_ROWS = 500
MOST_NAMED = 20  # of the images of one table, when consent is asked for

_METADATA = "---\ntags:\n- eyechart\ntask_categories:\n- visual-question-answering\nviewer: false\n---"
_log = logging.getLogger(__name__)


class Published(NamedTuple):
    source: Address
    public: bool


def publish(
    item: Pinnable, dataset: str, name: str, *, public: bool, locations: bool, table: bool
) -> Published:
    """Uploads the study as the dataset's folder `name`. `public` applies only to a new dataset.

    `table` lets a user's own cases go public, and `locations` does so for photos that hold a GPS location.
    """
    check_dataset(dataset)
    if item.study.registration.image_files:
        raise InputError(f"{name} is another project's evidence, and is not published again")
    hub = Hub(get_token())
    api = HfApi(endpoint=hub.endpoint, library_name="eyechart", library_version=VERSION)
    with _hub_errors(dataset):
        visible = _is_public(api, dataset)
    if public and visible is False:
        # Making it public would also publish all that it has ever held, which nothing here has checked.
        _log.info("%s", f"{dataset} exists and stays private: make it public in its settings on the Hub")
    public = public if visible is None else visible
    if not locations:
        _check_locations(item, dataset, public)
    if public and not table and (listing := list(_user_data(item.study))):
        raise InputError(
            f"{dataset} would be public, and with it all of this; to agree, add --with-table", listing
        )
    with tempfile.TemporaryDirectory() as scratch:
        uploads: dict[str, Path | bytes] = {f"{name}/{file}": item.folder / file for file in item.documents}
        for archive in pack(item.study, Path(scratch)):
            uploads[f"{name}/{archive}"] = Path(scratch, archive)
        _log.info("%s", f"uploading {name} to {dataset}")
        with _hub_errors(dataset):
            api.create_repo(dataset, repo_type="dataset", private=not public, exist_ok=True)
            present = api.list_repo_files(dataset, repo_type="dataset") if visible is not None else []
            uploads |= _cards(hub, item, dataset, name, present)
            commit = _commit(api, dataset, name, uploads, present)
    return Published(Address(dataset, commit, name), public)


def _is_public(api: HfApi, dataset: str) -> bool | None:
    """Returns whether the dataset is public, or None if it does not exist yet."""
    try:
        return not api.repo_info(dataset, repo_type="dataset").private
    except OSError as error:
        if _status(error) in (401, 404):
            return None
        raise


def _check_locations(item: Pinnable, dataset: str, public: bool) -> None:
    registration = item.study.registration
    located = {image.name for image in images_with_location(registration)}
    if not located:
        return
    warning = f"a GPS location is stored in {counted(len(located), 'photo')}"
    if public:
        raise InputError(
            f"{warning}, and {dataset} would be public: register copies without it, or add --with-locations",
            [
                f"case {case.id}"
                for case in registration.cases.values()
                if located & {image.name for image in case.images}
            ],
        )
    _log.info("%s", f"{warning}: keep {dataset} private, or anyone can read it")


def _user_data(study: Study) -> Iterator[str]:
    """Yields lines that list the columns and images of each source that is not a probe."""
    registration, sent = study.registration, {image.name for image in study.images()}
    by_source: dict[str, list[Case]] = {}
    for case in registration.cases.values():
        if not case.derived:
            by_source.setdefault(case.source, []).append(case)
    for source, cases in by_source.items():
        if any(brought(registration, case) for case in cases):
            columns = dict.fromkeys(column for case in cases for column in _columns(case))
            yield f"{source_text(source)}: {counted(len(cases), 'row')}, with columns {', '.join(columns)}"
            pictures = (image for case in cases for image in case.images if image.name in sent)
            if images := list({image.name: image.file or image.name for image in pictures}.values()):
                more = f" and {len(images) - MOST_NAMED:,} more" * (len(images) > MOST_NAMED)
                yield f"{counted(len(images), 'image')}, by name: {', '.join(images[:MOST_NAMED])}{more}"


def _columns(case: Case) -> Iterator[str]:
    yield from ("id", "question")
    for target in case.targets:
        yield f"answer.{target.field}" if target.field else "answer"
        yield from (name for name in ("options", "accepted", "checks") if getattr(target, name))
    yield from (name for name in ("system", "cluster", "pair") if getattr(case, name))
    yield from (*case.factors, *case.credit)


def _cards(hub: Hub, item: Pinnable, dataset: str, name: str, present: list[str]) -> dict[str, bytes]:
    """Returns the study's card and the dataset's, by path. A card that a person wrote is left alone."""
    others = {path.removesuffix(f"/{INPUTS}") for path in present if path.endswith(f"/{INPUTS}")} - {name}
    cards = {f"{name}/{CARD}": card(item, dataset, name), CARD: card(item, dataset, name, sorted(others))}
    for path in cards.keys() & set(present):
        with hub.get(hub.file_url(Address(dataset, "main", ""), path), path) as response:
            if MARK.encode() not in response.read(1 << 20):
                _log.info("%s", f"{path} was not written by eyechart, and stays as it is")
                del cards[path]
    return cards


def _commit(api: HfApi, dataset: str, name: str, uploads: dict[str, Path | bytes], present: list[str]) -> str:
    # What an earlier study left in this folder would be taken for part of this one. Its commit still has it.
    in_folder = (path.removeprefix(f"{name}/") for path in present if path.startswith(f"{name}/"))
    study_files = {
        f"{name}/{file}" for file in in_folder if file in (MANIFEST, CALLS) or ARCHIVE_NAME.fullmatch(file)
    }
    operations = [CommitOperationDelete(path) for path in sorted(study_files - uploads.keys())]
    operations += [CommitOperationAdd(path, content) for path, content in uploads.items()]
    commit: str = api.create_commit(
        dataset, operations, commit_message=f"Add {name}", repo_type="dataset"
    ).oid
    # The Hub passes over, without an error, whatever the dataset's .gitignore names.
    if lost := uploads.keys() - set(api.list_repo_files(dataset, revision=commit, repo_type="dataset")):
        raise IncompleteError(
            f"{dataset} did not take every file; does its .gitignore name them?", sorted(lost)
        )
    return commit


@contextmanager
def _hub_errors(dataset: str) -> Iterator[None]:
    try:
        yield
    except EyechartError:
        raise
    except Exception as error:  # the client's failures share no base class, and differ by its version
        if _status(error) in (401, 403):
            hint = "set HF_TOKEN to a token that can write to it, or run: hf auth login"
            raise InputError(f"the Hub refused access to {dataset}: {hint}") from None
        reason = re.sub(r"\?\S+", "", " ".join(str(error).split()))[:300]  # a query can hold a signature
        failure = InputError if isinstance(error, ValueError) else IncompleteError
        raise failure(f"the upload to {dataset} failed, and nothing was pinned: {reason}") from None


def _status(error: Exception) -> int | None:
    return getattr(getattr(error, "response", None), "status_code", None)


def card(item: Pinnable, dataset: str, name: str, others: Sequence[str] = ()) -> bytes:
    """Returns the text of a card. `others` are the folders of the dataset's other studies."""
    study = item.study
    address = Address(dataset, "COMMIT", name).url
    parts = [_METADATA, MARK, f"# {markdown_text(name, 1000)}"]
    if item.score:
        parts += _results(item.score)
        parts += [
            "## Check it",
            f"The study id, which is the sha256 of its `manifest.json`, is `{study.id}`. eyechart downloads "
            "every call, verifies it and derives the tally again, with no key and no model:",
            f'```sh\neyechart score "{address}" --id {study.id}\n```',
        ]
    else:
        parts += [
            f"An eyechart registration of {counted(len(study.registration.cases), 'case')}: questions, "
            "expected answers and reading rules, published with no calls.",
            "## Check it",
            f"Its `inputs/inputs.json` hashes to `{study.registration.pin}`.",
            f'```sh\neyechart verify "{address}"\n```',
        ]
    parts.append("For `COMMIT`, give the full id of the commit that added the study, or of a later one.")
    parts += _credits(study)
    if others:
        links = (f"- [{markdown_text(other, 1000)}]({quote(other)}/{CARD})" for other in others)
        parts += ["## Other studies in this dataset", "\n".join(links)]
    return ("\n\n".join(parts) + "\n").encode("utf-8")


def _results(score: Score) -> Iterator[str]:
    yield "An eyechart study: the questions put to vision-language models, and a record of every call."
    *_, last = verdict(score)
    yield f"**{last[0].upper()}{last[1:]}**"
    yield from (f"Note: {markdown_text(caveat, 1000)}." for caveat in score.caveats)
    yield from (_table(table, "`eyechart score --json` prints") for table in page_tables(score))


def _credits(study: Study) -> Iterator[str]:
    registration = study.registration
    if not study.images():
        return
    yield "## Images"
    yield f"The ZIP files in its `archives` folder hold {counted(len(study.images()), 'image')}."
    credited = (case.credit for case in registration.cases.values() if case.credit)
    if rows := dict.fromkeys(tuple(str(credit.get(key, "")) for key in CREDIT) for credit in credited):
        table = TextTable("", list(map(str.capitalize, CREDIT)), list(rows), len(CREDIT))
        yield _table(table, "`inputs/inputs.json` holds")


def _table(table: TextTable, whole: str) -> str:
    """Returns a table in Markdown. A long one is cut, and `whole` says where all its rows are."""
    text = markdown_table(table._replace(rows=table.rows[:MOST_ROWS]))
    if len(table.rows) > MOST_ROWS:
        text += f"\n\nThese are the first {MOST_ROWS}; {whole} all {len(table.rows):,}."
    return text
