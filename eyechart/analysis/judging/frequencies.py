"""How often a judge gave each label, by judged model and apart for each prompt."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from eyechart.errors import InputError
from eyechart.evidence.calls import Call
from eyechart.scoring.marks import Mark
from eyechart.scoring.tally import Score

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


class Frequencies(NamedTuple):
    traces: int
    labelled: int  # those for which the judge gave every label; only they are counted
    counts: dict[str, int]


class PromptLabels(NamedTuple):
    judge: str
    prompt: str
    models: dict[str, Frequencies]
    total: Frequencies


def count_labels(score: Score) -> list[PromptLabels]:
    if not is_judgment(score):
        raise InputError(f"{score.study.name} is not a judgment; make one with: eyechart judge STUDY -o DIR")
    labels = list(dict.fromkeys(label for case in score.headline.cases for label in case["options"]))
    tables = []
    parts = score.headline.by(lambda call: (call.arm.model, _factor(call, "prompt")))
    for (judge, prompt), tally in sorted(parts.items()):
        by_model = sorted(tally.by(lambda call: _factor(call, "model")).items())
        models = {model: _frequencies(part.marks, labels) for model, part in by_model}
        tables.append(PromptLabels(judge, prompt, models, _frequencies(tally.marks, labels)))
    return tables


def is_judgment(score: Score) -> bool:
    return all(case["kind"] == "labels" for case in score.headline.cases)


def same_maker(judge: str, model: str) -> bool:
    return _maker(judge) == _maker(model)


def _maker(model: str) -> str:
    provider, _, name = model.lower().partition(":")
    owner, slash, _ = name.partition("/")
    # Under hf: the owner is the maker: a model tuned from another's keeps that one's name.
    searched = owner if slash and provider == "hf" else name
    for maker, pattern in _MAKERS.items():
        if re.search(rf"(?:^|[/.])(?:{pattern})", searched):
            return maker
    return owner or name


def _factor(call: Call, name: str) -> str:
    return str(call.case["factors"].get(name, "unknown"))


def _frequencies(marks: Iterable[Mark], labels: list[str]) -> Frequencies:
    marks = list(marks)
    whole = [mark.read for mark in marks if mark.outcome == "correct"]
    counts = {label: sum(read.get(label, False) for read in whole) for label in labels}
    return Frequencies(len(marks), len(whole), counts)
