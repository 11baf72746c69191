"""Two models, prompts or runs on the same cases. Cases are paired by what they ask, never by their ids."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from eyechart.analysis.results import ALPHA, MANY_UNREAD, unread_share
from eyechart.analysis.table import TEXT, data_frame, kind_of, refuse_judgments
from eyechart.analysis.wording import (
    Table,
    accuracy_text,
    all_notes,
    expected,
    html_list,
    html_table,
    html_text,
    p_equals,
    p_text,
    points,
    short_names,
)
from eyechart.core.files import Json, digest
from eyechart.core.records import Call, Case, Part, Prompt, Scored
from eyechart.errors import InputError, require_extra
from eyechart.summary.export import call_json, study_json
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.text import counted, percent, printable, unknown

if TYPE_CHECKING:
    from pandas import DataFrame

    from eyechart.analysis.inference import Difference

MOST_LISTED = 20  # of the calls that differ
_Key = Callable[[Call], Hashable]
# What can differ between two cases that are paired.
_CASE_FACTS: dict[str, Callable[[Case], object]] = {
    "kind": kind_of,
    "options": lambda case: case.targets[0].options or None,
    "tolerance": lambda case: case.targets[0].tolerance,
    "system prompt": lambda case: case.system,
}


class Side(NamedTuple):
    """A study, or its calls to one model or with one prompt."""

    score: Score
    model: str | None = None
    prompt: str | None = None


class Paired(NamedTuple):
    """The paired calls of one probe, or of all."""

    probe: str | None
    a: Tally
    b: Tally
    difference: Difference | None  # None if a call has no reply
    adjusted_p: float | None = None  # across the probes


class Change(NamedTuple):
    what: str
    a: str | None  # None if this side has no such setting
    b: str | None


@dataclass(frozen=True, repr=False)
class Comparison:
    """`difference`, `interval` and `p` are of A's accuracy less B's. They are None if a call has no reply."""

    a: Side
    b: Side
    overall: Paired
    probes: tuple[Paired, ...]
    unpaired: tuple[int, int]  # the calls of each side that the other has no match for
    disagreements: tuple[tuple[Scored, Scored], ...]  # those with different outcomes first
    changes: tuple[Change, ...]

    @property
    def scores(self) -> list[Score]:
        return list(dict.fromkeys((self.a.score, self.b.score)))

    @property
    def complete(self) -> bool:
        return all(score.complete for score in self.scores)

    @property
    def caveats(self) -> list[str]:
        return all_notes(self.scores)

    @property
    def difference(self) -> float | None:
        return gap.difference if (gap := self.overall.difference) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return gap.interval if (gap := self.overall.difference) else None

    @property
    def p(self) -> float | None:
        return gap.p if (gap := self.overall.difference) else None

    def by_probe(self) -> DataFrame:
        """A row for each probe, with the keys of `probes` in `compare --json`."""
        records = list(map(_probe_json, self.probes))
        types = dict.fromkeys(records[0], "float64") | dict.fromkeys(
            ("cases", "a_better", "b_better"), "Int64"
        )
        types |= dict.fromkeys(("interval", "accuracy_range_a", "accuracy_range_b"), "object")
        return data_frame(types | {"probe": TEXT}, [list(each.values()) for each in records], self.scores)

    @property
    def sides(self) -> tuple[str, str]:
        """What A and B are, in words."""
        overall = self.overall
        return _side(self.a, overall.a, self.unpaired[0]), _side(self.b, overall.b, self.unpaired[1])

    @property
    def verdict(self) -> str:
        return _verdict(self.overall)

    def sections(self) -> Iterator[Table | str]:
        """The tables. A sentence stands for one that would be empty."""
        if len(self.probes) > 1:
            header = ("Probe", "A", "B", "A less B", "95% interval", "A better", "B better", "p", "Holm p")
            yield Table("By probe", header, tuple(map(_row, self.probes)))
        rows = tuple((what, printable(a or "-", 64), printable(b or "-", 64)) for what, a, b in self.changes)
        same = "Nothing differed in settings, revision or rules."
        yield Table("What differed", ("", "A", "B"), rows, 3) if rows else same
        yield _differing_calls(self) if self.disagreements else "No call differs."

    def __repr__(self) -> str:
        lines = [f"A: {self.sides[0]}", f"B: {self.sides[1]}", self.verdict]
        return "\n".join(map(printable, [*lines, *(f"note: {note}" for note in self.caveats)]))

    def _repr_html_(self) -> str:
        sides = html_list("Comparison", [f"{letter}: {side}" for letter, side in zip("AB", self.sides)])
        parts = (
            html_table(each) if isinstance(each, Table) else html_text("p", each) for each in self.sections()
        )
        return sides + html_text("p", self.verdict) + html_list("Caveats", self.caveats) + "".join(parts)


def compare(scores: Sequence[Score], models: Sequence[str] = (), prompts: Sequence[str] = ()) -> Comparison:
    """Of one or two studies. Two models or two prompts go to a side each, and a single one goes to both."""
    a, b = _sides(scores, *([given] if isinstance(given, str) else given for given in (models, prompts)))
    require_extra("report", "scipy")
    from eyechart.analysis.inference import holm

    offered = _calls(a), _calls(b)
    key = _pairing(*offered)
    shared = {key(each.call) for each in offered[0]} & {key(each.call) for each in offered[1]}
    if not shared:
        raise InputError(
            "the two sides have no case in common: the same image, question and answer, "
            "with the same model and prompt where a side has several; choose with --model or --prompt"
        )
    first, second = (tally.by(lambda call: key(call) in shared)[True] for tally in offered)
    probe_of = {key(call): call.case.source for call, _, _ in first}
    ours, others = (tally.by(lambda call: probe_of[key(call)]) for tally in (first, second))
    probes = [_paired(probe, tally, others[probe], key) for probe, tally in ours.items()]
    adjusted = holm([part.difference.p if part.difference else 1.0 for part in probes])
    return Comparison(
        a,
        b,
        _paired(None, first, second, key),
        tuple(part._replace(adjusted_p=p if part.difference else None) for part, p in zip(probes, adjusted)),
        (offered[0].planned - first.planned, offered[1].planned - second.planned),
        tuple(
            sorted(_disagreements(first, second, key), key=lambda pair: pair[0].outcome == pair[1].outcome)
        ),
        tuple(_changes((a.score, first), (b.score, second), key)),
    )


def comparison_json(result: Comparison) -> Json:
    """What `compare --json` prints."""
    sides = {
        letter: {**study_json(side.score), "model": side.model, "prompt": side.prompt, "unpaired": unpaired}
        for letter, side, unpaired in zip("ab", (result.a, result.b), result.unpaired)
    }
    return {
        **sides,
        "complete": result.complete,
        **_paired_json(result.overall),
        "probes": list(map(_probe_json, result.probes)),
        "changes": [change._asdict() for change in result.changes],
        "calls": [{"a": call_json(a), "b": call_json(b)} for a, b in result.disagreements],
    }


def _paired_json(paired: Paired) -> Json:
    names = ("cases", "accuracy_a", "accuracy_b", "difference", "interval", "p", "a_better", "b_better")
    figures = {name: getattr(paired.difference, name, None) for name in names}
    return {
        **figures,
        "accuracy_range_a": paired.a.accuracy_range,
        "accuracy_range_b": paired.b.accuracy_range,
    }


def _probe_json(paired: Paired) -> Json:
    return {"probe": paired.probe, **_paired_json(paired), "adjusted_p": paired.adjusted_p}


def _sides(scores: Sequence[Score], models: Sequence[str], prompts: Sequence[str]) -> tuple[Side, Side]:
    if not scores or max(map(len, (scores, models, prompts))) > 2:
        raise InputError("a comparison has two sides: give at most two studies, two models and two prompts")
    refuse_judgments(scores)
    if len(scores) == 1 and len(models) < 2 and len(prompts) < 2:
        recorded = list(dict.fromkeys(model for model, _, _ in scores[0].groups))
        if models or len(recorded) != 2:
            raise InputError(
                "name a second study, or give --model or --prompt twice; "
                f"{scores[0].name} has {', '.join(recorded)}"
            )
        models = recorded
    a, b = (
        Side(scores[end], models[end] if models else None, prompts[end] if prompts else None)
        for end in (0, -1)
    )
    return _resolved(a), _resolved(b)


def _resolved(side: Side) -> Side:
    """With the model's whole name, which may have been given without its provider or owner."""
    models = list(dict.fromkeys(model for model, _, _ in side.score.groups))
    model = side.model
    if model is not None and model not in models:
        fitting = [name for name in models if name.endswith((f":{model}", f"/{model}"))]
        if len(fitting) != 1:
            raise InputError(f"{side.score.name}: {unknown('model', model, fitting or models)}")
        model = fitting[0]
    prompts = dict.fromkeys(prompt for name, _, prompt in side.score.groups if model in (None, name))
    if side.prompt is not None and side.prompt not in prompts:
        raise InputError(f"{side.score.name}: {unknown('prompt', side.prompt, prompts)}")
    return side._replace(model=model)


