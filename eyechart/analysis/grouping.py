"""An analysis's groups, gathered for one table or one panel of a figure."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from eyechart.analysis.results import Group


def grouped(groups: Iterable[Group], key: Callable[[Group], str]) -> dict[str, list[Group]]:
    parts: dict[str, list[Group]] = {}
    for group in groups:
        parts.setdefault(key(group), []).append(group)
    return parts


def by_probe(groups: Iterable[Group]) -> dict[str, list[Group]]:
    return grouped(groups, lambda group: group.probe)


def by_task(groups: Iterable[Group]) -> dict[str, list[Group]]:
    """By probe, and by prompt where a probe has several."""
    tasks = {}
    for probe, members in by_probe(groups).items():
        prompts = grouped(members, lambda group: group.prompt)
        for prompt, part in prompts.items():
            tasks[f"{probe}, {prompt}" if len(prompts) > 1 else probe] = part
    return tasks
