"""Compares two models, prompts or runs on the same cases, and adaptive sources by their thresholds."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from eyechart.analysis.frames import TEXT, data_frame, missed_fields
from eyechart.analysis.pairing import Change, Key, changes, condition_key, disagreements, pairing
from eyechart.analysis.results import ALPHA, MANY_UNREAD, Curve, WithCaveats, curves, unread_share
from eyechart.core.files import Json
from eyechart.core.records import Scored
from eyechart.errors import InputError, require_extra
from eyechart.summary.gates import Check, Gate
from eyechart.summary.markup import html_list, html_table, html_text
from eyechart.summary.measure import pooled
from eyechart.summary.ranking import Entry, entries
from eyechart.summary.results import call_row, study_row
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally, group_key
from eyechart.summary.thresholds import ladder_identity, threshold_text
from eyechart.summary.wording import (
    could_reverse,
    estimate_text,
    expected,
    files_of,
    label_columns,
    p_equals,
    p_text,
    points,
    reply_text,
    value_text,
    whole_name,
)
from eyechart.text import TextTable, counted, percent, printable, source_text, unknown

if TYPE_CHECKING:
    from pandas import DataFrame

    from eyechart.analysis.inference import Difference, ThresholdDifference
    from eyechart.analysis.regression import Held

DEFAULT_MARGIN = 0.05
MOST_LISTED = 20  # of the calls that differ
_FIGURES = (
    "cases",
    "accuracy_a",
    "accuracy_b",
    "difference",
    "interval",
    "p",
    "a_better",
    "b_better",
    "reversible",
    "balanced",
)
_RANGES = ("accuracy_range_a", "accuracy_range_b")
_STANDINGS = {"A": "behind", "B": "ahead", None: "not told apart"}
_CallPair = tuple[Scored, Scored]


class Side(NamedTuple):
    """Stands for a study, or for its calls to one model or with one prompt."""

    score: Score
    model: str | None = None
    prompt: str | None = None

    def has(self, model: str, prompt: str) -> bool:
        return self.model in (None, model) and self.prompt in (None, prompt)

    @property
    def entries(self) -> list[Entry]:
        return list(entries(self.score, lambda key: self.has(key[0], key[2])))


class Paired(NamedTuple):
    """Holds the paired calls of one probe, or of all."""

    probe: str | None
    a: Tally
    b: Tally
    difference: Difference | None  # None if a call has no reply
    adjusted_p: float | None = None  # across the probes


class PairedThresholds(NamedTuple):
    """Holds the two sides' thresholds on an adaptive source or a degradation."""

    a: Curve
    b: Curve
    difference: ThresholdDifference | None  # None if a side has no threshold
    adjusted_p: float  # across the thresholds

    @property
    def better(self) -> str | None:
        if self.difference is None or self.adjusted_p > ALPHA:
            return None
        return "A" if self.difference.share > 0 else "B"