def _calls(side: Side) -> Tally:
    return side.score.headline.by(
        lambda call: side.model in (None, call.model) and side.prompt in (None, call.prompt)
    )[True]


def _pairing(a: Tally, b: Tally) -> _Key:
    """A side with several models is paired model for model, and likewise with prompts."""
    by_model = any(len({call.model for call, _, _ in tally}) > 1 for tally in (a, b))
    by_prompt = any(
        len(asked := {(call.case.source, call.prompt) for call, _, _ in tally})
        > len({probe for probe, _ in asked})
        for tally in (a, b)
    )
    numbers: dict[str, int] = {}
    # By the case's identity, since one id can name different cases in the two studies.
    content = {id(case): numbers.setdefault(_content(case), len(numbers)) for case in (*a.cases, *b.cases)}
    return lambda call: (content[id(call.case)], by_model and call.model, by_prompt and call.prompt)


def _content(case: Case) -> str:
    # An import has no images, and its factors say what was shown.
    factors = None if case.images else dict(case.factors)
    expected = [target.checks or target.answer for target in case.targets]
    return json.dumps([_named(case.parts), factors, expected], sort_keys=True)


def _named(parts: Sequence[Part]) -> list[object]:
    return [part if isinstance(part, str) else {"image": part.name} for part in parts]


