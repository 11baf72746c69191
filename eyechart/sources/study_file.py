"""A study file: YAML that says what to ask, and of which models. Paths in it are relative to the file."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from eyechart.errors import InputError
from eyechart.probes.base import Prompt
from eyechart.protocols.base import Json
from eyechart.registration.reading import Finder
from eyechart.registration.spec import DatasetSource, ProbeSource, StudySpec, TableSource
from eyechart.registration.typed_yaml import load_yaml

QUICKSTART = Path(__file__).with_name("quickstart.yaml")
SCHEMA = Path(__file__).with_name("study_file.schema.json")
_SETTINGS = ("name", "seed", "n", "reps", "limit", "budget", "concurrency")


def load_study_file(path: Path) -> StudySpec:
    study = load_yaml(path, json.loads(SCHEMA.read_bytes()))
    if "model" in study and "models" in study:
        raise InputError(f"{path}: has both model and models; list them all under models")

    def common(entry: Json) -> Json:
        return {"name": entry.get("as"), "n": entry.get("n"), **_prompts(entry, path)}

    def beside(relative: str) -> Path:
        try:
            return Finder(path.parent).find(relative)
        except ValueError as error:
            raise InputError(f"{path}: {relative[:300]}: {error}") from None

    probes = [
        ProbeSource(entry["name"], options=_options(entry), base=path.parent, **common(entry))
        for entry in _entries(study.get("probes"), "name")
    ]
    tables = [
        TableSource(beside(entry["path"]), sheet=entry.get("sheet"), **common(entry))
        for entry in _entries(study.get("cases"), "path")
    ]
    datasets = [
        DatasetSource(
            entry["name"],
            revision=entry.get("revision"),
            path=beside(entry["path"]) if "path" in entry else None,
            **common(entry),
        )
        for entry in _entries(study.get("datasets"), "name")
    ]
    return StudySpec(
        (*probes, *tables, *datasets),
        control="blind" if study.get("control") == "blind" else None,
        hypotheses=tuple(study.get("hypotheses", ())),
        models=tuple(_entries(study.get("models") or study.get("model"), "name")),
        **_prompts(study, path),
        **{key: study[key] for key in _SETTINGS if key in study},
    )


def _entries(listed: list[Any] | None, key: str) -> list[Json]:
    """A bare entry is short for a mapping with only `key`."""
    return [{key: entry} if isinstance(entry, str) else entry for entry in listed or ()]


def _options(probe: Json) -> Json:
    return {
        **probe.get("options", {}),
        **{key: probe[key] for key in ("levels", "blur_sweep") if key in probe},
    }


def _prompts(entry: Json, path: Path) -> Json:
    listed = _entries(entry.get("prompts"), "id")
    ids = tuple(prompt["id"] for prompt in listed)
    wordings = {}
    for prompt in listed:
        if ids.count(prompt["id"]) > 1:
            raise InputError(f"{path}: prompts: {prompt['id']} is listed twice")
        if "template" in prompt:
            if typo := _typo(prompt["template"]):
                raise InputError(f"{path}: prompt {prompt['id']}: has {typo}; did you mean {{question}}?")
            wordings[prompt["id"]] = Prompt(prompt["template"], prompt.get("reasoning", False))
    return {"prompts": ids, "wordings": wordings}


def _typo(template: str) -> str | None:
    """Any other braces are sent as they are, as in a template that asks for JSON."""
    if "{{question}}" in template:
        return "{{question}}"
    found = None if "{question}" in template else re.search(r"\{ *\w* *\}", template)
    return found[0] if found else None
