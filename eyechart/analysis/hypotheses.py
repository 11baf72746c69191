"""The tests of a hypothesis that states a direction.

It says that accuracy is `higher` or `lower` at its `level` than at the factor's other levels. Without a
level, it says so of a flag that is true, of a number as it rises, or of accuracy against `chance`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from eyechart.analysis.calls import Calls, Factor
from eyechart.analysis.claims import Claim, against_chance
from eyechart.analysis.contrasts import factor_claim, paired_claims
from eyechart.analysis.findings import Placed
from eyechart.analysis.wording import level_text
from eyechart.core.files import Json
from eyechart.text import short_names


def directed_claims(hypothesis: Json, whole: Calls, factors: Mapping[str, Factor]) -> Iterator[Placed]:
    """Of one probe's calls. Each claim's `higher` says which way it came out."""
    probe, name, level = hypothesis["probe"], str(hypothesis.get("factor")), hypothesis.get("level")
    groups = {key: calls for key, calls in whole.groups().items() if calls.complete}
    if name in factors:
        factor = factors[name]
        place = _place(factor.levels, "true" if level is None else level)
        if place is not None or (level is None and factor.ordered):
            for (model, _, prompt), calls in groups.items():
                yield Placed(factor_claim(calls, factor, main=True, focus=place), model, probe, prompt)
    elif whole.adaptive or any(name in case.factors for case in whole.cases):
        return
    elif name == "chance":
        for (model, _, prompt), calls in groups.items():
            yield from (Placed(claim, model, probe, prompt) for claim in against_chance(calls))
    elif name == "model" and whole.complete:
        yield from (Placed(claim, None, probe, None) for claim in _against_others(whole, name, level))
    elif name == "prompt":
        for model, calls in whole.split("model").items():
            if calls.complete:
                yield from (Placed(c, model, probe, None) for c in _against_others(calls, name, level))


def _against_others(calls: Calls, role: str, level: object) -> Iterator[Claim]:
    """One model or prompt against the mean of the others."""
    names = list(calls.split(role))
    short = list(short_names(names).values()) if role == "model" else names
    place = _place([*names, *short, *(name.split(":", 1)[-1] for name in names)], level)
    if place is None or len(names) < 2:
        return
    place %= len(names)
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

    return next((place for place, each in enumerate(levels) if folded(each) == folded(level)), None)
