"""Asks a model or a person to grade replies or label reasoning traces, and counts the labels.

A judgment is a study of its own, with one case a reply, that names the judged study as its parent. The
parent is only read.
"""

from __future__ import annotations

import logging
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.analysis.overwrite import keep_out_of_evidence
from eyechart.analysis.rubric import Rubric, load_rubric
from eyechart.analysis.sampling import in_turns, shuffled_place
from eyechart.core.files import IMAGES, INPUTS
from eyechart.core.grades import CORRECT, GRADING, grading_case, is_undecided
from eyechart.core.records import Call, Case, Prompt, Registration, Source, Target
from eyechart.errors import InputError
from eyechart.rules import released_rules
from eyechart.run.folder import holds_a_run
from eyechart.run.function import under_one_revision
from eyechart.run.intent import read_intent
from eyechart.run.record import Job
from eyechart.settings import check_values, in_group
from eyechart.store.layouts import stored_calls, stored_registration
from eyechart.store.writing import write_registration
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally

DEFAULT_JUDGE = "anthropic:claude-sonnet-4-6"
DEFAULT_RUBRIC = "occlusion"
SOURCE = "judgment"

# The model's name tells the maker, since a provider such as `openai:` also stands for any compatible server.
_MAKERS = {
    "anthropic": r"claude|anthropic",
    "openai": r"gpt|chatgpt|o[1-9]\b|openai",
    "google": r"gemini|gemma|paligemma|google",
    "meta": r"llama|meta-llama",
    "qwen": r"qwen|qvq",
    "mistral": r"mistral|pixtral|ministral|magistral",
    "xai": r"grok",
}
_log = logging.getLogger(__name__)


def judgment_jobs(
    scores: Sequence[Score],
    output: Path | None,
    *,
    resume: bool = False,
    rubric: str | Path | None = None,
    include_bias_congruent: bool = False,
    limit: int | None = None,
    **flags: Any,
) -> list[Job]:
    """Returns a job for each study. Several get a folder each under `output`, and equal budget shares."""
    check_values({"limit": limit, **flags})
    if refused := sorted(in_group(flags, "ask").keys() | flags.keys() & {"reuse"}):
        raise InputError(f"{refused[0]} does not apply to a judge")
    if flags.get("budget") is not None:
        flags["budget"] /= len(scores)
    folders = [_folder(score, output, several=len(scores) > 1) for score in scores]
    begun = [bool(resume and folder and holds_a_run(folder)) for folder in folders]
    if any(begun) and not all(begun) and not flags.get("models"):
        raise InputError(f"{output} lacks the judgment of a study; to begin it, name its judge with --model")
    if flags.get("models") and not any(begun):
        flags["models"] = list(map(under_one_revision, read_intent(flags).models.values()))
    loaded = CORRECT if rubric == CORRECT else load_rubric(rubric or DEFAULT_RUBRIC)
    chosen = {"rubric": rubric and loaded, "include_bias_congruent": include_bias_congruent, "limit": limit}
    asked = {key: value for key, value in chosen.items() if value}
    jobs = []
    for score, folder, has_begun in zip(scores, folders, begun):
        for caveat in score.caveats:
            _log.info("note: %s: %s", score.name, caveat)
        if has_begun:
            jobs.append(Job(folder, replace(read_intent(flags), asked=asked)))
            continue
        intent = replace(read_intent(flags, {"models": [DEFAULT_JUDGE]}), asked={**asked, "rubric": loaded})
        if isinstance(loaded, Rubric):
            applied = loaded._replace(where={}) if include_bias_congruent else loaded
            registration = register_traces(score, applied, limit)
        else:
            registration = register_grading(score, limit)
        jobs.append(Job(folder, intent, partial(_write, registration, score.study.registration)))
    return jobs


def _write(registration: Registration, parent: Registration, folder: Path) -> Registration:
    for image in registration.images():
        (folder / IMAGES).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(parent.folder / parent.image_file(image), folder / IMAGES / image.name)
    return write_registration(folder, registration)


def _folder(parent: Score, output: Path | None, *, several: bool) -> Path | None:
    """Returns where the judgment goes. A folder that holds any other study is refused."""
    if output is None:
        return None
    name = f"{parent.study.registration.folder.resolve().name}-{str(parent.study.id)[:8]}"
    keep_out_of_evidence(folder := output / name if several else output)
    if (folder / INPUTS).parent.exists() and (
        not (folder / INPUTS).exists() or stored_registration(folder).parent != parent.study.id
    ):
        raise InputError(
            f"{folder} holds something other than a judgment of {parent.name}; give -o a new folder"
        )
    return folder


