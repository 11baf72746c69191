"""How figures, answers, groups and caveats are put into words, for any medium."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from eyechart.core.files import Json
from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.records import UNSCORED, Call, Case, Target
from eyechart.errors import InputError
from eyechart.summary.measure import Measure
from eyechart.summary.score import Score
from eyechart.summary.tally import GroupKey
from eyechart.summary.thresholds import Threshold
from eyechart.text import percent, printable, short_names, source_text, span, unknown

SMALLEST_P = 1e-12  # below it, the approximations mean no more than "very small"
NO_FINDINGS = "None. That does not show that there is no effect: a small study can find only large ones."
OBSERVATIONS_NOTE = "descriptive and uncorrected; guessing is what a model that sees nothing can score"
_BASIS_NOTES = {
    "equal_weights": " Cases have unequal trials, and are weighted equally.",
    "balanced": " Where two thirds of the cases or more have one answer, the figure is balanced accuracy: "
    "the mean of the accuracies on each answer.",
}
GUESSING_NOTE = "Guessing is what a model that sees nothing can score, by chance or with one constant answer."
MISS_NOTE = "Each miss is counted once, and named for the answer, not the cause: a guess can take a lure."


def notes(score: Score) -> list[str]:
    """The caveats, and first whatever keeps the study from having a single accuracy."""
    if score.failure:
        return [f"some replies are unscored: {score.failure.message}", *score.caveats]
    return score.caveats if score.complete else [incomplete_text(score), *score.caveats]


def incomplete_text(score: Score) -> str:
    awaited = [each.call.reply is None for each in score.everything if not each.call.given_up]
    unscored = score.everything.outcomes.get(UNSCORED, 0)
    lacking = {"have no reply": sum(awaited), "are unscored, so neither right nor wrong": unscored}
    said = (f"{count:,} of {len(awaited):,} calls {text}" for text, count in lacking.items() if count)
    return f"incomplete: {'; '.join(said)}"


def study_notes(studies: Iterable[Json]) -> list[str]:
    """For a caption: each study's name and id, with every note. Studies with the same notes share a sentence.

    Only a single overlong note is cut.
    """
    names: dict[tuple[str, ...], list[str]] = {}
    for study in studies:
        name = printable(study["study"], 400) + (f", id {study['id'][:12]}" if study["id"] else "")
        names.setdefault(tuple(printable(note, 400) for note in study["notes"]), []).append(name)
    return [
        "; ".join((f"Study {own[0]}" if len(own) == 1 else f"Studies {' / '.join(own)}", *notes)) + "."
        for notes, own in names.items()
    ]


def all_notes(scores: Sequence[Score]) -> list[str]:
    """Each note names its study if there are several."""
    return [f"{score.name}: " * (len(scores) > 1) + note for score in scores for note in notes(score)]


def task_names(keys: Iterable[GroupKey], table_file: str | None = None) -> dict[tuple[str, str], str]:
    """By source and prompt, a source at a time. The prompt is named where a source has several."""
    prompts: dict[str, dict[str, None]] = {}
    for _, source, prompt in keys:
        prompts.setdefault(source, {})[prompt] = None
    return {
        (source, prompt): source_text(source, table_file) + f", {prompt}" * (len(own) > 1)
        for source, own in prompts.items()
        for prompt in own
    }


def label_columns(keys: Sequence[GroupKey], among: Iterable[GroupKey] = ()) -> dict[str, list[str]]:
    """The columns Model and Prompt, each only if it tells these rows apart, or them from those `among`."""
    every = {*keys, *among}
    names, tasks = short_names({model for model, _, _ in every}), {key[1:] for key in every}
    columns = {}
    if len(names) > 1:
        columns["Model"] = [names[model] for model, _, _ in keys]
    if len(tasks) > len({source for source, _ in tasks}):
        columns["Prompt"] = [prompt for _, _, prompt in keys]
    return columns


def reply_text(call: Call, width: int) -> str:
    """Its start, on one line."""
    return printable(" ".join((call.reply or "")[:500].split()), width)


def whole_name(model: str, models: Collection[str]) -> str:
    """Of a model that may be given without its provider or owner."""
    fitting = [model] if model in models else [m for m in models if m.endswith((f":{model}", f"/{model}"))]
    if len(fitting) != 1:
        raise InputError(unknown("model", model, fitting or models))
    return fitting[0]


def is_number(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and abs(value) < 1e100


def level_text(level: object) -> str:
    if isinstance(level, bool):
        return str(level).lower()
    return f"{level:.10g}" if isinstance(level, float) else str(level)


def quoted(value: object) -> str:
    return f'"{printable(value, 60)}"' if isinstance(value, str) else level_text(value)


def out_of(hits: int, calls: int) -> str:
    return f"{percent(hits / calls)} ({hits:,} of {calls:,})" if calls else "-"


def estimate_text(found: Measure) -> str:
    """The range that is still possible, if some calls have no reply."""
    return span(found.ends) if found.state == "incomplete" else percent(found.estimate)


def interval_text(found: Measure) -> str:
    return span(found.ends) if found.state == "measured" else "-"


def counts_text(found: Measure | None) -> str:
    """With the counts that it follows from, or else with the name of its basis."""
    if found is None or found.state != "measured":
        return estimate_text(found) if found else "-"
    if found.basis == "pooled":
        return out_of(found.correct, found.planned)
    return f"{percent(found.estimate)} ({'balanced' if found.basis == 'balanced' else 'equal weights'})"


def basis_note(measures: Iterable[Measure | Threshold]) -> str:
    """A sentence, after a space, for each basis among them that is not the plain one."""
    bases = {found.basis for found in measures}
    return "".join(note for basis, note in _BASIS_NOTES.items() if basis in bases)


def points(difference: float) -> str:
    text = f"{100 * difference:+.1f}"
    return text if float(text) else "0.0"


def fitted_text(value: float) -> str:
    """A fitted level, to two or three significant digits, and never fewer than its whole number has."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    if abs(value) >= 3:
        return f"{round(value, 1):g}"
    return f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def p_text(p: float) -> str:
    return f"< {SMALLEST_P:g}" if p < SMALLEST_P else f"{p:.2g}"


