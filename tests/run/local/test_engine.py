from __future__ import annotations

import gc
import itertools
import weakref
from unittest.mock import Mock

import pytest
import torch
import transformers

from eyechart.core.records import Image
from eyechart.run.local import answer, decoding, environment, resolve
from eyechart.run.local.engine import Engine
from eyechart.run.local.jobs import WINDOW, by_length


def load(name, **settings):
    return Engine(name, resolve(name, {"max_tokens": 6, "device": "cpu", "dtype": "float32", **settings}))


def texts(answers):
    return sorted((one.job.key, one.error or one.body["text"]) for one in answers)


def watch(module):
    """A list that gains the shape of `module`'s output at each call."""
    shapes = []
    module.register_forward_hook(lambda _module, _inputs, output: shapes.append(tuple(output.shape)))
    return shapes


def test_a_body_names_a_folder_without_its_path(tiny, jobs):
    resolved = resolve(tiny("llava"), {"max_tokens": 1})
    [one] = answer(tiny("llava"), resolved, jobs[:1])
    assert one.job is jobs[0]
    assert one.body == {
        "text": one.body["text"],
        "finish_reason": "length",
        "model": "llava",
        "revision": resolved["revision"],
        "usage": {"input_tokens": 24, "output_tokens": 1},
    }


def test_each_distinct_tile_is_encoded_once(tiny, jobs):
    engine = load(tiny("idefics3"))
    encoded = watch(engine._model.model.vision_model.post_layernorm)
    assert len(list(engine.answer(jobs[:8]))) == 8
    # Eight jobs show five tiles each: the white one, and for each of two images its corner and its whole.
    assert sum(rows for rows, *_ in encoded) == 5


def test_an_encoder_of_flat_patches_sees_each_image_once(tiny, jobs):
    engine = load(tiny("qwen2_vl"), max_tokens=1)
    encoded = watch(engine._model.model.visual.merger)
    list(engine.answer(jobs))
    assert len(encoded) == 3


@pytest.mark.parametrize("architecture", ["llava", "qwen2_vl"])
def test_prompts_of_different_lengths_share_a_batch(architecture, tiny, jobs):
    engine = load(tiny(architecture), max_tokens=1)
    runs = watch(engine._model.get_decoder().norm)
    assert len({one.body["usage"]["input_tokens"] for one in engine.answer(jobs[:8])}) > 1
    assert [rows for rows, *_ in runs] == [8]


@pytest.mark.parametrize("architecture", ["llava", "qwen2_vl"])
def test_an_examples_image_is_encoded_once_and_a_jobs_images_are_preprocessed_once(
    architecture, tiny, taught
):
    engine = load(tiny(architecture), max_tokens=1)
    engine._tiles._encode = encode = Mock(wraps=engine._tiles._encode)
    engine._preparer._preprocess = preprocess = Mock(wraps=engine._preparer._preprocess)
    assert [one.error for one in engine.answer(taught)] == [None] * 4
    assert (encode.call_count, preprocess.call_count) == (3, 2)


def test_a_row_that_ends_before_its_batch_is_answered_as_it_is_alone(tiny, jobs):
    engine = load(tiny("llava"))
    first_word = texts(engine.answer(jobs[:1]))[0][1].split()[0]
    engine._ends = {engine._tokenizer.convert_tokens_to_ids(first_word)}
    answers = list(engine.answer(jobs))
    assert texts(answers) == texts(one for job in jobs for one in engine.answer([job]))
    assert {one.body["finish_reason"] for one in answers} == {"stop", "length"}


def test_batches_shrink_when_memory_runs_out(tiny, jobs):
    engine = load(tiny("llava"))
    expected = texts(engine.answer(jobs))
    tried = []

    def cramped(model, rows, *rest):
        tried.append(len(rows))
        decoded = decoding.written(model, rows, *rest, decoding.alike_when_padded)
        yield next(decoded)
        if len(rows) > 3:
            raise torch.OutOfMemoryError("CUDA out of memory")
        yield from decoded

    engine._decode = cramped
    assert texts(engine.answer(jobs)) == expected
    tried.clear()
    assert texts(engine.answer(jobs)) == expected
    assert max(tried) <= 6 and 2 * sum(size > 3 for size in tried) < len(tried)  # it only tries to grow


def test_batches_grow_again_after_one_case_that_ran_out_of_memory(tiny, jobs):
    engine, tried = load(tiny("llava"), batch_size=4, max_tokens=1), []

    def cramped(model, rows, *rest):
        tried.append(len(rows))
        if any(row.job.key == 0 for row in rows):
            raise torch.OutOfMemoryError("CUDA out of memory")
        return decoding.written(model, rows, *rest, decoding.alike_when_padded)

    engine._decode = cramped
    answers = list(engine.answer(jobs, [jobs[1:]] * 2))
    assert [one.job.key for one in answers if one.error] == [0]
    assert 1 in tried and tried[-3:] == [4, 4, 3]


