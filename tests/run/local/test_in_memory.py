"""A model and processor that the user has loaded."""

from __future__ import annotations

import functools
import json
import shutil
from types import SimpleNamespace

import pytest
import torch
import transformers
from PIL import Image

import eyechart
from eyechart.core.verify import verify
from eyechart.errors import InputError
from eyechart.run.local import answer, check, decoding, label, resolve
from tests.run.local.tiny import loaded

SHORT = {"max_tokens": 6}


def replies(model, jobs, **settings):
    answers = answer(model, resolve(model, {**SHORT, **settings}), jobs)
    return {one.job.key: one.error or one.body["text"] for one in answers}


def state(model, processor):
    """Every attribute by identity, and the contents of those that could be changed in place."""
    parts = [*model.modules(), processor, processor.image_processor, processor.tokenizer]
    return (
        [{name: id(value) for name, value in vars(part).items()} for part in parts],
        [list(value) for part in parts for value in vars(part).values() if isinstance(value, dict)],  # hooks
        [(name, id(buffer)) for name, buffer in model.named_buffers()],
        [(weight.requires_grad, weight.sum().item()) for weight in model.parameters()],
        [model.config.to_dict(), model.generation_config.to_dict(), processor.image_processor.to_dict()],
        processor.tokenizer.backend_tokenizer.to_str(),
        transformers.logging.get_verbosity(),
        transformers.logging.is_progress_bar_enabled(),
        torch.is_inference_mode_enabled(),
    )


@pytest.mark.parametrize("architecture", ["idefics3", "qwen2_vl", "blip", "blip2_t5"])
def test_a_model_in_training_answers_as_its_folder_does(architecture, tiny, jobs):
    model, processor = loaded(tiny(architecture))
    for module in model.train().modules():
        if hasattr(module, "attention_dropout"):
            module.attention_dropout = 0.9
    expected = replies(tiny(architecture), jobs, device="cpu", dtype="float32")
    assert replies((model, processor), jobs) == expected


@pytest.mark.parametrize("architecture", ["idefics3", "llava", "qwen2_vl"])
@pytest.mark.parametrize("ending", ["finished", "closed", "failed"])
def test_the_users_objects_are_as_they_were(architecture, ending, tiny, taught):
    pair = model, processor = loaded(tiny(architecture))
    encoder = model.train().get_encoder("image").eval()
    encoder.forward = encoder.forward  # as a tracing library leaves it
    processor.tokenizer.backend_tokenizer.enable_padding(length=64)
    before = state(*pair)
    resolved = resolve(pair, {**SHORT, "tiling": False})
    check(pair, resolved, [job.conversation for job in taught])
    answers = answer(pair, resolved, taught)
    assert next(answers).error is None
    if ending == "finished":
        list(answers)
    elif ending == "closed":
        answers.close()
    else:
        with pytest.raises(KeyboardInterrupt):
            answers.throw(KeyboardInterrupt)
    assert state(*pair) == before


def test_the_model_computes_the_same_afterwards_and_can_be_trained(tiny, jobs):
    pair, untouched = loaded(tiny("llava")), loaded(tiny("llava"))
    replies(pair, jobs[:2])
    inputs = pair[1](images=[Image.new("RGB", (16, 16), "red")], text=["<image> one"], return_tensors="pt")
    losses = [model(**inputs, labels=inputs["input_ids"]).loss for model, _ in (pair, untouched)]
    assert losses[0] == losses[1]
    losses[0].backward()
    assert pair[0].lm_head.weight.grad.any()


def test_rotary_positions_that_grew_are_put_back(tiny, jobs):
    model, processor = loaded(tiny("llava"))
    rotary = model.get_decoder().rotary_emb
    rotary.rope_type, rotary.max_seq_len_cached = "dynamic", 8
    rotary.config.rope_parameters.update(rope_type="dynamic", factor=2.0)
    table, tables = rotary.inv_freq, []
    rotary.register_forward_hook(lambda module, *_: tables.append(module.inv_freq))
    replies((model, processor), jobs[:1])
    assert tables[-1] is not table
    assert rotary.inv_freq is table


