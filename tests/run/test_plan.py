import re
from itertools import groupby

import pytest

from eyechart.core.records import Example, Image, Prompt
from eyechart.errors import InputError
from eyechart.run import local
from eyechart.run.backends import backends_for
from eyechart.run.estimate import estimate
from eyechart.run.models import load_model
from eyechart.run.rounds import round_of
from eyechart.run.state import State
from tests.support.recording import counting, planned, record
from tests.support.studies import make_registration

YES = {"kind": "yes_no", "answer": "yes"}
PAIRED = [
    *({**YES, "id": f"{pair}{half}", "pair": pair} for pair in "ab" for half in "12"),
    *({**YES, "id": f"{of}-blind", "of": of} for of in ("a1", "a2", "b1", "b2")),
]


def plan_of(registration, *models, **selection):
    return planned(registration, models or ["gpt-5.4"], **selection)


def resized(registration, *sizes):
    """Its cases, with images that claim these sizes."""
    cases = {
        case.id: case._replace(parts=(*(image._replace(size=size) for image in case.images), case.question))
        for case, size in zip(registration.cases.values(), sizes)
    }
    return registration._replace(cases=cases)


@pytest.mark.parametrize(
    ("selection", "pair"), [({"limit": 1}, "a"), ({"case": ["b2"]}, "b"), ({"case": ["b1-blind"]}, "b")]
)
def test_a_selection_keeps_pairs_whole_with_their_controls(folder, selection, pair):
    (arm,) = plan_of(make_registration(folder, PAIRED), **selection).schedule.arms
    assert arm.cases == [f"{pair}1", f"{pair}2", f"{pair}1-blind", f"{pair}2-blind"]


def test_a_limit_that_leaves_nothing_out_plans_all(folder):
    assert plan_of(counting(folder), limit=6).schedule.arms[0].cases is None


@pytest.mark.parametrize(
    ("selection", "said"),
    [
        ({"case": ["case-9"]}, "unknown case"),
        ({"prompts": ["defalt"]}, "'default'"),
        ({"reps": 0}, "reps must"),
    ],
)
def test_a_bad_selection_is_named(folder, selection, said):
    with pytest.raises(InputError, match=said):
        plan_of(counting(folder), **selection)


def test_one_model_twice_is_refused(folder):
    with pytest.raises(InputError, match="twice"):
        plan_of(counting(folder), "gpt-5.4", "openai:gpt-5.4")


def test_a_local_folder_is_planned_without_its_path(folder, tmp_path):
    (tmp_path / "tuned").mkdir()
    assert plan_of(counting(folder), str(tmp_path / "tuned")).models[0].name == "hf:tuned"


def test_every_image_past_a_limit_is_listed(folder):
    cases = [YES, YES, YES, {**YES, "image": list(range(21))}, {**YES, "image": list(range(20))}]
    registration = resized(
        make_registration(folder, cases), (8001, 4), (4, 4), (4, 9000), (2001, 4), (2001, 4)
    )
    models = [load_model("claude-haiku-4-5"), load_model("gpt-5.4")]
    with pytest.raises(InputError) as refusal:
        planned(registration, models)
    assert [re.search(r"case-\d", problem)[0] for problem in refusal.value.problems] == [
        f"case-{n}" for n in (0, 2, 3)
    ]


@pytest.mark.parametrize(
    ("name", "said"), [("gemini-3-pro", "together are 16.0 MB"), ("claude-5", "is 8.0 MB")]
)
def test_the_bytes_of_each_image_and_of_all_are_limited(folder, name, said):
    registration, models = make_registration(folder, [{**YES, "image": [1, 2]}]), [load_model(name)]
    for image in registration.images():
        (folder / registration.image_file(image)).write_bytes(bytes(8 << 20))
    with pytest.raises(InputError, match=said):
        planned(registration, models)


def test_an_estimate_counts_the_whole_conversation(folder):
    example = Example((Image("0" * 64 + ".png", (750, 10)), "q" * 40), "a" * 40)
    prompt = Prompt("{question}", system="s" * 400, examples=[example])
    case = {**YES, "image": [1, 2], "question": "q" * 40}
    registration = resized(make_registration(folder, [case], prompts=[prompt], reps=2), (750, 100))
    models = [load_model("gpt-5.4", price={"input": 1e6, "output": 0})]
    (found,) = estimate(State(planned(registration, models)), {"openai:gpt-5.4": models[0]})
    assert (found.calls, found.input_tokens, found.cost) == (2, 2 * (131 + 258), 2 * (131 + 258))


def test_the_order_is_seeded_and_any_early_stop_falls_on_each_condition_alike(folder):
    registration = counting(folder, 20, prompts=("a", "b"), reps=2)
    state = State(plan := plan_of(registration, "gpt-1", "gpt-2"))
    [backend] = backends_for({model.name: load_model(model.name) for model in plan.models})

    def order():
        return list(round_of(state, backend, state.due_slots(), bytes(160)))

    first, calls = order(), list(plan.schedule.calls())
    assert first == order()
    assert [slot for slot, _ in first] != sorted(slot for slot, _ in first) == list(range(160))
    assert all(call == calls[slot] == state.call_in(slot) for slot, call in first)
    assert {len(list(block)) for _, block in groupby(first, lambda each: each.call.case.id)} == {8}
    assert len({(call.model, call.prompt) for _, call in first[::8]}) == 4
    state.failed[first[0].slot] = [1]
    assert order()[-1] == first[0]


def test_a_box_needs_coordinates_from_its_target_or_its_model(folder):
    registration = make_registration(folder, [{"kind": "box", "answer": [0, 0, 0.5, 0.5]}])
    with pytest.raises(InputError, match="give --coordinates"):
        plan_of(registration)
    (model,) = planned(registration, [load_model("gpt-5.4", coordinates="yx-1000")]).models
    assert (model.coordinates, "coordinates" in model.settings) == ("yx-1000", False)


def test_a_plan_past_the_limit_is_refused_before_any_model_is_looked_up(folder, monkeypatch):
    monkeypatch.setattr(local, "resolve", None)
    with pytest.raises(InputError, match="past the limit"):
        record(counting(folder, 21), [load_model("o/m")], reps=1_000_000)
