"""Going on with a run: what the journal keeps so that it can, and what is refused."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from eyechart.errors import EvidenceError, InputError
from eyechart.evidence.encoding import encode
from eyechart.evidence.files import Files, UnreadableError
from eyechart.evidence.layout import INPUTS, JOURNAL
from eyechart.evidence.registration import Registration, check_images, read_registration
from eyechart.evidence.writing import copy_registration
from eyechart.protocols.base import Json
from eyechart.recording.endpoint import Server
from eyechart.recording.journal import Begun
from eyechart.recording.models import Model
from eyechart.recording.order import Options
from eyechart.recording.redaction import REDACTED, public_url


def stored_options(options: Options) -> Json:
    """As the journal keeps them: without a secret."""
    return {**options._asdict(), "models": list(map(_stored, options.models)), "part": options.part._asdict()}


def _stored(model: Model) -> Json:
    entry = {"name": model.name, **model.settings}
    if "base_url" in entry:
        server = Server(model)
        entry["base_url"] = REDACTED if server.url.username else public_url(server.url, server.secrets)
    if model.provider == "hf" and os.path.isdir(model.bare_name):
        entry["name"] = f"hf:{os.path.abspath(model.bare_name)}"
    return entry


def last_options(begun: Begun) -> Json:
    """The stored options of the last sitting. Each of its models is as in a study file."""
    if not begun.sittings or "options" not in begun.sittings[-1]:
        raise EvidenceError(f"{JOURNAL} is damaged: it does not say how its run was started")
    options: Json = begun.sittings[-1]["options"]
    return options


def stored_registration(folder: Path) -> Registration:
    files = Files(folder)
    try:
        registration = read_registration(files)
        check_images(files, registration)
    except UnreadableError as error:
        files.problems.append(str(error))
    files.require_sound()
    return registration


def place_copy(source: Registration, folder: Path) -> Registration:
    """The registration in `folder`: copied there, unless the folder holds the same one already."""
    if not (folder / INPUTS).exists():
        return copy_registration(source, folder)
    there = source if folder.resolve() == source.folder.resolve() else stored_registration(folder)
    if (there.header, there.cases) != (source.header, source.cases):
        raise InputError(f"{folder} holds a different registration; give -o a new folder")
    return there


def lacks_its_url(entry: Json) -> bool:
    """Whether a stored model's base URL held a secret, and so has to be given again."""
    return REDACTED in entry.get("base_url", "")


def require_same_plan(stored: Json, plan: Json) -> None:
    if stored != plan:
        raise InputError(
            "cannot resume: the inputs or settings have changed", dict.fromkeys(_changes(stored, plan))
        )


def _changes(stored: Json, plan: Json) -> Iterator[str]:
    if stored["registration"] != plan["registration"]:
        yield f"the registration was {stored['registration']}, and is {plan['registration']}"
    for key in ("model", "probe", "prompt"):
        was, now = (", ".join(dict.fromkeys(arm[key] for arm in data["arms"])) for data in (stored, plan))
        if was != now:
            yield f"the {key}s were {was}, and are {now}"
            return
    for old, new in zip(stored["arms"], plan["arms"]):
        before, after = ({**arm, "settings": None, **arm["settings"]} for arm in (old, new))
        for key in sorted(before.keys() | after.keys()):
            if before.get(key) != after.get(key):
                was, now = (encode(arm.get(key)).decode()[:200] for arm in (before, after))
                yield f"{old['model']}: {key} was {was}, and is {now}"