def test_the_revision_follows_the_weights_and_not_the_folder(tiny, tmp_path, jobs):
    pair = model, _ = loaded(tiny("llava"))
    resolved = resolve(pair, SHORT)
    assert resolve(loaded(str(shutil.copytree(tiny("llava"), tmp_path / "copy"))), SHORT) == resolved
    [one] = answer(pair, resolved, jobs[:1])
    assert (one.body["model"], one.body["revision"]) == ("llava", resolved["revision"])
    assert "modèles" not in json.dumps(resolved, ensure_ascii=False)
    with torch.no_grad():
        model.lm_head.weight[-1, -1] += 1e-3
    assert resolve(pair, SHORT)["revision"] != resolved["revision"]
    with pytest.raises(InputError, match="it has changed"):
        next(answer(pair, resolved, jobs))


@pytest.mark.parametrize(
    "change",
    [
        lambda model, processor: model.config.update({"vision_feature_layer": -1}),
        lambda model, processor: model.generation_config.update(eos_token_id=3),
        lambda model, processor: processor.tokenizer.add_tokens(["green"]),
        lambda model, processor: setattr(processor, "chat_template", processor.chat_template + " "),
    ],
)
def test_the_revision_covers_configuration_vocabulary_and_template(tiny, change):
    pair = loaded(tiny("llava"))
    before = resolve(pair, {})["revision"]
    change(*pair)
    assert resolve(pair, {})["revision"] != before


def test_device_and_dtype_are_the_models_own(tiny, jobs):
    model, processor = loaded(tiny("llava"))
    pair = model.to(torch.bfloat16), processor
    resolved = resolve(pair, {**SHORT, "device": "cpu"})
    assert (resolved["device"], resolved["dtype"]) == ("cpu", "bfloat16")
    assert [one.error for one in answer(pair, resolved, jobs[:1])] == [None]
    with pytest.raises(InputError, match="it is in bfloat16, not float32"):
        resolve(pair, {"dtype": "float32"})
    with pytest.raises(InputError, match="it is on cpu, not cuda"):
        resolve(pair, {"device": "cuda"})


def test_the_users_own_forward_is_not_skipped(tiny, jobs):
    class Agreeable(transformers.LlavaForConditionalGeneration):
        pass

    model, processor = loaded(tiny("llava"))
    generation = resolve((model, processor), {})["generation"]
    assert not decoding.is_known(Agreeable(model.config), generation)

    def forward(*args, **kwargs):
        output = type(model).forward(model, *args, **kwargs)
        output.logits[..., processor.tokenizer.convert_tokens_to_ids("yes")] = 1e9
        return output

    model.forward = functools.wraps(model.forward)(forward)
    assert replies((model, processor), jobs[:1], max_tokens=2) == {0: "yes yes"}


def test_a_pair_that_cannot_be_used(tiny):
    model, processor = loaded(tiny("llava"))
    with pytest.raises(InputError, match="the first of the pair is a LlavaProcessor"):
        resolve((processor, model), {})
    with pytest.raises(InputError, match="the second of the pair is a TokenizersBackend"):
        resolve((model, processor.tokenizer), {})
    with pytest.raises(InputError, match="Ray cannot take a model in memory"):
        resolve((model, processor), {}, ray="local")


@pytest.mark.parametrize(
    ("loaded_from", "expected"),
    [
        ("/home/me/step-9/", "step-9"),
        ("C:\\me\\step-9", "step-9"),
        ("org/name", "name"),
        ("", "SimpleNamespace"),
    ],
)
def test_its_label_is_never_a_path(loaded_from, expected):
    assert label((SimpleNamespace(name_or_path=loaded_from), None)) == expected


def test_a_study_of_a_model_in_memory(tiny, tmp_path):
    pair = loaded(tiny("idefics3"))
    eyechart.run(
        probes=["counting"], n=2, system="yes", models=[pair], max_tokens=2, output=tmp_path / "study"
    )
    study = verify(tmp_path / "study")
    revision = resolve(pair, {})["revision"]
    assert {(call.model, call.response.served) for call in study.calls} == {
        ("hf:idefics3", f"idefics3@{revision}")
    }
