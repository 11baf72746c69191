"""Says how a start ended, and what its user can do next."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, NamedTuple

from eyechart.run.function import how_to_state, is_stated
from eyechart.run.models import ModelSpec
from eyechart.run.options import Options, lacks_its_url
from eyechart.run.state import State
from eyechart.text import counted

if TYPE_CHECKING:
    from eyechart.run.dispatch import Run


class Ending(NamedTuple):
    folder: Path
    message: str = ""  # empty if the study is sealed
    problems: Sequence[str] = ()  # why it stopped short, and then any advice
    interrupted: bool = False
    scorable: bool = True  # whether the score so far is worth showing
    to_resume: Sequence[str] | None = None  # the flags that resuming needs; None if that cannot finish it
    to_cancel: Sequence[str] | None = None  # the flags that cancelling needs; None if it has no batch
    has_functions: bool = False  # which a journal cannot name, so that resuming must


def unfinished(state: State, run: Run | None, error: BaseException | None) -> Ending:
    """Returns the ending of a start that did not seal its study. `error` is what cut it short, if any."""
    folder, options = state.plan.schedule.registration.folder, state.options()
    interrupted, capped = isinstance(error, KeyboardInterrupt), state.capped(options.entries)
    missing, replies = state.missing, sum(state.replies.values())
    left = f": {missing:,} of {counted(missing + replies, 'call')} without a reply" if missing else ""
    problems = run.problems() if run and not error else [str(error) or "interrupted"]
    advice = _advice(state, options, run.never_replied() if run and not error else [])
    flags = _flags(options)
    needed = [
        *["--budget", "MORE"] * bool(run and run.over_budget),
        *["--revision", "REVISION"] * bool(_unstated(state)),
    ]
    return Ending(
        folder,
        f"the run is incomplete{left}",
        [*problems, *left_running(state), *advice],
        interrupted,
        scorable=bool(replies) and not (interrupted or capped),
        to_resume=None if capped else [*flags, *needed],
        to_cancel=flags if state.batches else None,
        has_functions=any(model.wire_name.startswith("python:") for model in state.plan.models),
    )


def left_running(state: State) -> list[str]:
    """Returns a line for each batch that its provider may still be working on, or hold a file of."""
    states = {"running": "is left running", "submitting": "may be running"}
    return [
        f"{facts['model']}: the batch {facts.get('id', name)}, of {counted(len(facts['slots']), 'call')}, "
        + states.get(facts["state"], "may have left a file at its provider")
        for name, facts in state.batches.items()
    ]


def _key_variables(options: Options) -> set[str | None]:
    hosted = (entry for entry in options.models if ModelSpec(entry["name"]).hosted)
    return {entry.get("api_key_env") for entry in hosted}


def _flags(options: Options) -> list[str]:
    """Returns the flags that must be given again, since a journal does not stand in for them."""
    variables = _key_variables(options)
    again = {
        "--base-url": "URL" if any(map(lacks_its_url, options.models)) else None,
        "--api-key-env": variables.pop() if len(variables) == 1 else None,
        "--ray": options.ray,
    }
    return [word for flag, value in again.items() if value for word in (flag, value)]


def _advice(state: State, options: Options, never_replied: Sequence[str]) -> list[str]:
    advice = []
    if never_replied and state.replies:
        folder = quote(str(state.plan.schedule.registration.folder))
        advice += [
            f"No reply came from {', '.join(never_replied)}. Resuming cannot change a model's settings.",
            f"If one is wrong, give the corrected command with a new -o, and --reuse {folder}",
        ]
    elif never_replied:
        advice.append(
            "No reply came. If a model's name, URL or settings are wrong, give the corrected command."
        )
    if len(_key_variables(options)) > 1:
        advice.append(
            "Its models have different keys, so add the study file and the flags that began the run."
        )
    return [*advice, *(f"{name}: {how_to_state(revision)}" for name, revision in _unstated(state).items())]


def _unstated(state: State) -> dict[str, object]:
    """Returns, by name, the revision of each function that has replied without a stated revision."""
    functions = (model for model in state.plan.models if model.wire_name.startswith("python:"))
    revisions = {
        model.name: model.settings.get("revision") for model in functions if state.replies[model.name]
    }
    return {name: revision for name, revision in revisions.items() if not is_stated(revision)}
