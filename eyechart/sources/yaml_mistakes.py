"""What PyYAML and jsonschema find wrong with a hand-typed file, in words that say how to mend it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError

from eyechart.protocols.base import Json
from eyechart.text import unknown

Keys = tuple["str | int", ...]  # the way to a value, from the top of the file

_WANTED = {
    "object": "lines of 'key: value'",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}


def schema_problems(value: object, schema: Json, lines: Mapping[Keys, int]) -> list[str]:
    """One for each key, in the order of the file."""
    errors = Draft202012Validator(schema).iter_errors(value)
    found = dict(mistake for error in errors for mistake in _explain(error))
    in_order = sorted(found, key=lambda keys: lines[keys])
    return [f"line {lines[keys]}: {_spelled(keys)}{found[keys]}" for keys in in_order]


def syntax_problem(error: yaml.MarkedYAMLError, text: str) -> str:
    mark = error.problem_mark or error.context_mark
    number = mark.line if mark else 0
    line = "".join(text.split("\n")[number : number + 1])
    hint = ""
    if "\t" in line:
        hint = "; use spaces, not tabs"
    elif "\xa0" in "".join(text.split("\n")[: number + 1]):
        hint = "; the file holds no-break spaces, as text from a web page does: type plain ones"
    elif "another document" in str(error.problem):
        return f"line {number + 1}: a second document starts here; remove the ---"
    elif re.search(r": +\{question\}", line):
        hint = "; put quotes around a template that starts with {question}"
    elif "mapping values are not allowed" in str(error.problem):
        hint = "; check the indentation, and put quotes around text that holds ': '"
    elif "escape" in str(error.problem):
        hint = "; put text that holds a backslash in single quotes"
    return f"line {number + 1}: {error.problem}{hint}"


def _explain(error: ValidationError) -> Iterator[tuple[Keys, str]]:
    keys = tuple(error.absolute_path)
    value: Any = error.instance
    schema: Any = error.schema
    rule: Any = error.validator_value
    if error.validator == "additionalProperties":
        for key in value.keys() - schema["properties"].keys():
            yield (*keys, key), unknown("key", key, schema["properties"])
    elif error.validator == "required":
        if not value.keys() - schema["properties"].keys():  # or else it is there, misspelt
            yield keys, f"lacks {' and '.join(key for key in rule if key not in value)}"
    elif error.validator == "enum":
        yield keys, unknown("value", str(value), rule)
    elif error.validator == "pattern":  # without the value, which may be a secret
        yield keys, f"must be {schema['description']}"
    elif error.validator == "type":
        wanted = " or ".join(_WANTED[name] for name in ([rule] if isinstance(rule, str) else rule))
        found = {"dict": _WANTED["object"], "list": "a list"}.get(type(value).__name__, f"{value!r:.60}")
        yield keys, f"must be {wanted}, not {found}"
    else:
        yield keys, error.message[-200:]


def _spelled(keys: Keys) -> str:
    """As in `models[1].name: `."""
    path = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in keys)
    return f"{path.removeprefix('.')}: " if keys else ""
