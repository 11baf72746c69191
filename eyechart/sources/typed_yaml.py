"""YAML in which the schema, not the spelling, gives a value its type.

`no` and `007` stay as typed where text is wanted. Where the schema leaves a value free, it is typed as JSON
would be. No tag is ever acted on. A mistake is reported with its line and its key.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError

from eyechart.core.files import Json
from eyechart.errors import InputError
from eyechart.sources.user_files import as_utf8, read_bytes
from eyechart.text import counted, unknown

Keys = tuple["str | int", ...]  # the way to a value, from the top of the file

MOST_MEGABYTES = 1
MOST_VALUES = 100_000  # once aliases are expanded
DEEPEST = 40

_NULLS = ("", "~", "null", "Null", "NULL")
_FLAGS = {"true": True, "false": False}
_WORDY_FLAGS = {**_FLAGS, "yes": True, "on": True, "no": False, "off": False}
_NUMBER = r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?"
_WANTED = {
    "object": "lines of 'key: value'",
    "array": "a list",
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
}


def load_yaml(path: Path, schema: Json) -> Any:
    try:
        text = as_utf8(read_bytes(path, MOST_MEGABYTES))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    builder = _Builder(schema)
    try:
        node = yaml.compose(text, yaml.BaseLoader)
        if node is None:
            raise InputError(f"{path}: the file is empty")
        value = builder.build(node, schema, ())
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{path} {_syntax_problem(error, text)}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    mistakes = schema_mistakes(value, schema)
    in_order = sorted(mistakes, key=builder.lines.__getitem__)
    problems = [f"{path} line {builder.lines[keys]}: {mistakes[keys]}" for keys in in_order]
    if len(problems) > 1:
        raise InputError(f"{path} has {counted(len(problems), 'mistake')}", problems)
    if problems:
        raise InputError(problems[0])
    return value


class _Builder:
    def __init__(self, schema: Json) -> None:
        self.lines: dict[Keys, int] = {(): 1}
        self._definitions = schema.get("$defs", {})
        self._values = 0

    def build(self, node: yaml.Node, schema: Json, keys: Keys) -> Any:
        self._visit(node, len(keys))
        self.lines.setdefault(keys, node.start_mark.line + 1)
        if "$ref" in schema:
            schema = self._definitions[schema["$ref"].rpartition("/")[2]]
        if isinstance(node, yaml.SequenceNode) or schema.get("type") == "array":
            items = node.value if isinstance(node, yaml.SequenceNode) else [node]
            return [self.build(item, schema.get("items", {}), (*keys, at)) for at, item in enumerate(items)]
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node, schema.get("type"))
        built = {}
        for key, (key_node, child) in self._entries(node, len(keys)).items():
            self.lines[(*keys, key)] = key_node.start_mark.line + 1
            child_schema = schema.get("properties", {}).get(key) or schema.get("additionalProperties") or {}
            if not (child_schema and _is_null(child)):  # a known key with nothing after it is not set
                built[key] = self.build(child, child_schema, (*keys, key))
        return built

    def _entries(self, node: yaml.Node, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        if not isinstance(node, yaml.MappingNode):
            raise _at(node, "<< takes a mapping")
        for key, child in node.value:
            self._visit(key, depth)
            if not isinstance(key, yaml.ScalarNode):
                raise _at(key, "a key must be plain text")
            if key.value in own:
                raise _at(
                    key, f"duplicate key '{key.value}', first on line {own[key.value][0].start_mark.line + 1}"
                )
            own[key.value] = key, child
        if "<<" in own:
            merged = own.pop("<<")[1]
            for parent in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
                self._visit(parent, depth)
                own = {**self._entries(parent, depth + 1), **own}
        return own

    def _visit(self, node: yaml.Node, depth: int) -> None:
        # Long text counts for more, or a few aliases of it could stand for gigabytes.
        self._values += 1 + (len(node.value) // 100 if isinstance(node, yaml.ScalarNode) else 0)
        if self._values > MOST_VALUES:
            raise _at(
                node, f"with its aliases expanded, the file is past the limit of {MOST_VALUES:,} values"
            )
        if depth > DEEPEST:
            raise _at(node, f"nested past the limit of {DEEPEST} levels")


def _at(node: yaml.Node, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in _NULLS


def _scalar(node: yaml.ScalarNode, wanted: object) -> Any:
    text: str = node.value
    if wanted == "boolean":
        return _WORDY_FLAGS.get(text.lower(), text)
    if wanted in ("integer", "number"):
        return _number(text, whole=wanted == "integer")
    if wanted or node.style:
        return text
    if _is_null(node):
        return None
    if text.lower() in _FLAGS:
        return _FLAGS[text.lower()]
    return text if re.match(r"[-+]?0[0-9]", text) else _number(text, whole=False)


def _number(text: str, whole: bool) -> float | str:
    if re.fullmatch(r"[-+]?[0-9]{1,30}", text):
        return int(text)
    if not re.fullmatch(_NUMBER, text) or not math.isfinite(number := float(text)):
        return text
    if not whole:
        return number
    return int(number) if re.fullmatch(r"[0-9]+(?:\.0|[eE][0-9])", text) else text  # 1.000 may be a thousand


def schema_mistakes(value: object, schema: Json) -> dict[Keys, str]:
    """One for each key, in words that say how to mend it."""
    errors = Draft202012Validator(schema).iter_errors(value)
    return {keys: _spelled(keys) + mistake for error in errors for keys, mistake in _explain(error)}


def _syntax_problem(error: yaml.MarkedYAMLError, text: str) -> str:
    mark = error.problem_mark or error.context_mark
    number = mark.line if mark else 0
    line = "".join(text.split("\n")[number : number + 1])
    hint = ""
    if "\t" in line:
        hint = "; use spaces, not tabs"
    elif "\xa0" in "".join(text.split("\n")[: number + 1]):
        hint = "; the file holds no-break spaces, as text from a web page does: type plain ones"
    elif line.startswith("```"):
        hint = "; remove the ``` lines, which belong to the page that it was copied from"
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
