"""`likeliest` and `encoder` on tiny builds of real architectures, against the plainest way to get them."""

from __future__ import annotations

import math

import pytest
import torch

import eyechart
from eyechart.errors import InputError
from eyechart.run.local import SHOWN_AGAIN, answer, readout, resolve, tiles
from eyechart.run.local.inputs import Preparer
from tests.run.local.tiny import BUILDERS, VOCABULARY, loaded
from tests.support.tints import Tint

OPTIONS = ("blue", "left of the square", "red", "red square", "red square left")


def rows_of(name, jobs):
    model, processor = loaded(name)
    preparer = Preparer(processor, model.config, {})
    return model.eval(), [preparer.row(job) for job in jobs]


def written(model, row, option):
    """The probability that the reply begins with these words, from one whole pass."""
    tokens, tensors = [VOCABULARY[word] for word in option.split()], dict(row.tensors)
    if model.config.model_type == "blip-2" and not model.config.use_decoder_only_language_model:
        tensors["decoder_input_ids"] = torch.tensor([[0, *tokens]])
    else:
        added = {
            "input_ids": tokens,
            "attention_mask": [1] * len(tokens),
            "mm_token_type_ids": [0] * len(tokens),
        }
        tensors |= {
            key: torch.cat([tensors[key], torch.tensor([added[key]])], 1) for key in added if key in tensors
        }
    logs = model(**tensors).logits[0, -len(tokens) - 1 : -1].log_softmax(-1)
    return math.exp(sum(logs[at, token].item() for at, token in enumerate(tokens)))


@pytest.mark.parametrize("architecture", [name for name in BUILDERS if name != "blip"])
def test_each_option_has_the_probability_that_a_whole_pass_gives_it(tiny, architecture, images, ask):
    name = tiny(architecture)
    jobs = [
        ask(0, images[0], "how many dots", options=OPTIONS),
        ask(1, images[2], "is there a red square left of the blue square", options=OPTIONS),
        ask(2, images[2], "is there one", options=("no", "yes")),
    ]
    resolved = {**resolve(name, {"dtype": "float32"}), SHOWN_AGAIN: True}
    bodies = {found.job.key: found.body or found.error for found in answer(name, resolved, jobs)}
    model, rows = rows_of(name, jobs)
    for row in rows:
        wanted = {option: written(model, row, option) for option in row.job.conversation.options}
        if "red" in wanted:
            wanted["red"] -= wanted["red square"]
            wanted["red square"] -= wanted["red square left"]
        logs = {option: math.log(share) for option, share in wanted.items()}
        assert bodies[row.job.key]["logprobs"] == pytest.approx(logs, abs=2e-3)


@pytest.mark.parametrize(
    "architecture", ["idefics3", "smolvlm", "llava", "llava_next", "qwen2_vl", "qwen2_5_vl"]
)
def test_the_features_are_those_that_the_language_model_is_given(tiny, architecture, jobs):
    model, (row,) = rows_of(tiny(architecture), jobs[:1])
    given = {}
    model.get_decoder().register_forward_pre_hook(lambda _, __, named: given.update(named), with_kwargs=True)
    with torch.inference_mode():
        model(**row.tensors)
        tokens = given["inputs_embeds"][row.tensors["input_ids"] == model.config.image_token_id]
        assert readout.features(model, row) == pytest.approx(
            torch.cat([tokens.mean(0), tokens.amax(0)]).tolist(), abs=1e-5
        )


def fits(study):
    return {fit.answer: fit for fit in study.score.thresholds}


def why(name, folder, probe=None, job=eyechart.exam, **settings):
    settings = {"why": True, "max_tokens": 2, "dtype": "float32", "n": 32, "training": 32, **settings}
    return job(probes=[probe or Tint()], model=f"hf:{name}", output=folder, **settings)


