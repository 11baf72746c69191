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
    """Returns the caveats, and first whatever keeps the study from having a single accuracy."""
    if score.failure:
        return [f"some replies are unscored: {score.failure.message}", *score.caveats]
    return score.caveats if score.complete else [incomplete_text(score), *score.caveats]


def incomplete_text(score: Score) -> str:
    awaited = [scored.call.reply is None for scored in score.everything if not scored.call.given_up]
    unscored = score.everything.outcomes.get(UNSCORED, 0)
    lacking = {"have no reply": sum(awaited), "are unscored, so neither right nor wrong": unscored}
    clauses = (f"{count:,} of {len(awaited):,} calls {text}" for text, count in lacking.items() if count)
    return f"incomplete: {'; '.join(clauses)}"


def study_notes(studies: Iterable[Json]) -> list[str]:
    """Returns, for a caption, each study's name, id and notes. Studies with the same notes share a sentence.

    Only a single overlong note is cut.
    """
    by_notes: dict[tuple[str, ...], list[str]] = {}
    for study in studies:
        name = printable(study["study"], 400) + (f", id {study['id'][:12]}" if study["id"] else "")
        by_notes.setdefault(tuple(printable(note, 400) for note in study["notes"]), []).append(name)
    return [
        "; ".join((f"Study {names[0]}" if len(names) == 1 else f"Studies {' / '.join(names)}", *notes)) + "."
        for notes, names in by_notes.items()
    ]


def all_notes(scores: Sequence[Score]) -> list[str]:
    """Returns the notes of all the studies. Each names its study if there are several."""
    return [f"{score.name}: " * (len(scores) > 1) + note for score in scores for note in notes(score)]


def task_names(keys: Iterable[GroupKey], table_file: str | None = None) -> dict[tuple[str, str], str]:
    """Returns names by source and prompt, a source at a time. A source with several prompts names each."""
    prompts: dict[str, dict[str, None]] = {}
    for _, source, prompt in keys:
        prompts.setdefault(source, {})[prompt] = None
    return {
        (source, prompt): source_text(source, table_file) + f", {prompt}" * (len(source_prompts) > 1)
        for source, source_prompts in prompts.items()
        for prompt in source_prompts
    }


def label_columns(keys: Sequence[GroupKey], among: Iterable[GroupKey] = ()) -> dict[str, list[str]]:
    """Returns the columns Model and Prompt, each only if it tells these rows apart, or from those `among`."""
    all_keys = {*keys, *among}
    names, tasks = short_names({model for model, _, _ in all_keys}), {key[1:] for key in all_keys}
    columns = {}
    if len(names) > 1:
        columns["Model"] = [names[model] for model, _, _ in keys]
    if len(tasks) > len({source for source, _ in tasks}):
        columns["Prompt"] = [prompt for _, _, prompt in keys]
    return columns


def reply_text(call: Call, width: int) -> str:
    """Returns the start of the reply, on one line."""
    return printable(" ".join((call.reply or "")[:500].split()), width)


def whole_name(model: str, models: Collection[str]) -> str:
    """Returns the full name of a model that may be given without its provider or owner."""
    endings = f":{model}", f"/{model}"
    fitting = [model] if model in models else [name for name in models if name.endswith(endings)]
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


def estimate_text(measure: Measure) -> str:
    """Returns the estimate, or the range that is still possible if some calls have no reply."""
    return span(measure.ends) if measure.state == "incomplete" else percent(measure.estimate)


def interval_text(measure: Measure) -> str:
    return span(measure.ends) if measure.state == "measured" else "-"


def counts_text(measure: Measure | None) -> str:
    """Returns the estimate with the counts that it follows from, or else with the name of its basis."""
    if measure is None or measure.state != "measured":
        return estimate_text(measure) if measure else "-"
    if measure.basis == "pooled":
        return out_of(measure.correct, measure.planned)
    return f"{percent(measure.estimate)} ({'balanced' if measure.basis == 'balanced' else 'equal weights'})"


def basis_note(measures: Iterable[Measure | Threshold]) -> str:
    """Returns a sentence, after a space, for each basis among the measures that is not the plain one."""
    bases = {measure.basis for measure in measures}
    return "".join(note for basis, note in _BASIS_NOTES.items() if basis in bases)


def points(difference: float) -> str:
    text = f"{100 * difference:+.1f}"
    return text if float(text) else "0.0"


def fitted_text(value: float) -> str:
    """Returns a fitted level to two or three significant digits, and never fewer than its whole part has."""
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
    """Cuts a long text from the middle, since an answer tends to stand at one end."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def spelled(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, (list, tuple)) and all(isinstance(item, str) for item in value):
        return " | ".join(dict.fromkeys(map(spelled, value)))
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value) if type(value) is int else json.dumps(value, ensure_ascii=False)


def expected(case: Case, *, pixels: bool = False) -> str:
    """Returns the answer, as JSON if it has fields."""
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
            return f"{[round(share * size[place % 2]) for place, share in enumerate(value)]} px"
        return f"[{', '.join(f'{share:.3g}' for share in value)}]"
    if target.kind == "json" and value is not None:
        return json.dumps(value, ensure_ascii=False)
    return spelled(value)


def wanted(target: Target, case: Case | None = None) -> str:
    """Returns each right answer, or what each check asks for."""
    if target.answer is not None:
        return " | ".join(value_text(answer, target, case) for answer in (target.answer, *target.accepted))
    checks = (
        check.get("label")
        or f"{'matches' if check.get('must', True) else 'does not match'} {check['pattern']}"
        for check in target.checks
    )
    return "null" if target.kind == "json" else "; ".join(checks)


def for_each_target(case: Case, texts: Iterable[str | None], between: str = "; ") -> str | None:
    """Joins the targets' texts, each after its field's name if it has one, and leaves out those of None."""
    fields = (target.field for target in case.targets)
    named = (f"{field}: {text}" if field else text for field, text in zip(fields, texts) if text)
    return between.join(named) or None


def files_of(case: Case) -> str | None:
    """Returns what the user called the case's images."""
    return "|".join(image.file for image in case.images if image.file) or None


def could_reverse(gap: float, unread: float, whose: str) -> str:
    """Returns a clause if the weaker side's share of `unread` replies could close its `gap` in accuracy."""
    if not 0 < gap <= unread + 1e-9:
        return ""
    effect = "reverse" if unread > gap + 1e-9 else "erase"
    return f"; unreadable or cut-off replies ({unread:.0%} of {whose}) could {effect} this"
