"""YAML in which the schema, not the spelling, gives a value its type.

`no` and `007` stay as typed where text is wanted. Where the schema leaves a value free, it is typed as JSON
would be. No tag is ever acted on. A mistake is reported with its line and its key.
"""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

import yaml

from eyechart.errors import InputError
from eyechart.protocols.base import Json
from eyechart.registration.reading import as_utf8, read_bytes
from eyechart.registration.yaml_mistakes import Keys, schema_problems, syntax_problem
from eyechart.text import counted

MOST_MEGABYTES = 1
MOST_VALUES = 100_000  # once aliases are expanded
DEEPEST = 40

_NULLS = ("", "~", "null", "Null", "NULL")
_FLAGS = {"true": True, "false": False}
_WORDY_FLAGS = {**_FLAGS, "yes": True, "on": True, "no": False, "off": False}
_NUMBER = r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?"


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
        raise InputError(f"{path} {syntax_problem(error, text)}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"{path}: nested too deeply") from None
    problems = [f"{path} {problem}" for problem in schema_problems(value, schema, builder.lines)]
    if len(problems) > 1:
        raise InputError(f"{path} has {counted(len(problems), 'mistake')}", problems)
    if problems:
        raise InputError(problems[0])
    return value


class _Builder:
    def __init__(self, schema: Json) -> None:
        self.lines: dict[Keys, int] = {(): 1}
        self._definitions = schema["$defs"]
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
            child_schema = schema.get("properties", {}).get(key, {})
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
