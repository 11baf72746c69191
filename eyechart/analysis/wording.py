"""How figures, levels and models are written, wherever an analysis puts them into words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from eyechart.analysis.results import Acuity, Analysis, Effect
from eyechart.scoring.tally import Tally
from eyechart.text import counted, percent, printable, span

NO_FINDINGS = "None. That does not show that there is no effect: a small study can find only large ones."
OBSERVATIONS_NOTE = "descriptive and uncorrected; guessing is the better of chance and a constant answer"


def findings_note(analysis: Analysis) -> str:
    return f"corrected for {counted(analysis.tests, 'test')}, repeats and pairs; intervals are 95%"


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Each model without its provider and owner, unless that would make two alike."""
    short = {model: model.split(":", 1)[-1].rstrip("/").rsplit("/", 1)[-1] for model in models}
    uses = Counter(short.values())
    return {model: name if name and uses[name] == 1 else model for model, name in short.items()}


def level_text(level: object) -> str:
    if isinstance(level, bool):
        return str(level).lower()
    return f"{level:.10g}" if isinstance(level, float) else str(level)


def quoted(value: object) -> str:
    return f'"{printable(value, 60)}"' if isinstance(value, str) else level_text(value)


def out_of(hits: int, calls: int) -> str:
    return f"{percent(hits / calls)} ({hits:,} of {calls:,})" if calls else "-"


def accuracy_text(tally: Tally) -> str:
    """The range that is still possible, if some calls have no reply."""
    return percent(tally.accuracy) if tally.complete else span(tally.accuracy_range)


def points(difference: float) -> str:
    return f"{100 * difference:+.1f}"


def estimate(value: float) -> str:
    """A fitted level, to two or three significant digits, and never fewer than its whole number has."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    if abs(value) >= 3:
        return f"{round(value, 1):g}"
    return f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def odds_text(effect: Effect) -> str:
    if effect.odds_ratio is None:
        return "undefined"
    values = effect.odds_ratio, *effect.interval
    ratio, low, high = (f"{value:,.1f}" if value >= 10 else f"{value:.3g}" for value in values)
    return f"{ratio} ({low} to {high})".replace("inf", "infinity")


def threshold_text(acuity: Acuity) -> str:
    if acuity.curve is None:
        return f"not fitted: {acuity.reason}"
    if acuity.threshold is None or acuity.interval is None:
        return f"none in the range tried: {acuity.reason}"
    low, high = acuity.interval
    levels = list(acuity.levels)
    start = f"below {level_text(levels[0])}" if low is None else estimate(low)
    end = f"above {level_text(levels[-1])}" if high is None else estimate(high)
    return f"{estimate(acuity.threshold)} ({start} to {end})"
