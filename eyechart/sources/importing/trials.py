"""What one of vlm-perception's rows says: which model was asked, with which prompt, under which condition."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, NamedTuple

from eyechart.errors import InputError
from eyechart.protocols.base import Json
from eyechart.recording.models import full_name
from eyechart.registration.tables.grid import tidy

EARLY_BLUR_PX = 20  # the only blur there was before the column
_FLAGS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}


class Trial(NamedTuple):
    model: str
    prompt: str
    factors: Json
    row: Json


def read_trial(row: Json) -> Trial:
    """Raises ValueError for a cell that makes no sense."""
    on_top = flag(row.get("crisp_on_top"))
    if on_top is None:
        raise ValueError(f"crisp_on_top is '{text(row, 'crisp_on_top')[:40]}', and must be true or false")
    factors = {
        "blur_px": _blur(row),
        "crisp_on_top": on_top,
        **{key: _colour(row, key) for key in ("colour_crisp", "colour_blurred")},
        **({"crisp_side": side(row, "crisp_side")} if "crisp_side" in row else {}),
    }
    return Trial(_model(text(row, "model")), text(row, "prompt_id"), factors, row)


def text(row: Json, key: str) -> str:
    value = row.get(key)
    if not isinstance(value, (str, int, float)) or not tidy(str(value)):
        raise ValueError(f"it has no {key}")
    return tidy(str(value))


def side(row: Json, key: str) -> str:
    value = text(row, key).lower()
    if value not in ("left", "right"):
        raise ValueError(f"{key} is '{value[:40]}', and must be left or right")
    return value


def flag(value: Any) -> bool | None:
    return _FLAGS.get(str(value).strip().lower())


def _colour(row: Json, key: str) -> str:
    # A stray mark would otherwise make a condition of its own.
    value = text(row, key).lower()
    if not re.fullmatch(r"[a-z]{1,40}", value):
        raise ValueError(f"{key} is '{value[:40]}', and must be a colour in plain letters")
    return value


def _blur(row: Json) -> float:
    if "blur_px" not in row:
        return EARLY_BLUR_PX
    value = text(row, "blur_px")
    if not re.fullmatch(r"[0-9]{1,4}(?:[.,](?:[0-9]{1,2}|0+))?", value):
        raise ValueError(f"blur_px is '{value[:40]}', and must be a number of pixels")
    number = float(value.replace(",", "."))
    return int(number) if number.is_integer() else number


@lru_cache(maxsize=256)
def _model(name: str) -> str:
    try:
        return full_name(name)
    except InputError:  # the file names no provider, and none is made up
        return f"unknown:{name}"
