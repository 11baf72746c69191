import pytest

from eyechart.core.records import Conversation, by_digest
from eyechart.errors import InputError
from eyechart.run import local
from eyechart.run.models import load_model


def planned(name, reasoning=False, **settings):
    return load_model(name, **settings).server().planned(reasoning)


def fields_of(*args, **settings):
    return planned(*args, **settings).settings["fields"]


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("gpt-5.4-nano", "openai:gpt-5.4-nano"),
        ("o3", "openai:o3"),
        ("claude-opus-4-6", "anthropic:claude-opus-4-6"),
        ("gemini-3-pro", "gemini:gemini-3-pro"),
        ("org/gpt-like", "hf:org/gpt-like"),
        ("openai/gpt-oss-20b", "hf:openai/gpt-oss-20b"),
        ("openai:llava:13b", "openai:llava:13b"),
    ],
)
def test_a_name_finds_its_provider(given, name):
    assert load_model(given).name == name


@pytest.mark.parametrize("name", ["llava:13b", "Qwen/Qwen3-VL", "openai/gpt-5.4"])
def test_with_a_base_url_an_unknown_name_is_that_servers(name):
    assert load_model(name, base_url="http://localhost:1/v1").name == f"openai:{name}"


@pytest.mark.parametrize(
    ("name", "settings", "said"),
    [
        ("opnai:m", {}, "did you mean 'openai'"),
        ("google/gemini-2.5-pro", {}, "write gemini:gemini-2.5-pro"),
        ("llava", {}, "which provider"),
        ("openai:", {}, "not the name"),
        ("gemini:a?b", {}, "not the name"),
        ("gpt-5.4", {"max_token": 5}, "did you mean 'max_tokens'"),
        ("gpt-5.4", {"max_tokens": True}, "whole number"),
        ("gpt-5.4", {"price": {"input": 1}}, "an output price"),
        ("gpt-5.4", {"timeout": float("nan")}, "seconds"),
        ("gpt-5.4", {"api_key_env": "sk-abc"}, "not the key itself"),
        ("org/m", {"timeout": 5}, "unknown setting"),
        (3, {}, "a model is a name"),
    ],
)
def test_mistakes_are_named(name, settings, said):
    with pytest.raises(InputError, match=said):
        load_model(name, **settings)


def test_a_callable_is_named_after_itself_unless_told():
    assert load_model(len).name == "python:len"
    assert load_model(len, name="mine").name == "python:mine"


def test_settings_are_merged_into_a_loaded_model():
    model = load_model(load_model("gpt-5.4", timeout=5, max_tokens=1), max_tokens=2)
    assert (model.name, model.settings) == ("openai:gpt-5.4", {"timeout": 5, "max_tokens": 2})


def test_a_model_in_memory_is_taken_with_its_processor(monkeypatch):
    monkeypatch.setattr(local, "label", lambda pair: "o/m")
    traits = {"__module__": "transformers.models", "generate": None, "config": None, "__call__": None}
    model, processor = type("Model", (), traits)(), len
    for spec in (
        load_model((model, processor), max_tokens=5),
        load_model(model, processor=len, max_tokens=5),
    ):
        assert (spec.name, spec.loaded, spec.settings) == ("hf:o/m", (model, processor), {"max_tokens": 5})
    assert load_model((model, processor), name="tuned").planned_name == "hf:tuned"
    with pytest.raises(InputError, match="needs its processor"):
        load_model(model)


def test_a_cap_is_sent_unasked_only_where_the_api_needs_one():
    price = {"input": 1, "output": 1}
    assert fields_of("gpt-5.4") == fields_of("gemini-3.8-flash") == {}
    assert fields_of("openai:llava", base_url="http://localhost:1/v1") == {}
    assert fields_of("gpt-5.4", price=price) == {}
    assert fields_of("claude-5") == {"max_tokens": 8192}
    assert fields_of("sie:o/m", True) == {"max_new_tokens": 4096}


def test_openai_is_asked_through_responses_only_for_its_summaries():
    assert planned("gpt-5.4", True).settings["url"] == "https://api.openai.com/v1/responses"
    assert planned("gpt-5.4", False).protocol.name == "openai-chat/3"
    assert planned("gpt-5.4", True, base_url="http://localhost:1/v1").protocol.name == "openai-chat/3"


def test_fields_merge_at_depth_and_null_removes():
    fields = {"generationConfig": {"temperature": 0, "maxOutputTokens": None}}
    assert fields_of("gemini-3-pro", max_tokens=9, fields=fields) == {"generationConfig": {"temperature": 0}}


def test_reasoning_fields_replace_the_usual_switch_and_only_where_a_prompt_asks():
    settings = {
        "base_url": "http://localhost:1/v1",
        "max_tokens": 9,
        "fields": {"chat_template_kwargs": {"enable_thinking": False}},
        "reasoning_fields": {"chat_template_kwargs": {"enable_thinking": True}},
    }
    for on in (False, True):
        expected = {"max_tokens": 9, "chat_template_kwargs": {"enable_thinking": on}}
        assert fields_of("openai:qwen", on, **settings) == expected


def test_a_field_that_turns_thinking_off_does_not_reach_a_prompt_that_turns_it_on():
    off = {"thinking": {"type": "disabled"}}
    assert fields_of("claude-sonnet-5", False, fields=off)["thinking"] == {"type": "disabled"}
    assert fields_of("claude-sonnet-5", True, fields=off)["thinking"]["type"] == "adaptive"
    assert (
        fields_of("gpt-5.4", True, api="chat", fields={"reasoning_effort": "none"})["reasoning_effort"]
        == "medium"
    )


def test_sampling_at_anthropic_takes_the_version_that_has_it():
    model = planned("claude-haiku-4-5", fields={"temperature": 0})
    request = model.protocol.request(model, Conversation((("?",),)), by_digest)
    assert request["headers"]["anthropic-version"] == "2023-06-01"


@pytest.mark.parametrize("field", ["stream", "background", "n", "api_key"])
def test_fields_that_would_spoil_the_record_are_refused(field):
    with pytest.raises(InputError, match="field"):
        planned("gpt-5.4", fields={field: 2})


def test_a_cap_with_no_room_for_thinking_is_refused():
    with pytest.raises(InputError, match="above 1024"):
        planned("claude-haiku-4-5", True, max_tokens=1024)