@dataclass(frozen=True, repr=False)
class Comparison(WithCaveats):
    """`difference`, `interval` and `p` are of A's accuracy less B's.

    They are None if a call has no reply, or if every source is adaptive.
    """

    scores: tuple[Score, ...]  # each study once
    a: Side
    b: Side
    overall: Paired | None  # None if only thresholds can be compared
    probes: tuple[Paired, ...]
    unpaired: tuple[int, int]  # the calls of each side that the other has no match for
    disagreements: tuple[tuple[Scored, Scored], ...]  # those with different outcomes first
    changes: tuple[Change, ...]
    thresholds: tuple[PairedThresholds, ...]
    margin: float | None  # that of `fail_if_worse`
    checks: tuple[Held, ...]

    @cached_property
    def gate(self) -> Gate:
        """Returns the gate, which is true if B has held up against A, and shows the calls that broke."""
        if self.margin is None:
            raise InputError("a comparison has a gate only if it is given fail_if_worse")
        return Gate([Check(held.model, held.result, held.text, self._listing(held)) for held in self.checks])

    @cached_property
    def passed(self) -> bool | None:
        """Returns whether the gate passes, or None if no margin was given."""
        return None if self.margin is None else self.gate.logged()

    @property
    def caveats(self) -> list[str]:
        """Returns the studies' caveats, and one for the ladders that are left out of the comparison."""
        paired = {side.fit.source for pair in self.thresholds for side in pair[:2]}
        left_out = sorted({name for score in self.scores for name in score.adaptive} - paired)
        listed = ", ".join(map(source_text, left_out))
        unlike = f"not compared, since only one side has them in that version, with those options: {listed}"
        return [*super().caveats, *[unlike] * bool(left_out)]

    @property
    def broke(self) -> list[_CallPair]:
        """Returns the calls that are correct on side A and not on side B."""
        pairs = (pair for held in self.checks for pair in held.broke) if self.checks else self.disagreements
        return [(a, b) for a, b in pairs if a.outcome == "correct" != b.outcome]

    def _listing(self, held: Held) -> str:
        return str(_differing_calls("", held.broke, self)) if held.broke and held.result != "passed" else ""

    @property
    def difference(self) -> float | None:
        return gap.difference if (gap := self.overall and self.overall.difference) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return gap.interval if (gap := self.overall and self.overall.difference) else None

    @property
    def p(self) -> float | None:
        return gap.p if (gap := self.overall and self.overall.difference) else None

    def by_probe(self) -> DataFrame:
        """Returns a row for each probe, with the keys of `probes` in `compare --json`."""
        types = {"probe": TEXT} | dict.fromkeys((*_FIGURES, *_RANGES, "adjusted_p"), "float64")
        types |= dict.fromkeys(("cases", "a_better", "b_better"), "Int64")
        types |= dict.fromkeys(("interval", *_RANGES), "object") | dict.fromkeys(
            ("reversible", "balanced"), "boolean"
        )
        return data_frame(types, [list(_probe_json(part).values()) for part in self.probes], self.scores)

    @property
    def sides(self) -> tuple[str, str]:
        """Returns what A and B are, in words."""
        a, b = (self.overall.a, self.overall.b) if self.overall else (_calls(self.a), _calls(self.b))
        return _side_text(self.a, a, self.unpaired[0]), _side_text(self.b, b, self.unpaired[1])

    @property
    def verdict(self) -> str:
        sentences = [_verdict_text(self.overall)] if self.overall else []
        if sentences and len(self.a.entries) + len(self.b.entries) > 2:
            sentences.insert(0, "On average over the models and prompts of each side:")
        if self.thresholds:
            a, b = (sum(pair.better == side for pair in self.thresholds) for side in "AB")
            sentences.append(
                f"Of {counted(len(self.thresholds), 'threshold')}, A is shown better in {a} and B in {b}."
            )
        return " ".join(sentences)

    @property
    def gate_texts(self) -> list[str]:
        """Returns the result, and a paragraph for each check. A single check joins the result's."""
        texts = ["PASSED." if self.gate else "FAILED.", *(check.text for check in self.checks)]
        return [" ".join(texts)] if len(self.checks) == 1 else texts

    def sections(self) -> Iterator[TextTable | str]:
        """Yields the tables. A sentence stands for one that would be empty."""
        if len(self.probes) > 1:
            yield _probe_table(self.probes)
        if self.thresholds:
            yield _threshold_table(self.thresholds)
        rows = tuple((what, printable(a or "-", 64), printable(b or "-", 64)) for what, a, b in self.changes)
        same = "Nothing differed in settings, revision or rules."
        yield TextTable("What differed", ("", "A", "B"), rows, 3) if rows else same
        if self.checks:
            title = f"Calls that broke: {len(self.broke):,}"
            if self.broke:
                yield _differing_calls(title, self.broke, self)
            elif self.gate and self.overall:
                yield "No call broke."
            yield from self.gate_texts
        elif self.disagreements:
            outcomes = sum(a.outcome != b.outcome for a, b in self.disagreements)
            others = len(self.disagreements) - outcomes
            title = f"Calls that differ: {outcomes:,} in outcome, {others:,} only in what was read"
            yield _differing_calls(title, self.disagreements, self)
        elif self.overall:
            yield "No call differs."

    def __repr__(self) -> str:
        lines = [f"A: {self.sides[0]}", f"B: {self.sides[1]}", self.verdict]
        if self.checks:
            lines += ["PASSED." if self.gate else "FAILED.", *repr(self.gate).splitlines()]
        return "\n".join(map(printable, [*lines, *(f"note: {note}" for note in self.caveats)]))

    def _repr_html_(self) -> str:
        sides = html_list("Comparison", [f"{letter}: {side}" for letter, side in zip("AB", self.sides)])
        parts = (
            html_table(part) if isinstance(part, TextTable) else html_text("p", part)
            for part in self.sections()
        )
        return sides + html_text("p", self.verdict) + html_list("Caveats", self.caveats) + "".join(parts)


