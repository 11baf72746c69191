"""A study says which probes drew it, and a reader can draw its cases again."""

import json
from pathlib import Path

import pytest
from PIL import Image

import eyechart as package
from eyechart.errors import EvidenceError, InputError
from eyechart.probes.letters import LetterSize
from eyechart.probes.registry import BUILT_IN
from eyechart.sources.redraw import restore_images
from eyechart.store.writing import write_image
from tests.support.observers import Told, observer
from tests.support.pictures import saved
from tests.support.tampering import edit_inputs


def exam(folder, probe="letter_size", **settings):
    return package.exam(probes=[probe], n=16, models=[lambda image, prompt: "A"], output=folder, **settings)


def registered(folder):
    return package.register(probes=["letter_size"], adaptive=True, n=16, seed=3, output=folder).path


def with_picture(folder, change, **options):
    def swap(inputs):
        part = inputs["cases"][-1]["parts"][0]
        picture = change(Image.open(folder / "inputs/images" / part["name"]))
        part["name"] = write_image(folder, saved(picture, "PNG", **options), "png")

    edit_inputs(folder, swap)


@pytest.mark.slow
def test_every_built_in_probe_is_drawn_again_the_same(tmp_path):
    study = package.register(probes=list(BUILT_IN), n=2, seed=4, control="blind", output=tmp_path / "s")
    redrawn = study.redraw()
    assert (redrawn.cases, redrawn.unchecked) == (2 * len(BUILT_IN) + 4, {})


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda inputs: inputs["cases"][-1]["targets"][0].update(accepted=["E", "H"]), "answer or check"),
        (lambda inputs: inputs["cases"][-1]["factors"].update(height_px=1), "its level"),
        (lambda inputs: inputs["cases"][-1]["parts"].append(" It is an E."), "its question"),
        (lambda inputs: inputs["cases"].pop(-5), "not the first"),
        (lambda inputs: inputs["sources"]["letter_size"]["ladder"].update(guess=[0, 1]), "guess rate"),
        (lambda inputs: inputs.update(seed=4), "pixels differ"),
    ],
)
def test_a_registration_that_verifies_and_is_not_the_probe_s_is_found_out(eyechart, change, said):
    edit_inputs(registered(Path("s")), change)
    assert eyechart("verify", "s").status == 0
    found = eyechart("verify", "s", "--redraw")
    assert found.status == 1 and said in found.err


def test_pixels_count_and_the_bytes_of_the_file_do_not(tmp_path):
    folder = registered(tmp_path / "s")
    with_picture(folder, lambda picture: picture.convert("RGB"), compress_level=9)
    assert package.verify(folder).redraw().cases == 12 + 4 * 14
    with_picture(folder, lambda picture: picture.rotate(180))
    with pytest.raises(EvidenceError, match="its pixels differ"):
        package.verify(folder).redraw()


def test_the_version_of_pillow_that_drew_a_study_is_named(tmp_path, monkeypatch):
    folder = registered(tmp_path / "s")
    with_picture(folder, lambda picture: picture.rotate(180))
    with monkeypatch.context() as patch:
        patch.setattr("PIL.__version__", "9.9.9")
        study = package.run(inputs=folder, model=lambda *_: "E", output=tmp_path / "run")
    with pytest.raises(EvidenceError, match=r"pip install pillow==9\.9\.9"):
        study.redraw()


def test_what_cannot_be_drawn_again_is_named_and_never_passes_alone(eyechart):
    package.register(probes=["color", Told()], n=4, output="s")
    found = eyechart("verify", "s", "--redraw")
    assert found.status == 0 and "not drawn again: told" in found.out
    edit_inputs(Path("s"), lambda inputs: inputs["sources"]["color"]["probe"].update(version=99))
    assert eyechart("verify", "s", "--redraw").status == 2


def test_a_prompt_that_is_not_the_probe_s_own_is_named(tmp_path):
    prompts = ["default", {"id": "told", "template": "{question} It is an E."}]
    study = package.register(probes=["letter_size"], n=2, prompts=prompts, output=tmp_path / "s")
    assert list(study.redraw().unchecked) == ["the prompt told of letter_size"]


def test_a_study_cannot_make_a_reader_run_its_code(tmp_path):
    (tmp_path / "theirs.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    folder = registered(tmp_path / "s")
    named = f"{tmp_path / 'theirs.py'}:Probe"
    edit_inputs(folder, lambda inputs: inputs["sources"]["letter_size"]["probe"].update(name=named))
    with pytest.raises(InputError):
        package.verify(folder).redraw()
    assert not (tmp_path / "ran").exists()


def test_a_published_exam_is_drawn_again_and_its_pool_restored(eyechart):
    whole = exam("whole")
    eyechart("pin", "whole")
    published = package.verify("evidence/whole")
    assert published.redraw().images == 9
    restore_images(published.verified.registration, Path("rest"))
    names = [{path.name for path in Path(each, "inputs/images").iterdir()} for each in (published, "rest")]
    assert names[0] | names[1] == {image.name for image in whole.verified.registration.images()}


class Impostor(Told):
    name = "letter_size"


class Subclass(LetterSize):
    pass


def changed():
    probe = package.load_probe("letter_size")
    probe.unit = "mm"
    return probe


@pytest.mark.parametrize("probe", [Impostor(), Subclass(), changed(), LetterSize(levels=[9, 8, 7])])
def test_any_other_ladder_is_named_as_custom(eyechart, probe):
    exam("s", probe)
    shown = json.loads(eyechart("score", "s", "--json").out)
    assert [(each["custom"], each["version"]) for each in shown["thresholds"]] == [(True, None)]
    assert f"letter_size ({shown['thresholds'][0]['floor']:.0%})" in shown["caveats"][-1]


def test_only_like_ladders_are_compared(tmp_path):
    ours, again = exam(tmp_path / "ours"), exam(tmp_path / "again", seed=1)
    assert [(each.custom, each.version) for each in ours.score.thresholds] == [(False, 1)]
    assert len(package.compare(ours, again).thresholds) == 1

    theirs = package.exam(probes=[Impostor()], models=[observer(5)], output=tmp_path / "theirs")
    for other in theirs, exam(tmp_path / "subclass", Subclass()):
        with pytest.raises(InputError, match="no finished ladder in common"):
            package.compare(ours, other)
    asked = {"probes": ["letter_size", Told()], "n": 16, "models": [lambda image, prompt: "A"]}
    more = package.exam(**asked, output=tmp_path / "more")
    assert package.compare(ours, more).caveats[-1].endswith("options: told")


@pytest.mark.parametrize("flag", [("--max-side", 100), ("--kind", "text"), ("--harder", "lower")])
def test_a_table_s_setting_is_refused_for_probes_alone(eyechart, flag):
    refused = eyechart("register", "--probe", "letter_size", *flag, "-o", "s")
    assert refused.status == 2 and flag[0] in refused.err
