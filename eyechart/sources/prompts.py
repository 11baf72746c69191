"""The prompts of a registration: which ones each source gets, checked, with their examples' images kept."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import PIL.Image

from eyechart.core.files import Json, decode
from eyechart.core.records import Example, Image, Prompt
from eyechart.errors import InputError
from eyechart.probes.drawing import encode_png
from eyechart.sources.cases import parts_of
from eyechart.sources.images.loading import read_image_file
from eyechart.sources.images.store import ImageStore
from eyechart.sources.spec import SourceSpec, StudySpec
from eyechart.store.writing import encode
from eyechart.text import printable, unknown

_EXAMPLE_KEYS = ("image", "question", "answer")


def registered_prompts(
    name: str, offered: Mapping[str, Prompt], given: SourceSpec, spec: StudySpec, store: ImageStore
) -> dict[str, Prompt]:
    """A source takes those of the study's prompts that it has, and needs one."""
    offered = {**offered, **spec.wordings, **given.wordings}
    default = "default" if "default" in offered else next(iter(offered))
    wanted = [default if id_ == "default" else id_ for id_ in given.prompts or spec.prompts or [default]]
    missing = [id_ for id_ in wanted if id_ not in offered]
    if missing and (given.prompts or missing == wanted):
        raise InputError(f"{name}: {unknown('prompt', missing[0], offered)}")
    prompts = {}
    for id_ in filter(wanted.__contains__, offered):
        try:
            prompts[id_] = _registered(offered[id_], spec.system, store)._replace(id=id_)
        except ValueError as error:
            raise InputError(printable(f"{name}: prompt {id_}: {error}", 600)) from None
    return prompts


def _registered(prompt: Prompt, system: str | None, store: ImageStore) -> Prompt:
    if not isinstance(prompt, Prompt) or not isinstance(prompt.template, str) or not prompt.template.strip():
        raise ValueError('it must be like Prompt("{question} Answer with one word.")')
    system = prompt.system if system is None else system
    if not isinstance(system, (str, type(None))):
        raise ValueError("its system prompt must be text")
    if prompt.reasoning not in (True, False):
        raise ValueError("reasoning must be true or false; give a system prompt as system=")
    if not isinstance(prompt.examples, (list, tuple)):
        raise ValueError("its examples must be a list, each with an image, a question and an answer")
    examples = []
    for number, example in enumerate(prompt.examples, 1):
        try:
            examples.append(_example(example, store))
        except ValueError as error:
            raise ValueError(f"example {number}: {error}") from None
    schema = None if prompt.schema is None else _schema(prompt.schema)
    return Prompt(prompt.template, bool(prompt.reasoning), system or None, tuple(examples), schema)


def _example(given: object, store: ImageStore) -> Example:
    if not isinstance(given, Mapping):
        raise ValueError('it must be like {"image": "a.png", "question": "How many?", "answer": "3"}')
    for key in given:
        if key not in _EXAMPLE_KEYS:
            raise ValueError(unknown("key", str(key), _EXAMPLE_KEYS))
    image = given.get("image")
    pictures = [] if image is None else image if isinstance(image, (list, tuple)) else [image]
    images = [_example_image(picture, store) for picture in pictures]
    return Example(parts_of(images, given.get("question")), _example_answer(given.get("answer")))


def _example_image(picture: object, store: ImageStore) -> Image:
    if isinstance(picture, PIL.Image.Image):
        return store.keep_drawing(encode_png(picture))
    if not isinstance(picture, (str, os.PathLike)):
        raise ValueError(f"an image is a path or a PIL image, not {type(picture).__name__}")
    path = Path(os.path.expanduser(picture))
    read = partial(read_image_file, path)
    kept, refused = store.keep_files(printable(f"example {path.name}"), [(path, read)], 1)
    if refused:
        raise ValueError(f"image {path}: {refused[path]}")
    return kept[path]


def _example_answer(answer: object) -> str:
    """The reply that the model is shown. A number, list or mapping is written as JSON."""
    if answer is None or (isinstance(answer, str) and not answer.strip()):
        raise ValueError("it has no answer")
    if isinstance(answer, str):
        return answer
    if isinstance(answer, bool):
        return "yes" if answer else "no"
    try:
        return json.dumps(answer, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("its answer must be text, or something that JSON can hold") from None


def _schema(given: object) -> Json:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    try:
        schema = decode(encode(given))
    except (TypeError, ValueError, RecursionError):
        raise ValueError(
            "its schema must be a JSON Schema, written as a mapping that JSON can hold"
        ) from None
    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise ValueError('its schema must have "type": "object" at its root')
    try:
        stated = schema if isinstance(schema.get("$schema"), str) else {}
        validator_for(stated, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"its schema is not valid at {error.json_path}: {error.message}") from None
    except RecursionError:
        raise ValueError("its schema is nested too deeply") from None
    return schema
