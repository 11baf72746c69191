"""Batched and cached answers against single plain calls of transformers."""

from __future__ import annotations

import pytest
import transformers
from PIL import Image

from eyechart.recording.local import Job, answer, greedy, resolve, tiles
from eyechart.recording.local.loading import Source
from tests.recording.local.tiny import BUILDERS

MAX_TOKENS = 6


def plain_calls(name, jobs, preprocessing=None, **generation):
    """(text, finish reason, input tokens, output tokens) by key, each from one call of `generate`."""
    source = Source(name, None)
    kind = source.config.model_type
    model = getattr(transformers, source.config.architectures[0]).from_pretrained(name, dtype="float32")
    processor = source.processor()
    replies = {}
    for job in jobs:
        images = [Image.open(job.image).convert("RGB")] if job.image else None
        text = f"Question: {job.prompt} Answer:" if kind == "blip-2" else job.prompt
        if "blip" not in kind:
            content = [{"type": "image"}] * bool(images) + [{"type": "text", "text": job.prompt}]
            chat = [{"role": "user", "content": content}]
            text = processor.apply_chat_template(chat, add_generation_prompt=True)
        inputs = processor(images=images, text=[text], return_tensors="pt", **preprocessing or {})
        [tokens] = model.generate(**inputs, do_sample=False, max_new_tokens=MAX_TOKENS, **generation).tolist()
        length = inputs["input_ids"].shape[1]
        new = tokens[1 if kind == "blip" or source.config.text_config.model_type == "t5" else length :]
        ended = new[-1] == processor.tokenizer.eos_token_id
        reply = processor.tokenizer.decode(new, skip_special_tokens=True)
        replies[job.key] = (reply, "stop" if ended else "length", length, len(new))
    return replies


def engine_calls(name, jobs, **settings):
    resolved = resolve(name, {"max_tokens": MAX_TOKENS, "device": "cpu", "dtype": "float32", **settings})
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


@pytest.mark.parametrize("architecture", sorted(greedy.MODELS))
def test_these_architectures_take_the_fast_way(architecture, tiny):
    name = tiny(architecture)
    assert greedy.suits(Source(name, None).config, resolve(name, {})["generation"])


@pytest.mark.parametrize("architecture", ["idefics3", "llava", "blip2"])
def test_tiles_encoded_together_as_on_a_gpu(architecture, tiny, jobs, monkeypatch):
    monkeypatch.setattr(tiles, "together", lambda device: True)
    assert engine_calls(tiny(architecture), jobs[::2]) == plain_calls(tiny(architecture), jobs[::2])


@pytest.mark.parametrize("architecture", ["llava", "qwen2_vl"])
def test_no_shared_prefix_and_no_image(architecture, tiny, jobs):
    jobs = [*jobs[::5], Job(98, "how many", None, False), Job(99, "is there a square", None, False)]
    assert engine_calls(tiny(architecture), jobs) == plain_calls(tiny(architecture), jobs)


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
def test_smolvlm_answers_as_it_does_alone(images):
    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    prompts = ["What colour is the square? Answer in one word.", "Describe the picture."]
    jobs = [Job(key, prompt, images[0], False) for key, prompt in enumerate(prompts)]
    replies = engine_calls(name, jobs, tiling=False)
    assert "red" in replies[0][0].lower()
    assert replies == plain_calls(name, jobs, {"do_image_splitting": False})
