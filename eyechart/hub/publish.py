"""Upload a verified study to a Hugging Face dataset, in one commit.

What goes up is the study's documents, its registered images and a card. Nothing else in its folder is read.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token

from eyechart.errors import EyechartError, IncompleteError, InputError
from eyechart.evidence.hub.archives import ARCHIVE_NAME, pack
from eyechart.evidence.hub.client import Hub
from eyechart.evidence.hub.source import Source, check_dataset
from eyechart.evidence.layout import CALLS, INPUTS, MANIFEST
from eyechart.publishing.card import CARD, MARK, card
from eyechart.publishing.pin import Pinnable
from eyechart.registration.location import images_with_location
from eyechart.text import counted
from eyechart.version import VERSION


class Published(NamedTuple):
    source: Source
    public: bool


def publish(
    item: Pinnable, dataset: str, name: str, say: Callable[[str], None], *, public: bool, locations: bool
) -> Published:
    """`public` applies to a new dataset. `locations` lets photos that say where they were taken go public."""
    check_dataset(dataset)
    if item.study.registration.foreign_images is not None:
        raise InputError(f"{item.study.name} is another project's evidence, and is not published again")
    hub = Hub(say, get_token())
    api = HfApi(endpoint=hub.endpoint, library_name="eyechart", library_version=VERSION)
    with _hub_errors(dataset):
        visible = _is_public(api, dataset)
    if public and visible is False:
        # Opening it would also open all that it has ever held, which nothing here has looked at.
        say(f"{dataset} exists and stays private: make it public in its settings on the Hub")
    public = public if visible is None else visible
    if not locations:
        _check_locations(item, dataset, public, say)
    with tempfile.TemporaryDirectory() as scratch:
        uploads: dict[str, Path | bytes] = {
            f"{name}/{file}": item.study.folder / file for file in item.documents
        }
        for archive in pack(item.study.registration, Path(scratch)):
            uploads[f"{name}/{archive}"] = Path(scratch, archive)
        say(f"uploading {name} to {dataset}")
        with _hub_errors(dataset):
            api.create_repo(dataset, repo_type="dataset", private=not public, exist_ok=True)
            present = api.list_repo_files(dataset, repo_type="dataset") if visible is not None else []
            uploads |= _cards(hub, item, dataset, name, present)
            commit = _commit(api, dataset, name, uploads, present)
    return Published(Source(dataset, commit, name), public)


def _is_public(api: HfApi, dataset: str) -> bool | None:
    """None if it does not exist yet."""
    try:
        return not api.repo_info(dataset, repo_type="dataset").private
    except OSError as error:
        if _status(error) in (401, 404):
            return None
        raise


def _check_locations(item: Pinnable, dataset: str, public: bool, say: Callable[[str], None]) -> None:
    registration = item.study.registration
    located = set(images_with_location(registration))
    if not located:
        return
    found = f"a GPS location is stored in {counted(len(located), 'photo')}"
    if public:
        raise InputError(
            f"{found}, and {dataset} would be public: register copies without it, or add --with-locations",
            [f"case {case['id']}" for case in registration.cases.values() if case["image"] in located],
        )
    say(f"{found}: keep {dataset} private, or anyone can read it")


def _cards(hub: Hub, item: Pinnable, dataset: str, name: str, present: list[str]) -> dict[str, bytes]:
    """The study's own card, and the dataset's. A card that a person wrote is left alone."""
    others = {path.removesuffix(f"/{INPUTS}") for path in present if path.endswith(f"/{INPUTS}")} - {name}
    cards = {f"{name}/{CARD}": card(item, dataset, name), CARD: card(item, dataset, name, sorted(others))}
    for path in cards.keys() & set(present):
        with hub.get(hub.file_url(Source(dataset, "main", ""), path), path) as response:
            if MARK.encode() not in response.read(1 << 20):
                hub.say(f"{path} was not written by eyechart, and stays as it is")
                del cards[path]
    return cards


def _commit(api: HfApi, dataset: str, name: str, uploads: dict[str, Path | bytes], present: list[str]) -> str:
    # What an earlier study left in this folder would be taken for part of this one. Its commit still has it.
    in_folder = (path.removeprefix(f"{name}/") for path in present if path.startswith(f"{name}/"))
    ours = {
        f"{name}/{file}" for file in in_folder if file in (MANIFEST, CALLS) or ARCHIVE_NAME.fullmatch(file)
    }
    operations = [CommitOperationDelete(path) for path in sorted(ours - uploads.keys())]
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
