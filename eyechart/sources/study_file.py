"""Makes a study's spec from the settings of a study file, and from flags or Python, which override them.

Paths in a study file are relative to that file.
"""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from eyechart.core.files import Json
from eyechart.core.records import Prompt
from eyechart.errors import InputError
from eyechart.probes.registry import BUILT_IN, make_probe
from eyechart.settings import PROBE_OPTIONS, STUDY_SCHEMA, TABLE, spelled
from eyechart.sources.spec import DatasetSource, ProbeSource, RowsSpec, StudySpec, TableSource
from eyechart.sources.typed_yaml import load_yaml, schema_mistakes
from eyechart.sources.user_files import Finder

QUICKSTART = Path(__file__).with_name("quickstart.yaml")
_PLAIN = (
    "name",
    "seed",
    "n",
    "reps",
    "limit",
    "system",
    "degrade",
    "circular",
    "adaptive",
    "first_line",
    "training",
)
_NOT_FOR_PROBES = {
    "max_side": "a probe's levels are in the pixels that it draws. To see what smaller pictures lose, use "
    "--degrade resolution",
    "kind": "a probe states its own kind",
    "question": "to word a probe's question otherwise, give a prompt",
    "options": "a probe's options go in its own entry",
    "harder": "a probe states which of its levels are harder",
    "box_format": "to say how a model writes its boxes, use --coordinates",
}


def load_study_file(path: Path) -> Json:
    """Returns a study file's settings. The keys `model` and `models` both give `models`."""
    study: Json = load_yaml(path, STUDY_SCHEMA)
    if "model" in study and "models" in study:
        raise InputError(f"{path}: has both model and models; list them all under models")
    return {"models" if key == "model" else key: value for key, value in study.items()}


def study_spec(flags: Json, path: Path | None = None, in_file: Json | None = None) -> StudySpec:
    """Makes the spec from `flags`, the settings of the group "ask", and those of the study file at `path`."""
    flags, in_file = _checked(flags), in_file or {}
    merged, file_sources, sources = {**in_file, **flags}, _sources(in_file, path), _sources(flags, None)
    if sources:  # the file's other sources go, and so do its hypotheses about them
        file_probes = {
            source.name or source.probe: source for source in file_sources if isinstance(source, ProbeSource)
        }
        sources = [
            file_probes.get(source.probe, source) if _is_bare_name(source) else source for source in sources
        ]
        names = [_name(source) for source in sources]
        stated = [claim for claim in in_file.get("hypotheses", ()) if claim["probe"] in names]
        merged["hypotheses"] = flags.get("hypotheses", stated)
    else:
        sources = file_sources
    if "n" in flags:
        sources = [replace(source, n=None) if source in file_sources else source for source in sources]
    prompts, wordings = _prompts(in_file, path)
    if "prompts" in flags:
        prompts, flag_wordings = _prompts(flags, None)
        wordings.update(flag_wordings)
        sources = [replace(source, prompts=()) if source in file_sources else source for source in sources]
    sources = [_with_rows(source, _rows(in_file, path), _rows(flags, None)) for source in sources]
    for option in PROBE_OPTIONS.keys() & merged.keys():
        sources = _with_option(sources, option, merged[option])
    if not sources:
        raise InputError("nothing to ask: give -c FILE, --probe P, --cases TABLE or --dataset NAME")
    for key in () if any(isinstance(source, RowsSpec) for source in sources) else _NOT_FOR_PROBES:
        if key in merged:
            raise InputError(f"{spelled(key)} is for case tables and datasets: {_NOT_FOR_PROBES[key]}")
    return StudySpec(
        tuple(sources),
        control="blind" if merged.get("control") == "blind" else None,
        hypotheses=tuple(merged.get("hypotheses", ())),
        prompts=prompts,
        wordings=wordings,
        **{key: merged[key] for key in _PLAIN if key in merged},
    )


class _Object(str):
    """A Python object where a study file has a name or a path. It passes the schema as text."""

    value: Any


def _checked(flags: Json) -> Json:
    conformed: Json = _conformed(flags, STUDY_SCHEMA)
    if mistakes := list(schema_mistakes(conformed, STUDY_SCHEMA).values()):
        raise InputError(mistakes[0], mistakes[1:])
    return conformed


def _conformed(value: Any, schema: Json) -> Any:
    """Returns a value as a study file has it: one entry as a list of one, and paths and objects as text."""
    if isinstance(value, Prompt):
        value = {key: field for key, field in value._asdict().items() if field}
    if schema.get("type") == "array":
        listed = value if isinstance(value, (list, tuple, range)) else [value]
        entries = [_conformed(entry, schema["items"]) for entry in listed]
        return [item for i, item in enumerate(entries) if type(item) is not str or item not in entries[:i]]
    if isinstance(value, Mapping) and "properties" in schema:
        known = schema["properties"]
        return {key: _conformed(item, known.get(key, {})) for key, item in value.items() if item is not None}
    if isinstance(value, os.PathLike) or (schema.get("type") == "string" and isinstance(value, (int, float))):
        return str(value)
    if "string" in schema.get("type", ()) and not isinstance(value, (str, Mapping, list)):
        wrapped = _Object(type(value).__name__)
        wrapped.value = value
        return wrapped
    return value


def _value(entry: str) -> Any:
    return entry.value if isinstance(entry, _Object) else entry


