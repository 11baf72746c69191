"""Analyses one study: decides which figures are worked out, and which claims are tested, for each probe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import permutations
from typing import Any, NamedTuple

from eyechart.analysis.claims import Claim, against_chance, blind_claim, habit_claims, miscount_claim
from eyechart.analysis.contrasts import answer_claims, factor_claim, paired_claims, threshold_claims
from eyechart.analysis.findings import Findings, ScopedClaim, findings_of, hypotheses_of
from eyechart.analysis.frames import kind_of, missed_fields
from eyechart.analysis.results import Curve, Factorial, Group, curves
from eyechart.analysis.selection import CLOSED, MOST_LEVELS, Calls, Factor, factors_of, value_read
from eyechart.core.files import Json
from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.records import Case, Scored
from eyechart.summary.baselines import error_rate, lures_taken
from eyechart.summary.ranking import by_level
from eyechart.summary.score import Score
from eyechart.summary.tally import GroupKey
from eyechart.summary.wording import level_text, quoted
from eyechart.text import short_names

# These biases have an established name. A key is a design's `effect` and the level where a model does better.
_NAMED_BIASES: dict[tuple[str, object], str] = {
    ("crisp_on_top", True): "has a depth-order bias, and tends to put the crisp circle in front",
}


class Diagnosis(NamedTuple):
    groups: list[Group]
    factorials: list[Factorial]
    findings: Findings


def diagnose(score: Score) -> Diagnosis:
    by_role = Calls.of_study(score).split("role")
    blind, fitted = by_role["control"].groups() if "control" in by_role else {}, curves(score)
    planned = list(score.models)
    # A model's other answers have figures, and are in no finding.
    ranked = [name for name, model in score.planned.items() if model.answer == score.answer]
    groups, factorials, claims, directed = [], [], [], {}
    for probe, asked in by_role["asked"].split("probe").items():
        factors, sighted = factors_of(asked.cases), {}
        for key, calls in sorted(asked.groups().items(), key=lambda item: planned.index(item[0][0])):
            groups.append(group := _group(score, key, calls, blind.get(key), factors, fitted.get(key)))
            if key[0] in ranked:
                sighted[key] = calls
                claims += [ScopedClaim(c, *key) for c in _group_claims(group, calls, blind.get(key), factors)]
        if not sighted:
            continue
        whole = asked.split(asked["model"].isin(ranked))[True]
        ladders = fitted if by_level(score, probe) else None
        claims += _comparison_claims(probe, whole, sighted, ladders)
        if whole.source.design and whole.complete and ladders is None:
            from eyechart.analysis.factorial import factorial  # scipy.stats is slow to import

            factorials.append(factorial(score.name, whole.source, whole, factors))
            sole_model = next(iter(factorials[-1].models)) if len(factorials[-1].models) == 1 else None
            overall = _factorial_claims(factorials[-1], whole, factors, several=len(sighted) > 1)
            claims += [ScopedClaim(claim, sole_model, probe, None) for claim in overall]
        for place, hypothesis in hypotheses_of(score).items():
            if hypothesis.get("probe") == probe and hypothesis.get("direction"):
                directed[place] = list(_directed_claims(hypothesis, whole, factors, ladders))
    return Diagnosis(groups, factorials, findings_of(score, claims, directed))


def _group(
    score: Score,
    key: GroupKey,
    calls: Calls,
    control: Calls | None,
    factors: Mapping[str, Factor],
    curve: Curve | None,
) -> Group:
    if calls.adaptive:
        return Group(score.name, *key, calls, None, {}, curve, {}, {}, calls.source)
    levels = {name: factor.split(calls) for name, factor in factors.items()}
    misses = _taxonomy(calls), _confusion(calls)
    return Group(score.name, *key, calls, control, dict(levels), curve, *misses, calls.source)


def _group_claims(
    group: Group, calls: Calls, control: Calls | None, factors: Mapping[str, Factor]
) -> Iterator[Claim]:
    curve, source = group.curve, calls.source
    if control and control.complete and not calls.adaptive:
        yield blind_claim(control)
    if not calls.complete:
        return
    if curve and curve.fit.basis == "balanced" and curve.fit.difficulty in factors:
        yield from _rare_cliff(calls, factors[curve.fit.difficulty], curve)
    if calls.cases[0].derived:  # all else about degraded cases is tested on the clean ones
        if curve and curve.fit.difficulty in factors:
            yield factor_claim(calls, factors[curve.fit.difficulty], curve, main=True)
        return
    yield from habit_claims(calls, factors, source.difficulty)
    if not calls.adaptive:
        yield from answer_claims(calls)
    for name, factor in factors.items():
        swept = curve if curve and curve.fit.difficulty == name else None
        claim = factor_claim(calls, factor, swept, main=swept is not None)
        yield _as_bias(claim, factor) if name == source.design.get("effect") else claim
    if list(calls.kinds) == ["count"]:
        yield miscount_claim(calls)


def _rare_cliff(calls: Calls, difficulty: Factor, curve: Curve) -> Iterator[Claim]:
    """A model can lose the rare answers as it gets harder, while its accuracy on all cases stays level."""
    classes = curve.score.dominated[calls.source.name]
    commonest = next(iter(classes.names))
    rare = calls.per_row({case.id: not classes.is_commonest(case) for case in calls.cases})
    if part := calls.split(rare).get(True):
        claim = factor_claim(part, difficulty, curve, main=True)
        says = f"{claim.says}, on the cases whose answer is not {quoted(classes.names[commonest])}"
        yield claim._replace(says=says, factor=None)


def _comparison_claims(
    probe: str, whole: Calls, groups: Mapping[GroupKey, Calls], fitted: Mapping[GroupKey, Curve] | None
) -> Iterator[ScopedClaim]:
    """Yields the differences between models and prompts: in thresholds if `fitted`, and else in accuracy."""
    models = {model: calls for model, calls in whole.split("model").items() if calls.complete}
    names = short_names(model.name for model in whole.table.score.study.plan.models)
    if fitted is None:
        claims = paired_claims("model", {names[model]: calls for model, calls in models.items()})
        yield from (ScopedClaim(claim, None, probe, None) for claim in claims)
    else:
        for prompt in whole.split("prompt"):
            by_model = {names[m]: fitted[m, probe, prompt] for m in models if (m, probe, prompt) in fitted}
            yield from (ScopedClaim(c, None, probe, prompt) for c in threshold_claims("model", by_model))
    for model in models:
        keys = [key for key in groups if key[0] == model]
        if fitted is None:
            claims = paired_claims("prompt", {key[2]: groups[key] for key in keys})
        else:
            claims = threshold_claims("prompt", {key[2]: fitted[key] for key in keys if key in fitted})
        yield from (ScopedClaim(claim, model, probe, None) for claim in claims)


def _factorial_claims(
    design: Factorial, calls: Calls, factors: Mapping[str, Factor], *, several: bool
) -> Iterator[Claim]:
    """Yields what a factorial probe was designed to show, over all models and prompts."""
    if not design.effect:
        return
    effect = factors[design.effect]
    if several:
        claim = _as_bias(factor_claim(calls, effect), effect)
        yield claim._replace(says=f"{claim.says}; pooled odds ratio {design.effects[0].odds_text}")
    # The dose can help at one level as it harms at the other, and so cancel over both.
    if design.dose and design.dose in factors:
        for level, half in effect.split(calls).items():
            claim = factor_claim(half, factors[design.dose], main=True)
            says = f"with {design.effect} {level_text(level)}, {claim.says}"
            yield claim._replace(kind="dose", says=says, topic=None, detail=level)


def _as_bias(claim: Claim, effect: Factor) -> Claim:
    better_at_first = claim.detail == (effect.name, (0,), True)
    name = better_at_first and _NAMED_BIASES.get((effect.name, effect.levels[0]))
    return claim._replace(kind="bias", says=f"{name}: it {claim.says}" if name else claim.says, main=True)


def _taxonomy(calls: Calls) -> dict[str, int]:
    names: dict[tuple[str, str, str], str | None] = {}
    counts: Counter[str] = Counter()
    for scored in calls:
        key = scored.call.case.id, scored.outcome, repr(scored.read)
        if scored.outcome != "correct":
            counts[str(names.get(key) or names.setdefault(key, kind_of_miss(calls.rules, scored)))] += 1
    return dict(counts.most_common())


def kind_of_miss(rules: Json, scored: Scored) -> str | None:
    """Returns the one name of a miss: its outcome, else the lure that it took, else how it differs."""
    if scored.outcome != "wrong":
        return {"correct": None, "error": "no reply"}.get(scored.outcome, scored.outcome)
    if fields := missed_fields(scored):
        return f"the field {fields[0]}" if len(fields) == 1 else "several fields"
    return _name_of_miss(rules, scored.call.case, value_read(scored))


def _confusion(calls: Calls) -> dict[Any, dict[Any, int]]:
    """Returns an empty table unless the cases are of one kind, with few enough answers to tabulate."""
    kind, *others = calls.kinds
    if others or kind not in (*CLOSED, "count") or len(answers := set(calls["expected"])) > MOST_LEVELS:
        return {}
    table: dict[Any, dict[Any, int]] = {answer: {} for answer in sorted(answers)}
    for (answer, read), count in Counter(zip(calls["expected"], calls["read"])).items():
        table[answer][read] = count
    return table


def _name_of_miss(rules: Json, case: Case, read: Any) -> str:
    kind, target = kind_of(case), case.targets[0]
    if read is None:  # the source of an import marked it, and gave no value
        return "other wrong answer"
    if lures := lures_taken(rules, target, read):
        return lures[0]
    if kind == "count":
        error = read - target.answer
        if abs(error) == 1:
            return "off by one, under" if error < 0 else "off by one, over"
        return "under-count by 2 or more" if error < 0 else "over-count by 2 or more"
    if kind == "number":
        return "too low" if read < target.answer else "too high"
    if kind == "yes_no":
        return f"false {read}"
    if kind == "boxes" and len(read) != len(target.answer):
        return "too few boxes" if len(read) < len(target.answer) else "too many boxes"
    if kind in PLACE_KINDS:
        return "outside the region" if kind == "point" else "too little overlap"
    if kind == "text":
        return "a few characters wrong" if (error_rate(rules, target, read) or 0) <= 1 / 3 else "other text"
    return "another option" if kind in CLOSED else "other wrong answer"


def _directed_claims(
    hypothesis: Json, whole: Calls, factors: Mapping[str, Factor], ladders: Mapping[GroupKey, Curve] | None
) -> Iterator[ScopedClaim]:
    """Yields the tests of a hypothesis that states a direction, on one probe's calls.

    It says that accuracy is `higher` or `lower` at its `level` than at the factor's other levels. Without a
    level, it says so of a flag that is true, of a number as it rises, or of accuracy against `chance`. Each
    claim's `higher` says which way it came out. With `ladders`, models and prompts are compared by those.
    """
    probe, name, level = hypothesis["probe"], str(hypothesis.get("factor")), hypothesis.get("level")
    groups = {key: calls for key, calls in whole.groups().items() if calls.complete}
    if name in factors:
        factor = factors[name]
        place = _place(factor.levels, "true" if level is None else level)
        if place is not None or (level is None and factor.ordered):
            for (model, _, prompt), calls in groups.items():
                yield ScopedClaim(factor_claim(calls, factor, main=True, focus=place), model, probe, prompt)
    elif any(name in case.factors for case in whole.cases):
        return
    elif name == "chance":
        for (model, _, prompt), calls in groups.items():
            yield from (ScopedClaim(claim, model, probe, prompt) for claim in against_chance(calls))
    elif name in ("model", "prompt") and ladders is not None:
        yield from _against_other_thresholds({k: ladders[k] for k in groups if k in ladders}, name, level)
    elif name == "model" and whole.complete:
        yield from (ScopedClaim(claim, None, probe, None) for claim in _against_others(whole, name, level))
    elif name == "prompt":
        for model, calls in whole.split("model").items():
            if calls.complete:
                yield from (ScopedClaim(c, model, probe, None) for c in _against_others(calls, name, level))


def _against_other_thresholds(
    ladders: Mapping[GroupKey, Curve], role: str, level: object
) -> Iterator[ScopedClaim]:
    """Tests one model against each other one with the same prompt, or one prompt likewise."""
    varied, fixed = (0, 2) if role == "model" else (2, 0)
    names = list(dict.fromkeys(key[varied] for key in ladders))
    place, short = _place_of_name(names, role, level)
    for first, second in permutations(ladders, 2):
        if place is not None and first[varied] == names[place] and first[fixed] == second[fixed]:
            parts = {short[names.index(key[varied])]: ladders[key] for key in (first, second)}
            scope = (None, *first[1:]) if role == "model" else (*first[:2], None)
            for claim in threshold_claims(role, parts):
                yield ScopedClaim(claim._replace(higher=claim.detail == tuple(parts)), *scope)


def _place_of_name(names: list[str], role: str, level: object) -> tuple[int | None, list[str]]:
    """Returns the place of the model or prompt that `level` names, and the short names of all."""
    short = list(short_names(names).values()) if role == "model" else names
    place = _place([*names, *short, *(name.split(":", 1)[-1] for name in names)], level)
    return None if place is None else place % len(names), short


def _against_others(calls: Calls, role: str, level: object) -> Iterator[Claim]:
    """Tests one model or prompt against the mean of the others."""
    names = list(calls.split(role))
    place, short = _place_of_name(names, role, level)
    if place is None or len(names) < 2:
        return
    rest = short[1 - place] if len(names) == 2 else f"the other {role}s"
    sides = calls.split(calls[role].codes == calls[role].categories.tolist().index(names[place]))
    parts = {short[place]: sides[True], rest: sides[False]}
    for claim in paired_claims(role, parts):
        yield claim._replace(higher=claim.detail == tuple(parts))


def _place(levels: Iterable[object], level: object) -> int | None:
    """A level is typed as text, so `4`, `4.0`, `True` and `true` must each find theirs."""

    def folded(value: object) -> object:
        try:
            return float(level_text(value))
        except ValueError:
            return level_text(value).casefold()

    return next((place for place, known in enumerate(levels) if folded(known) == folded(level)), None)
