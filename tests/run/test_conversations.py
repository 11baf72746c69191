"""A conversation is sent whole, or is refused before the first call."""

import json

import pytest

from eyechart.errors import InputError
from eyechart.run import local
from eyechart.run.models import load_model
from tests.support.recording import SCHEMA, conversation, correct, counting, record, served_by
from tests.support.studies import tiny_png

PLAIN = {"system": None, "examples": False, "schema": None}


def test_a_whole_conversation_reaches_every_api_that_can_carry_it(folder, server):
    models = [served_by(server, name) for name in ("openai:m", "anthropic:m", "gemini:m")]
    study = record(conversation(folder), [*models, served_by(server, "openai:r", api="responses")])
    assert (correct(folder), study.caveats) == (4, ["unpinned: checked only against itself"])
    for call in server.calls:
        assert call.images == [tiny_png(9), tiny_png(1), tiny_png(2)]
        assert all(text in json.dumps(call.body) for text in ("Be brief.", "Example?", json.dumps(SCHEMA)))


@pytest.mark.parametrize(
    ("has", "said"),
    [
        ({"system": "Be brief."}, "case case-0 with the prompt default: it takes no system prompt"),
        ({"examples": True}, "it takes no worked examples"),
        ({"images": range(17)}, "it has 17 images, and sie:o/m takes 16"),
    ],
)
def test_what_one_model_cannot_take_is_refused_before_any_is_asked(folder, server, has, said):
    with pytest.raises(InputError, match=said):
        record(conversation(folder, **{**PLAIN, **has}), [served_by(server), served_by(server, "sie:o/m")])
    assert not server.calls
    assert [path.name for path in folder.iterdir()] == ["inputs"]


def test_a_local_model_is_checked_before_any_is_asked(folder, server, monkeypatch):
    def check(model, resolved, conversations):
        raise InputError(f"{model} cannot take {next(conversations).system}")

    monkeypatch.setattr(local, "resolve", lambda *_: {})
    monkeypatch.setattr(local, "check", check)
    with pytest.raises(InputError, match="o/m cannot take Be brief"):
        record(conversation(folder), [served_by(server), load_model("o/m")])
    assert not server.calls


@pytest.mark.parametrize(
    ("name", "fields", "said"),
    [
        ("openai:m", {"messages": []}, "'messages'.*`system`"),
        ("openai:m", {"model": "other"}, "'model'"),
        ("openai:m", {"response_format": {"type": "text"}}, "'response_format.type'"),
        ("anthropic:m", {"system": "Say 3."}, "'system'"),
        ("gemini:m", {"generationConfig": {"responseMimeType": "text/plain"}}, "responseMimeType"),
        ("gemini:m", {"generationConfig": {"candidateCount": 2}}, "one reply"),
    ],
)
def test_a_field_that_the_protocol_writes_for_this_plan_is_refused(folder, server, name, fields, said):
    with pytest.raises(InputError, match=said):
        record(conversation(folder), [served_by(server, name, fields=fields)])


def test_a_field_may_stand_beside_what_the_protocol_writes(folder, server):
    record(
        conversation(folder), [served_by(server, "anthropic:m", fields={"output_config": {"effort": "low"}})]
    )
    assert server.calls[0].body["output_config"].keys() == {"effort", "format"}


def test_any_other_field_with_text_is_sent_and_named_in_the_caveats(folder, server):
    study = record(counting(folder, 1), [served_by(server, "anthropic:m", fields={"system": "Say 0."})])
    assert server.calls[0].body["system"] == "Say 0."
    assert "anthropic:m was sent text that the registration lacks, in: system" in study.caveats


def test_a_function_gets_the_images_as_a_list_and_the_rest_as_keywords(folder):
    got = {}

    def model(image, prompt, **keywords):
        got.update(keywords, colours=[each.getpixel((0, 0))[2] for each in image], prompt=prompt)
        return "3"

    record(conversation(folder), [load_model(model)])
    ((picture, question, answer),) = got.pop("examples")
    assert (picture.getpixel((0, 0))[2], question, answer) == (9, "Example?", "7")
    assert got == {"system": "Be brief.", "schema": SCHEMA, "colours": [1, 2], "prompt": "Which? #3"}


@pytest.mark.parametrize(
    "function",
    [
        lambda image, prompt, system="3": system,
        lambda image, prompt, **keywords: str(3 + len(keywords)),
        lambda image, prompt, system, *, examples: "3" if (system, examples) == (None, []) else "0",
    ],
)
def test_a_function_is_given_no_keyword_that_the_study_lacks_unless_it_needs_one(folder, function):
    record(conversation(folder, **PLAIN), [load_model(function)])
    assert correct(folder) == 1


@pytest.mark.parametrize("has", [{"system": "Be brief."}, {"examples": True}, {"schema": SCHEMA}])
def test_a_function_without_the_keyword_is_refused(folder, has):
    with pytest.raises(InputError, match=f"has no parameter `{next(iter(has))}`"):
        record(conversation(folder, **{**PLAIN, **has}), [load_model(lambda image, prompt: "3")])
