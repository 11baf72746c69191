from __future__ import annotations

import hashlib
from collections import Counter

import pytest
from PIL import Image

from eyechart.errors import InputError
from eyechart.evidence.files import Files
from eyechart.evidence.registration import check_images, read_registration
from eyechart.probes.base import Probe, Prompt, Sample
from eyechart.registration.register import register
from eyechart.registration.spec import ProbeSource, StudySpec

COUNTING, NEGATION = ProbeSource("counting", 3), ProbeSource("negation", 3)


class Given(Probe):
    name, kind = "given", "count"

    def __init__(self, *samples):
        self.samples = samples

    def generate(self, n, seed):
        for sample in self.samples:
            if isinstance(sample, BaseException):
                raise sample
            yield Sample(
                **{"image": Image.new("RGB", (4, 4)), "question": "How many?", "answer": 1, **sample}
            )


def test_what_is_returned_is_what_a_reader_finds(registered):
    made = registered(COUNTING, NEGATION, control="blind", prompts=("default", "cot"))
    files = Files(made.folder)
    read = read_registration(files)
    check_images(files, read)
    assert (read, files.problems) == (made, [])
    assert list(read.prompts("counting")) == list(made.prompts("counting"))
    assert [path.name for path in made.folder.iterdir()] == ["inputs"]
    assert set(made.header["rules"]["kinds"]) == {"count", "yes_no"}


def test_the_digest_depends_on_the_seed_and_not_on_folder_or_model(registered):
    pin = registered(COUNTING).pin
    assert registered(COUNTING, models=({"name": "hf:a/b"},), budget=3).pin == pin
    assert registered(COUNTING, seed=1).pin != pin


def test_the_same_registration_again_writes_nothing_and_another_is_refused(registered):
    made = registered(COUNTING)
    before = {path: path.stat().st_mtime_ns for path in made.folder.rglob("*")}
    assert register(StudySpec((COUNTING,)), made.folder) == made
    with pytest.raises(InputError, match="holds a different registration"):
        register(StudySpec((COUNTING,), seed=1), made.folder)
    assert {path: path.stat().st_mtime_ns for path in made.folder.rglob("*")} == before


