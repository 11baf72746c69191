"""Where a study is published: one folder of one commit of a dataset. No network code."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from eyechart.errors import InputError
from eyechart.evidence.encoding import sha256
from eyechart.evidence.pins import Target
from eyechart.protocols.base import Json

SCHEME = "hf://"

# Compiled on use, since every `score` imports this module.
_DATASET = r"(?a)\w[\w.-]{0,95}/\w[\w.-]{0,95}"
_COMMIT = r"[0-9a-f]{40}|[0-9a-f]{64}"
_ADDRESS = r"hf://datasets/([^@]+)@([^/]+)(?:/(.*))?"


class Source(NamedTuple):
    dataset: str
    revision: str
    path: str

    @property
    def address(self) -> str:
        return f"{SCHEME}datasets/{self.dataset}@{self.revision}/{self.path}".rstrip("/")

    @property
    def key(self) -> str:
        """A short name for it that any file system takes."""
        return sha256(self.address.encode())[:16]

    def path_of(self, name: str) -> str:
        """Where in the dataset one of the study's files is."""
        return f"{self.path}/{name}" if self.path else name


def check_dataset(dataset: str) -> None:
    if not re.fullmatch(_DATASET, dataset):
        raise InputError(f"'{dataset}' is not the name of a dataset, which is written org/name")


def source_of(entry: Json) -> Source:
    """The checked `source` of a pins file."""
    check_dataset(entry["dataset"])
    revision, path = entry["revision"].lower(), entry.get("path", "").strip("/")
    if not re.fullmatch(_COMMIT, revision):
        raise InputError(
            f"'{entry['revision']}' is not a full commit id of {entry['dataset']}: "
            "a branch or tag can move, so give all 40 hex digits"
        )
    if path and (not path.isprintable() or {"", ".", ".."} & set(path.split("/"))):
        raise InputError(f"'{path}' is not a folder of {entry['dataset']}")
    return Source(entry["dataset"], revision, path)


def address_target(address: str) -> Target:
    """The study at `hf://datasets/org/name@COMMIT/folder`, which is kept in the user's cache."""
    parts = re.fullmatch(_ADDRESS, address)
    if not parts:
        raise InputError(f"'{address}' is not an address of the form hf://datasets/org/name@COMMIT/folder")
    source = source_of({"dataset": parts[1], "revision": parts[2], "path": parts[3] or ""})
    folder = user_cache() / "eyechart" / f"{source.dataset.replace('/', '--')}-{source.key}"
    return Target(source.address, folder, source=source._asdict())


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
