"""One model, listed several times in one study."""

import pytest

from eyechart.errors import InputError
from eyechart.run.intent import read_intent
from eyechart.text import short_name
from tests.support.providers import error
from tests.support.recording import StoppedError, counting, record, rightly, served_by

GPT, PRICE = "openai:gpt-5.4", {"input": 1, "output": 2}


def names(*entries, **flags):
    return list(read_intent(flags, {"models": [{"name": GPT, **entry} for entry in entries]}).models)


def effort(word):
    return {"fields": {"reasoning_effort": word, "seed": 1}}


def test_entries_are_labelled_by_what_differs():
    assert names(effort("low"), {**effort("high"), "price": PRICE}) == [
        f"{GPT} (reasoning_effort=low)",
        f"{GPT} (reasoning_effort=high)",
    ]
    assert names({}, {"max_tokens": 50}, {"label": "mine", "max_tokens": 9}) == [
        f"{GPT} (default)",
        f"{GPT} (max_tokens=50)",
        "mine",
    ]
    local = [{"name": "org/m", "tiling": False}, {"name": "org/m", "revision": "refs/pr/1"}]
    assert list(map(short_name, names(*local))) == ["m (tiling=false)", "m (revision=refs/pr/1)"]
    assert names({"factors": {"step": 1}}, {"factors": {"step": 2}})[1] == f"{GPT} (step=2)"


def test_a_label_holds_no_secret_of_a_url():
    urls = [{"base_url": f"https://me:secret@{host}/token-12345678/v1?key=secret"} for host in "ab"]
    assert names(*urls) == [f"{GPT} (base_url=a)", f"{GPT} (base_url=b)"]


def test_each_entry_has_its_own_three_answers():
    assert names({"max_tokens": 5}, {}, why=True)[:3] == [
        f"{GPT} (max_tokens=5){answer}" for answer in ("", " (likeliest)", " (encoder)")
    ]


@pytest.mark.parametrize(
    ("entries", "flags"),
    [
        ([{}, {}], {}),
        ([{}, {"batch": True}], {}),
        ([{"max_tokens": 5}, {"max_tokens": 6}], {"max_tokens": 7}),
        ([{"label": "a"}, {"label": "a", "max_tokens": 6}], {}),
    ],
)
def test_entries_that_nothing_tells_apart_are_refused(entries, flags):
    with pytest.raises(InputError, match="given twice"):
        names(*entries, **flags)


def test_a_flag_picks_an_entry_by_its_label_or_all_by_their_name():
    entries = effort("low"), effort("high")
    assert names(*entries, models=["gpt-5.4 (reasoning_effort=high)"]) == [f"{GPT} (reasoning_effort=high)"]
    assert names(*entries, models=["gpt-5.4"]) == names(*entries)


def test_a_mistyped_label_is_not_taken_for_a_model():
    listed = {"models": ["openai:m", {"name": "openai:m", "detail": "low"}], "base_url": "http://localhost"}
    with pytest.raises(InputError, match="unknown label"):
        list(read_intent({"models": ["m (detail=lo)"]}, listed).models)


@pytest.mark.parametrize("label", ["w/o tiling", "effort: low", "crop/resize"])
def test_a_users_label_is_shown_whole(label):
    assert short_name(label) == label


def test_they_resume_and_are_reused_with_no_false_caveat(server, tmp_path):
    def serve(call):
        return call.reply(
            rightly(call).body["choices"][0]["message"]["content"], served=f"m@{call.body['seed']}"
        )

    models, registration = (
        [served_by(server, fields={"seed": seed}) for seed in (1, 2)],
        counting(tmp_path / "a"),
    )
    server.handler = lambda call: serve(call) if len(server.calls) < 5 else error(401)
    with pytest.raises(StoppedError):
        record(registration, models, concurrency=1)
    server.handler = serve
    first = record(registration, [], resume=True)
    assert not [note for note in first.caveats if "label" in note or "served" in note]
    server.calls.clear()
    record(counting(tmp_path / "b"), [*models, served_by(server, fields={"seed": 3})], reuse=[tmp_path / "a"])
    assert [call.body["seed"] for call in server.calls] == [3] * 6
