"""Writes a study's files in format 2. Each appears whole or not at all, and manifest.json appears last."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from eyechart.core.files import CALLS, END, IMAGES, INPUTS, MANIFEST, Json, digest, sha256
from eyechart.core.formats import ANSWER_RULES, FORMAT, LABEL, read_plan
from eyechart.core.records import GRADES, SAID, UNSCORED, Arm, Call, Model, Registration
from eyechart.core.schedules import Fixed, Plan, Practised

_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False)
_INDENTED = json.JSONEncoder(indent=1, ensure_ascii=False, allow_nan=False)


def encode(value: object, *, indented: bool = False) -> bytes:
    """Returns UTF-8 JSON, with keys in their order. A lone surrogate has no UTF-8, so it is escaped."""
    text = _INDENTED.encode(value) + "\n" if indented else _COMPACT.encode(value)
    return text.encode("utf-8", "backslashreplace")


def as_json(value: Any) -> Any:
    """Returns records as JSON objects, less the fields that have their default."""
    if hasattr(value, "_field_defaults"):
        defaults = value._field_defaults
        return {
            name: as_json(field)
            for name, field in zip(value._fields, value)
            if name not in defaults
            or (field != defaults[name] and (name == "answer" or field not in ([], {})))  # [] is no boxes
        }
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    return list(map(as_json, value)) if isinstance(value, (list, tuple)) else value


def has_files(folder: Path) -> bool:
    return folder.exists() and any(folder.iterdir())


def file_pin(path: Path, kind: str = "sha256") -> str:
    """Returns the pin as a pins file has it: `sha256:…`, or `git-sha1:…`, which is Git's id for the blob."""
    running = hashlib.sha1(b"blob %d\0" % path.stat().st_size) if kind == "git-sha1" else hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            running.update(chunk)
    return f"{kind}:{running.hexdigest()}"


