"""The Python interface: the same way through as `eyechart run`, and it too leaves a study on disk."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from eyechart.errors import IncompleteError, InputError
from eyechart.evidence.verify import verify
from eyechart.probes.base import Probe
from eyechart.probes.registry import find_probe, make_probe
from eyechart.recording.models import Model, load_model
from eyechart.recording.order import Options, Order
from eyechart.recording.run import carry_out
from eyechart.registration.register import register
from eyechart.registration.spec import ProbeSource, StudySpec
from eyechart.scoring.tally import Score, score
from eyechart.text import unknown


@dataclass(frozen=True)
class Result:
    """The headline figures of a finished study, without its controls."""

    accuracy: float | None
    interval: tuple[float, float] | None
    outcomes: dict[str, int]
    per_bucket: dict[Any, float | None]  # accuracy at each difficulty, or else for each expected answer
    pair_consistency: float | None
    path: Path
    id: str | None
    score: Score = field(repr=False)

    def by(self, factor: str) -> dict[Any, float | None]:
        """Accuracy at each level of a factor."""
        known = {name for case in self.score.headline.cases for name in case["factors"]}
        if factor not in known:
            raise InputError(unknown("factor", factor, sorted(known)))
        return _accuracies(self.score, lambda case: case["factors"].get(factor))


def load_probe(probe: str | Probe | type[Probe], **options: Any) -> Probe:
    """A probe by its name or as `file.py:Class`, or one of your own."""
    if isinstance(probe, str):
        return find_probe(probe, **options)
    if isinstance(probe, type) and issubclass(probe, Probe):
        return make_probe(probe, options)
    if not isinstance(probe, Probe):
        raise InputError("a probe is a name, or a subclass of eyechart.Probe or an instance of one")
    if options:
        raise InputError(f"probe {probe.name} is set up already; give its options to its class")
    return probe


def evaluate(
    probe: Probe,
    model: Model | str | Callable[[Any, str], str],
    n: int | None = None,
    *,
    seed: int = 0,
    prompt: str | None = None,
    reps: int = 1,
    control: str | None = None,
    output: str | Path | None = None,
    resume: bool = False,
    budget: float | None = None,
) -> Result:
    """Register, record, verify and score. The study goes to `output`, or else to a new folder under runs/."""
    if resume and not output:
        raise InputError("resume=True needs the run's folder as output")
    if not isinstance(prompt, (str, type(None))):
        raise InputError("prompt is the id of one of the probe's prompts; evaluate once for each")
    options = Options([model if isinstance(model, Model) else load_model(model)], budget=budget)
    prompts = (prompt,) if prompt else ()
    spec = StudySpec((ProbeSource(probe, n),), seed=seed, reps=reps, control=control, prompts=prompts)
    order = Order(options, partial(register, spec))
    folder, stopped = carry_out(order, Path(output).expanduser() if output else None, resume=resume)
    if stopped:
        how = f"to go on, call evaluate again with output={str(folder)!r}, resume=True"
        if stopped.interrupted:  # not an EyechartError, which a loop over models may catch
            raise KeyboardInterrupt(how)
        raise IncompleteError(stopped.message, [*stopped.problems, how])
    scored = score(verify(folder), [probe])
    headline, difficulty = scored.headline, probe.difficulty
    return Result(
        accuracy=headline.accuracy,
        interval=headline.interval,
        outcomes=headline.outcomes,
        per_bucket=_accuracies(
            scored, lambda case: case["factors"].get(difficulty) if difficulty else str(case.get("answer"))
        ),
        pair_consistency=headline.pair_consistency,
        path=folder.resolve(),
        id=scored.study.id,
        score=scored,
    )


def _accuracies(scored: Score, level_of: Callable[[Any], Any]) -> dict[Any, float | None]:
    parts = scored.headline.by(lambda call: level_of(call.case))
    return {level: parts[level].accuracy for level in sorted(parts, key=lambda x: (isinstance(x, str), x))}