@pytest.mark.parametrize("architecture", ["smolvlm", "llava", "qwen2_5_vl", "blip2", "instructblip"])
def test_a_readout_finds_what_a_model_with_random_weights_cannot_say(tiny, architecture, tmp_path):
    found = fits(why(tiny(architecture), tmp_path / "s"))
    assert found["said"].verdict == "not_followed"
    assert found["encoder"].verdict == "threshold"
    assert "likeliest" in found


def test_a_readout_of_shuffled_answers_gives_no_threshold_and_no_blame(tiny, tmp_path):
    study = why(tiny("llava"), tmp_path / "s", Tint(shuffled=True))
    assert {fit.reach for fit in fits(study).values()} == {None}
    assert fits(study)["encoder"].verdict == "no_fit"
    assert "proves nothing" in fits(study)["encoder"].reason


def test_an_image_that_several_answers_need_is_encoded_once(tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("eyechart.run.local.engine.CAPACITY_BESIDE_FEATURES", 0)
    encoded, encode = [], tiles.TileCache._encoded
    monkeypatch.setattr(
        tiles.TileCache, "_encoded", lambda self, own: encoded.extend(own) or encode(self, own)
    )
    study = why(tiny("llava"), tmp_path / "s", job=eyechart.run).verified
    assert len(study.calls) == 3 * 32 + 10
    assert len(encoded) == len(study.registration.images())


def test_the_plan_names_the_training_and_no_call_is_on_it(tiny, tmp_path):
    study = why(tiny("llava"), tmp_path / "s", why=None, answer="encoder", job=eyechart.run, seed=5).verified
    (arm,) = study.plan.stored["schedule"]["arms"]
    assert arm["training"]["cases"] == 42
    assert arm["training"]["seed"] not in (None, 5)
    trained = {case.shown for case in study.plan.schedule.arms[0].training.cases}
    assert trained.isdisjoint(call.case.shown for call in study.calls)


def test_a_model_without_image_features_is_told_so_and_gets_the_other_answers(tiny, tmp_path, caplog):
    with pytest.raises(InputError, match="cannot give the answer encoder"):
        why(tiny("blip"), tmp_path / "alone", why=None, answer="encoder")
    assert not (tmp_path / "alone/journal.jsonl").exists()
    assert set(fits(why(tiny("blip"), tmp_path / "s"))) == {"said", "likeliest"}
    assert "cannot give the answer encoder" in caplog.text
    assert why(tiny("blip"), tmp_path / "s", resume=True).id


def test_an_option_that_the_model_cannot_spell_is_refused_before_any_call(tiny, tmp_path):
    with pytest.raises(InputError, match="cannot spell the option"):
        why(tiny("llava"), tmp_path / "s", "contrast", n=4, training=0)


def test_a_stopped_run_resumes_by_its_folder_alone_to_the_same_answers(tiny, tmp_path, monkeypatch):
    whole, calls = why(tiny("llava"), tmp_path / "whole"), iter(range(20))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):

        def stopping(self, row, answer=readout.Readout.answer):
            if next(calls, None) is None:
                raise KeyboardInterrupt
            return answer(self, row)

        patch.setattr(readout.Readout, "answer", stopping)
        why(tiny("llava"), tmp_path / "s")
    resumed = eyechart.run(output=tmp_path / "s", resume=True)
    assert [call.reply for call in resumed.verified.calls] == [call.reply for call in whole.verified.calls]


def test_a_table_gives_up_some_rows_and_has_all_three_answers(tiny, tmp_path):
    lines = ["image,question,answer,options"]
    for number, sample in enumerate(Tint(levels=[120]).generate(30, 0)):
        sample.image.save(tmp_path / f"{number}.png")
        lines.append(f"{number}.png,is the square red,{sample.answer},red|blue")
    (tmp_path / "cases.csv").write_text("\n".join(lines))
    settings = {"why": True, "max_tokens": 2, "output": tmp_path / "s"}
    groups = eyechart.run(cases=tmp_path / "cases.csv", model=tiny("llava"), **settings).score.groups
    assert [tally.planned for tally in groups.values()] == [20] * 3
    assert groups["hf:llava (encoder)", "cases", "default"].accuracy == 1
