"""Verifies whatever a folder holds: a sealed study, a journal, a registration, or caption-vqa's files.

This only chooses how the files are parsed. All of them then meet the same checks in `core`.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from sys import intern

from eyechart.core.files import CALLS, INPUTS, MANIFEST, Files, Json, Pins
from eyechart.core.records import LIKELIEST, Call, Registration
from eyechart.core.verify import Contents, Keep, Study, answered, read_registration, read_sealed, verify
from eyechart.errors import InputError
from eyechart.store.journal import JOURNAL, Journal
from eyechart.store.progress import Progress
from eyechart.store.writing import plan_of


def verify_folder(
    folder: Path, pins: Pins = (), read: Callable[[Files], Contents] | None = None, keep: Keep | None = None
) -> Study:
    """Returns the study. Raises EvidenceError unless it verifies, and InputError if the folder has none.

    Its calls lack their reasoning, which `stored_calls` has. `read` and `keep` are those of `verify`.
    """
    pins = list(pins)
    if not pins and not any(os.path.lexists(folder / name) for name in (MANIFEST, INPUTS, CALLS)):
        raise InputError(f"{folder} is not a study: it has no {INPUTS}")
    shared = lru_cache(4096)(lambda response: response)  # short replies recur, and are held once

    def lean(call: Call, record: Json) -> Call:
        response = call.response._replace(reasoning="", served=intern(call.response.served or "") or None)
        short = not response.marked and len(response.reply or "") < 200
        call = call._replace(response=shared(response) if short else response)
        return keep(call, record) if keep else call

    return verify(folder, pins, read or read_contents, lean)


def read_contents(files: Files) -> Contents:
    """Returns what the files hold, not yet trusted. Raises ValueError if they cannot be parsed."""

    def has(name: str) -> bool:
        # A pinned file counts, so that deleting one cannot pass as a study at an earlier stage.
        return any(name == pinned for pinned, _, _ in files.expected) or os.path.lexists(files.folder / name)

    # calls.json beside a journal is a sealing that was cut short; alone, it has lost its manifest.
    if has(MANIFEST) or (has(CALLS) and not has(JOURNAL)):
        manifest = files.document(MANIFEST)
        if not isinstance(manifest, dict) or "inputs_sha256" not in manifest:
            return read_sealed(files, manifest)
        from eyechart.store.caption_vqa import read_caption_vqa

        return read_caption_vqa(files, manifest)
    if has(JOURNAL):
        return Journal(read_registration(files), Progress).contents()
    return _registration_alone(files)


def stored_registration(folder: Path) -> Registration:
    """Raises EvidenceError unless it verifies. A journal beside it is not read: a run may be writing it."""
    unsealed = os.path.lexists(folder / INPUTS) and not os.path.lexists(folder / MANIFEST)
    return verify_folder(folder, read=_registration_alone if unsealed else None).registration


def _registration_alone(files: Files) -> Contents:
    registration = read_registration(files)
    return Contents(
        "registration", registration, plan_of(registration, []), lambda _: iter(()), (INPUTS,), {}
    )


def stored_calls(study: Study) -> Iterator[tuple[Call, Json]]:
    """Yields each of `study.calls` with its reasoning and its whole record, read from disk again.

    Raises EvidenceError at the end if the file has changed since it was verified.
    """
    files = Files(study.registration.folder, [(CALLS, study.digests[CALLS])] if study.id else [])
    try:
        for record, call in zip(study.contents.records(files), study.calls):
            # Under `likeliest`, a call's answer depends on other calls too.
            yield call if call.arm.model.answer == LIKELIEST else answered(call, record), record
    except ValueError as error:
        files.refuse(str(error))
    files.require_sound()
