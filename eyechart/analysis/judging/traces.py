"""From a study's calls to the registration of a judgment: one case a trace. The study is only read."""

from __future__ import annotations

from itertools import islice

from eyechart.analysis.judging.rubric import Rubric
from eyechart.analysis.reasoning import reasonings
from eyechart.analysis.sampling import in_turns, shuffled_place
from eyechart.errors import InputError
from eyechart.evidence.calls import Call
from eyechart.evidence.encoding import decode, encode
from eyechart.evidence.study import Study
from eyechart.protocols.base import Json
from eyechart.registration.rules import current_rules

PROBE = "judgment"


def judgment_contents(study: Study, rubric: Rubric, limit: int | None = None) -> tuple[Json, list[Json]]:
    """The header and the cases. They depend on the study, the rubric and the limit alone."""
    if study.id is None:
        raise InputError(f"{study.name} is not sealed, so it has no id to name; finish or seal the run first")
    taken = {slot: call for slot, call in enumerate(study.calls) if rubric.takes(call)}
    reasoning = reasonings(study, taken)
    traces = {slot: call for slot, call in taken.items() if slot in reasoning or (call.reply or "").strip()}
    if not traces:
        raise InputError(
            f"{study.name} has no trace to label: the rubric {rubric.name} takes {rubric.scope()}"
        )
    header = {
        "name": f"{study.registration.name}-judgment",
        "parent": study.id,
        "seed": 0,
        "reps": 1,
        "probes": {PROBE: {"prompts": {rubric.name: {"template": rubric.template()}}}},
        "rules": current_rules(["labels"]),
    }
    cases = [_case(rubric, slot, traces[slot], reasoning.get(slot, "")) for slot in _sample(traces, limit)]
    return decode(encode(header)), cases


def _sample(traces: dict[int, Call], limit: int | None) -> list[int]:
    """Every case comes once before any is repeated."""
    order = sorted(traces.items(), key=lambda item: (item[1].rep, shuffled_place(item[1].case["id"])))
    models = sorted({call.arm.model for call in traces.values()})
    prompts = sorted({call.arm.prompt for call in traces.values()})

    def cell(call: Call) -> tuple[int, int]:
        # Each model starts at another prompt, so that even a first round covers the prompts.
        model = models.index(call.arm.model)
        return model, (prompts.index(call.arm.prompt) - model) % len(prompts)

    order.sort(key=lambda item: cell(item[1]))
    return sorted(islice(in_turns((cell(call), slot) for slot, call in order), limit))


def _case(rubric: Rubric, slot: int, call: Call, reasoning: str) -> Json:
    case, arm = call.case, call.arm
    own = {"model": arm.model, "prompt": arm.prompt}
    factors = {f"factor_{name}" if name in own else name: level for name, level in case["factors"].items()}
    return {
        "id": f"{case['id']}#{slot}",
        "probe": PROBE,
        "image": None,
        "kind": "labels",
        "options": list(rubric.labels),
        "question": rubric.question(case, reasoning, call.reply or ""),
        "factors": {**factors, **own},
    }
