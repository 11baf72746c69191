"""One study's analysis: which figures are worked out, and which claims are tested, for each probe."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from eyechart.analysis.acuity import acuity
from eyechart.analysis.claims import Claim, Placed
from eyechart.analysis.effects import factor_claim, miscount_claim, paired_claims
from eyechart.analysis.factorial import factorial
from eyechart.analysis.factors import Factor, factors_of
from eyechart.analysis.findings import Findings, findings_of
from eyechart.analysis.habits import blind_claim, habit_claims
from eyechart.analysis.results import Factorial, Group
from eyechart.analysis.taxonomy import confusion, taxonomy
from eyechart.analysis.wording import level_text, odds_text, short_names
from eyechart.protocols.base import Json
from eyechart.scoring.tally import Score, Tally

_BETTER_WITH_CRISP_ON_TOP = ("crisp_on_top", (0,), True)  # the detail of a factor's claim


class Diagnosis(NamedTuple):
    groups: list[Group]
    factorials: list[Factorial]
    findings: Findings


def diagnose(score: Score) -> Diagnosis:
    study = score.study
    names = short_names(model for model, _, _ in score.groups)
    groups, factorials, claims = [], [], []
    for probe, whole in score.headline.by(lambda call: call.arm.probe).items():
        entry = study.registration.header["probes"][probe]
        factors = factors_of(whole.cases)
        own = [_group(score, key, entry, factors) for key in score.groups if key[1] == probe]
        groups += own
        claims += [
            Placed(claim, group.model, probe, group.prompt)
            for group in own
            for claim in _group_claims(group, factors, entry.get("design", {}).get("effect"))
        ]
        claims += _between(probe, whole, names)
        if "design" in entry and whole.complete:
            factorials.append(factorial(study.name, probe, entry["design"], whole, factors))
            claims += _overall(factorials[-1], factors, own)
    return Diagnosis(groups, factorials, findings_of(score, claims))


def _group(score: Score, key: tuple[str, str, str], entry: Json, factors: Mapping[str, Factor]) -> Group:
    tally = score.groups[key]
    return Group(
        score.study.name,
        *key,
        tally,
        score.controls.get(key),
        {name: factor.split(tally) for name, factor in factors.items()},
        acuity(tally, entry.get("difficulty", ""), entry.get("harder", "higher")),
        taxonomy(tally),
        confusion(tally),
    )


def _group_claims(group: Group, factors: Mapping[str, Factor], effect: str | None) -> Iterator[Claim]:
    tally, fitted = group.tally, group.acuity
    if group.control and group.control.complete:
        yield blind_claim(group.control)
    if not tally.complete:
        return
    yield from habit_claims(tally, factors)
    for name, factor in factors.items():
        swept = fitted if fitted and fitted.factor == name else None
        claim = factor_claim(tally, factor, swept, main=swept is not None)
        yield _as_bias(claim) if name == effect else claim
    if all(case["kind"] == "count" for case in tally.cases):
        yield miscount_claim(tally)


def _between(probe: str, whole: Tally, names: Mapping[str, str]) -> Iterator[Placed]:
    models = {model: part for model, part in whole.by(lambda call: call.arm.model).items() if part.complete}
    named = {names[model]: part for model, part in models.items()}
    for claim in paired_claims("model", named, lambda call: (call.case["id"], call.arm.prompt)):
        yield Placed(claim, None, probe, None)
    for model, part in models.items():
        prompts = part.by(lambda call: call.arm.prompt)
        for claim in paired_claims("prompt", prompts, lambda call: call.case["id"]):
            yield Placed(claim, model, probe, None)


def _overall(design: Factorial, factors: Mapping[str, Factor], groups: Sequence[Group]) -> Iterator[Placed]:
    """What a factorial probe was designed to show, over all models and prompts."""
    if not design.effect:
        return
    effect = design.effects[0]
    model = next(iter(design.models)) if len(design.models) == 1 else None
    if len(groups) > 1:
        claim = _as_bias(factor_claim(design.tally, factors[design.effect]))
        says = f"{claim.says}; pooled odds ratio {odds_text(effect)}"
        yield Placed(claim._replace(says=says), model, design.probe, None)
    # The dose can help at one level as it harms at the other, and so cancel over both.
    for level, half in effect.levels.items():
        if design.dose and design.dose in factors:
            claim = factor_claim(half, factors[design.dose], main=True)
            says = f"with {design.effect} {level_text(level)}, {claim.says}"
            claim = claim._replace(kind="dose", says=says, topic=None, detail=level)
            yield Placed(claim, model, design.probe, None)


def _as_bias(claim: Claim) -> Claim:
    says = claim.says
    if claim.detail == _BETTER_WITH_CRISP_ON_TOP:
        says = f"has a depth-order bias, and tends to put the crisp circle in front: it {says}"
    return claim._replace(kind="bias", says=says, main=True)
