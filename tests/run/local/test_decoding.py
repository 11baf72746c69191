"""Batched and cached answers against single plain calls of transformers."""

from __future__ import annotations

import pytest
from PIL import Image

from eyechart.run.local import answer, check, decoding, resolve, tiles
from tests.run.local.tiny import BUILDERS, loaded

MAX_TOKENS = 6


def chat(conversation):
    turns = list(zip(["user", "assistant"] * 9, conversation.messages))
    return [
        {
            "role": role,
            "content": [
                {"type": "text", "text": p} if isinstance(p, str) else {"type": "image"} for p in parts
            ],
        }
        for role, parts in [("system", [conversation.system])] * bool(conversation.system) + turns
    ]


def plain_calls(name, jobs, preprocessing=None, **generation):
    """(text, finish reason, input tokens, output tokens) by key, each from one call of `generate`."""
    model, processor = loaded(name)
    kind, end = model.config.model_type, processor.tokenizer.eos_token_id
    replies = {}
    for key, asked, folder, _ in jobs:
        images = [Image.open(folder / image.name).convert("RGB") for image in asked.images] or None
        text = f"Question: {asked.text} Answer:" if kind == "blip-2" else asked.text
        if "blip" not in kind:
            text = processor.apply_chat_template(chat(asked), add_generation_prompt=True)
        inputs = processor(images=images, text=[text], return_tensors="pt", **preprocessing or {})
        [tokens] = model.generate(**inputs, do_sample=False, max_new_tokens=MAX_TOKENS, **generation).tolist()
        length = inputs["input_ids"].shape[1]
        new = tokens[1 if kind == "blip" or model.config.text_config.model_type == "t5" else length :]
        reply = processor.tokenizer.decode(new, skip_special_tokens=True)
        replies[key] = (reply, "stop" if new[-1] == end else "length", length, len(new))
    return replies


def engine_calls(name, jobs, **settings):
    resolved = resolve(name, {"max_tokens": MAX_TOKENS, "device": "cpu", "dtype": "float32", **settings})
    check(name, resolved, (job.conversation for job in jobs))
    answers = list(answer(name, resolved, jobs))
    assert [one.error for one in answers] == [None] * len(jobs)
    return {
        job.key: (body["text"], body["finish_reason"], *body["usage"].values()) for job, body, *_ in answers
    }


@pytest.mark.parametrize("architecture", BUILDERS)
def test_each_architecture_answers_as_it_does_alone(architecture, tiny, jobs):
    expected = plain_calls(tiny(architecture), jobs)
    assert len({text for text, *_ in expected.values()}) > 2, "the model must tell these jobs apart"
    assert engine_calls(tiny(architecture), jobs) == expected


@pytest.mark.parametrize("architecture", sorted(decoding.MODELS))
def test_these_architectures_are_known(architecture, tiny):
    name = tiny(architecture)
    assert decoding.is_known(loaded(name)[0], resolve(name, {})["generation"])


@pytest.mark.parametrize("architecture", ["idefics3", "llava", "qwen2_vl", "blip2"])
def test_tiles_encoded_together_as_on_a_gpu(architecture, tiny, jobs, monkeypatch):
    monkeypatch.setattr(tiles, "together", lambda device: True)
    assert engine_calls(tiny(architecture), jobs[::2]) == plain_calls(tiny(architecture), jobs[::2])


@pytest.mark.parametrize("architecture", ["llava", "qwen2_vl"])
def test_no_shared_prefix_and_no_image(architecture, tiny, jobs, ask):
    jobs = [*jobs[::5], ask(98, "how many"), ask(99, "is there a square")]
    assert engine_calls(tiny(architecture), jobs) == plain_calls(tiny(architecture), jobs)


@pytest.mark.parametrize("architecture", [name for name in BUILDERS if "blip" not in name])
def test_conversations_are_answered_as_they_are_alone(architecture, tiny, images, ask, taught):
    red, navy, wide = images
    mixed = [
        ask(0, red, "how many dots"),
        ask(1, red, "how many dots", system="there are two"),
        ask(2, red, navy, "how many dots"),
        ask(3, navy, red, "how many dots"),
        ask(4, "is", red, "left of", wide, "yes"),
        ask(5, "is", red, "left of", wide, "yes no one"),
        ask(6, "how many dots", system="there are two"),
        ask(7, "how many dots", earlier=((red, "how many"), ("two",))),
    ]
    without_images = [ask(key, text, system="there are two") for key, text in enumerate(["is", "how many"])]
    repeated = [taught[0]._replace(key=key) for key in range(2)]
    groups = [mixed, taught, taught[::2], without_images, repeated]
    for jobs in groups:
        assert engine_calls(tiny(architecture), jobs) == (expected := plain_calls(tiny(architecture), jobs))
        assert jobs is not mixed or len({text for text, *_ in expected.values()}) > 2


def test_tiling_off(tiny, jobs):
    expected = plain_calls(tiny("idefics3"), jobs[::3], {"do_image_splitting": False})
    assert engine_calls(tiny("idefics3"), jobs[::3], tiling=False) == expected


@pytest.mark.parametrize(
    "fields", [{"num_beams": 2}, {"no_repeat_ngram_size": 1}, {"repetition_penalty": 2.0}]
)
def test_generation_fields(fields, tiny, jobs):
    expected = plain_calls(tiny("llava"), jobs[:6], **fields)
    assert engine_calls(tiny("llava"), jobs[:6], fields=fields) == expected


def test_a_stop_string_ends_a_reply(tiny, jobs):
    first_word = engine_calls(tiny("llava"), jobs[:1])[0][0].split()[0]
    text, ending, *_ = engine_calls(tiny("llava"), jobs[:4], fields={"stop_strings": [first_word]})[0]
    assert (text, ending) == (first_word, "stop")


@pytest.mark.slow
@pytest.mark.real_model
def test_smolvlm_answers_as_it_does_alone(images, ask):
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    question = "What colour is the square? Answer in one word."
    opening = {"system": "You name colours.", "earlier": ((images[0], question), ("Red.",))}
    jobs = [
        ask(0, images[0], question),
        ask(1, images[0], "Describe the picture."),
        ask(2, images[1], question, **opening),
        ask(3, "What is the capital of France?"),
    ]
    replies = engine_calls(name, jobs, tiling=False)
    assert "red" in replies[0][0].lower()
    assert replies == plain_calls(name, jobs, {"do_image_splitting": False})