def compare(
    scores: Sequence[Score],
    models: Sequence[str] = (),
    prompts: Sequence[str] = (),
    fail_if_worse: float | bool | None = None,
) -> Comparison:
    """Compares one or two studies. Two models or two prompts go to a side each, and a single one to both."""
    margin = _margin_of(fail_if_worse)
    for score in scores:
        score.refuse_judgment()
    a, b = sides_of(scores, models, prompts)
    require_extra("report", "scipy")
    from eyechart.analysis.inference import holm
    from eyechart.analysis.regression import hold

    adaptive = a.score.adaptive | b.score.adaptive
    offered = [_calls(side).only(lambda call: call.case.source not in adaptive) for side in (a, b)]
    key = pairing((a.score, offered[0]), (b.score, offered[1]))
    shared = {key(call) for call, _, _ in offered[0]} & {key(call) for call, _, _ in offered[1]}
    thresholds = _paired_thresholds(a, b, adaptive)
    if not shared and not thresholds and adaptive:
        raise InputError(
            "the two sides have no finished ladder in common, and no other case; "
            "ladders are alike only if their probes, versions and options are"
        )
    if not shared and not thresholds:
        raise InputError("the two sides have no case in common: none has the same image, question and answer")
    first, second = (tally.only(lambda call: key(call) in shared) for tally in offered)
    probe_of = {key(call): call.case.source for call, _, _ in first}
    by_probe_a, by_probe_b = (tally.by(lambda call: probe_of[key(call)]) for tally in (first, second))
    probes = [_paired(probe, a.score, tally, by_probe_b[probe], key) for probe, tally in by_probe_a.items()]
    adjusted = holm([part.difference.p if part.difference else 1.0 for part in probes])
    olds, news = (tally.by(lambda call: call.model).values() for tally in (first, second))
    differing = (pair for old, new in product(olds, news) for pair in disagreements(old, new, key))
    checks: Iterable[Held] = ()
    if margin is not None:
        checks = hold(a.entries, b.entries, lambda call: key(call)[0], margin)
    compared = (first, second) if shared else (_calls(a), _calls(b))
    return Comparison(
        tuple(dict.fromkeys((a.score, b.score))),
        a,
        b,
        _paired(None, a.score, first, second, key) if shared else None,
        tuple(part._replace(adjusted_p=p if part.difference else None) for part, p in zip(probes, adjusted)),
        (offered[0].planned - first.planned, offered[1].planned - second.planned),
        tuple(sorted(differing, key=lambda pair: pair[0].outcome == pair[1].outcome)),
        tuple(changes((a.score, compared[0]), (b.score, compared[1]), key)),
        thresholds,
        margin,
        tuple(checks),
    )


def comparison_json(result: Comparison) -> Json:
    """Returns the object that `compare --json` prints."""
    sides = {
        letter: {**study_row(side.score), "model": side.model, "prompt": side.prompt, "unpaired": unpaired}
        for letter, side, unpaired in zip("ab", (result.a, result.b), result.unpaired)
    }
    return {
        **sides,
        "complete": result.complete,
        **_paired_json(result.overall),
        "probes": list(map(_probe_json, result.probes)),
        "changes": [change._asdict() for change in result.changes],
        "calls": _calls_json(result.disagreements),
        "thresholds": list(map(_thresholds_json, result.thresholds)),
        "gate": _gate_json(result) if result.checks else None,
    }


def _calls_json(pairs: Sequence[_CallPair]) -> list[Json]:
    return [{"a": call_row(a), "b": call_row(b)} for a, b in pairs]


def _gate_json(result: Comparison) -> Json:
    models = [
        {
            "model": check.model,
            "result": check.result,
            "text": check.text,
            "needs": check.needs,
            **_figures(check.gap),
        }
        for check in result.checks
    ]
    broke = _calls_json(result.broke)
    return {"margin": result.margin, "passed": result.gate.passed, "models": models, "broke": broke}