def p_equals(p: float) -> str:
    return f"p {p_text(p)}" if p < SMALLEST_P else f"p = {p_text(p)}"


def shortened(text: str, most: int) -> str:
    """Cut from the middle, since an answer tends to stand at one end."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def spelled(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, (list, tuple)) and all(isinstance(each, str) for each in value):
        return " | ".join(dict.fromkeys(map(spelled, value)))
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value) if type(value) is int else json.dumps(value, ensure_ascii=False)


def expected(case: Case, *, pixels: bool = False) -> str:
    """The answer, as JSON if it has fields."""
    if case.targets[0].field:
        return spelled(case.answer)
    return wanted(case.targets[0], case if pixels else None)


def value_text(value: Any, target: Target, case: Case | None) -> str:
    """If the case is given, a box or a point is in pixels of the image that was sent.

    An import has no size, so there they stay fractions.
    """
    if target.kind == "boxes" and isinstance(value, list):
        return "; ".join(value_text(box, target._replace(kind="box"), case) for box in value) or "no box"
    if case and target.kind in PLACE_KINDS and isinstance(value, (list, tuple)):
        if size := next((image.size for image in case.images), None):
            return f"{[round(share * size[at % 2]) for at, share in enumerate(value)]} px"
        return f"[{', '.join(f'{share:.3g}' for share in value)}]"
    if target.kind == "json" and value is not None:
        return json.dumps(value, ensure_ascii=False)
    return spelled(value)


def wanted(target: Target, case: Case | None = None) -> str:
    """Each right answer, or what each check asks for."""
    if target.answer is not None:
        return " | ".join(value_text(each, target, case) for each in (target.answer, *target.accepted))
    checks = (
        check.get("label")
        or f"{'matches' if check.get('must', True) else 'does not match'} {check['pattern']}"
        for check in target.checks
    )
    return "null" if target.kind == "json" else "; ".join(checks)


def for_each_target(case: Case, texts: Iterable[str | None], between: str = "; ") -> str | None:
    """Given a text or None for each target: the only one, or each after its field's name."""
    named = (f"{t.field}: {text}" if t.field else text for t, text in zip(case.targets, texts) if text)
    return between.join(named) or None


def files_of(case: Case) -> str | None:
    """What the user called its images."""
    return "|".join(image.file for image in case.images if image.file) or None


def could_reverse(gap: float, unread: float, whose: str) -> str:
    """A clause, if the weaker side's share of `unread` replies is enough to close its `gap` in accuracy."""
    if not 0 < gap <= unread + 1e-9:
        return ""
    effect = "reverse" if unread > gap + 1e-9 else "erase"
    return f"; unreadable or cut-off replies ({unread:.0%} of {whose}) could {effect} this"
