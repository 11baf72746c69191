"""The flags of `run` that name models and change their settings."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from eyechart.cli.options import positive
from eyechart.errors import InputError
from eyechart.protocols.base import Json

if TYPE_CHECKING:
    from eyechart.recording.models import Model

# Each setting that has a flag.
_FLAGS = {
    "base_url": "--base-url",
    "api_key_env": "--api-key-env",
    "max_tokens": "--max-tokens",
    "timeout": "--timeout",
    "price": "--price",
    "device": "--device",
    "dtype": "--dtype",
    "tiling": "--no-tiling",
}


def add_models(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("whom to ask (flags override the study file)").add_argument
    add("--model", action="append", metavar="M", help="PROVIDER:NAME, or a Hugging Face id; repeatable")
    add("--base-url", metavar="URL", help="another server for the hosted models")
    add("--api-key-env", metavar="VARIABLE", help="the environment variable that holds the key to send")
    add("--max-tokens", type=positive, metavar="N", help="the cap on a reply, reasoning included")
    add("--timeout", type=float, metavar="SECONDS", help="for one attempt at a call (default: 600)")
    add("--price", type=float, nargs=2, metavar=("INPUT", "OUTPUT"), help="of a million tokens")
    add("--device", help="for local models: cpu, cuda, cuda:N or mps (default: the fastest there is)")
    add("--dtype", help="for local models: float32, bfloat16 or float16 (default: by the device)")
    add(
        "--no-tiling",
        dest="tiling",
        action="store_false",
        default=None,
        help="for local models: show images whole",
    )


def models_from(args: Namespace, listed: Sequence[Json]) -> list[Model]:
    """Those of --model, or else those `listed` by a study file or a journal, whose settings they keep."""
    from eyechart.recording.models import load_model, settings_of
    from eyechart.recording.resuming import lacks_its_url

    flags = {key: getattr(args, key) for key in _FLAGS if getattr(args, key) is not None}
    if "price" in flags:
        flags["price"] = dict(zip(("input", "output"), args.price))
    known = [_loaded(entry, args.base_url) for entry in listed]
    chosen = known
    if args.model:
        by_name = {entry["name"]: model for entry, model in zip(listed, known)} | {m.name: m for m in known}
        named = [by_name.get(name) or _loaded({"name": name}, args.base_url) for name in args.model]
        chosen = [by_name.get(model.name, model) for model in named]
    if not chosen:
        raise InputError("no model: name one with --model")
    for key in flags:
        if not any(key in settings_of(model) for model in chosen):
            raise InputError(f"{_FLAGS[key]} does not apply to {', '.join(model.name for model in chosen)}")
    models = []
    for model in chosen:
        settings = {**model.settings, **{key: flags[key] for key in flags if key in settings_of(model)}}
        if lacks_its_url(settings):
            raise InputError(
                f"the URL of {model.name} held a secret, which is not kept: give --base-url again"
            )
        models.append(load_model(model.name, **settings))
    return models


def _loaded(entry: Json, base_url: str | None) -> Model:
    from eyechart.recording.models import full_name, load_model

    settings = {key: value for key, value in entry.items() if key != "name"}
    return load_model(full_name(entry["name"], served=bool(base_url or "base_url" in entry)), **settings)
