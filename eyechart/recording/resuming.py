"""Going on with a run: what the journal keeps so that it can, and what is refused."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from eyechart.errors import EvidenceError, InputError
from eyechart.evidence.encoding import encode
from eyechart.evidence.files import Files, UnreadableError
from eyechart.evidence.layout import CALLS, JOURNAL, MANIFEST
from eyechart.evidence.registration import Registration, check_images, read_registration
from eyechart.protocols.base import Json
from eyechart.recording.endpoint import Server
from eyechart.recording.journal import Begun
from eyechart.recording.models import Model
from eyechart.recording.planning import Part
from eyechart.recording.redaction import REDACTED, public_url


class Options(NamedTuple):
    """What a sitting was asked to do."""

    models: Sequence[Model]
    part: Part
    concurrency: int | None
    budget: float | None
    ray: str | None
    preregistration: Json | None

    def stored(self) -> Json:
        return {
            **self._asdict(),
            "models": [_stored(model) for model in self.models],
            "part": self.part._asdict(),
        }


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


def lacks_its_url(entry: Json) -> bool:
    """Whether a stored model's base URL held a secret, and so has to be given again."""
    return REDACTED in entry.get("base_url", "")


def refuse_overwriting(folder: Path, begun: Begun | None, *, resume: bool) -> None:
    if (folder / CALLS).exists() and not (begun or (folder / MANIFEST).exists()):
        raise InputError(f"{folder} holds {CALLS} without its manifest; record into another folder")
    if resume:
        return
    if (folder / MANIFEST).exists():
        raise InputError(f"{folder} holds a finished study, which never changes; record into another folder")
    if begun and begun.replied:
        raise InputError(
            f"{folder} holds an unfinished run; go on with --resume, or record into another folder"
        )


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
