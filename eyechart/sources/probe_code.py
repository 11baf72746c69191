"""What is registered of a probe that scores in Python: enough for a reader to make the same scorer.

Every tally, even the first, comes from a new object made of the class and its options. So whatever else
`score` could depend on is refused here, before any call is paid for.
"""

from __future__ import annotations

import ast
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from eyechart.errors import InputError
from eyechart.evidence.encoding import decode, encode, sha256
from eyechart.probes.base import Probe
from eyechart.probes.registry import make_probe
from eyechart.protocols.base import Json


def registered_code(probe: Probe) -> Json:
    """The probe's `code` entry: {class, file, sha256}, and `options` if it was given any."""
    made_by = type(probe)
    try:
        path = Path(inspect.getfile(made_by))
        source = path.read_bytes()
    except (OSError, TypeError):
        raise _refusal(probe, "its class must be in a .py file") from None
    if made_by.__qualname__ != made_by.__name__:
        raise _refusal(probe, "its class must be at the top level of its file")
    if any(isinstance(node, ast.ImportFrom) and node.level for node in ast.walk(ast.parse(source))):
        raise _refusal(probe, "its file must run by itself, with no relative import")
    code: Json = {"class": made_by.__name__, "file": path.name, "sha256": sha256(source)}
    if options := _options(probe):
        code["options"] = options
    return code


def require_unchanged(probe: Probe) -> None:
    """Refuse a probe that holds data which a reader's copy would lack. Call it after `generate` has run."""
    copy = make_probe(type(probe), _options(probe))
    for name, value in vars(probe).items():
        if hasattr(Probe, name):  # such as `prompts`, which are registered in their own right
            continue
        if _as_json(value) != _as_json(getattr(copy, name, None)):
            raise _refusal(probe, f"'{name}' must be set in __init__ alone, or else be kept in the samples")


def _options(probe: Probe) -> Json:
    positional, named = probe.made_with
    parameters = list(inspect.signature(type(probe).__init__).parameters.values())[1:]
    names = [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]
    if len(positional) > len(names):
        raise _refusal(probe, "each argument of its __init__ must have a name")
    options = {}
    for name, value in {**dict(zip(names, positional)), **named}.items():
        written = _as_json(value)
        if written is None or (isinstance(value, Mapping) and not all(isinstance(key, str) for key in value)):
            raise _refusal(probe, f"its option '{name}' must be something that JSON can hold")
        options[name] = decode(written)
    return options


def _as_json(value: Any) -> bytes | None:
    try:
        return encode(list(value) if isinstance(value, range) else value)
    except (TypeError, ValueError):
        return None


def _refusal(probe: Probe, need: str) -> InputError:
    return InputError(f"probe {probe.name} scores in Python, so {need}, for readers to get the same tally")
