"""What must be said of a study before any reply is read, beside the caveats of the verifier."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from urllib.parse import urlsplit

from eyechart.core.files import Json, digest
from eyechart.core.records import text_of
from eyechart.core.verify import Study
from eyechart.rules import name_of
from eyechart.settings import PERSON, PROVIDER_URLS
from eyechart.text import printable, source_text

OLLAMA_CONTEXT, OLLAMA_IMAGE = 4096, 768  # tokens: its least default context, and what it takes an image for


def study_caveats(study: Study) -> list[str]:
    """Returns the study's caveats. The one about custom reading rules comes last."""
    rules = study.registration.rules
    notes = (study.registration.imported or {}).get("notes")
    stated = [note[:1000] for note in notes[:20] if isinstance(note, str)] if isinstance(notes, list) else []
    inferred = [*_people(study), *_other_hosts(study), *_dropped_by_ollama(study), *_system_prompts(study)]
    return [*study.caveats, *inferred, *stated, *([] if name_of(rules) else [custom_rules(rules)])]


def custom_rules(rules: Json) -> str:
    return f"custom reading rules (sha256 {digest(rules)[:12]}), which are not a released set"


def _people(study: Study) -> Iterator[str]:
    """Yields a caveat for each person, and another if memory of a repeated case could pass for sight."""
    people = (model.name for model in study.plan.models if model.wire_name.startswith(f"{PERSON}:"))
    for name in () if study.registration.parent else dict.fromkeys(people):
        yield f"{name} is a person: a screen and a viewing distance limit a person, and not a model"
        cases = [call.case for call in study.calls if call.model == name]
        originals = {case.derived.of if case.derived else case.id for case in cases}
        if len(originals) < len(cases):
            yield f"{name} was shown cases again, or copies of them, and may have remembered their answers"


def _other_hosts(study: Study) -> Iterator[str]:
    """Yields a caveat for each model asked at another host, since any server can take a provider's name."""
    urls = ((model.wire_name, model.settings.get("url")) for model in study.plan.models)
    for model, host in dict.fromkeys((name, _host(url)) for name, url in urls if isinstance(url, str)):
        provider_url = PROVIDER_URLS.get(model.partition(":")[0])
        if not (study.registration.imported or (provider_url and host == _host(provider_url))):
            yield f"{model} was asked at {printable(host, 100)}, which is not its provider's own server"


def _dropped_by_ollama(study: Study) -> Iterator[str]:
    """Takes a model's context to be the least power of two that holds every input that Ollama counted."""
    calls, contexts = [call for call in study.calls if call.response.by_ollama], dict[str, int]()
    for call in calls:
        holding = 1 << (call.response.input_tokens - 1).bit_length()
        contexts[call.model] = max(contexts.get(call.model, OLLAMA_CONTEXT), holding)
    overflowing = Counter[str]()
    for call in calls:
        conversation, context = call.conversation, contexts[call.model]
        characters = len(conversation.system or "") + sum(map(len, map(text_of, conversation.messages)))
        needed = OLLAMA_IMAGE * len(conversation.images) + characters // 4
        overflowing[call.model] += needed > context or call.response.input_tokens >= context - 1
    for model, count in (+overflowing).items():
        yield (
            f"{model} may not have been shown all the images in {count:,} of its calls: Ollama drops the "
            f"earliest past its context, and its usage shows no context above {contexts[model]:,} tokens; "
            "check OLLAMA_CONTEXT_LENGTH"
        )


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or "an unknown host"
    except ValueError:
        return "an unknown host"


def _system_prompts(study: Study) -> Iterator[str]:
    """A system prompt that differs by case can hold the answer, and is not shown with the question."""
    prompts: dict[str, set[str | None]] = {}
    for case in study.registration.cases.values():
        if not case.derived:
            prompts.setdefault(case.source, set()).add(case.system)
    if sources := [source_text(source) for source, distinct in prompts.items() if len(distinct) > 1]:
        yield f"the system prompt differs from case to case in {', '.join(sources[:20])}"