@pytest.mark.parametrize("name", ["inputs", "manifest.json", "calls.json", "journal.jsonl"])
def test_a_folder_with_other_files_of_a_study_s_names_is_left_alone(tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    with pytest.raises(InputError, match=f"already has {name}"):
        register(StudySpec((COUNTING,)), tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"mine"]


@pytest.mark.parametrize(
    ("failure", "seen"), [(KeyError("x"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)]
)
def test_a_failure_leaves_nothing(tmp_path, failure, seen):
    with pytest.raises(seen):
        register(StudySpec((COUNTING, ProbeSource(Given({}, failure)))), tmp_path / "new" / "study")
    assert not list(tmp_path.iterdir())


def test_what_a_killed_attempt_left_is_cleared(tmp_path):
    (tmp_path / ".registering-x" / "inputs").mkdir(parents=True)
    register(StudySpec((COUNTING,)), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["inputs"]


def test_a_limit_keeps_the_first_cases_and_whole_pairs(registered):
    whole, cut = registered(COUNTING, NEGATION).cases, registered(COUNTING, NEGATION, limit=2).cases
    assert Counter(case["probe"] for case in cut.values()) == {"counting": 2, "negation": 4}
    assert all(whole[id_] == case for id_, case in cut.items())


def test_a_blind_control_differs_only_in_its_grey_image(registered):
    made = registered(NEGATION, control="blind")
    case, control = made.cases["negation-0001"], made.cases["negation-0001-blind"]
    assert control == {
        **case,
        "id": control["id"],
        "image": control["image"],
        "control": "blind",
        "of": case["id"],
    }
    with Image.open(made.image_path(control["image"])) as image:
        assert (list(image.size), image.getextrema()) == (case["size"], ((128, 128),) * 3)


def test_each_source_takes_the_prompts_that_it_has(registered):
    made = registered(
        COUNTING,
        ProbeSource("occlusion", 1),
        prompts=("default", "minimal", "terse"),
        wordings={"terse": Prompt("{question} One word.", reasoning=True)},
    )
    assert list(made.prompts("counting")) == ["default", "terse"]
    assert list(made.prompts("occlusion")) == ["minimal", "neutral", "terse"]
    assert made.prompts("counting")["terse"] == {"template": "{question} One word.", "reasoning": True}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prompts": ("default", "thinkng")}, "did you mean 'thinking'"),
        ({"hypotheses": ({"probe": "counting", "factor": "layuot"},)}, "did you mean 'layout'"),
        ({"hypotheses": ({"probe": "ocr", "factor": "model"},)}, "unknown probe 'ocr'"),
        ({"reps": 0}, "reps must be"),
        ({"limit": 10**9}, "limit must be"),
        ({"control": "deaf"}, "only control"),
    ],
)
def test_bad_settings_are_named(registered, settings, message):
    with pytest.raises(InputError, match=message):
        registered(COUNTING, **settings)


def test_a_prompt_must_send_questions_that_differ(registered):
    with pytest.raises(InputError, match="would not be sent"):
        registered(NEGATION, wordings={"default": Prompt("Yes or no?")})


def test_hypotheses_are_registered(registered):
    hypotheses = [
        {"probe": "counting", "factor": "layout", "claim": "x"},
        {"probe": "counting", "factor": "chance"},
    ]
    assert registered(COUNTING, hypotheses=tuple(hypotheses)).header["hypotheses"] == hypotheses


def test_one_probe_twice_needs_two_names(registered):
    with pytest.raises(InputError, match="two sources are called counting"):
        registered(COUNTING, COUNTING)
    assert "again-0000" in registered(COUNTING, ProbeSource("counting", 1, name="again")).cases


def test_every_bad_sample_is_listed(registered):
    probe = Given({"answer": -1}, {"question": " "}, {"factors": {"x": float("nan")}}, {"pair": "lonely"})
    with pytest.raises(InputError) as refusal:
        registered(ProbeSource(probe))
    assert [problem.split(":")[0] for problem in refusal.value.problems] == [
        "given-0000",
        "given-0001",
        "given-0002",
        "given",
    ]


@pytest.mark.parametrize(
    ("sample", "attributes", "message"),
    [
        ({"factors": None}, {}, "factors must be like"),
        ({"lures": {"near": 2}}, {}, "lures must be like"),
        ({"factors": {"size": 1}}, {"difficulty": "sise"}, "did you mean 'size'"),
        ({}, {"design": {"effect": "side"}}, "unknown factor 'side'"),
        ({}, {"harder": "smaller"}, "harder must be"),
    ],
)
def test_a_probe_s_own_mistakes_are_named(registered, sample, attributes, message):
    probe = Given(sample)
    vars(probe).update(attributes)
    with pytest.raises(InputError, match=message):
        registered(ProbeSource(probe))


def test_a_probe_that_ignores_n_is_cut_to_it(registered):
    assert len(registered(ProbeSource(Given({}, {}, {}), 2)).cases) == 2


def test_a_probe_s_transparent_picture_is_flattened(registered):
    made = registered(ProbeSource(Given({"image": Image.new("RGBA", (4, 4))})))
    [case] = made.cases.values()
    with Image.open(made.image_path(case["image"])) as image:
        assert image.getpixel((0, 0)) == (255, 255, 255)
    assert case["image_changes"] == ["transparency flattened on white"]


def test_a_probe_that_scores_in_python_registers_its_source(tmp_path, registered):
    source = (
        b"from PIL import Image\nfrom eyechart.probes.base import Probe, Sample\n"
        b"class Mine(Probe):\n    name = 'mine'\n"
        b"    def generate(self, n, seed): return [Sample(Image.new('L', (4, 4)), 'What?', 'dark')]\n"
        b"    def score(self, sample, reply): return True\n"
    )
    (tmp_path / "mine.py").write_bytes(source)
    made = registered(ProbeSource("mine.py:Mine", base=tmp_path))
    assert made.cases["mine-0000"]["kind"] == "code"
    digest = hashlib.sha256(source).hexdigest()
    assert made.header["probes"]["mine"]["code"] == {"class": "Mine", "file": "mine.py", "sha256": digest}
