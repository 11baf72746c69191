"""One study's analysis: which figures are worked out, and which claims are tested, for each probe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from eyechart.analysis.acuity import acuity
from eyechart.analysis.calls import CLOSED, MOST_LEVELS, Calls, Factor, factors_of
from eyechart.analysis.claims import (
    Claim,
    blind_claim,
    factor_claim,
    habit_claims,
    miscount_claim,
    paired_claims,
)
from eyechart.analysis.findings import Findings, Placed, findings_of, observations
from eyechart.analysis.results import Acuity, Factorial, Group
from eyechart.analysis.table import kind_of
from eyechart.analysis.wording import level_text, short_names
from eyechart.core.files import Json
from eyechart.core.records import Case
from eyechart.summary.baselines import error_rate, lures_taken
from eyechart.summary.score import Score

# Biases with an established name, by a design's `effect` and the level at which the model does better.
_NAMED_BIASES: dict[tuple[str, object], str] = {
    ("crisp_on_top", True): "has a depth-order bias, and tends to put the crisp circle in front",
}


class Diagnosis(NamedTuple):
    groups: list[Group]
    factorials: list[Factorial]
    findings: Findings
    observations: list[str]


def diagnose(score: Score) -> Diagnosis:
    parts = Calls.of(score.everything).split("is_control")
    sighted, blind = parts[False].groups(), parts[True].groups() if True in parts else {}
    names = short_names(model for model, _, _ in sighted)
    groups, factorials, claims = [], [], []
    for probe, whole in parts[False].split("probe").items():
        source, factors = score.study.registration.sources[probe], factors_of(whole.cases)
        models, keys = whole.split("model"), [key for key in sighted if key[1] == probe]
        for model, _, prompt in keys:
            calls, control = sighted[model, probe, prompt], blind.get((model, probe, prompt))
            levels = {name: factor.split(calls) for name, factor in factors.items()}
            fitted = acuity(calls, source.difficulty or "", source.harder)
            errors = _taxonomy(calls), _confusion(calls)
            groups.append(
                Group(score.name, model, probe, prompt, calls, control, dict(levels), fitted, *errors)
            )
            own = [blind_claim(control)] if control and control.complete else []
            own += (
                _group_claims(calls, factors, fitted, source.design.get("effect")) if calls.complete else ()
            )
            claims += [Placed(claim, model, probe, prompt) for claim in own]
        complete = [model for model, part in models.items() if part.complete]
        named = {names[model]: models[model] for model in complete}
        between = paired_claims("model", named, lambda call: (call.case.id, call.prompt))
        claims += [Placed(claim, None, probe, None) for claim in between]
        for model in complete:
            prompts = {key[2]: sighted[key] for key in keys if key[0] == model}
            between = paired_claims("prompt", prompts, lambda call: call.case.id)
            claims += [Placed(claim, model, probe, None) for claim in between]
        if source.design and whole.complete:
            from eyechart.analysis.factorial import factorial  # scipy.stats is slow to import

            factorials.append(factorial(score.name, source, whole, factors))
            only = next(iter(models)) if len(models) == 1 else None
            overall = _overall(factorials[-1], whole, factors, several=len(keys) > 1)
            claims += [Placed(claim, only, probe, None) for claim in overall]
    return Diagnosis(groups, factorials, findings_of(score, claims), list(observations(groups)))


def _group_claims(
    calls: Calls, factors: Mapping[str, Factor], fitted: Acuity | None, effect: str | None
) -> Iterator[Claim]:
    yield from habit_claims(calls, factors)
    for name, factor in factors.items():
        swept = fitted if fitted and fitted.factor == name else None
        claim = factor_claim(calls, factor, swept, main=swept is not None)
        yield _as_bias(claim, factor) if name == effect else claim
    if list(calls.kinds) == ["count"]:
        yield miscount_claim(calls)


def _overall(
    design: Factorial, calls: Calls, factors: Mapping[str, Factor], *, several: bool
) -> Iterator[Claim]:
    """What a factorial probe was designed to show, over all models and prompts."""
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
    named = better_at_first and _NAMED_BIASES.get((effect.name, effect.levels[0]))
    return claim._replace(kind="bias", says=f"{named}: it {claim.says}" if named else claim.says, main=True)


def _taxonomy(calls: Calls) -> dict[str, int]:
    """Each miss is counted once: by its outcome, else by the lure that it took, else by how it differs."""
    names: dict[tuple[str, str], str] = {}
    counts: Counter[str] = Counter()
    for (call, outcome, _), read in zip(calls, calls["read"]):
        if outcome == "wrong":
            key = call.case.id, repr(read)
            counts[names.get(key) or names.setdefault(key, _name_of_miss(calls.rules, call.case, read))] += 1
        elif outcome != "correct":
            counts["no reply" if outcome == "error" else outcome] += 1
    return dict(counts.most_common())


def _confusion(calls: Calls) -> dict[Any, dict[Any, int]]:
    """Empty unless the cases are of one kind, with few enough expected answers to tabulate."""
    kind, *others = calls.kinds
    if others or kind not in (*CLOSED, "count") or len(answers := set(calls["expected"])) > MOST_LEVELS:
        return {}
    table: dict[Any, dict[Any, int]] = {answer: {} for answer in sorted(answers)}
    for (answer, read), count in Counter(zip(calls["expected"], calls["read"])).items():
        table[answer][read] = count
    return table


def _name_of_miss(rules: Json, case: Case, read: Any) -> str:
    kind, target = kind_of(case), case.targets[0]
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
    if kind == "text":
        return "a few characters wrong" if (error_rate(rules, target, read) or 0) <= 1 / 3 else "other text"
    return "another option" if kind in CLOSED else "other wrong answer"