def write_atomically(path: Path, chunks: Iterable[bytes]) -> str:
    """Write the file whole or not at all. Returns its pin."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    running = hashlib.sha256()
    try:
        # A folder from someone else may hold a link of this name, which opening it for writing would follow.
        partial.unlink(missing_ok=True)
        with partial.open("xb") as file:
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
    """Keep an image under its digest, and return its name."""
    name = f"{sha256(data)}.{extension}"
    with open(os.path.join(folder, IMAGES, name), "wb") as file:
        file.write(data)
    return name


def write_registration(folder: Path, registration: Registration) -> Registration:
    """Write the registration, and return it with its folder and pin. Its images must be there already."""
    cases = registration.cases.values()
    kinds = {target.kind for case in cases for target in case.targets}
    transforms = {case.derived.transform for case in cases if case.derived}
    others = [Practised.name] * any(case.practice for case in cases)
    others += [GRADES] * (GRADES in registration.sources)
    others += [UNSCORED] * any(case.unscored for case in cases)
    sources = as_json(registration.sources)
    for source in sources.values():  # their keys hold these
        del source["name"]
        for prompt in source["prompts"].values():
            prompt.pop("id", None)
    optional = {key: getattr(registration, key) for key in ("hypotheses", "parent", "imported")}
    header = {
        "format": FORMAT,
        "requires": [registration.rules["interpreter"], *sorted(kinds | transforms), *others],
        **{key: getattr(registration, key) for key in ("name", "seed", "reps")},
        **{key: value for key, value in optional.items() if value},
        "sources": sources,
        "rules": registration.rules,
    }
    # Factors are sorted, so that the order of a table's columns does not change the registration.
    lines = (encode(as_json(case._replace(factors=dict(sorted(case.factors.items()))))) for case in cases)
    pin = write_atomically(folder / INPUTS, _listing(header, "cases", lines))
    return registration._replace(folder=folder, pin=pin, image_files={})


def copy_registration(registration: Registration, folder: Path) -> Registration:
    """Copy the same bytes to a folder; or, from another project's layout, the same cases in eyechart's.

    The images that a published pool lacks are not copied, and must be in the folder already.
    """
    (folder / IMAGES).mkdir(parents=True, exist_ok=True)
    for image in registration.images():
        if (path := registration.folder / registration.image_file(image)).exists():
            shutil.copyfile(path, folder / IMAGES / image.name)
    if registration.image_files:
        return write_registration(folder, registration)
    with (registration.folder / INPUTS).open("rb") as file:
        write_atomically(folder / INPUTS, file)
    return registration._replace(folder=folder)


def plan_of(registration: Registration, arms: Sequence[Arm]) -> Plan:
    """Returns the plan of these arms, as a reader will find it. Raises ValueError if they do not fit."""
    models: list[Json] = []
    entries = []
    adaptive = any(registration.sources[arm.source].adaptive for arm in arms)
    for arm in arms:
        if (model := _planned(arm.model)) not in models:
            models.append(model)
        entry = {
            "model": models.index(model),
            "source": arm.source,
            "prompt": arm.prompt.id,
            "reps": arm.reps,
            **({"training": arm.training.stated} if arm.training else {}),
        }
        entries.append(entry if arm.cases is None else {**entry, "cases": list(arm.cases)})
    stored = {
        "registration": registration.pin,
        "seed": registration.seed,
        "models": models,
        "schedule": {"name": (Practised if adaptive else Fixed).name, "arms": entries},
    }
    protocols = {arm.model.protocol.name: arm.model.protocol for arm in arms}
    return read_plan(registration, json.loads(encode(stored)), protocols=protocols)


def _planned(model: Model) -> Json:
    optional = {
        "coordinates": model.coordinates,
        "factors": dict(model.factors),
        LABEL: model.labelled and model.name,
        "answer": model.answer != SAID and model.answer,
    }
    entry = {"name": model.wire_name, "protocol": model.protocol.name, "settings": model.settings}
    return {**entry, **{key: value for key, value in optional.items() if value}}


def call_record(call: Call, response: Json | None, *, sent: bool = True, **rest: object) -> Json:
    """Returns a call as it is stored. Secrets must be out of the response already."""
    answer = {"response": response, "response_sha256": digest(response)}
    return {**asked_record(call, sent=sent), **answer, **rest}


def asked_record(call: Call, *, sent: bool = True) -> Json:
    """Returns the part of a call's record that follows from the plan."""
    names = {"case": call.case.id, "model": call.model, "prompt": call.prompt, "rep": call.rep}
    return {**names, "key": call.key, "request": call.request if sent else None}


def seal(folder: Path, plan: Plan, calls: Iterable[bytes], run: Json, **rest: object) -> str:
    """Write the encoded calls, which come in plan order, and then the manifest. Returns the study id."""
    header = {"format": FORMAT, "plan_sha256": digest(plan.stored)}
    calls_pin = write_atomically(folder / CALLS, _listing(header, "calls", calls))
    needs = {model.protocol.name for model in plan.models}
    needs |= {LABEL for model in plan.models if model.labelled}
    needs |= {ANSWER_RULES[model.answer] for model in plan.models if model.answer != SAID}
    manifest = {
        "format": FORMAT,
        "requires": [plan.schedule.name, *sorted(needs)],
        "files": {INPUTS: plan.stored["registration"], CALLS: calls_pin},
        "run": run,
        **{key: value for key, value in rest.items() if value},
        "plan": plan.stored,
    }
    return write_atomically(folder / MANIFEST, [encode(manifest, indented=True)]).removeprefix("sha256:")


def _listing(header: Json, key: str, records: Iterable[bytes]) -> Iterator[bytes]:
    yield encode(header)[:-1] + b',"%s":[' % key.encode()
    separator = b"\n"
    for record in records:
        yield separator + record
        separator = b",\n"
    yield b"\n" + END