def _thresholds_json(paired: PairedThresholds) -> Json:
    keys = ("model", "prompt", "threshold", "interval", "calls", "beyond", "verdict")
    a, b = ({key: getattr(side.fit, key) for key in keys} for side in paired[:2])
    gap, fit = paired.difference, paired.a.fit
    return {
        "probe": fit.probe,
        "difficulty": fit.difficulty,
        "a": a,
        "b": b,
        "p": gap and gap.p,
        "adjusted_p": gap and paired.adjusted_p,
        "better": paired.better,
        "reversible": gap and bool(gap.warning),
    }


def _figures(gap: Difference | None) -> Json:
    return {name: getattr(gap, name, None) for name in _FIGURES}


def _paired_json(paired: Paired | None) -> Json:
    ranges = (paired.a.accuracy_range, paired.b.accuracy_range) if paired else (None, None)
    return {**_figures(paired.difference if paired else None), **dict(zip(_RANGES, ranges))}


def _probe_json(paired: Paired) -> Json:
    return {"probe": paired.probe, **_paired_json(paired), "adjusted_p": paired.adjusted_p}


def _margin_of(fail_if_worse: object) -> float | None:
    """Returns the margin, where True stands for the default."""
    if fail_if_worse is None or isinstance(fail_if_worse, bool):
        return DEFAULT_MARGIN if fail_if_worse else None
    if not isinstance(fail_if_worse, (int, float)) or not 0 <= fail_if_worse < 1:
        raise InputError(
            "the margin of --fail-if-worse is a share from 0 to under 1, such as 0.05 for 5 points"
        )
    return float(fail_if_worse)


def sides_of(scores: Sequence[Score], models: Sequence[str], prompts: Sequence[str]) -> tuple[Side, Side]:
    if max(map(len, (scores, models, prompts))) > 2:
        raise InputError("a comparison has two sides: give at most two studies, two models and two prompts")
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
    """Returns the side with the model's whole name, which may have been given without provider or owner."""
    models = list(dict.fromkeys(model for model, _, _ in side.score.groups))
    model = side.model
    try:
        model = None if model is None else whole_name(model, models)
    except InputError as error:
        raise InputError(f"{side.score.name}: {error.message}") from None
    prompts = dict.fromkeys(prompt for name, _, prompt in side.score.groups if model in (None, name))
    if side.prompt is not None and side.prompt not in prompts:
        raise InputError(f"{side.score.name}: {unknown('prompt', side.prompt, prompts)}")
    return side._replace(model=model)


def _calls(side: Side) -> Tally:
    return side.score.headline.only(lambda call: side.has(call.model, call.prompt))


def _paired_thresholds(a: Side, b: Side, adaptive: Set[str]) -> tuple[PairedThresholds, ...]:
    from eyechart.analysis.inference import holm, threshold_difference

    def ladders(side: Side) -> Iterator[tuple[Hashable, Curve]]:
        if adaptive or side.score.copies:
            for (model, source, prompt), curve in curves(side.score).items():
                if side.has(model, prompt) and (source in adaptive or curve.fit.probe != source):
                    yield (ladder_identity(curve.source), condition(curve.calls.scored[0].call)), curve

    condition = condition_key(_calls(a), _calls(b))
    pairs = [
        (curve_a, curve_b)
        for (key_a, curve_a), (key_b, curve_b) in product(ladders(a), ladders(b))
        if key_a == key_b
    ]
    gaps = [threshold_difference(*pair) for pair in pairs]
    adjusted = holm([gap.p if gap else 1.0 for gap in gaps])
    return tuple(PairedThresholds(*pair, gap, p) for pair, gap, p in zip(pairs, gaps, adjusted))


def _paired(probe: str | None, score: Score, a: Tally, b: Tally, key: Key) -> Paired:
    from eyechart.analysis.inference import balanced_difference

    return Paired(probe, a, b, balanced_difference(score, a, b, key) if a.complete and b.complete else None)


def _side_text(side: Side, paired: Tally, unpaired: int) -> str:
    models = " and ".join(dict.fromkeys(call.model for call, _, _ in paired))
    text = f"{side.score.name}, {models}"
    if side.prompt:
        text += f", prompt {side.prompt}"
    if unpaired:
        text += f" ({counted(unpaired, 'call')} with no match left out)"
    if (unread := unread_share(paired)) > MANY_UNREAD:
        text += f"; {unread:.0%} of its replies could not be read, and count as misses"
    return text


