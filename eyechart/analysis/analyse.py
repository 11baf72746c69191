"""From scores to a diagnosis. Each study is analysed, and corrected, by itself."""

from __future__ import annotations

from collections.abc import Sequence

from eyechart.analysis.results import Analysis, Group
from eyechart.errors import require_extra
from eyechart.scoring.tally import Score


def analyse(scores: Sequence[Score]) -> Analysis:
    require_extra("report", "scipy", "statsmodels")
    from eyechart.analysis.acuity import acuity
    from eyechart.analysis.factorial import factorial
    from eyechart.analysis.factors import factors_of
    from eyechart.analysis.taxonomy import confusion, taxonomy

    groups, factorials = [], []
    for score in scores:
        name = score.study.name
        for probe, whole in score.headline.by(lambda call: call.arm.probe).items():
            entry = score.study.registration.header["probes"][probe]
            factors = factors_of(whole.cases)
            if "design" in entry and whole.complete:
                factorials.append(factorial(name, probe, entry["design"], whole, factors))
            for key, tally in score.groups.items():
                if key[1] == probe:
                    split = {factor.name: factor.split(tally) for factor in factors.values()}
                    fitted = acuity(tally, entry.get("difficulty", ""), entry.get("harder", "higher"))
                    groups.append(
                        Group(
                            name,
                            *key,
                            tally,
                            score.controls.get(key),
                            split,
                            fitted,
                            taxonomy(tally),
                            confusion(tally),
                        )
                    )
    return Analysis(tuple(scores), (), (), tuple(groups), tuple(factorials), 0)
