"""Using one probe by itself: `probe.evaluate(model)`, and `check(probe.sample(level, seed), reply)`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from eyechart.api import ScoredStudy, run
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Arm, Call, Case, Image, Model, Prompt, Response
from eyechart.core.score import score
from eyechart.errors import InputError
from eyechart.probes.base import Probe, Sample
from eyechart.probes.registry import load_probe
from eyechart.rules import released_rules
from eyechart.run.models import load_model
from eyechart.sources.cases import checked, parts_of
from eyechart.sources.from_probe import sample_targets
from eyechart.summary.tally import Tally
from eyechart.text import unknown

__all__ = ["Probe", "Result", "Sample", "check", "load_model", "load_probe"]
_released_rules = cache(released_rules)  # a training loop checks millions of replies


@dataclass(frozen=True)
class Result:
    """The headline figures of a finished study, without its controls. An adaptive one has no accuracy."""

    accuracy: float | None
    interval: tuple[float, float] | None
    outcomes: dict[str, int]
    per_bucket: dict[Any, float | None]  # accuracy at each difficulty, or else for each expected answer
    pair_consistency: float | None
    path: Path
    id: str | None
    study: ScoredStudy = field(repr=False)

    def by(self, factor: str) -> dict[Any, float | None]:
        """Returns the accuracy at each level of a factor."""
        headline = self.study.score.headline
        known = {name for case in headline.cases for name in case.factors}
        if factor not in known:
            raise InputError(unknown("factor", factor, sorted(known)))
        return _accuracies(headline, lambda case: case.factors.get(factor))


def evaluate(
    probe: Probe, model: Any, n: int | None = None, *, prompt: str | None = None, **settings: Any
) -> Result:
    """Ask `model` and score it, leaving a study on disk. The settings are those of `eyechart.run`."""
    if several := sorted(settings.keys() & {"probes", "models", "prompts"}):
        raise InputError(
            f"evaluate asks one model one probe with one prompt; for {several[0]}, use eyechart.run"
        )
    if not isinstance(prompt, (str, type(None))):
        raise InputError("prompt is the id of one of the probe's prompts; evaluate once for each")
    study = run(probes=[probe], models=[model], n=n, prompts=prompt, **settings)
    headline, difficulty = study.score.headline, probe.difficulty
    fixed = bool(study.score.fixed)
    return Result(
        accuracy=headline.accuracy if fixed else None,
        interval=headline.interval if fixed else None,
        outcomes=headline.outcomes,
        per_bucket=_accuracies(
            headline, lambda case: case.factors.get(difficulty) if difficulty else str(case.answer)
        ),
        pair_consistency=headline.pair_consistency if fixed else None,
        path=study.path,
        id=study.id,
        study=study,
    )


def check(sample: Sample, reply: str) -> str:
    """Returns a reply's outcome by the released rules, as in a run: correct, wrong or unreadable."""
    if not isinstance(sample, Sample) or not isinstance(reply, str):
        raise InputError("check takes a Sample, as probe.sample gives it, and a reply as text")
    if sample.kind == "code":
        raise InputError("this sample's probe scores in Python; call probe.score(sample, reply)")
    pictures = sample.image if isinstance(sample.image, (list, tuple)) else [sample.image]
    # Reading needs a picture's size alone, and that only for a point or a box in pixels.
    images = [Image("", getattr(picture, "size", None)) for picture in pictures if picture is not None]
    try:
        case = checked(Case("", "", parts_of(images, sample.question), sample_targets(sample)))
    except ValueError as error:
        raise InputError(f"this sample cannot be checked: {error}") from None
    arm = Arm(Model("", PROTOCOLS["local/2"], {}), "", Prompt("{question}"))
    return score([Call(case, arm, response=Response(reply))], _released_rules())[0].outcome


def _accuracies(tally: Tally, level_of: Callable[[Case], Any]) -> dict[Any, float | None]:
    parts = tally.by(lambda call: None if call.case.practice else level_of(call.case))
    return {level: parts[level].accuracy for level in sorted(parts, key=lambda x: (isinstance(x, str), x))}


# It is added from here, since a probe is below the code that runs it and may not import that.
Probe.evaluate = evaluate  # type: ignore[attr-defined]
