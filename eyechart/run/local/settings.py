"""Resolves the few settings that a user gives into all those that decide a model's answers, for the plan.

The result is plain JSON, the same for the same model and machine, and holds no path or token. A change to
the model's computation is one of those settings, and is made only where the plan names it.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

import transformers
from PIL import Image

from eyechart.core.files import Json
from eyechart.errors import InputError
from eyechart.run.local import loading
from eyechart.run.local.inputs import Preparer
from eyechart.run.local.jobs import LocalModel
from eyechart.text import unknown

# The two backends resize slightly differently, and this one does not depend on torchvision's release.
BACKEND = "pil"
SIGMOID_GELU = "sigmoid-gelu/1"
MAX_TOKENS = 2048
# The arguments of image processors that turn tiles off, and those of processors whose model needs its tiles.
NO_TILES = {
    **dict.fromkeys(("crop_to_patches", "do_image_splitting", "do_pan_and_scan", "do_split_image"), False),
    "split_image": False,
    "slice_mode": False,
    "max_crops": 1,
    "max_num_tiles": 1,
}
ALWAYS_TILED = ("image_grid_pinpoints", "max_image_tiles", "resize_to_max_canvas")
SAMPLING = ("epsilon_cutoff", "eta_cutoff", "min_p", "temperature", "top_k", "top_p", "typical_p")
FRACTIONS = ("length_penalty", "min_p", "repetition_penalty", "temperature", "top_p", "typical_p")
# The length comes from max_tokens, the token ids from the model, and a call has one reply, which is text.
NOT_FIELDS = ("_", "max_length", "max_new_tokens", "num_return_", "output_", "return_", "transformers_")


def resolved_settings(model: LocalModel, settings: Mapping[str, Any], choose: loading.Choose) -> Json:
    """`choose` settles the device and the dtype, on the machine that will run the model."""
    checkpoint = loading.checkpoint(model, settings.get("revision"))
    with checkpoint.refusing():
        device, dtype = checkpoint.placement(settings.get("device"), settings.get("dtype"), choose)
        processor = checkpoint.processor(BACKEND)
        preprocessing = _preprocessing(processor, settings.get("preprocessing") or {}, settings.get("tiling"))
        image_settings = _image_settings(processor, preprocessing)  # before the Preparer changes it
        resolved = {
            "revision": checkpoint.revision(),
            "device": device,
            "dtype": dtype,
            "batch_size": settings.get("batch_size") or (16 if device == "cpu" else 32),
            "max_tokens": settings.get("max_tokens") or _default_cap(checkpoint.config),
            "changes": _default_changes(checkpoint.config, device, dtype),
            "prompt_wrapper": Preparer(processor, checkpoint.config, preprocessing).wrapper(),
            "generation": _generation(checkpoint.generation_config(), settings.get("fields") or {}),
            "preprocessing": preprocessing,
            "image_processor": image_settings,
        }
        return dict(json.loads(json.dumps(resolved, allow_nan=False)))


def planned_preparer(resolved: Mapping[str, Any], checkpoint: loading.Checkpoint) -> Preparer:
    """Refuses a processor that would show the model something else than the plan says."""
    processor = checkpoint.processor(resolved["image_processor"]["backend"])
    actual = _image_settings(processor, resolved["preprocessing"])
    preparer = Preparer(processor, checkpoint.config, resolved["preprocessing"])
    actual["prompt_wrapper"] = preparer.wrapper()
    for key, value in {**resolved["image_processor"], "prompt_wrapper": resolved["prompt_wrapper"]}.items():
        if actual.get(key) != value:
            raise ValueError(f"its processor's {key} is {actual.get(key)!a}, and the plan has {value!a}")
    return preparer


def planned_changes(resolved: Mapping[str, Any], config: Any) -> list[str]:
    """Returns the changes to make. A format 1 plan lists none, although the same were made for it."""
    names = resolved.get("changes", _default_changes(config, resolved["device"], resolved["dtype"]))
    _refuse_unknown("change to the model", names, CHANGES)
    return list(names)


def _default_cap(config: Any) -> int:
    """Half of a small context is left to the prompt."""
    context = getattr(config.get_text_config(), "max_position_embeddings", None)
    return min(MAX_TOKENS, int(context) // 2) if context else MAX_TOKENS


def _default_changes(config: Any, device: str, dtype: str) -> list[str]:
    has_tanh_gelu = '"gelu_pytorch_tanh"' in config.to_json_string(use_diff=False)
    return [SIGMOID_GELU] if has_tanh_gelu and (device, dtype) == ("cpu", "float32") else []


def _use_sigmoid_gelu(model: Any) -> None:
    """torch's tanh is slow on a CPU. (1 + tanh(u)) / 2 is sigmoid(2u), so only the rounding differs."""
    scale = 2 * math.sqrt(2 / math.pi)
    for module in model.modules():
        if type(module) is transformers.activations.GELUTanh and "forward" not in vars(module):
            module.forward = lambda x: (x * x).mul_(0.044715 * scale).add_(scale).mul_(x).sigmoid_().mul_(x)


CHANGES = {SIGMOID_GELU: _use_sigmoid_gelu}


def _image_settings(processor: Any, preprocessing: Mapping[str, Any]) -> Json:
    images = processor.image_processor
    stock = loading.without_provenance(json.loads(images.to_json_string()))
    merged = {**stock, **getattr(processor, "images_kwargs", {}), **preprocessing, "backend": images.backend}
    return dict(json.loads(json.dumps(merged)))  # as a stored plan has it, with lists for tuples


def _refuse_unknown(what: str, names: Iterable[str], valid: Iterable[str]) -> None:
    for name in sorted(set(names) - set(valid), key=str):
        raise InputError(unknown(what, str(name), sorted(valid)))


def _preprocessing(processor: Any, arguments: Mapping[str, Any], tiling: bool | None) -> Json:
    """Returns the arguments that depart from the model's own preprocessing."""
    images = processor.image_processor
    valid = set(images.valid_kwargs.__annotations__) - {"return_tensors"}
    _refuse_unknown("preprocessing setting", arguments, valid)
    if arguments:
        images([Image.new("RGB", (64, 64))], **arguments)  # A bad value fails here, not in every call.
    if tiling is not False:
        return dict(arguments)
    switches = {key: value for key, value in NO_TILES.items() if key in valid}
    if not switches and any(hasattr(images, key) for key in ALWAYS_TILED):
        raise ValueError("its tiling cannot be turned off")
    return {**arguments, **switches}


def _generation(model_config: Any, fields: Mapping[str, Any]) -> Json:
    """Returns the model's own settings, made greedy unless the fields ask for sampling or beams."""
    valid = [
        key
        for key in vars(transformers.GenerationConfig())
        if not key.startswith(NOT_FIELDS)
        and not key.endswith(("bos_token_id", "eos_token_id", "pad_token_id"))
    ]
    _refuse_unknown("generation field", fields, valid)
    numbers = {key: _number(key, value) for key, value in fields.items() if key in FRACTIONS}
    generation = {
        **{key: value for key, value in model_config.to_diff_dict().items() if key in valid},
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
