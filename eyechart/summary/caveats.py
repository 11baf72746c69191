"""What must be said of a study before any reply is read, beside the caveats of the verifier."""

from __future__ import annotations

from collections.abc import Iterator
from urllib.parse import urlsplit

from eyechart.core.files import Json, digest
from eyechart.core.verify import Study
from eyechart.rules import name_of
from eyechart.settings import PERSON, PROVIDER_URLS
from eyechart.text import printable, source_text


def study_caveats(study: Study) -> list[str]:
    """That of custom reading rules comes last."""
    rules = study.registration.rules
    notes = (study.registration.imported or {}).get("notes")
    stated = [note[:1000] for note in notes[:20] if isinstance(note, str)] if isinstance(notes, list) else []
    own = [*_people(study), *_other_hosts(study), *_system_prompts(study)]
    return [*study.caveats, *own, *stated, *([] if name_of(rules) else [custom_rules(rules)])]


def custom_rules(rules: Json) -> str:
    return f"custom reading rules (sha256 {digest(rules)[:12]}), which are not a released set"


def _people(study: Study) -> Iterator[str]:
    """A person's limits, read as those of the same kind of sight; and memory, read as sight."""
    people = (model.name for model in study.plan.models if model.wire_name.startswith(f"{PERSON}:"))
    for name in () if study.registration.parent else dict.fromkeys(people):
        yield f"{name} is a person: a screen and a viewing distance limit a person, and not a model"
        cases = [call.case for call in study.calls if call.model == name]
        originals = {case.derived.of if case.derived else case.id for case in cases}
        if len(originals) < len(cases):
            yield f"{name} was shown cases again, or copies of them, and may have remembered their answers"


def _other_hosts(study: Study) -> Iterator[str]:
    """Any server can answer under a provider's name."""
    urls = ((model.wire_name, model.settings.get("url")) for model in study.plan.models)
    for model, host in dict.fromkeys((name, _host(url)) for name, url in urls if isinstance(url, str)):
        own = PROVIDER_URLS.get(model.partition(":")[0])
        if not (study.registration.imported or (own and host == _host(own))):
            yield f"{model} was asked at {printable(host, 100)}, which is not its provider's own server"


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
    if sources := [source_text(source) for source, own in prompts.items() if len(own) > 1]:
        yield f"the system prompt differs from case to case in {', '.join(sources[:20])}"
