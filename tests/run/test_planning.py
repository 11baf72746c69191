from itertools import groupby

import pytest

from eyechart.errors import InputError
from eyechart.recording.models import load_model
from eyechart.recording.planning import Part, check_limits, make_plan, subjects_for
from eyechart.recording.slots import Slots
from tests.support.recording import counting
from tests.support.studies import make_registration

YES = {"kind": "yes_no", "answer": "yes"}
PAIRED = [
    *({**YES, "id": f"{pair}{half}", "pair": pair} for pair in "ab" for half in "12"),
    *({**YES, "id": f"{of}-blind", "control": "blind", "of": of} for of in ("a1", "a2", "b1", "b2")),
]


def plan_of(registration, *models, **part):
    return make_plan(
        registration, subjects_for([load_model(name) for name in models or ["gpt-5.4"]]), Part(**part)
    )


@pytest.mark.parametrize(
    ("part", "pair"), [({"limit": 1}, "a"), ({"cases": ["b2"]}, "b"), ({"cases": ["b1-blind"]}, "b")]
)
def test_a_part_keeps_pairs_whole_with_their_controls(folder, part, pair):
    (arm,) = plan_of(make_registration(folder, PAIRED), **part).data["arms"]
    assert arm["cases"] == [f"{pair}1", f"{pair}2", f"{pair}1-blind", f"{pair}2-blind"]


def test_a_limit_that_leaves_nothing_out_plans_all(folder):
    assert plan_of(counting(folder), limit=6).data["arms"][0]["cases"] == "all"


@pytest.mark.parametrize(
    ("part", "said"), [({"cases": ["case-9"]}, "unknown case"), ({"prompts": ["defalt"]}, "'default'")]
)
def test_an_unknown_part_is_named(folder, part, said):
    with pytest.raises(InputError, match=said):
        plan_of(counting(folder), **part)


def test_one_model_twice_is_refused(folder):
    with pytest.raises(InputError, match="twice"):
        plan_of(counting(folder), "gpt-5.4", "openai:gpt-5.4")


def test_every_image_past_a_limit_is_listed(folder):
    registration = make_registration(folder, [{**YES, "size": [8001, 4]}, YES, {**YES, "size": [4, 9000]}])
    subjects = subjects_for([load_model("claude-haiku-4-5"), load_model("gpt-5.4")])
    with pytest.raises(InputError) as refusal:
        check_limits(make_plan(registration, subjects, Part()), subjects)
    assert [problem.split(":")[0] for problem in refusal.value.problems] == ["case case-0", "case case-2"]


def test_the_order_is_seeded_and_any_early_stop_falls_on_each_condition_alike(folder):
    plan = plan_of(counting(folder, 20, prompts=("a", "b"), reps=2), "gpt-1", "gpt-2")

    def order(failed):
        models = {arm.model for arm in plan.arms}
        return list(Slots(plan).in_order(models, lambda case: case["id"], lambda slot: False, failed))

    first = order({})
    assert first == order({})
    assert [call.slot for call in first] != sorted(call.slot for call in first) == list(range(160))
    assert {len(list(block)) for _, block in groupby(first, lambda call: call.case["id"])} == {8}
    assert len({(call.arm.model, call.arm.prompt) for call in first[::8]}) == 4
    assert order({first[0].slot: [1]})[-1] == first[0]
