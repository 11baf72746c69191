from __future__ import annotations

import json
import shutil
import subprocess
import sys

import huggingface_hub
import pytest
import torch

from eyechart import errors
from eyechart.errors import InputError
from eyechart.recording.local import answer, resolve


@pytest.fixture
def folder(tiny, tmp_path):
    """A copy of a model, to spoil."""
    return shutil.copytree(tiny("llava"), tmp_path / "copy")


def edit_config(folder, change):
    config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
    change(config)
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")


def refusal(name, **settings):
    with pytest.raises(InputError) as caught:
        resolve(str(name), settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_defaults_are_greedy_with_the_models_own_preprocessing(tiny):
    resolved = resolve(tiny("idefics3"), {"device": "cpu"})
    assert resolved["max_tokens"] == 256
    assert (resolved["generation"]["do_sample"], resolved["generation"]["num_beams"]) == (False, 1)
    assert resolved["preprocessing"] == {}
    assert resolved["image_processor"]["do_image_splitting"] is True
    assert resolved["image_processor"]["backend"] in ("pil", "torchvision")
    assert resolved["prompt_wrapper"] == "<s> user <start><image><end> {prompt} assistant"


def test_settings_are_plain_json_and_do_not_depend_on_where_a_folder_lies(tiny, folder):
    resolved = resolve(str(folder), {})
    assert resolved == json.loads(json.dumps(resolved)) == resolve(tiny("llava"), {})


def test_tiling_off_is_recorded_and_means_nothing_to_a_model_without_tiles(tiny):
    assert resolve(tiny("idefics3"), {"tiling": False})["image_processor"]["do_image_splitting"] is False
    assert resolve(tiny("blip"), {"tiling": False}) == resolve(tiny("blip"), {})


def test_tiling_that_cannot_be_turned_off_is_refused(tiny):
    assert "cannot be turned off" in refusal(tiny("llava_next"), tiling=False)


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
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    resolved = resolve(tiny("idefics3"), {"device": "cpu", "max_tokens": 2})
    assert resolved["dtype"] == dtype
    assert [one.error for one in answer(tiny("idefics3"), resolved, jobs[:2])] == [None, None]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_token": 3}, "did you mean 'max_tokens'"),
        ({"max_tokens": 0}, "max_tokens must be a whole number above 0"),
        ({"batch_size": True}, "batch_size must be a whole number above 0"),
        ({"tiling": "no"}, "tiling must be true or false"),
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
def test_bad_settings(tiny, settings, message):
    assert message in refusal(tiny("llava"), **settings)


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
    check = "import sys, eyechart.recording.local; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=pytestconfig.rootpath).returncode == 0
