"""Seeded simulations of eyechart's statistics. It prints the figures in docs/spec/statistics.md.

    python benchmarks/calibration.py [coverage] [thresholds] [differences] [gaps] [false] [power]
                                     [balanced] [advice] [reach]

The models are stand-ins, and their studies exist only in memory. The tests run small versions of each.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import chain, product, takewhile
from random import Random
from typing import Any

import numpy as np
from scipy.special import expit

from eyechart.analysis.compare import DEFAULT_MARGIN, compare
from eyechart.analysis.diagnosis import diagnose
from eyechart.analysis.inference import difference, threshold_difference
from eyechart.analysis.regression import needed
from eyechart.analysis.results import ALPHA, Finding, curves
from eyechart.core import records
from eyechart.core.files import Json
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Arm, Call, Case, Ladder, Mark, Prompt, Registration, Scored, Source, Target
from eyechart.core.verify import Contents, Study
from eyechart.probes.registry import BUILT_IN, load_probe
from eyechart.rules import released_rules
from eyechart.store.writing import plan_of
from eyechart.summary.baselines import matches, mean_chance
from eyechart.summary.classes import classes_by_source
from eyechart.summary.intervals import interval
from eyechart.summary.measure import weighted
from eyechart.summary.reach import lead
from eyechart.summary.results import Results
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.text import percent, table

Model = Callable[[Random, Case], Any]  # what it is read as answering to a case
RULES = released_rules()
SHARES = (0.005, 0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.98, 0.995)
# The sizes that a cluster can have, and the correlation of its calls.
CLUSTERINGS = {
    "single calls": ((1,), 0.0),
    "pairs, correlation 0.5": ((2,), 0.5),
    "3 repeats, identical": ((3,), 1.0),
    "5 repeats, correlation 0.3": ((5,), 0.3),
    "pairs x 5 repeats, correlation 0.7": ((10,), 0.7),
    "1 to 20 calls an image, correlation 0.5": ((1, 1, 2, 3, 5, 20), 0.5),
    "1 to 20 calls an image, identical": ((1, 1, 2, 3, 5, 20), 1.0),
}


def draw_clusters(rng: np.random.Generator, share: float, sizes: Any, correlation: float) -> Any:
    """The correct calls of each cluster, from a beta-binomial."""
    if correlation in (0, 1):
        return rng.binomial(1, share, sizes.shape) * sizes if correlation else rng.binomial(sizes, share)
    strength = 1 / correlation - 1
    return rng.binomial(sizes, rng.beta(share * strength, (1 - share) * strength, sizes.shape))


def accuracy_coverage(clustering: str, count: int, share: float, runs: int) -> float:
    rng = np.random.default_rng(0)
    choices, correlation = CLUSTERINGS[clustering]
    sizes = rng.choice(choices, (runs, count))
    drawn = np.stack([draw_clusters(rng, share, sizes, correlation), sizes], axis=-1).tolist()
    return sum(low <= share <= high for low, high in map(interval, drawn)) / runs


def difference_coverage(clustering: str, count: int, a: float, b: float, runs: int) -> tuple[float, float]:
    """How often the interval covers a - b, and how often the test finds a difference."""
    rng = np.random.default_rng(0)
    choices, correlation = CLUSTERINGS[clustering]
    covered = found = 0
    for _ in range(runs):
        sizes = rng.choice(choices, count)
        first, second = (
            {
                (cluster, case): (str(cluster), float(case < right), {})
                for cluster, right in enumerate(draw_clusters(rng, share, sizes, correlation).tolist())
                for case in range(sizes[cluster])
            }
            for share in (a, b)
        )
        gap = difference(first, second)
        covered += gap.interval[0] <= a - b <= gap.interval[1]
        found += gap.p <= ALPHA
    return covered / runs, found / runs


@cache
def probe_cases(name: str, count: int, adaptive: bool = False) -> tuple[Source, list[Case]]:
    """A built-in probe as it would be registered. No image is drawn."""
    probe, cases, most = load_probe(name), [], count
    if adaptive:
        probe = probe.on_ladder()
        count = len(probe.levels) * most // 3
    for number, sample in enumerate(probe.generate(count // (1 + probe.paired), 0)):
        kind, options = sample.kind or probe.kind, tuple(sample.options or ())
        target = Target(kind, sample.answer, options, sample.tolerance or None, lures=sample.lures or {})
        cases.append(
            Case(
                f"{name}-{number}",
                name,
                (sample.question,),
                (target,),
                sample.factors,
                pair=sample.pair or None,
            )
        )
    source = Source(name, {"default": Prompt("{question}")}, probe.difficulty, probe.harder, probe.design)
    guess = Fraction(mean_chance(cases) or 0).limit_denominator(100).as_integer_ratio()
    return source._replace(
        ladder=Ladder(probe.levels, probe.unit, guess, calls=most) if adaptive else None
    ), cases


class Simulated(Score):
    """A score whose outcomes are given, so that no reply has to be written and read."""

    def __init__(self, study: Study, scored: list[Scored]) -> None:
        self.given = scored
        super().__init__(study, "simulated")

    def _scored(self) -> list[Scored]:
        return self.given


def simulate(
    rng: Random,
    models: Sequence[Model],
    probes: Sequence[str],
    count: int,
    reps: int = 1,
    adaptive: bool = False,
    **header: Any,
) -> Score:
    """Repeats are identical, as at temperature 0: the hardest case for a test."""
    sources = {name: probe_cases(name, count, adaptive)[0] for name in probes}
    cases = {case.id: case for name in probes for case in probe_cases(name, count, adaptive)[1]}
    registration = Registration("simulated", sources, cases, RULES, reps=reps, **header)
    named = {f"model-{number}": model for number, model in enumerate(models)}
    arms = [
        Arm(records.Model(model, PROTOCOLS["local/2"], {}), probe, sources[probe].prompts["default"], reps)
        for model, probe in product(named, probes)
    ]
    plan, answered = plan_of(registration, arms), {}
    calls = list(plan.schedule.calls())
    rounds = plan.schedule.rounds(lambda slot: answered[slot].outcome == "correct")
    for slot in chain.from_iterable(takewhile(len, rounds)):
        if not (call := calls[slot]).rep:
            read = named[call.model](rng, call.case)
            mark = Mark("correct" if matches(RULES, call.case.targets[0], read) else "wrong", read)
        answered[slot] = Scored(call._replace(response=records.Response("")), mark.outcome, (mark,))
    scored = [answered[slot] for slot in sorted(answered)]
    contents = Contents("sealed", registration, plan, lambda _: iter(()), (), {})
    return Simulated(Study(contents, None, False, [each.call for each in scored], [], {}), scored)


def guess(rng: Random, case: Case) -> Any:
    if case.targets[0].kind in ("count", "number"):
        return rng.randint(0, 9)
    if case.targets[0].kind == "point":
        return [rng.random(), rng.random()]
    if case.targets[0].kind == "time":
        return f"{rng.randint(1, 12)}:{5 * rng.randrange(12):02}"
    if case.targets[0].kind == "text":
        return "".join(rng.choices("abcdefgh", k=5))
    return rng.choice(case.targets[0].options or ("yes", "no"))


def seeing(share: Callable[[Json], float]) -> Model:
    """It knows the answer so often, and otherwise guesses. A count that it does not know is a little out."""

    def model(rng: Random, case: Case) -> Any:
        if rng.random() < share(case.factors):
            return case.answer
        if case.targets[0].kind == "count":
            return case.answer + rng.choice([step for step in (-2, -1, 1, 2) if case.answer + step >= 0])
        return guess(rng, case)

    return model


def biased(answer: Callable[[Case], Any], share: float = 0.9) -> Model:
    return lambda rng, case: answer(case) if rng.random() < share else guess(rng, case)


def falling(factor: str, threshold: float, slope: float, lapse: float = 0.0) -> Model:
    """It knows the answer half the time at `threshold`. The slope is negative if higher is harder."""
    offset = -np.log1p(-2 * lapse)
    return seeing(lambda factors: (1 - lapse) * expit(slope * (factors[factor] - threshold) + offset))


CURVES = {
    "counting, steep": ("counting", "count", 6.2, -3, 0.0),
    "counting, gentle, 5% lapses": ("counting", "count", 6.2, -0.5, 0.05),
    "presence (two answers)": ("presence", "objects", 9, -0.6, 0.0),
    "spatial (lower is harder)": ("spatial", "gap_px", 25, 0.12, 0.02),
}
# Each: the probe, the model, and the kind of finding that should report it.
PLANTED = {
    "counting fails past 6": ("counting", falling("count", 6.2, -1.5), "cliff"),
    "text fails under 17 px": ("ocr", falling("font_px", 17, 0.6), "cliff"),
    "takes crisp for near": ("occlusion", biased(lambda case: case.factors["crisp_side"]), "bias"),
    "tells only left from right": (
        "spatial",
        biased(lambda case: case.answer if case.answer in ("left", "right") else "left", 0.95),
        "some answers",
    ),
    "says yes": ("presence", biased(lambda case: "yes"), "one-sided"),
    "ignores negation": (
        "negation",
        biased(lambda case: "yes" if case.factors["present"] else "no", 0.98),
        "same answer",
    ),
    "gives the familiar answer": (
        "altered_pattern",
        biased(lambda case: case.targets[0].lures.get("familiar answer", [case.answer])[0], 0.7),
        "lure",
    ),
}


def threshold_coverage(curve: str, count: int, reps: int, runs: int) -> tuple[float, float]:
    """How often a threshold is given, and how often the interval of one that is given covers the truth."""
    probe, factor, truth, slope, lapse = CURVES[curve]
    rng, model, intervals = Random(0), falling(factor, truth, slope, lapse), []
    for _ in range(runs):
        (curve,) = curves(simulate(rng, [model], [probe], count, reps)).values()
        intervals.append(None if curve.fit.threshold is None else curve.fit.interval)
    given = [ends for ends in intervals if ends]
    covered = sum((low is None or low <= truth) and (high is None or truth <= high) for low, high in given)
    return len(given) / runs, covered / max(1, len(given))


def sees_to(level: float, factor: str = "gap_px") -> Model:
    """On a ladder of equal ratios whose lower levels are harder."""
    return seeing(lambda factors: 0.97 * expit(3 * np.log(factors[factor] / level)))


def equal_thresholds(probe: str, runs: int) -> list[float]:
    """The p of the difference between two adaptive runs of one observer, in each run that has one."""
    rng, source = Random(0), probe_cases(probe, 128, True)[0]
    model = sees_to(source.ladder.levels[6], source.difficulty)
    pairs = (curves(simulate(rng, [model] * 2, [probe], 128, adaptive=True)).values() for _ in range(runs))
    return [gap.p for pair in pairs if (gap := threshold_difference(*pair))]


def balanced_coverage(rare: int, recall: float, specificity: float, runs: int) -> float:
    """Of the interval of balanced accuracy, on 300 cases of which `rare` have the rare answer."""
    rng, arm = Random(0), Arm(records.Model("model", PROTOCOLS["local/2"], {}), "", Prompt("{question}"))
    cases = [Case(str(n), "", (), (Target("yes_no", "yes" if n < rare else "no"),)) for n in range(300)]
    classes, covered = classes_by_source(cases), 0
    for _ in range(runs):
        right = (rng.random() < (recall if case.answer == "yes" else specificity) for case in cases)
        scored = [Scored(Call(c, arm), "correct" if hit else "wrong", ()) for c, hit in zip(cases, right)]
        found = weighted(Tally(scored, RULES, {case.id: case.id for case in cases}), classes)
        covered += found.low <= (recall + specificity) / 2 <= found.high
    return covered / runs


def advice_passes(noise: float, count: int, runs: int) -> tuple[float, float, float]:
    """How often an unchanged model passes the gate: as it is, at the cases that it is told, and at the reps.

    Each of its replies is wrong with the chance `noise`. Only a pair of runs that is too small is told.
    """
    rng = np.random.default_rng(0)

    def gap(cases: int, reps: int) -> Any:
        shares = rng.binomial(reps, 1 - noise, (2, cases)) / reps
        return difference(
            *({n: (str(n), share, {}) for n, share in enumerate(own)} for own in shares.tolist())
        )

    first = [gap(count, 1) for _ in range(runs)]
    told = [needed(each, DEFAULT_MARGIN, 1) for each in first if each.interval[1] > DEFAULT_MARGIN]
    later = [gap(cases, 1) for cases, _ in told], [gap(count, reps) for _, reps in told if reps]
    return tuple(np.mean([each.interval[1] <= DEFAULT_MARGIN for each in own]) for own in (first, *later))


def equal_exams(runs: int) -> tuple[float, float, float]:
    """Of two exams of one observer: reach intervals that cover, winners named, and gates that fail."""
    rng, probes, covered, named, failed = Random(0), ("touching", "acuity"), 0, 0, 0
    sources = {name: probe_cases(name, 88, True)[0] for name in probes}
    observers = {name: sees_to(own.ladder.levels[6], own.difficulty) for name, own in sources.items()}
    truth = np.mean([6 / (len(source.ladder.levels) - 1) for source in sources.values()])
    for _ in range(runs):
        twins = [lambda rng, case: observers[case.source](rng, case)] * 2
        score = simulate(rng, twins, probes, 88, adaptive=True)
        (ranking,) = Results([score]).rankings
        covered += sum(reach.interval[0] <= truth <= reach.interval[1] for reach in ranking.reaches) / 2
        named += lead(*ranking.reaches).p <= ALPHA
        failed += not compare([score], fail_if_worse=True).gate
    return covered / runs, named / runs, failed / runs


def findings(score: Score) -> list[Finding]:
    return [finding for _, finding in diagnose(score).findings.ranked if finding.holds]


def false_finding_rate(
    models: Sequence[Model], probes: Sequence[str], count: int, runs: int, **design: Any
) -> float:
    rng = Random(0)
    return sum(bool(findings(simulate(rng, models, probes, count, **design))) for _ in range(runs)) / runs


def power(planted: str, count: int, runs: int) -> tuple[float, float]:
    """How often it is found, and how often it would be among 300 more tests of its own weight."""
    probe, model, kind = PLANTED[planted]
    rng = Random(0)
    studies = [findings(simulate(rng, [model], [probe], count)) for _ in range(runs)]
    found = [each for study in studies for each in [f for f in study if f.kind == kind][:1]]
    return len(found) / runs, sum(each.adjusted_p + 300 * each.p <= ALPHA for each in found) / runs


def coverage_rows() -> Iterator[list[str]]:
    yield ["Accuracy: lowest coverage", *(f"{count} clusters" for count in (10, 30, 100))]
    for name in CLUSTERINGS:
        yield [
            name,
            *(
                percent(min(accuracy_coverage(name, count, share, 1000) for share in SHARES))
                for count in (10, 30, 100)
            ),
        ]


def threshold_rows() -> Iterator[list[str]]:
    yield ["Threshold: coverage (given)", "40 cases", "120 cases x 3 repeats"]
    for name in CURVES:
        both = (threshold_coverage(name, count, reps, 400) for count, reps in ((40, 1), (120, 3)))
        yield [name, *(f"{percent(covered)} ({given:.0%})" for given, covered in both)]


def difference_rows() -> Iterator[list[str]]:
    yield ["Difference", "Lowest coverage", "Most false differences"]
    truths = ((0.5, 0.5), (0.9, 0.9), (0.02, 0.02), (0.7, 0.5), (0.99, 0.9), (0.95, 0.1))
    for name in CLUSTERINGS:
        cells = {
            (count, a, b): difference_coverage(name, count, a, b, 500)
            for count in (10, 40)
            for a, b in truths
        }
        false = max(found for (_, a, b), (_, found) in cells.items() if a == b)
        yield [name, percent(min(covered for covered, _ in cells.values())), percent(false)]


def gap_rows() -> Iterator[list[str]]:
    yield ["Equal thresholds, adaptive", "Tested", "p under 0.05", "p under 0.005"]
    for name in ("touching", "acuity"):
        ps = equal_thresholds(name, 100)
        yield [
            name,
            str(len(ps)),
            *(percent(sum(p < limit for p in ps) / len(ps)) for limit in (0.05, 0.005)),
        ]


def false_rows() -> Iterator[list[str]]:
    yield ["False findings", "Studies", "With any"]
    even = seeing(lambda factors: 0.6)
    stated = [{"probe": "occlusion", "factor": factor} for factor in ("crisp_on_top", "chance", "model")]
    designs = {
        f"guessing: 3 models, {len(BUILT_IN)} probes, 40 cases": ([guess] * 3, BUILT_IN, 40, 60, {}),
        "guessing: counting, 200 cases": ([guess], ["counting"], 200, 500, {}),
        "guessing: negation, 100 pairs x 3 repeats": ([guess], ["negation"], 200, 500, {"reps": 3}),
        "guessing: 2 models, occlusion, 3 hypotheses": (
            [guess] * 2,
            ["occlusion"],
            120,
            500,
            {"hypotheses": stated},
        ),
        "guessing: 2 models, 3 adaptive probes": (
            [guess] * 2,
            ["touching", "acuity", "maze"],
            128,
            60,
            {"adaptive": True},
        ),
        "equally good everywhere: 2 models, 2 probes, 100 cases": (
            [even] * 2,
            ["color", "presence"],
            100,
            500,
            {},
        ),
    }
    for name, (models, probes, count, runs, design) in designs.items():
        yield [name, str(runs), percent(false_finding_rate(models, probes, count, runs, **design))]


def power_rows() -> Iterator[list[str]]:
    yield ["Planted and found", "40 cases", "40 cases, among 300 more tests"]
    for name in PLANTED:
        yield [name, *(f"{share:.0%}" for share in power(name, 40, 100))]


def balanced_rows() -> Iterator[list[str]]:
    yield ["Balanced accuracy: rare cases of 300", "Lowest coverage"]
    truths = list(product((0.05, 0.5, 0.7, 0.95), (0.9, 0.995)))
    for rare in (5, 23, 90):
        yield [str(rare), percent(min(balanced_coverage(rare, *truth, 300) for truth in truths))]


def advice_rows() -> Iterator[list[str]]:
    yield ["Unchanged model, 80 cases: noise", "Passes", "At the cases told", "At the reps told"]
    for noise in (0.02, 0.1, 0.3):
        yield [f"{noise:.0%}", *map(percent, advice_passes(noise, 80, 200))]


def reach_rows() -> Iterator[list[str]]:
    yield ["Two exams of one observer", "Reach covered", "Winner named", "Gate failed"]
    yield ["2 ladders", *map(percent, equal_exams(100))]


PARTS = {
    "coverage": coverage_rows,
    "thresholds": threshold_rows,
    "differences": difference_rows,
    "gaps": gap_rows,
    "false": false_rows,
    "power": power_rows,
    "balanced": balanced_rows,
    "advice": advice_rows,
    "reach": reach_rows,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        header, *rows = PARTS[part]()
        print(table(header, rows), end="\n\n", flush=True)
