"""Finds what OpenAI and Anthropic refuse in a reply's JSON Schema, by their guides to structured outputs.

Only what a guide says is refused is listed, since a wrong entry here would leave its user no way round.
"""

from __future__ import annotations

from collections.abc import Iterator

from eyechart.core.files import Json
from eyechart.core.protocols import objects
from eyechart.text import printable

_REFUSED = {
    "openai": ("allOf", "oneOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas"),
    "anthropic": (
        *("oneOf", "not", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
        *("minLength", "maxLength", "maxItems", "uniqueItems", "contains"),
    ),
}


def schema_objection(provider: str, schema: Json) -> str | None:
    """Returns why the provider would refuse every call with this schema, or None."""
    problems = dict.fromkeys(_problems(provider, schema)) if provider in _REFUSED else {}
    return printable(f"its provider refuses the schema: {'; '.join(problems)}", 600) if problems else None


def _problems(provider: str, schema: Json) -> Iterator[str]:
    parts = dict(_parts(schema, "#"))
    if provider == "openai" and "anyOf" in schema:
        yield "take anyOf out of #"
    for place, part in parts.items():
        refused = [key for key in _REFUSED[provider] if key in part]
        refused += ["minItems"] * (provider == "anthropic" and part.get("minItems", 0) not in (0, 1))
        if refused:
            yield f"take {', '.join(refused)} out of {place}"
        is_object = "properties" in part or "object" in str(part.get("type"))
        if is_object and part.get("additionalProperties") is not False:
            yield f"give {place} `additionalProperties: false`"
        properties, required = part.get("properties"), part.get("required")
        if provider == "openai" and isinstance(properties, dict):
            required_names = required if isinstance(required, list) else []
            if optional := [name for name in properties if name not in required_names]:
                yield f"list {', '.join(optional)} under `required` in {place}"
    if provider == "anthropic" and _is_recursive(parts):
        yield "it may not refer to itself"


def _parts(schema: Json, place: str) -> Iterator[tuple[str, Json]]:
    """Yields the schema and each one within it, with its JSON pointer."""
    yield place, schema
    for key, value in schema.items():
        if key in ("properties", "$defs", "definitions") and isinstance(value, dict):
            inner = {f"{key}/{name}": part for name, part in value.items()}
        elif key in ("anyOf", "allOf", "oneOf", "prefixItems"):
            inner = {f"{key}/{index}": part for index, part in enumerate(objects(value))}
        else:
            inner = {key: value} if key == "items" else {}
        for step, part in inner.items():
            yield from _parts(part, f"{place}/{step}") if isinstance(part, dict) else ()


def _is_recursive(parts: dict[str, Json]) -> bool:
    """References whose target holds no other are struck off in turn. Any that stay lead to a circle."""
    left = {place: str(part["$ref"]) for place, part in parts.items() if "$ref" in part}
    while ends := [
        place for place, target in left.items() if not any(f"{ref}/".startswith(f"{target}/") for ref in left)
    ]:
        left = {place: target for place, target in left.items() if place not in ends}
    return bool(left)
