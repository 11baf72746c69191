"""Having a model label reasoning traces, and counting its labels.

A judgment is a study of its own, with one case a trace, that names the judged study as its parent. The
parent is only read.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.analysis.overwrite import keep_out_of_evidence
from eyechart.analysis.rubric import Rubric, load_rubric
from eyechart.analysis.sampling import in_turns, shuffled_place
from eyechart.core.files import INPUTS, MANIFEST
from eyechart.core.records import Call, Case, Prompt, Registration, Source, Target
from eyechart.core.schedules import Plan
from eyechart.core.verify import Study
from eyechart.errors import InputError
from eyechart.rules import released_rules
from eyechart.run.budget import Estimate
from eyechart.run.folder import refuse_overwriting
from eyechart.run.prepare import Prepared, choose_models
from eyechart.run.record import Options, UnfinishedError, check_ready, record
from eyechart.run.resume import stored_options
from eyechart.settings import check_values
from eyechart.store.layouts import stored_calls, verify_folder
from eyechart.store.writing import write_registration
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally

DEFAULT_JUDGE = "anthropic:claude-sonnet-4-6"
DEFAULT_RUBRIC = "occlusion"
SOURCE = "judgment"

# By the model's name, since a provider such as `openai:` also stands for any compatible server.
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


def judge(scores: Sequence[Score], output: Path | None, *, resume: bool = False, **asked: Any) -> list[Path]:
    """Record a judgment of each study, and return their folders. The keywords are those of `_prepare`.

    If one stops short, its UnfinishedError has `done`: the folders of the judgments before it, then its own.
    """
    if output is None:
        raise InputError("name a folder for the judgment: -o DIR")
    # Whatever can be refused is refused for every study before the first paid call.
    judgments = _prepare(scores, output, dry_run=False, resume=resume, **asked)
    # As in `run`, resuming what is sealed already needs no key.
    unsent = {
        folder: judgment
        for folder, judgment in judgments.items()
        if asked.get("models") or not (folder / MANIFEST).exists()
    }
    for judgment in unsent.values():
        check_ready(judgment.options)
    folders = list(judgments)
    for folder, judgment in unsent.items():
        try:
            record(judgment.place, judgment.options, folder, resume=resume)
        except UnfinishedError as error:
            error.done = folders[: folders.index(folder) + 1]
            raise
    return folders


def estimate_judging(
    scores: Sequence[Score], output: Path | None = None, **asked: Any
) -> list[tuple[Plan, list[Estimate]]]:
    """The plan of each judgment, and what it would cost. Needs no key, and sends and writes nothing."""
    return [judgment.estimate() for judgment in _prepare(scores, output, dry_run=True, **asked).values()]


def _prepare(
    scores: Sequence[Score],
    output: Path | None,
    *,
    dry_run: bool,
    models: Any = None,
    rubric: str | Path | None = None,
    include_bias_congruent: bool = False,
    limit: int | None = None,
    concurrency: int | None = None,
    budget: float | None = None,
    resume: bool = False,
    **model_settings: Any,
) -> dict[Path, Prepared]:
    """By folder. Several studies each get a folder under `output`, and an equal share of the budget."""
    check_values({"limit": limit, "concurrency": concurrency, "budget": budget, **model_settings})
    places = []
    for score in scores:
        for caveat in score.caveats:
            _log.info("note: %s: %s", score.name, caveat)
        own = f"{score.study.registration.folder.resolve().name}-{str(score.study.id)[:8]}"
        folder = (output or Path()) / (own if len(scores) > 1 else "")
        earlier = _earlier(folder, score, resume=resume or dry_run) if output else None
        places.append((score, folder, earlier, stored_options(folder) if earlier and resume else None))
    # A judgment that a stopped command did not reach must be asked as the ones before it were.
    begun = [earlier for _, _, earlier, _ in places if earlier and resume]
    unreached = 0 < len(begun) < len(places)
    stopped = next((stored for *_, stored in places if stored), None)
    judges = {model.name for earlier in begun for model in earlier.plan.models}
    if unreached and not (stopped or models or judges <= {DEFAULT_JUDGE}):
        raise InputError(
            f"{output} was begun with another judge; to go on, give the same command with --resume"
        )
    judgments = {}
    for score, folder, earlier, own_options in places:
        stored = own_options or stopped or {}
        options = Options(
            choose_models(models, stored.get("models") or [{"name": DEFAULT_JUDGE}], model_settings),
            concurrency=concurrency or stored.get("concurrency"),
            budget=stored.get("budget") if budget is None else budget / len(scores),
        )
        # A resumed judgment keeps its registration. Options that are given again must lead to the same one.
        if earlier and resume and not (rubric or limit or include_bias_congruent or unreached):
            registration = earlier.registration
        else:
            loaded = load_rubric(rubric or DEFAULT_RUBRIC)
            loaded = loaded._replace(where={}) if include_bias_congruent else loaded
            registration = register_traces(score, loaded, limit)
        judgments[folder] = Prepared(options, _placing(registration, earlier), folder)
    return judgments


def _earlier(folder: Path, parent: Score, *, resume: bool) -> Study | None:
    """The judgment of `parent` that the folder holds, if any. Any other study there is refused."""
    keep_out_of_evidence(folder)
    earlier = verify_folder(folder) if (folder / INPUTS).exists() else None
    if earlier.registration.parent != parent.study.id if earlier else (folder / INPUTS).parent.exists():
        raise InputError(
            f"{folder} holds something other than a judgment of {parent.name}; give -o a new folder"
        )
    refuse_overwriting(folder, resume=resume)
    return earlier


def _placing(registration: Registration, earlier: Study | None) -> Callable[[Path], Registration]:
    if earlier is None:
        return partial(write_registration, registration=registration)
    there = earlier.registration
    if (there.sources, [*there.cases.values()]) != (registration.sources, [*registration.cases.values()]):
        raise InputError(
            f"{there.folder} was begun with another rubric or other traces; to go on, give --rubric, --limit "
            "and --include-bias-congruent as they were, or else give -o a new folder"
        )
    return lambda _: there


def register_traces(parent: Score, rubric: Rubric, limit: int | None = None) -> Registration:
    """The registration of a judgment, not yet stored. It depends on the study, rubric and limit alone."""
    study = parent.study
    if study.id is None:
        raise InputError(
            f"{parent.name} is not sealed, so it has no id to name; finish or seal the run first"
        )
    traces = {
        slot: call
        for slot, (call, _) in enumerate(stored_calls(study))
        if rubric.takes(call) and call.reply is not None and (call.response.reasoning or call.reply.strip())
    }
    if not traces:
        raise InputError(
            f"{parent.name} has no trace to label: the rubric {rubric.name} takes {rubric.scope()}"
        )
    cases = [_case(rubric, slot, traces[slot]) for slot in _sample(traces, limit)]
    return Registration(
        f"{study.registration.name}-judgment",
        {SOURCE: Source(SOURCE, {rubric.name: Prompt(rubric.template(), id=rubric.name)})},
        {case.id: case for case in cases},
        released_rules(),
        parent=study.id,
    )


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
    own = {"model": call.model, "prompt": call.prompt}
    factors = {f"factor_{name}" if name in own else name: level for name, level in call.case.factors.items()}
    question = rubric.question(call.case, call.response.reasoning, call.reply or "")
    target = Target("labels", options=tuple(rubric.labels))
    return Case(f"{call.case.id}#{slot}", SOURCE, (question,), (target,), {**factors, **own})


class Frequencies(NamedTuple):
    traces: int
    labelled: int  # those for which the judge gave every label; only they are counted
    counts: dict[str, int]


class PromptLabels(NamedTuple):
    """One judge's labels of the traces of one prompt."""

    judge: str
    prompt: str
    models: dict[str, Frequencies]  # by judged model
    total: Frequencies
    same_maker: list[str]  # the judged models that come from the judge's own maker


def count_labels(score: Score) -> list[PromptLabels]:
    """How often each judge gave each label. Prompts are never pooled."""
    targets = [target for case in score.headline.cases for target in case.targets]
    if any(target.kind != "labels" for target in targets):
        raise InputError(f"{score.name} is not a judgment; make one with: eyechart judge STUDY -o DIR")
    labels = list(dict.fromkeys(label for target in targets for label in target.options))

    def frequencies(tally: Tally) -> Frequencies:
        whole = [each.read for each in tally if each.outcome == "correct"]
        counts = {label: sum(read.get(label, False) for read in whole) for label in labels}
        return Frequencies(tally.planned, len(whole), counts)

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
    """Whether two models come from one maker, going by their names."""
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
