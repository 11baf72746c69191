from __future__ import annotations

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
import transformers
from PIL import Image

from eyechart import errors
from eyechart.errors import InputError
from eyechart.run.local import answer, label, resolve, settings
from eyechart.run.local.engine import Engine
from eyechart.run.local.loading import checkpoint
from eyechart.run.local.settings import _preprocessing


@pytest.fixture
def folder(tiny, tmp_path):
    """A copy of a model, to spoil."""
    return shutil.copytree(tiny("llava"), tmp_path / "copy")


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    change(config)
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")


def refusal(name, **given):
    with pytest.raises(InputError) as caught:
        resolve(str(name), given)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_defaults_are_greedy_with_the_models_own_preprocessing(tiny):
    resolved = resolve(tiny("idefics3"), {"device": "cpu"})
    assert resolved["max_tokens"] == 256
    assert (resolved["generation"]["do_sample"], resolved["generation"]["num_beams"]) == (False, 1)
    assert resolved["preprocessing"] == {}
    assert resolved["image_processor"]["do_image_splitting"] is True
    assert resolved["image_processor"]["backend"] == "pil"
    assert resolved["prompt_wrapper"] == "<s> user <start><image><end> {prompt} assistant"


def test_settings_are_plain_json_and_do_not_depend_on_where_a_folder_lies(tiny, folder):
    resolved = resolve(str(folder), {})
    assert resolved == json.loads(json.dumps(resolved)) == resolve(tiny("llava"), {})


def test_tiling_off_is_recorded_and_means_nothing_to_a_model_without_tiles(tiny):
    assert resolve(tiny("idefics3"), {"tiling": False})["image_processor"]["do_image_splitting"] is False
    assert resolve(tiny("blip"), {"tiling": False}) == resolve(tiny("blip"), {})


def test_tiling_that_cannot_be_turned_off_is_refused(tiny):
    assert "cannot be turned off" in refusal(tiny("llava_next"), tiling=False)


def test_molmo_is_shown_one_crop_and_mllama_cannot_do_without_its_tiles():
    molmo, picture = transformers.Molmo2ImageProcessor(), Image.new("RGB", (900, 900))
    whole = _preprocessing(SimpleNamespace(image_processor=molmo), {}, False)
    crops = [len(molmo([picture], **given)["pixel_values"]) for given in ({}, whole)]
    assert crops[0] > crops[1] == 2  # it always has a view of the whole beside its crops
    with pytest.raises(ValueError, match="cannot be turned off"):
        _preprocessing(SimpleNamespace(image_processor=transformers.MllamaImageProcessorPil()), {}, False)


@pytest.mark.parametrize(
    ("family", "given", "used"),
    [
        ("Gemma3", None, "bfloat16"),
        ("Gemma3", "auto", "bfloat16"),
        ("Gemma3", "float16", "float16"),
        ("SmolVLM", None, "float16"),
    ],
)
def test_a_model_that_overflows_is_not_given_float16_unasked(tmp_path, family, given, used):
    getattr(transformers, f"{family}Config")().save_pretrained(tmp_path)
    on_a_mac = checkpoint(str(tmp_path), None).placement(None, given, lambda *_: ("mps", "float16"))
    assert on_a_mac == ("mps", used)


def test_a_model_that_samples_by_default_is_made_greedy_and_keeps_its_penalty(tiny):
    generation = resolve(tiny("qwen2_vl"), {})["generation"]
    assert (generation["do_sample"], generation["repetition_penalty"]) == (False, 1.3)
    assert "temperature" not in generation


@pytest.mark.parametrize(("temperature", "samples"), [(0, False), (0.7, True), (2, True)])
def test_a_temperature_turns_sampling_on(tiny, jobs, temperature, samples):
    resolved = resolve(tiny("llava"), {"fields": {"temperature": temperature}, "max_tokens": 1})
    assert resolved["generation"]["do_sample"] is samples
    assert [one.error for one in answer(tiny("llava"), resolved, jobs[:1])] == [None]


@pytest.mark.parametrize(("native", "dtype"), [(True, "bfloat16"), (False, "float32")])
def test_dtype_follows_the_processor(tiny, jobs, monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native}, raising=False)
    resolved = resolve(tiny("idefics3"), {"device": "cpu", "max_tokens": 2})
    assert resolved["dtype"] == dtype
    assert [one.error for one in answer(tiny("idefics3"), resolved, jobs[:2])] == [None, None]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"device": "cuda:99"}, "device 'cuda:99' is not available"),
        ({"dtype": "bf16"}, "unknown dtype 'bf16'"),
        ({"fields": {"temprature": 1}}, "did you mean 'temperature'"),
        ({"fields": {"num_return_sequences": 2}}, "unknown generation field"),
        ({"fields": {"temperature": "hot"}}, "temperature must be a number"),
        ({"preprocessing": {"do_resise": False}}, "did you mean 'do_resize'"),
        ({"preprocessing": {"size": "big"}}, "cannot use model"),
        ({"revision": "v2"}, "the folder's revision is sha256:"),
    ],
)
def test_bad_settings(tiny, given, message):
    assert message in refusal(tiny("llava"), **given)


