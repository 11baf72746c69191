"""List a published folder, and download files of it: in parallel, resumably, each checked as it lands.

A listing only says how large a file is and what it hashes to. It never says where a file is written.
"""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

from eyechart.errors import EvidenceError, IncompleteError
from eyechart.evidence.encoding import INTEGER, NULL, OBJECT, TEXT, Shape, decode
from eyechart.evidence.files import file_pin
from eyechart.evidence.hub.client import Hub
from eyechart.evidence.hub.source import Source
from eyechart.protocols.base import Json

WORKERS = 8
MOST_PAGES = 1000
MOST_PAGE_BYTES = 64 << 20
MOST_STALLS = 3  # tries in a row that bring nothing new

_ENTRY = Shape({"type": TEXT, "path": TEXT}, {"size": INTEGER, "oid": TEXT, "lfs": OBJECT + NULL})


class Remote(NamedTuple):
    size: int
    pin: str | None  # None where the Hub lists no digest of the content


def list_files(hub: Hub, source: Source) -> dict[str, Remote]:
    """By name within the study."""
    found = {}
    url, prefix = hub.tree_url(source), source.path_of("")
    for _ in range(MOST_PAGES):
        with hub.get(url, source.address) as response:
            try:
                for entry in map(_ENTRY.check, decode(response.read(MOST_PAGE_BYTES))):
                    if entry["type"] == "file" and entry["path"].startswith(prefix):
                        found[entry["path"][len(prefix) :]] = Remote(entry["size"], _listed_pin(entry))
            except (OSError, HTTPException, KeyError, TypeError, ValueError):
                raise IncompleteError(f"{source.address}: the Hub's answer is not a whole listing") from None
            following = re.search(r'<([^<>]+)>\s*;\s*rel="?next', response.headers.get("Link", ""))
        if not following:
            return found
        url = urljoin(url, following[1])
    raise IncompleteError(f"{source.address}: the listing is past the limit of {MOST_PAGES:,} pages")


def _listed_pin(entry: Json) -> str | None:
    # For a large file, `oid` is that of a pointer to it.
    if entry.get("lfs"):
        return f"sha256:{entry['lfs']['oid']}"
    return (
        f"git-sha1:{entry['oid']}" if len(entry.get("oid", "")) == 40 and not entry.get("xetHash") else None
    )


def download(hub: Hub, source: Source, wanted: Mapping[str, Remote], folder: Path) -> None:
    """The first failure stops the others. Whatever has arrived is kept for the next try."""
    had = sum((folder / name).stat().st_size for name in wanted if (folder / name).exists())
    needed = sum(max(remote.size, 0) for remote in wanted.values()) - had
    if needed > shutil.disk_usage(folder).free:
        raise IncompleteError(
            f"{source.address}: {needed // 10**6:,} MB more will not fit in {folder.parent}"
        )
    with ThreadPoolExecutor(WORKERS) as pool:
        jobs = [pool.submit(_download, hub, source, name, wanted[name], folder / name) for name in wanted]
        try:
            for job in as_completed(jobs):
                job.result()
        except BaseException:
            hub.stopped.set()
            pool.shutdown(cancel_futures=True)
            raise


def _download(hub: Hub, source: Source, name: str, remote: Remote, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    stalls = 0
    resumed = path.stat().st_size
    while (had := path.stat().st_size) < remote.size:
        if stalls == MOST_STALLS or hub.stopped.is_set():
            raise IncompleteError(f"{source.address}/{name}: the download broke off; fetch again to resume")
        _continue(hub, source, name, remote, path)
        stalls = 0 if path.stat().st_size > had else stalls + 1
    if remote.pin and (actual := file_pin(path, remote.pin.partition(":")[0])) != remote.pin:
        path.unlink()
        if not resumed:
            raise EvidenceError(
                f"{source.address}/{name}: changed: it should be {remote.pin}, and is {actual}"
            )
        _download(hub, source, name, remote, path)  # what an earlier try left may be the part at fault


def _continue(hub: Hub, source: Source, name: str, remote: Remote, path: Path) -> None:
    """Add what one request brings, and never more than the listed size."""
    had = path.stat().st_size
    headers = {"Range": f"bytes={had}-"} if had else {}
    response = hub.get(hub.file_url(source, name), f"{source.address}/{name}", headers)
    with response, path.open("ab" if response.status == 206 else "wb") as file:
        while not hub.stopped.is_set():
            try:
                chunk = response.read1(min(1 << 20, remote.size - file.tell()))
            except (OSError, HTTPException):
                break
            if not chunk:
                break
            file.write(chunk)