def _paired(probe: str | None, a: Tally, b: Tally, key: _Key) -> Paired:
    from eyechart.analysis.inference import by_case, difference

    return Paired(
        probe, a, b, difference(by_case(a, key), by_case(b, key)) if a.complete and b.complete else None
    )


def _disagreements(a: Tally, b: Tally, key: _Key) -> Iterator[tuple[Scored, Scored]]:
    """Calls that were read differently. The nth call on a case is held against the other side's nth."""
    waiting: dict[Hashable, list[Scored]] = {}
    for each in reversed(b.scored):
        waiting.setdefault(key(each.call), []).append(each)
    for each in a:
        if others := waiting[key(each.call)]:
            other = others.pop()
            if (each.outcome, each.read) != (other.outcome, other.read):
                yield each, other


def _changes(a: tuple[Score, Tally], b: tuple[Score, Tally], key: _Key) -> Iterator[Change]:
    """What differed between the sides, other than the replies."""
    first, second = _conditions(*a), _conditions(*b)
    for what in {**first, **second}:
        if first.get(what) != second.get(what):
            yield Change(what, first.get(what), second.get(what))
    others = {key(call): call.case for call, _, _ in b[1]}
    pairs = {call.case.id: (call.case, others[key(call)]) for call, _, _ in a[1]}.values()
    for name, fact in _CASE_FACTS.items():
        if unlike := [(fact(ours), fact(other)) for ours, other in pairs if fact(ours) != fact(other)]:
            yield Change(f"{name} of {len(unlike):,} of the cases, such as", *map(_text, unlike[0]))


