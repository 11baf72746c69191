"""Says how other tools score some benchmarks, so that an import can say why its tally is not their figure."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from eyechart.core.records import Case
from eyechart.sources.logs.entries import Log, number_of

ROTATED = re.compile(r"(?i)mmbench|ccbench|circular")  # these hold each question in every rotation
# By a pattern for the benchmark's name, what its own scoring accepts and eyechart's reading does not.
_LENIENT = {
    "chartqa": "takes a number within 5% of the answer as right",
    "ocrbench": "takes any reply that contains the answer as right",
    "docvqa|infovqa": "gives partial credit to a text that is near the answer",
    "textvqa|vqav2|vizwiz|ok_?vqa": "gives partial credit by how many people agree",
    "mathvi|mathverse|mmvet|charxiv": "has a language model read or grade each reply",
}


def rotated_question(index: object) -> int | None:
    """Returns the index of the question that a row rotates. A rotation's index is that plus millions."""
    number = number_of(index)
    return None if number is None else int(number) % 1_000_000


def differences(log: Log, source: str, cases: Iterable[Case]) -> Iterator[str]:
    """Yields why the tool's own figure for this benchmark is not the share of its calls that are correct."""
    cases = [case for case in cases if case.source == source]
    for pattern, leniency in _LENIENT.items() if not log.marks else ():
        if re.search(pattern, source, re.IGNORECASE):
            yield f"{source}'s own scoring {leniency}; eyechart's does not, so the two figures differ"
    questions = len({case.cluster or case.id for case in cases})
    if ROTATED.search(source) and questions < len(cases):
        yield (
            f"{source}'s own figure counts a question as right only in every rotation of its options; "
            f"here each of the {len(cases):,} rotations of {questions:,} questions counts by itself"
        )
    if log.tool == "VLMEvalKit" and re.search("(?i)pope", source):
        yield (
            "VLMEvalKit counts a POPE row once for each of its categories, and its overall figure is F1; "
            "here each row counts once"
        )
