"""From the few settings a user gives to all those that decide a model's answers, as the plan records them.

The result is plain JSON, the same for the same model and machine, and holds no path or token.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import transformers
from PIL import Image

from eyechart.errors import InputError
from eyechart.recording.local.inputs import prompt_wrapper
from eyechart.recording.local.loading import Source
from eyechart.text import unknown

TYPES: dict[str, tuple[type, str]] = {
    "batch_size": (int, "a whole number above 0"),
    "device": (str, "text"),
    "dtype": (str, "text"),
    "fields": (Mapping, "a mapping"),
    "max_tokens": (int, "a whole number above 0"),
    "preprocessing": (Mapping, "a mapping"),
    "revision": (str, "text"),
    "tiling": (bool, "true or false"),
}
MAX_TOKENS = 256
TILING_SWITCHES = ("crop_to_patches", "do_image_splitting", "do_pan_and_scan", "do_split_image")
SAMPLING = ("epsilon_cutoff", "eta_cutoff", "min_p", "temperature", "top_k", "top_p", "typical_p")
FRACTIONS = ("length_penalty", "min_p", "repetition_penalty", "temperature", "top_p", "typical_p")
# The length comes from max_tokens, the token ids from the model, and a call has one reply, which is text.
NOT_FIELDS = ("_", "max_length", "max_new_tokens", "num_return_", "output_", "return_", "transformers_")


def resolved_settings(
    name: str, settings: Mapping[str, Any], choose: Callable[[str | None, str | None], tuple[str, str]]
) -> dict[str, Any]:
    """`choose` settles the device and the dtype, on the machine that will run the model."""
    given = _checked(settings)
    device, dtype = choose(given.get("device"), given.get("dtype"))
    source = Source(name, given.get("revision"))
    with source.refusing():
        processor = source.processor()
        preprocessing = _preprocessing(processor, given.get("preprocessing", {}), given.get("tiling"))
        own = json.loads(processor.image_processor.to_json_string())
        resolved = {
            "revision": source.revision,
            "device": device,
            "dtype": dtype,
            "batch_size": given.get("batch_size", 16 if device == "cpu" else 32),
            "max_tokens": given.get("max_tokens", MAX_TOKENS),
            "prompt_wrapper": prompt_wrapper(processor, source.config),
            "generation": _generation(source.generation_config(), given.get("fields", {})),
            "preprocessing": preprocessing,
            "image_processor": {
                **{key: value for key, value in own.items() if not key.endswith("name_or_path")},
                **getattr(processor, "images_kwargs", {}),
                **preprocessing,
                "backend": processor.image_processor.backend,
            },
        }
        return dict(json.loads(json.dumps(resolved, allow_nan=False)))


def _checked(settings: Mapping[str, Any]) -> dict[str, Any]:
    given = {key: value for key, value in settings.items() if value is not None}
    _refuse_unknown("local model setting", given, TYPES)
    for key, value in given.items():
        kind, wanted = TYPES[key]
        if not isinstance(value, kind) or (kind is int and (value is True or value < 1)):  # type: ignore[operator]
            raise InputError(f"{key} must be {wanted}, not {value!a:.80}")
    return given


def _refuse_unknown(what: str, names: Iterable[str], valid: Iterable[str]) -> None:
    for name in sorted(set(names) - set(valid), key=str):
        raise InputError(unknown(what, str(name), sorted(valid)))


def _preprocessing(processor: Any, given: Mapping[str, Any], tiling: bool | None) -> dict[str, Any]:
    """The arguments that depart from the model's own preprocessing."""
    images = processor.image_processor
    valid = set(images.valid_kwargs.__annotations__) - {"return_tensors"}
    _refuse_unknown("preprocessing setting", given, valid)
    if given:
        images([Image.new("RGB", (64, 64))], **given)  # A bad value fails here, not in every call.
    if tiling is not False:
        return dict(given)
    if hasattr(images, "image_grid_pinpoints"):
        raise ValueError("its tiling cannot be turned off")
    return {**given, **{switch: False for switch in TILING_SWITCHES if switch in valid}}


def _generation(own: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The model's own settings, made greedy unless the fields ask for sampling or beams."""
    valid = [
        key
        for key in vars(transformers.GenerationConfig())
        if not key.startswith(NOT_FIELDS)
        and not key.endswith(("bos_token_id", "eos_token_id", "pad_token_id"))
    ]
    _refuse_unknown("generation field", fields, valid)
    numbers = {key: _number(key, value) for key, value in fields.items() if key in FRACTIONS}
    generation = {
        **{key: value for key, value in own.to_diff_dict().items() if key in valid},
        "do_sample": bool(numbers.get("temperature")),
        "num_beams": 1,
        **fields,
        **numbers,
    }
    if generation["do_sample"]:
        # Left unsaid, these would be filled in by transformers and missing from the record.
        generation = {"temperature": 1.0, "top_k": 50, "top_p": 1.0, **generation}
    else:
        generation = {key: value for key, value in generation.items() if key not in SAMPLING}
    transformers.GenerationConfig(**generation).validate()
    return generation


def _number(key: str, value: object) -> float:
    """transformers would take a whole number here, and then refuse it in every call."""
    if not isinstance(value, (int, float)) or (value < 0 and key != "length_penalty"):
        raise InputError(f"{key} must be a number, 0 or more, not {value!a:.80}")
    return float(value)
