"""Writing a study's files. Each appears whole or not at all, and manifest.json appears last."""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from eyechart.evidence.encoding import digest, encode, sha256
from eyechart.evidence.layout import CALLS, FORMAT, IMAGES, INPUTS, MANIFEST
from eyechart.evidence.listing import listing_chunks
from eyechart.evidence.registration import Registration
from eyechart.protocols.base import Json


def write_atomically(path: Path, chunks: Iterable[bytes]) -> str:
    """Returns the file's pin."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    running = hashlib.sha256()
    try:
        with partial.open("wb") as file:
            for chunk in chunks:
                running.update(chunk)
                file.write(chunk)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return f"sha256:{running.hexdigest()}"


def write_image(folder: Path, data: bytes, extension: str) -> str:
    """Keep an image under its digest, and return the name that a case refers to it by."""
    name = f"{sha256(data)}.{extension}"
    with open(os.path.join(folder, IMAGES, name), "wb") as file:
        file.write(data)
    return name


def write_registration(folder: Path, header: Json, cases: Iterable[Json]) -> Registration:
    by_id = {case["id"]: case for case in cases}
    pin = write_atomically(folder / INPUTS, listing_chunks(header, "cases", map(encode, by_id.values())))
    return Registration(folder, pin, {**header, "format": FORMAT}, by_id)


def copy_registration(registration: Registration, folder: Path) -> Registration:
    """The same bytes in another folder; or, from another project's layout, the same cases in eyechart's."""
    (folder / IMAGES).mkdir(parents=True, exist_ok=True)
    for image in registration.images():
        shutil.copyfile(registration.image_path(image), folder / IMAGES / image)
    if registration.foreign_images is not None:
        return write_registration(folder, registration.header, registration.cases.values())
    with (registration.folder / INPUTS).open("rb") as file:
        write_atomically(folder / INPUTS, file)
    return registration._replace(folder=folder)


def call_record(
    case: str, model: str, prompt: str, rep: int, request: Json | None, response: Json | None, **rest: object
) -> Json:
    """A call with its digests. Secrets must be out of the request and response already."""
    return {
        "case": case,
        "model": model,
        "prompt": prompt,
        "rep": rep,
        "request": request,
        "request_sha256": digest(request),
        "response": response,
        "response_sha256": digest(response),
        **rest,
    }


def seal(folder: Path, plan: Json, calls: Iterable[bytes], run: Json, **rest: object) -> str:
    """Write the encoded calls, which come in plan order, and then the manifest. Returns the study id."""
    calls_pin = write_atomically(
        folder / CALLS, listing_chunks({"plan_sha256": digest(plan)}, "calls", calls)
    )
    files = {INPUTS: plan["registration"], CALLS: calls_pin}
    manifest = {"format": FORMAT, "files": files, "run": run, **rest, "plan": plan}
    return write_atomically(folder / MANIFEST, [encode(manifest, indented=True)]).removeprefix("sha256:")
