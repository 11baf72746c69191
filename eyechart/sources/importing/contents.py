"""The registration and the calls that a file of results, or one of judgments, comes to. No I/O."""

from __future__ import annotations

from typing import NamedTuple

from eyechart.protocols import vlm_perception_judgment, vlm_perception_result
from eyechart.protocols.base import Json, Protocol
from eyechart.recording.importing.trials import Trial, read_trial, side, text
from eyechart.registration.rules import current_rules, vlm_perception_rules

SOURCE = "vlm-perception"
JUDGE = "anthropic:claude-sonnet-4-6"  # the only one that project used; its file does not name it

_OTHER_SIDE = {"left": "right", "right": "left"}
_DESIGN = {
    "effect": "crisp_on_top",
    "dose": "blur_px",
    "nuisance": ["crisp_side", "colour_crisp", "colour_blurred"],
}

Cell = tuple[str, str, str]  # case, model, prompt


class Contents(NamedTuple):
    header: Json  # of the registration, with one probe
    cases: list[Json]
    protocol: Protocol
    rows: dict[Cell, list[Json]]  # a row a rep, in the file's order


def read_result(row: Json) -> Trial:
    front = side(row, "crisp_side")
    trial = read_trial(row)
    front = front if trial.factors["crisp_on_top"] else _OTHER_SIDE[front]
    if side(row, "correct_answer") != front:
        raise ValueError(f"correct_answer is not {front}, which crisp_on_top and crisp_side make it")
    text(row, "prompt")
    if not isinstance(row.get("raw_response", ()), (str, type(None))):
        raise ValueError("it has no raw_response, or one that is not text")
    return trial


def results(trials: list[Trial]) -> Contents:
    """The cases are the conditions."""
    cases: dict[str, Json] = {}
    rows: dict[Cell, list[Json]] = {}
    wordings: dict[str, dict[str, str]] = {}
    for model, prompt, factors, row in trials:
        # An id whose text changed on the way is two prompts.
        known = wordings.setdefault(prompt, {})
        prompt_id = known.setdefault(text(row, "prompt"), f"{prompt}#{len(known) + 1}" if known else prompt)
        case_id = "{colour_crisp}-{crisp_side}-{}-{colour_blurred}-{blur_px}px".format(
            "over" if factors["crisp_on_top"] else "under", **factors
        )
        if case_id not in cases:
            cases[case_id] = _condition(case_id, factors, side(row, "correct_answer"))
        rows.setdefault((case_id, model, prompt_id), []).append(row)
    prompts = {
        prompt_id: {"template": template, **({"reasoning": True} if prompt == "thinking" else {})}
        for prompt, known in wordings.items()
        for template, prompt_id in known.items()
    }
    probe = {"prompts": prompts, "difficulty": "blur_px", "harder": "higher", "design": _DESIGN}
    header = {"name": SOURCE, "probes": {"occlusion": probe}, "rules": vlm_perception_rules()}
    ordered = sorted(cases.values(), key=lambda case: (case["factors"]["blur_px"], case["id"]))
    return Contents(header, ordered, vlm_perception_result.PROTOCOL, rows)


def _condition(case_id: str, factors: Json, answer: str) -> Json:
    tempting = factors["blur_px"] and not factors["crisp_on_top"]
    return {
        "id": case_id,
        "probe": "occlusion",
        "image": None,
        "question": "Which circle is in front?",
        "kind": "choice",
        "options": list(_OTHER_SIDE),
        "answer": answer,
        "factors": factors,
        **({"lures": {"the crisp circle": [factors["crisp_side"]]}} if tempting else {}),
    }


def read_judgment(row: Json) -> Trial:
    text(row, "trace_text")
    labels = row.get("judgment", ())
    flags = isinstance(labels, dict) and all(isinstance(value, bool) for value in labels.values())
    if labels is not None and not flags:
        raise ValueError("its judgment is not null, or a JSON object of labels that are true or false")
    return read_trial(row)


def judgments(trials: list[Trial]) -> Contents:
    """One case a trace. The judge's instructions are not in the file, so the prompt is the trace alone."""
    labels = list(dict.fromkeys(label for trial in trials for label in trial.row["judgment"] or ()))
    if not labels:
        raise ValueError("has no labels: every judgment failed")
    cases = [
        {
            "id": f"trace-{number:0{len(str(len(trials)))}}",
            "probe": "judgment",
            "image": None,
            "question": str(trial.row["trace_text"]),
            "kind": "labels",
            "options": labels,
            "factors": {**trial.factors, "model": trial.model, "prompt": trial.prompt},
        }
        for number, trial in enumerate(trials, 1)
    ]
    header = {
        "name": f"{SOURCE}-judgment",
        "probes": {"judgment": {"prompts": {SOURCE: {"template": "{question}"}}}},
        "rules": current_rules(["labels"]),
    }
    rows = {(str(case["id"]), JUDGE, SOURCE): [trial.row] for case, trial in zip(cases, trials)}
    return Contents(header, cases, vlm_perception_judgment.PROTOCOL, rows)