def test_preparing_ahead_as_on_a_gpu(tiny, jobs):
    engine = load(tiny("idefics3"), batch_size=5)
    expected = texts(engine.answer(jobs))
    engine._on_cpu = False
    assert texts(engine.answer(jobs)) == expected


def test_a_job_that_breaks_the_model_fails_alone(tiny, jobs):
    engine = load(tiny("llava"))

    def fragile(model, rows, *rest):
        if any(row.job.key == 5 for row in rows):
            raise RuntimeError("no\ngood")
        return decoding.written(model, rows, *rest, decoding.alike_when_padded)

    engine._decode = fragile
    answers = list(engine.answer(jobs))
    assert len(answers) == len(jobs)
    assert [(one.job.key, one.error) for one in answers if one.body is None] == [(5, "no good")]


def test_bad_jobs_are_errors_that_name_no_path(tiny, jobs, images, ask):
    bad = [
        ask(20, Image("gone.png"), "how many"),
        ask(21, images[0], "dots " * 600),
        ask(22, images[0], "<image> how many"),
        ask(23, images[0], "how many", system="<image>"),
    ]
    errors = {one.job.key: one.error for one in load(tiny("llava")).answer([jobs[0], *bad, jobs[1]])}
    assert errors == {
        0: None,
        1: None,
        20: "cannot read image gone.png",
        21: "the prompt is 621 tokens long; the model takes 512",
        22: "the prompt holds <image>, which this model reserves for the image",
        23: "the prompt holds <image>, which this model reserves for the image",
    }


def test_a_job_that_was_not_checked_fails_and_is_not_cut_down(tiny, images, ask):
    [one] = load(tiny("blip")).answer([ask(0, images[0], "how many", system="yes")])
    assert one.error == "it takes only one image and then one question, not a system prompt"


def test_repeats_are_sampled_apart(tiny, jobs):
    torch.manual_seed(0)
    repeats = [jobs[0]._replace(key=key) for key in range(6)]
    answers = load(tiny("llava"), fields={"temperature": 5.0}).answer(repeats)
    assert len({one.body["text"] for one in answers}) > 1


def test_endless_jobs_are_taken_a_window_at_a_time(tiny, jobs):
    keys = itertools.count()
    next(load(tiny("llava")).answer(jobs[0]._replace(key=key) for key in keys))
    assert next(keys) == WINDOW


def test_sorting_keeps_an_images_jobs_together(jobs):
    ordered = list(by_length([*jobs[:4], jobs[4]]))
    assert [job.key for job in ordered] == [4, 2, 0, 3, 1]


def test_the_model_is_freed(tiny, jobs):
    answers = answer(tiny("llava"), resolve(tiny("llava"), {"max_tokens": 1}), jobs[:2])
    gc.collect()
    next(answers)
    [model] = [weakref.ref(one._model) for one in gc.get_objects() if type(one) is Engine]
    list(answers)
    assert model() is None


def test_environment_names_the_libraries():
    assert environment()["libraries"]["transformers"] == transformers.__version__
    assert "scikit-learn" in environment()["libraries"]


@pytest.mark.parametrize("fields", [{}, {"num_beams": 2}])
def test_an_overflow_is_an_error_and_no_reply(tiny, jobs, fields):
    engine = load(tiny("llava"), dtype="float16", fields=fields)
    engine._model.get_input_embeddings().weight.data *= 1e9
    assert ["overflowed" in one.error for one in engine.answer(jobs[:2])] == [True, True]


def test_the_marks_of_a_trace_are_kept_though_they_are_special_tokens(tiny):
    model = transformers.AutoModelForImageTextToText.from_pretrained(tiny("llava"))
    processor = transformers.AutoProcessor.from_pretrained(tiny("llava"))
    marks = ["<|channel>", "<channel|>", "<other>"]
    processor.tokenizer.add_tokens(marks, special_tokens=True)
    tokens = processor.tokenizer.convert_tokens_to_ids([*marks, "one"])
    assert load((model, processor))._text(tokens).split() == [*marks[:2], "one"]


def test_the_engine_takes_a_round_only_after_the_answers_before_it(tiny, jobs):
    answers, seen = [], []

    def later():
        for start in (2, 4):
            seen.append(len(answers))
            yield jobs[start : start + 2]

    for one in load(tiny("llava")).answer(jobs[:2], later()):
        answers.append(one)
    assert (seen, len(answers)) == ([2, 4], 6)