def _entries(listed: list[Any] | None, key: str) -> list[Json]:
    """Returns the entries as mappings. A bare entry is short for a mapping with only `key`."""
    return [{key: entry} if isinstance(entry, str) else entry for entry in listed or ()]


def _sources(study: Json, path: Path | None) -> list[Any]:
    def shared(entry: Json) -> Json:
        prompts, wordings = _prompts(entry, path)
        return {"name": entry.get("as"), "n": entry.get("n"), "prompts": prompts, "wordings": wordings}

    sources: list[Any] = []
    for entry in _entries(study.get("probes"), "name"):
        options = {**entry.get("options", {}), **{key: entry[key] for key in PROBE_OPTIONS if key in entry}}
        sources.append(
            ProbeSource(_value(entry["name"]), options=options, base=path and path.parent, **shared(entry))
        )
    tables = _entries(study.get("cases"), "path")
    several = sum("as" not in entry for entry in tables) > 1
    for entry in tables:
        file = path_beside(path, entry["path"])
        if several:  # each is named after its file, and "site (1)" gives site_1
            entry = {"as": "_".join(re.findall(r"[\w+-]+", file.stem)), **entry}
        sources.append(TableSource(file, sheet=entry.get("sheet"), **shared(entry), **_rows(entry, path)))
    for entry in _entries(study.get("datasets"), "name"):
        name, _, revision = entry["name"].partition("@")
        copy = path_beside(path, entry["path"]) if "path" in entry else None
        sources.append(
            DatasetSource(
                name,
                revision=entry.get("revision", revision or None),
                path=copy,
                config=entry.get("config"),
                split=entry.get("split"),
                **shared(entry),
                **_rows(entry, path),
            )
        )
    return sources


def _rows(entry: Json, path: Path | None) -> Json:
    """Returns the settings of a table or a dataset that `entry` holds."""
    settings = {setting.key: entry[setting.key] for setting in TABLE if setting.key in entry}
    if "image_root" in settings:
        settings["image_root"] = path_beside(path, settings["image_root"])
    return settings


def _with_rows(source: Any, in_file: Json, flags: Json) -> Any:
    """Returns the source with its settings merged: the flags' first, then its own, then the file's."""
    if not isinstance(source, RowsSpec):
        return source
    stated = {
        key: getattr(source, key) for key in in_file if getattr(source, key) != getattr(RowsSpec(), key)
    }
    columns = {**in_file.get("columns", {}), **source.columns, **flags.get("columns", {})}
    return replace(source, **{**in_file, **stated, **flags, "columns": columns})


def _is_bare_name(source: object) -> bool:
    return (
        isinstance(source, ProbeSource)
        and isinstance(source.probe, str)
        and source == ProbeSource(source.probe)
    )


def _name(source: Any) -> Any:
    origin = getattr(source, "probe", None) or getattr(source, "dataset", "cases")
    return source.name or getattr(origin, "name", origin)


def path_beside(path: Path | None, typed: str) -> Path:
    if isinstance(typed, _Object):
        raise InputError(f"a path is needed here, not a {typed}")
    try:
        return Finder(path.parent).find(typed) if path else Path(typed).expanduser()
    except ValueError as error:
        raise InputError(f"{path}: {typed[:300]}: {error}") from None


def _with_option(sources: list[Any], option: str, value: object) -> list[Any]:
    """Sets an option of every probe that takes it. With no source, those built-in probes are the study."""

    def takes(source: object) -> bool:
        if not isinstance(source, ProbeSource):
            return False
        return (
            option in inspect.signature(type(make_probe(source.probe, {}, source.base)).__init__).parameters
        )

    built_in = list(filter(takes, map(ProbeSource, BUILT_IN)))
    if sources and not any(map(takes, sources)):
        raise InputError(f"{spelled(option)} is for --probe {' or '.join(map(_name, built_in))}")
    return [
        replace(source, options={**source.options, option: value}) if takes(source) else source
        for source in sources or built_in
    ]


def _prompts(entry: Json, path: Path | None) -> tuple[tuple[str, ...], dict[str, Prompt]]:
    """Returns the ids that are listed, and the prompts that are written out."""
    listed, where = _entries(entry.get("prompts"), "id"), f"{path}: " if path else ""
    ids = tuple(prompt["id"] for prompt in listed)
    wordings = {}
    for prompt in listed:
        if ids.count(prompt["id"]) > 1:
            raise InputError(f"{where}prompts: {prompt['id']} is listed twice")
        if typo := _typo(prompt.get("template", "")):
            raise InputError(f"{where}prompt {prompt['id']}: has {typo}; did you mean {{question}}?")
        if len(prompt) > 1:
            examples: list[Any] = [_example(example, path) for example in prompt.get("examples", ())]
            wordings[prompt["id"]] = Prompt(**{"template": "{question}", **prompt, "examples": examples})
    return ids, wordings


def _example(example: Json, path: Path | None) -> Json:
    images = [
        image.value if isinstance(image, _Object) else path_beside(path, image)
        for image in example.get("image", ())
    ]
    images = [image.absolute() if isinstance(image, Path) else image for image in images]
    return {**example, "image": images, "answer": _value(example["answer"])}


def _typo(template: str) -> str | None:
    """Returns what looks like a mistyped `{question}`. Other braces, as in JSON, are sent as they are."""
    if "{{question}}" in template:
        return "{{question}}"
    match = None if "{question}" in template else re.search(r"\{ *\w* *\}", template)
    return match[0] if match else None