def test_the_quicker_gelu_is_the_same_function():
    values = torch.linspace(-30, 30, 2001)
    module = transformers.activations.ACT2FN["gelu_pytorch_tanh"]
    expected = module(values)
    settings.CHANGES["sigmoid-gelu/1"](module)
    assert "forward" in vars(module)
    assert module(values).tolist() == pytest.approx(expected.tolist(), abs=1e-6, rel=1e-6)


@pytest.mark.parametrize(
    ("architecture", "dtype", "changes"),
    [("idefics3", "float32", ["sigmoid-gelu/1"]), ("idefics3", "bfloat16", []), ("llava", "float32", [])],
)
def test_the_plan_names_the_changes_that_this_model_gets(tiny, architecture, dtype, changes):
    assert resolve(tiny(architecture), {"device": "cpu", "dtype": dtype})["changes"] == changes


@pytest.mark.parametrize(
    ("stored", "replaced"),
    [
        ({"changes": ["sigmoid-gelu/1"]}, True),
        ({"changes": []}, False),
        ({}, True),  # format 1
        ({"dtype": "bfloat16"}, False),
    ],
)
def test_the_gelu_is_replaced_only_as_the_plan_says(tiny, jobs, stored, replaced):
    resolved = resolve(tiny("idefics3"), {"device": "cpu", "dtype": "float32", "max_tokens": 1})
    del resolved["changes"]
    engine = Engine(tiny("idefics3"), {**resolved, **stored})
    answers = engine.answer(jobs[:1])
    next(answers)
    gelu = engine._model.model.vision_model.encoder.layers[0].mlp.activation_fn
    assert ("forward" in vars(gelu)) is replaced


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"changes": ["pruned/1"]}, "unknown change to the model 'pruned/1'"),
        ({"prompt_wrapper": "Q: {prompt}"}, "its processor's prompt_wrapper is"),
        (
            {"image_processor": {"backend": "pil", "do_resize": False}},
            "do_resize is True, and the plan has False",
        ),
    ],
)
def test_a_plan_that_cannot_be_followed_is_refused(tiny, jobs, stored, message):
    with pytest.raises(InputError, match=message):
        next(answer(tiny("llava"), {**resolve(tiny("llava"), {}), **stored}, jobs))


def test_a_plan_made_with_the_torchvision_backend_keeps_it(tiny, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(settings, "BACKEND", "torchvision")
        resolved = resolve(tiny("llava"), {})
    assert Engine(tiny("llava"), resolved)._preparer._processor.image_processor.backend == "torchvision"


def test_a_label_is_never_a_path(tiny):
    assert (label(tiny("llava")), label("some/model")) == ("llava", "some/model")


def test_unknown_models(tmp_path, monkeypatch):
    def absent(*_args, **_options):
        raise OSError("404\nNot Found")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", absent)
    assert "check the name" in refusal("nobody/nothing")
    assert "neither a folder nor" in refusal(tmp_path / "missing")
    assert "no config.json" in refusal(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}', encoding="utf-8")
    assert "does not answer questions about images" in refusal(tmp_path)


def test_a_models_own_code_is_never_run(folder):
    edit_config(folder, lambda config: config.update(model_type="own", auto_map={"AutoConfig": "own.Config"}))
    (folder / "own.py").write_text("raise SystemExit('ran')", encoding="utf-8")
    assert "eyechart never runs" in refusal(folder)


def test_a_folder_that_changed_after_the_plan_is_refused(folder, jobs):
    resolved = resolve(str(folder), {})
    edit_config(folder, lambda config: config.update(vision_feature_layer=-1))
    with pytest.raises(InputError, match="the folder's revision is"):
        next(answer(str(folder), resolved, jobs))


def test_missing_weights_are_not_made_up(folder, jobs):
    edit_config(folder, lambda config: config["text_config"].update(num_hidden_layers=3))
    with pytest.raises(InputError, match="lack some weights"):
        next(answer(str(folder), resolve(str(folder), {}), jobs))


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    assert "[local]" in refusal("any/model")


def test_importing_the_package_loads_no_torch(pytestconfig):
    check = "import sys, eyechart.run.local; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=pytestconfig.rootpath).returncode == 0
