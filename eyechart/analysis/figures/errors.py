"""The error taxonomy: for each probe, how often each model makes each kind of miss."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from eyechart.analysis.figures.canvas import Drawing, Look, add_legend, grid, looks, pages
from eyechart.analysis.figures.labels import model_names, wrapped
from eyechart.analysis.figures.points import nudge
from eyechart.analysis.grouping import by_probe
from eyechart.analysis.results import Analysis, Group
from eyechart.analysis.taxonomy import MISS_NOTE

MOST_KINDS = 6


def error_bars(analysis: Analysis) -> Iterator[Drawing]:
    names = model_names(analysis.groups)
    series = looks(list(dict.fromkeys(names.values())))
    probes = [item for item in by_probe(analysis.groups).items() if any(g.taxonomy for g in item[1])]
    for page in pages(probes, 18):
        shares = [_shares(groups, names) for _, groups in page]
        heights = [max(map(len, found.values())) * max(0.21, 0.075 * len(found)) for found in shares]
        figure, panels = grid([probe for probe, _ in page], 3 if len(page) > 4 else 2, heights)
        longest = max(share for found in shares for kinds in found.values() for share in kinds.values())
        for panel, found in zip(panels, shares):
            _bars(panel, found, series)
            panel.set_xlim(0, max(5, 1.08 * longest))
        groups = [group for _, members in page for group in members]
        used = {names[group.study, group.model] for group in groups}
        add_legend(figure, {name: look for name, look in series.items() if name in used})
        key = f"Shares of a model's calls, over all prompts. {MISS_NOTE}"
        caption = "The kinds of miss on each probe."
        yield Drawing("errors", caption, figure, key, {group.study for group in groups})


def _shares(groups: list[Group], names: Mapping[tuple[str, str], str]) -> dict[str, dict[str, float]]:
    """By model, then by kind of miss, commonest first. The rarest kinds are put together."""
    misses: dict[str, Counter[str]] = {}
    calls: Counter[str] = Counter()
    for group in groups:
        misses.setdefault(names[group.study, group.model], Counter()).update(group.taxonomy)
        calls[names[group.study, group.model]] += group.tally.planned
    kinds = [kind for kind, _ in sum(misses.values(), Counter[str]()).most_common()]
    rows = {kind: [kind] for kind in kinds}
    if len(kinds) > MOST_KINDS:
        rows = {**{kind: [kind] for kind in kinds[: MOST_KINDS - 1]}, "all others": kinds[MOST_KINDS - 1 :]}
    return {
        model: {row: 100 * sum(counts[kind] for kind in rows[row]) / calls[model] for row in rows}
        for model, counts in misses.items()
    }


def _bars(panel: Axes, shares: dict[str, dict[str, float]], series: Mapping[str, Look]) -> None:
    """Each bar ends in its model's marker, so that colour is not all that tells them apart."""
    kinds = list(next(iter(shares.values())))
    for place, (model, found) in enumerate(shares.items()):
        heights = [row + 0.8 * nudge(place, len(shares)) for row in range(len(kinds))]
        panel.hlines(heights, 0, list(found.values()), color=series[model]["color"], linewidth=1.6)
        panel.plot(list(found.values()), heights, linestyle="none", clip_on=False, **series[model])
    panel.set_yticks(range(len(kinds)), [wrapped(kind, 19) for kind in kinds], size=6.5, linespacing=0.95)
    panel.set_ylim(len(kinds) - 0.45, -0.55)
    panel.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
    panel.xaxis.set_major_formatter(PercentFormatter(decimals=0))
    panel.tick_params(axis="y", length=0)
