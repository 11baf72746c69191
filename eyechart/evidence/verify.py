"""Raw bytes in, a verified study out: both layers, with every problem listed on any failure."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from eyechart.errors import InputError
from eyechart.evidence.calls import RECORD, Ledger
from eyechart.evidence.encoding import INTEGER, OBJECT, TEXT, Shape, digest
from eyechart.evidence.files import Files, Pins, UnreadableError
from eyechart.evidence.journal import read_journal
from eyechart.evidence.layout import CALLS, INPUTS, JOURNAL, MANIFEST
from eyechart.evidence.listing import read_listing
from eyechart.evidence.plan import Plan
from eyechart.evidence.registration import Registration, check_images, read_registration
from eyechart.evidence.study import Study
from eyechart.protocols.base import Json

_MANIFEST = Shape(
    {"format": INTEGER, "files": OBJECT, "plan": OBJECT, "run": OBJECT}, {"preregistration": OBJECT}
)
_FILES = Shape({INPUTS: TEXT, CALLS: TEXT})
_CALLS_HEADER = Shape({"format": INTEGER, "plan_sha256": TEXT})


class Contents(NamedTuple):
    """A layout's files, parsed and not yet trusted."""

    registration: Registration
    plan: Json
    records: Callable[[Files], Iterator[tuple[Json, bytes]]]
    manifest: Json  # empty until sealed


def verify(folder: Path, pins: Pins = (), name: str | None = None) -> Study:
    """Raises EvidenceError unless the folder holds a sound registration, journal or sealed study."""
    pins = list(pins)
    files = Files(folder, pins)
    if not any(map(files.has, (MANIFEST, INPUTS, CALLS))):
        raise InputError(f"{folder} is not a study: it has no {INPUTS}")
    try:
        study = _read(files, name or str(folder), pinned={file for file, _ in pins})
    except UnreadableError as error:
        files.problems.append(str(error))
    files.require_sound()
    return study


def read_contents(files: Files) -> Contents:
    # calls.json beside a journal is a sealing that was cut short; alone, it has lost its manifest.
    if not files.has(MANIFEST) and (files.has(JOURNAL) or not files.has(CALLS)):
        return _unsealed(files)
    manifest = files.document(MANIFEST, Shape({}))
    if "inputs_sha256" not in manifest:
        return _sealed(files, manifest)
    from eyechart.evidence.caption_vqa import CaptionVqa

    theirs = CaptionVqa(files, manifest)
    return Contents(theirs.registration, theirs.plan, theirs.records, {"plan": theirs.plan, "run": manifest})


def _read(files: Files, name: str, pinned: set[str]) -> Study:
    registration, stored_plan, records, manifest = read_contents(files)
    sealed = bool(manifest)
    # The files whose pins cover all the rest. caption-vqa's manifest holds no digest of its calls.
    roots = {MANIFEST, CALLS} if registration.foreign_images else {MANIFEST} if sealed else {INPUTS}
    check_images(files, registration)
    try:
        plan = Plan(registration, stored_plan)
    except ValueError as error:
        raise UnreadableError(f"the plan: {error}") from None
    if stored_plan["registration"] != registration.pin:
        files.problems.append(
            f"the plan is for {stored_plan['registration']}, and {INPUTS} is {registration.pin}"
        )
    if sealed and not plan.size:
        files.problems.append("the plan: it has no calls")
    ledger = Ledger(plan, files.problems, sealed=sealed)
    for record, line in records(files):
        ledger.enter(record, line)

    def reopen() -> Iterator[Json]:
        again = Files(files.folder, [(CALLS, files.digests[CALLS])] if sealed else [])
        try:
            yield from (record for record, _ in records(again))
        except UnreadableError as error:
            again.problems.append(str(error))
        again.require_sound()

    return Study(
        name=name,
        stage="sealed" if sealed else "journal" if plan.arms else "registration",
        id=files.digests[MANIFEST].removeprefix("sha256:") if sealed else None,
        pinned=pinned >= roots and (sealed or not plan.arms),
        manifest=manifest,
        plan=plan,
        calls=ledger.close(),
        usage=ledger.usage,
        reopen=reopen,
    )


def _sealed(files: Files, manifest: Json) -> Contents:
    try:
        _FILES.check(_MANIFEST.check(manifest)["files"])
    except ValueError as error:
        raise UnreadableError(f"{MANIFEST}: {error}") from None
    for name in (INPUTS, CALLS):
        files.expect(name, manifest["files"][name], MANIFEST)

    def records(files: Files) -> Iterator[tuple[Json, bytes]]:
        header, found = read_listing(files, CALLS, "calls", _CALLS_HEADER, RECORD)
        if header["plan_sha256"] != digest(manifest["plan"]):
            files.problems.append(f"the plan in {MANIFEST} is not the one that {CALLS} was recorded under")
        return found

    return Contents(read_registration(files), manifest["plan"], records, manifest)


def _unsealed(files: Files) -> Contents:
    registration = read_registration(files)
    if not files.has(JOURNAL):
        return Contents(registration, {"registration": registration.pin, "arms": []}, lambda _: iter(()), {})
    header, _ = read_journal(files)
    return Contents(registration, header["plan"], lambda files: read_journal(files)[1], {})