def _verdict_text(part: Paired) -> str:
    gap = part.difference
    if gap is None:
        return (
            "Incomplete: some calls have no score, so there is no test. "
            f"A is right in {estimate_text(pooled(part.a))} and B in {estimate_text(pooled(part.b))}."
        )
    better = "A is better" if gap.difference > 0 else "B is better"
    if gap.p > ALPHA:
        better = "No difference was shown"
    low, high = map(points, gap.interval)
    return (
        f"{better}{' in balanced accuracy' * gap.balanced}. On {counted(gap.cases, 'paired case')}, "
        f"A is right in {percent(gap.accuracy_a)} and B in {percent(gap.accuracy_b)}: A less B is "
        f"{points(gap.difference)} points (95% interval {low} to {high}; paired {p_equals(gap.p)})"
        f"{_unread_warning(gap)}. A does better on {gap.a_better:,} and B on {gap.b_better:,}."
    )


def _unread_warning(gap: Difference) -> str:
    return could_reverse(abs(gap.difference), gap.unread, "B's" if gap.difference > 0 else "A's")


def _probe_table(probes: Sequence[Paired]) -> TextTable:
    header = ("Probe", "A", "B", "A less B", "95% interval", "A better", "B better", "p", "Holm p")
    notes = (
        f"{source_text(str(part.probe))}:{_unread_warning(gap)[1:]}."
        for part in probes
        if (gap := part.difference) and gap.reversible
    )
    return TextTable("By probe", header, tuple(map(_probe_row, probes)), note=" ".join(notes))


def _threshold_table(pairs: Sequence[PairedThresholds]) -> TextTable:
    fits = [pair.b.fit for pair in pairs]
    columns = {
        "Ladder": [source_text(fit.source) for fit in fits],
        **label_columns([(fit.model, fit.source, fit.prompt) for fit in fits]),
        "Difficulty": [pair.a.fit.axis for pair in pairs],
        "A": [threshold_text(pair.a.fit) for pair in pairs],
        "B": [threshold_text(fit) for fit in fits],
        "B is": [_STANDINGS[pair.better] for pair in pairs],
        "Holm p": [p_text(pair.adjusted_p) if pair.difference else "-" for pair in pairs],
    }
    notes = (
        f"{source_text(pair.a.fit.source)}:{gap.warning[1:]}."
        for pair in pairs
        if (gap := pair.difference) and gap.warning
    )
    return TextTable.of_columns("Thresholds, with 95% intervals", columns, len(columns) - 1, " ".join(notes))


def _probe_row(part: Paired) -> tuple[str, ...]:
    gap = part.difference
    if gap is None or part.adjusted_p is None:
        return (
            source_text(str(part.probe)),
            estimate_text(pooled(part.a)),
            estimate_text(pooled(part.b)),
            *["-"] * 6,
        )
    return (
        source_text(str(part.probe)),
        percent(gap.accuracy_a),
        percent(gap.accuracy_b),
        points(gap.difference),
        " to ".join(map(points, gap.interval)),
        f"{gap.a_better:,}",
        f"{gap.b_better:,}",
        p_text(gap.p),
        p_text(part.adjusted_p),
    )


def _differing_calls(title: str, pairs: Sequence[_CallPair], result: Comparison) -> TextTable:
    def outcome_text(scored: Scored) -> str:
        case, target = scored.call.case, scored.call.case.targets[0]
        read = reply_text(scored.call, 28) if scored.read is None else value_text(scored.read, target, case)
        if target.field:
            read = ", ".join(missed_fields(scored)) if scored.outcome == "wrong" else ""
        return f"{scored.outcome}: {printable(read, 28)}" if read else scored.outcome

    listed = pairs[:MOST_LISTED]
    calls, paired = [b.call for _, b in listed], [call for part in result.probes for call, _, _ in part.b]
    columns = {"Case": [call.case.id for call in calls]}
    files = [files_of(b.call.case) or files_of(a.call.case) or "" for a, b in listed]
    if any(file not in call.case.id for file, call in zip(files, calls)):
        columns["File"] = files
    columns |= label_columns(list(map(group_key, calls)), map(group_key, paired))
    columns["Expected"] = [printable(expected(call.case, pixels=True), 28) for call in calls]
    columns["A"], columns["B"] = ([outcome_text(pair[side]) for pair in listed] for side in (0, 1))
    note = f"These are the first {MOST_LISTED}; compare --json lists all." if len(listed) < len(pairs) else ""
    return TextTable.of_columns(title, columns, len(columns), note)