def register_traces(parent: Score, rubric: Rubric, limit: int | None = None) -> Registration:
    """Returns a judgment's registration, not yet stored. It depends on the study, rubric and limit alone."""
    _require_sealed(parent)
    traces = {
        slot: call
        for slot, (call, _) in enumerate(stored_calls(parent.study))
        if rubric.takes(call) and call.reply is not None and (call.response.reasoning or call.reply.strip())
    }
    if not traces:
        raise InputError(
            f"{parent.name} has no trace to label: the rubric {rubric.name} takes {rubric.scope()}. "
            "To grade its replies, give --rubric correct"
        )
    cases = [_case(rubric, slot, traces[slot]) for slot in _sample(traces, limit)]
    source = Source(SOURCE, {rubric.name: Prompt(rubric.template(), id=rubric.name)})
    return _registration(parent, "judgment", source, cases)


def register_grading(parent: Score, limit: int | None = None) -> Registration:
    """Returns the registration of grades for the calls that the rules leave undecided."""
    _require_sealed(parent)
    calls = {slot: scored.call for slot, scored in enumerate(parent.by_rules) if is_undecided(scored)}
    if not calls:
        raise InputError(f"{parent.name} has nothing to grade: no reply is of the kind graded, or unreadable")
    cases = [grading_case(slot, calls[slot]) for slot in _sample(calls, limit)]
    return _registration(parent, "grades", GRADING, cases)


def _require_sealed(parent: Score) -> None:
    if parent.study.id is None:
        raise InputError(
            f"{parent.name} is not sealed, so it has no id to name; finish or seal the run first"
        )


def _registration(parent: Score, ending: str, source: Source, cases: Sequence[Case]) -> Registration:
    name, by_id = f"{parent.study.registration.name}-{ending}", {case.id: case for case in cases}
    return Registration(name, {source.name: source}, by_id, released_rules(), parent=parent.study.id)


def _sample(traces: Mapping[int, Call], limit: int | None) -> list[int]:
    """Models take turns, and so do each model's prompts. Every case comes once before any is repeated."""
    models = sorted({call.model for call in traces.values()})
    prompts = sorted({call.prompt for call in traces.values()})

    def cell(call: Call) -> tuple[int, int]:
        # Each model starts at another prompt, so that even a first round covers the prompts.
        model = models.index(call.model)
        return model, (prompts.index(call.prompt) - model) % len(prompts)

    order = sorted(
        (cell(call), call.rep, shuffled_place(call.case.id), slot) for slot, call in traces.items()
    )
    return sorted(islice(in_turns((groups, slot) for groups, _, _, slot in order), limit))


def _case(rubric: Rubric, slot: int, call: Call) -> Case:
    ours = {"model": call.model, "prompt": call.prompt}
    factors = {f"factor_{name}" if name in ours else name: level for name, level in call.case.factors.items()}
    question = rubric.question(call.case, call.response.reasoning, call.reply or "")
    target = Target("labels", options=tuple(rubric.labels))
    return Case(f"{call.case.id}#{slot}", SOURCE, (question,), (target,), {**factors, **ours})


class Frequencies(NamedTuple):
    traces: int
    labelled: int  # those for which the judge gave every label; only they are counted
    counts: dict[str, int]


class PromptLabels(NamedTuple):
    """Holds one judge's labels of the traces of one prompt."""

    judge: str
    prompt: str
    models: dict[str, Frequencies]  # by judged model
    total: Frequencies
    same_maker: list[str]  # the judged models that come from the judge's own maker


def count_labels(score: Score) -> list[PromptLabels]:
    """Counts how often each judge gave each label. Prompts are never pooled."""
    targets = [target for case in score.headline.cases for target in case.targets]
    if any(target.kind != "labels" for target in targets):
        raise InputError(f"{score.name} is not a judgment; make one with: eyechart judge STUDY -o DIR")
    labels = list(dict.fromkeys(label for target in targets for label in target.options))

    def frequencies(tally: Tally) -> Frequencies:
        reads = [scored.read for scored in tally if scored.outcome == "correct"]
        counts = {label: sum(read.get(label, False) for read in reads) for label in labels}
        return Frequencies(tally.planned, len(reads), counts)

    tables = []
    parts = score.headline.by(lambda call: (call.model, _factor(call, "prompt")))
    for (name, prompt), tally in sorted(parts.items()):
        by_model = sorted(tally.by(lambda call: _factor(call, "model")).items())
        models = {model: frequencies(part) for model, part in by_model}
        related = [model for model in models if same_maker(name, model)]
        tables.append(PromptLabels(name, prompt, models, frequencies(tally), related))
    return tables


def _factor(call: Call, name: str) -> str:
    return str(call.case.factors.get(name, "unknown"))


def same_maker(first: str, second: str) -> bool:
    """Returns whether two models come from one maker, going by their names."""
    return _maker(first) == _maker(second)


def _maker(model: str) -> str:
    provider, _, name = model.lower().partition(":")
    owner, slash, _ = name.partition("/")
    # Under hf: the owner is the maker, since a model that is tuned from another's keeps that one's name.
    searched = owner if slash and provider == "hf" else name
    for maker, pattern in _MAKERS.items():
        if re.search(rf"(?:^|[/.])(?:{pattern})", searched):
            return maker
    return owner or name
