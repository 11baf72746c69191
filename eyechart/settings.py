"""Every setting, declared once for study files, flags and Python. Standard library only.

A setting's JSON Schema gives its type, and the schema's `description` says in words what it must be.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import re
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

from eyechart.core.files import Json
from eyechart.core.records import ANSWERS, COORDINATES, DEGRADATIONS
from eyechart.errors import InputError
from eyechart.text import unknown

MAX_CONCURRENCY = 1024
PROVIDERS = ("openai", "anthropic", "gemini", "sie", "hf")
PERSON = "person"  # stands as the provider of someone who answers in a browser
OPENAI_MODELS = re.compile(r"(?:ft:)?(?:gpt-(?!oss)|chatgpt-|o\d)")
MODEL_CONTROLS = ("price", "batch", "concurrency", "timeout", "api_key_env")  # never in a request or a key
# The words for an image's resolution, at the providers that have such a setting.
DETAILS = {"openai": ("low", "high", "original", "auto"), "gemini": ("low", "medium", "high", "ultra_high")}
PROVIDER_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
    "sie": "https://api.superlinked.com",
}


class Setting(NamedTuple):
    key: str
    schema: Json
    about: str = ""  # its line in `--help`
    flag: str | None = None
    metavar: str | tuple[str, ...] | None = None
    models: tuple[str, ...] = ()  # for a model's setting, the kinds of model that have it


def _whole(most: int, least: int = 1) -> Json:
    wanted = f"a whole number from {least:,} to {most:,}"
    return {"type": "integer", "minimum": least, "maximum": most, "description": wanted}


def _one_of(*words: str) -> Json:
    return {"type": "string", "enum": list(words), "description": " or ".join(words)}


def _mapping(*required: str, short: bool = False, **keys: Json) -> Json:
    """With `short`, a bare text may stand for a mapping that has only the first key."""
    kind = ["string", "object"] if short else "object"
    return {"type": kind, "additionalProperties": False, "required": list(required), "properties": keys}


def _list(item: Json) -> Json:
    return {"type": "array", "items": item}


_NAME = {"type": "string", "minLength": 1, "maxLength": 4096, "description": "text"}
_TEXT = {"type": "string", "minLength": 1, "description": "text"}
_FLAG = {"type": "boolean", "description": "true or false"}
_OBJECT = {"type": "object", "description": "a mapping of JSON values"}
_AMOUNT = {"type": "number", "minimum": 0, "description": "an amount of money, 0 or more"}
_COUNT = _whole(1_000_000)
_SECONDS = {"type": "number", "exclusiveMinimum": 0, "maximum": 86_400}
_VARIABLE = {
    "type": "string",
    "pattern": r"^[A-Za-z_]\w*$",
    "description": "the name of an environment variable, and not the key itself",
}
_PRICE = {
    **_mapping("input", "output", input=_AMOUNT, output=_AMOUNT),
    "description": "an input and an output price, each for a million tokens",
}
_FACTORS = {
    "type": "object",
    "propertyNames": _NAME,
    "additionalProperties": {
        "type": ["string", "number", "boolean"],
        "minimum": -1e100,
        "maximum": 1e100,
        "description": "a word or a number",
    },
    "description": "a mapping of names to words or numbers",
}
_COLUMNS = {"type": "object", "additionalProperties": _NAME, "description": "a mapping of roles to headers"}
_SHOWN_ANSWER = {"type": ["string", "object", "array"], "minLength": 1}
_EXAMPLE = _mapping("question", "answer", image=_list(_NAME), question=_TEXT, answer=_SHOWN_ANSWER)
_HYPOTHESIS = _mapping(
    "probe",
    "factor",
    probe=_NAME,
    factor=_NAME,
    claim=_TEXT,
    direction=_one_of("higher", "lower"),
    level=_NAME,
)
_PROMPTS = _list(
    _mapping(
        "id",
        short=True,
        id=_NAME,
        template=_TEXT,
        reasoning=_FLAG,
        system=_TEXT,
        examples=_list(_EXAMPLE),
        schema=_OBJECT,
    )
)


def _sources(first: str, **keys: Json) -> Json:
    shared = {first: _NAME, "as": _NAME, "n": _COUNT, "prompts": _PROMPTS}
    return _list(_mapping(first, short=True, **shared, **keys))


# Options of a probe that a study file may give beside its name, without `options:`.
PROBE_OPTIONS = {"levels": {**_list({"type": "number"}), "minItems": 1}, "blur_sweep": _FLAG}
# Beside the sources, one of these applies to every table and dataset that does not have its own.
TABLE = (
    Setting(
        "columns",
        _COLUMNS,
        "which column has a role, as in answer=label; repeatable",
        "--column",
        "ROLE=HEADER",
    ),
    Setting(
        "keep_columns", _list(_NAME), "store this column of free text; repeatable", "--keep-column", "HEADER"
    ),
    Setting("encoding", _NAME, "a table's code page, such as windows-1252", "--encoding", "NAME"),
    Setting("image_root", _NAME, "the folder that a table's images lie in", "--image-root", "DIR"),
    Setting("max_side", _whole(100_000, 8), "shrink larger images to this many pixels", "--max-side", "PX"),
    Setting("kind", _NAME, "the kind of every row of a table that states none", "--kind", "KIND"),
    Setting("question", _TEXT, "of each image in a folder, or each row without one", "--question", "TEXT"),
    Setting("options", _TEXT, "of every row of a table that states none", "--options", "A|B|C"),
    Setting(
        "box_format",
        _one_of("xyxy", "xywh"),
        "how a table writes a box: two corners (default), or a corner, a width and a height",
        "--box-format",
    ),
    Setting("harder", _one_of("higher", "lower"), "which end of a table's difficulty is harder", "--harder"),
)
_TABLE_KEYS = {setting.key: setting.schema for setting in TABLE}
_HOSTED, _LOCAL = ("openai", "hosted"), ("local",)
_ANY = (*_HOSTED, *_LOCAL, "function")

ASK = (
    Setting("name", _NAME),
    Setting("description", {"type": "string"}),
    Setting(
        "probes",
        _sources("name", options=_OBJECT, **PROBE_OPTIONS),
        "a probe's name or file.py:Class; repeatable",
        "--probe",
        "P",
    ),
    Setting(
        "cases",
        _sources("path", sheet=_NAME, **_TABLE_KEYS),
        "your own images and questions, or a folder of images",
        "--cases",
        "TABLE",
    ),
    Setting(
        "datasets",
        _sources("name", revision=_NAME, path=_NAME, config=_NAME, split=_NAME, **_TABLE_KEYS),
        "a public dataset, or NAME@REVISION; repeatable",
        "--dataset",
        "NAME",
    ),
    Setting(
        "n", _COUNT, "cases, or pairs, of each probe; in an exam, the most calls on a ladder", "--n", "N"
    ),
    Setting("limit", _COUNT, "keep only the first N cases, or pairs, of each probe", "--limit", "N"),
    Setting(
        "seed", _whole(10**15 - 1, 1 - 10**15), "draws and samples the cases (default: 0)", "--seed", "S"
    ),
    Setting("prompts", _PROMPTS, "a prompt, repeatable (default: each probe's first)", "--prompt", "ID"),
    Setting("system", _TEXT, "a system prompt, sent with every prompt", "--system", "TEXT"),
    Setting("reps", _COUNT, "how often each case is asked (default: 1)", "--reps", "N"),
    Setting("blur_sweep", _FLAG, "sweep the blur, in the probes that have one", "--blur-sweep"),
    Setting("control", _one_of("blind", "none"), "blind: ask each case again with a grey image", "--control"),
    Setting(
        "degrade",
        _list(_one_of(*DEGRADATIONS)),
        "ask each case again down this ladder; repeatable",
        "--degrade",
        "NAME",
    ),
    Setting("circular", _FLAG, "ask each lettered case in every rotation of its options", "--circular"),
    Setting(
        "adaptive", _FLAG, "choose levels from the outcomes so far; --n is then the most calls", "--adaptive"
    ),
    Setting("first_line", _FLAG, "search for patterns in a reply's first line only", "--first-line"),
    Setting(
        "training",
        _whole(100_000, 0),
        "cases of each probe or table to train the encoder's readout on (default: 70)",
        "--training",
        "N",
    ),
    Setting("hypotheses", _list(_HYPOTHESIS)),
    *TABLE,
)
MODEL = (
    Setting("base_url", _NAME, "another server for the hosted models", "--base-url", "URL", _HOSTED),
    Setting(
        "api_key_env", _VARIABLE, "the variable that holds the key", "--api-key-env", "VARIABLE", _HOSTED
    ),
    Setting("api", _one_of("chat", "responses"), models=("openai",)),
    Setting(
        "max_tokens",
        _whole(10**9),
        "the cap on a reply, reasoning included",
        "--max-tokens",
        "N",
        _HOSTED + _LOCAL,
    ),
    Setting("fields", _OBJECT, models=_HOSTED + _LOCAL),
    Setting(
        "detail",
        _one_of(*dict.fromkeys(word for words in DETAILS.values() for word in words)),
        "the resolution at which OpenAI or Gemini sees an image",
        "--detail",
        None,
        _HOSTED,
    ),
    Setting(
        "coordinates",
        _one_of(*COORDINATES),
        "how a model writes boxes and points",
        "--coordinates",
        None,
        _ANY,
    ),
    Setting("factors", _FACTORS, models=(*_ANY, PERSON)),
    Setting("label", {**_NAME, "maxLength": 200}, models=(*_ANY, PERSON)),
    Setting(
        "answer", _one_of(*ANSWERS), "where the answer is taken from (default: said)", "--answer", None, _ANY
    ),
    Setting("why", _FLAG, "take all three answers, to see where an ability is lost", "--why", None, _ANY),
    Setting("reasoning_fields", _OBJECT, models=_HOSTED),
    Setting("concurrency", _whole(MAX_CONCURRENCY), models=(*_HOSTED, "function")),
    Setting(
        "timeout",
        {**_SECONDS, "description": "seconds, above 0 and up to a day"},
        "for one attempt at a call (default: 600)",
        "--timeout",
        "SECONDS",
        _HOSTED,
    ),
    Setting("price", _PRICE, "of a million tokens", "--price", ("INPUT", "OUTPUT"), (*_HOSTED, "function")),
    Setting(
        "batch", _FLAG, "use the provider's batches: half the price, within a day", "--batch", None, _HOSTED
    ),
    Setting("device", _NAME, "for local models: cpu, cuda, cuda:N or mps", "--device", None, _LOCAL),
    Setting("dtype", _NAME, "for local models: float32, bfloat16 or float16", "--dtype", None, _LOCAL),
    Setting("tiling", _FLAG, "for local models: show images whole", "--no-tiling", None, _LOCAL),
    Setting(
        "revision",
        _NAME,
        "your word for a function's version, or a model's revision on the Hub",
        "--revision",
        "NAME",
        (*_LOCAL, "function"),
    ),
    Setting("batch_size", _COUNT, models=_LOCAL),
    Setting("preprocessing", _OBJECT, models=_LOCAL),
)
_MODEL_KEYS = {setting.key: setting.schema for setting in MODEL}
_MODELS = _list(_mapping("name", short=True, name=_NAME, **_MODEL_KEYS))
GROUPS = {
    "ask": ASK,
    # Beside `models`, a model's setting applies to every model that takes it and does not have its own.
    "model": (
        Setting(
            "models",
            _MODELS,
            "PROVIDER:NAME, a Hugging Face id, or app.py:function; repeatable",
            "--model",
            "M",
        ),
        *(setting for setting in MODEL if setting.key != "concurrency"),
    ),
    "run": (
        Setting(
            "concurrency",
            _whole(MAX_CONCURRENCY),
            "calls at once to each provider (default: 10) and each function (default: 1)",
            "--concurrency",
            "N",
        ),
        Setting(
            "reuse",
            _list(_NAME),
            "take the calls that this study already holds; repeatable",
            "--reuse",
            "STUDY",
        ),
        Setting("budget", _AMOUNT, "the most that the run may cost", "--budget", "AMOUNT"),
    ),
}
SETTINGS = {setting.key: setting for group in GROUPS.values() for setting in group}
STUDY_SCHEMA = _mapping(short=False, model=_MODELS, **{key: SETTINGS[key].schema for key in SETTINGS})
_TITLES = {"ask": "what to ask", "model": "whom to ask", "run": "how to run"}


def model_keys(kind: str) -> tuple[str, ...]:
    """Returns the settings of a kind of model: "openai", "hosted" (the others), "local" or "function"."""
    return tuple(setting.key for setting in MODEL if kind in setting.models)


def in_group(settings: Mapping[str, Any], group: str) -> Json:
    return {key: settings[key] for key, *_ in GROUPS[group] if settings.get(key) is not None}


def spelled(key: str) -> str:
    """Returns a setting as a message names it: by its flag, if it has one."""
    return SETTINGS[key].flag or key


def check_values(settings: Mapping[str, Any], whose: str = "") -> None:
    """Refuse a setting that is unknown or has a bad value. Lists are left to `STUDY_SCHEMA`."""
    for key, value in settings.items():
        if key not in SETTINGS:
            raise InputError(f"{whose}{': ' * bool(whose)}{unknown('setting', key, SETTINGS)}")
        if value is not None and not _fits(value, schema := SETTINGS[key].schema):
            raise InputError(f"{whose}{': ' * bool(whose)}{key} must be {schema.get('description', 'text')}")


def _fits(value: Any, schema: Json) -> bool:
    """Checks the part of JSON Schema that single settings use, for commands that need nothing installed."""
    if schema["type"] in ("integer", "number"):
        numeric = type(value) is int or (schema["type"] == "number" and isinstance(value, float))
        low, high = schema.get("minimum", math.ulp(0)), schema.get("maximum", 1e300)
        return bool(numeric and low <= value <= high)
    if schema["type"] == "string":
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        listed = value in schema.get("enum", [value])
        return isinstance(value, str) and listed and bool(re.search(schema.get("pattern", "(?s)."), value))
    if "properties" in schema:
        keys = schema["properties"]
        return (
            isinstance(value, dict)
            and value.keys() == keys.keys()
            and all(_fits(value[k], keys[k]) for k in keys)
        )
    if schema["type"] == "object":
        try:
            return (
                isinstance(value, dict)
                and json.loads(json.dumps(value, allow_nan=False)).keys() == value.keys()
            )
        except (TypeError, ValueError, RecursionError):
            return False
    return schema["type"] == "array" or isinstance(value, bool)


def add_flags(parser: argparse.ArgumentParser, group: str, *only: str, hidden: Collection[str] = ()) -> None:
    """Declare the flags of a group, or `only` those of some settings. The help leaves out the `hidden`."""
    add = parser.add_argument_group(_TITLES[group]).add_argument
    for key, schema, about, flag, metavar, _ in GROUPS[group]:
        if flag is None or (only and key not in only):
            continue
        form: Json = {"metavar": metavar, "choices": schema.get("enum")}
        if schema["type"] == "boolean":
            form = {"action": "store_const", "const": not flag.startswith("--no-")}
        elif schema["type"] == "array" or schema is _COLUMNS:
            form["action"] = "append"
        elif "properties" in schema:
            form.update(nargs=len(schema["properties"]), type=float)
        elif schema["type"] != "string":
            form["type"] = partial(parse_number, schema)
        add(flag, dest=key, help=argparse.SUPPRESS if key in hidden else about, **form)


def from_flags(args: argparse.Namespace, *groups: str) -> Json:
    """Returns the settings of these groups whose flags were given."""
    settings = {key: value for group in groups for key, value in in_group(vars(args), group).items()}
    if "columns" in settings:
        if wrong := [pair for pair in settings["columns"] if not re.fullmatch("[^=]+=.+", pair)]:
            raise InputError(f"--column {wrong[0]}: write ROLE=HEADER, as in answer=label")
        settings["columns"] = dict(pair.split("=", 1) for pair in settings["columns"])
    for key, value in settings.items():
        if properties := SETTINGS[key].schema.get("properties"):
            settings[key] = dict(zip(properties, value))
    return settings


def parse_number(schema: Json, text: str) -> float:
    try:
        number = int(text) if schema["type"] == "integer" else float(text)
    except ValueError:
        number = math.nan
    if not _fits(number, schema):
        raise argparse.ArgumentTypeError(f"'{text[:40]}' is not {schema['description']}")
    return number


def provider_of(name: str) -> str | None:
    """Returns the provider that a model's name shows, by its prefix or family, or `hf` for an id or path."""
    if (prefix := name.partition(":")[0]) in PROVIDERS and ":" in name:
        return prefix
    if "/" in name or "\\" in name:
        return "hf"
    if family := re.match(r"(claude|gemini)-", name):
        return "anthropic" if family[1] == "claude" else "gemini"
    return "openai" if OPENAI_MODELS.match(name) else None