def _conditions(score: Score, tally: Tally) -> dict[str, str]:
    facts: list[tuple[str, Any]] = [("run", score.study.contents.run.get("starts"))]
    for kind in sorted({target.kind for case in tally.cases for target in case.targets}):
        own = {**tally.rules, "kinds": tally.rules["kinds"].get(kind)}  # without those of the other kinds
        facts.append((f"reading rules for {kind}", digest(own)[:12]))
    for arm in {(call.model, call.case.source, call.prompt): call.arm for call, _, _ in tally}.values():
        model, code = arm.model, score.study.registration.sources[arm.source].code
        facts += [("model", model.name), ("protocol", model.protocol.name), ("settings", model.settings)]
        facts += [("served model", served) for served in score.models[model.name].usage.served]
        facts += [("prompt", _prompt_facts(arm.prompt)), ("reps", arm.reps), ("code", dict(code))]
    values: dict[str, set[str]] = {}
    for name, fact in facts:
        for what, value in _flat(name, fact):
            values.setdefault(what, set()).add(_text(value))
    values.pop("run.started_at", None)  # no two runs share it
    return {what: " | ".join(sorted(texts)) for what, texts in values.items()}


def _prompt_facts(prompt: Prompt) -> Json:
    examples = digest([[_named(example.parts), example.answer] for example in prompt.examples])
    return {
        "template": prompt.template,
        "reasoning": prompt.reasoning,
        "system": prompt.system,
        "examples": f"{len(prompt.examples)} ({examples[:12]})" if prompt.examples else None,
        "schema": prompt.schema and _text(prompt.schema),
    }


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


def _side(side: Side, paired: Tally, unpaired: int) -> str:
    models = " and ".join(dict.fromkeys(call.model for call, _, _ in paired))
    text = f"{side.score.name}, {models}"
    if side.prompt:
        text += f", prompt {side.prompt}"
    if unpaired:
        text += f" ({counted(unpaired, 'call')} with no match left out)"
    if (unread := unread_share(paired)) > MANY_UNREAD:
        text += f"; {unread:.0%} of its replies could not be read, and count as misses"
    return text


def _verdict(part: Paired) -> str:
    gap = part.difference
    if gap is None:
        return (
            "Incomplete: some calls have no reply, so there is no test. "
            f"A is right in {accuracy_text(part.a)} and B in {accuracy_text(part.b)}."
        )
    better = "A is better" if gap.difference > 0 else "B is better"
    if gap.p > ALPHA:
        better = "No difference was shown"
    low, high = map(points, gap.interval)
    return (
        f"{better}. On {counted(gap.cases, 'paired case')}, A is right in {percent(gap.accuracy_a)} and B in "
        f"{percent(gap.accuracy_b)}: {points(gap.difference)} points (95% interval {low} to {high}; paired "
        f"{p_equals(gap.p)}). A does better on {gap.a_better:,} and B on {gap.b_better:,}."
    )


def _row(part: Paired) -> tuple[str, ...]:
    gap = part.difference
    if gap is None or part.adjusted_p is None:
        return str(part.probe), accuracy_text(part.a), accuracy_text(part.b), *["-"] * 6
    return (
        str(part.probe),
        percent(gap.accuracy_a),
        percent(gap.accuracy_b),
        points(gap.difference),
        " to ".join(map(points, gap.interval)),
        f"{gap.a_better:,}",
        f"{gap.b_better:,}",
        p_text(gap.p),
        p_text(part.adjusted_p),
    )


def _differing_calls(result: Comparison) -> Table:
    def said(each: Scored) -> str:
        read = " ".join((each.call.reply or "")[:200].split()) if each.read is None else str(each.read)
        return f"{each.outcome}: {printable(read, 24)}" if read else each.outcome

    names = short_names(call.model for call, _, _ in result.overall.a)
    listed = result.disagreements[:MOST_LISTED]
    calls = [a.call for a, _ in listed]
    columns = {"Case": [call.case.id for call in calls]}
    if len(names) > 1:
        columns["Model"] = [names[call.model] for call in calls]
    if len({call.prompt for call, _, _ in result.overall.a}) > 1:
        columns["Prompt"] = [call.prompt for call in calls]
    columns["Expected"] = [printable(expected(call.case), 24) for call in calls]
    columns["A"], columns["B"] = ([said(pair[side]) for pair in listed] for side in (0, 1))
    outcomes = sum(a.outcome != b.outcome for a, b in result.disagreements)
    others = len(result.disagreements) - outcomes
    title = f"Calls that differ: {outcomes:,} in outcome, {others:,} only in what was read"
    cut = len(listed) < len(result.disagreements)
    note = f"These are the first {MOST_LISTED}; --json lists all." if cut else ""
    return Table(title, tuple(columns), tuple(zip(*columns.values())), len(columns), note)
