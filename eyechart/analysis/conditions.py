"""What differed between the two sides of a comparison, other than the replies."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from eyechart.evidence.calls import Call
from eyechart.evidence.encoding import digest
from eyechart.scoring.tally import Score, Tally


class Change(NamedTuple):
    what: str
    a: str | None  # None if this side has no such setting
    b: str | None


def changes(
    a: tuple[Score, Tally], b: tuple[Score, Tally], key: Callable[[Call], Hashable]
) -> Iterator[Change]:
    first, second = _conditions(*a), _conditions(*b)
    for what in {**first, **second}:
        if first.get(what) != second.get(what):
            yield Change(what, first.get(what), second.get(what))
    others = {key(call): call.case for call in b[1].calls}
    for field in ("kind", "options", "tolerance"):
        pairs = {call.case["id"]: (call.case.get(field), others[key(call)].get(field)) for call in a[1].calls}
        if unlike := [pair for pair in pairs.values() if pair[0] != pair[1]]:
            yield Change(f"{field} of {len(unlike):,} of the cases, such as", *map(_text, unlike[0]))


def _conditions(score: Score, tally: Tally) -> dict[str, str]:
    study = score.study
    values: dict[str, set[str]] = {}
    kinds = {case["kind"] for case in tally.cases}
    run = study.manifest.get("run")
    facts: list[tuple[str, Any]] = [("run", run.get("sittings") if isinstance(run, dict) else None)]
    facts += [(f"reading rules for {kind}", _rules_digest(tally, kind)) for kind in sorted(kinds)]
    for arm in {call.arm[:3]: call.arm for call in tally.calls}.values():
        probe = study.registration.header["probes"][arm.probe]
        facts += [("model", arm.model), ("protocol", arm.protocol.name), ("settings", arm.settings)]
        facts += [("served model", served) for served in study.usage[arm.model].served]
        facts += [("prompt", probe["prompts"][arm.prompt]), ("reps", arm.reps), ("code", probe.get("code"))]
    for name, fact in facts:
        for what, value in _flat(name, fact):
            values.setdefault(what, set()).add(_text(value))
    values.pop("run.started_at", None)  # no two runs share it
    return {what: " | ".join(sorted(texts)) for what, texts in values.items()}


def _rules_digest(tally: Tally, kind: str) -> str:
    """Of all the rules but those of the other kinds."""
    return digest({**tally.rules, "kinds": tally.rules["kinds"].get(kind)})[:12]


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(f"{name}.{key}", inner)
    elif isinstance(value, list) and all(isinstance(inner, dict) for inner in value):
        for inner in value:
            yield from _flat(name, inner)
    elif value is not None:
        yield name, value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
