from __future__ import annotations

import hashlib
from collections import Counter

import pytest
from PIL import Image

from eyechart.core.records import Derived, Example
from eyechart.errors import EvidenceError, InputError
from eyechart.probes.base import Probe, Prompt, Sample
from eyechart.rules import released_rules
from eyechart.sources.generate import generate
from eyechart.sources.register import place_copy, register
from eyechart.sources.spec import ProbeSource, StudySpec, TableSource
from eyechart.store.layouts import stored_registration
from eyechart.store.writing import write_registration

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
    assert stored_registration(made.folder) == made
    assert [path.name for path in made.folder.iterdir()] == ["inputs"]
    assert made.rules == released_rules()


def test_the_digest_depends_on_the_seed_and_not_on_the_folder(registered):
    pin = registered(COUNTING).pin
    assert registered(COUNTING).pin == pin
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


@pytest.mark.parametrize(("reps", "models"), [(1_000_000, 1), (500_000, 2)])
@pytest.mark.parametrize("is_table", [True, False])
def test_too_large_a_plan_is_refused_before_any_image_is_read(tmp_path, monkeypatch, is_table, reps, models):
    monkeypatch.setattr("eyechart.sources.images.store.ImageStore.keep_files", None)
    monkeypatch.setattr("eyechart.sources.images.store.ImageStore.keep_drawing", None)
    (tmp_path / "t.csv").write_text("image,question,answer\n" + "a.png,How many?,3\n" * 21, encoding="utf-8")
    source = TableSource(tmp_path / "t.csv") if is_table else ProbeSource("color", n=21)
    with pytest.raises(InputError, match="21,000,000 calls are past the limit of 20,000,000"):
        register(StudySpec((source,), reps=reps), tmp_path / "study", models)
    assert not (tmp_path / "study").exists()


def test_a_limit_keeps_the_first_cases_and_whole_pairs(registered):
    whole, cut = registered(COUNTING, NEGATION).cases, registered(COUNTING, NEGATION, limit=2).cases
    assert Counter(case.source for case in cut.values()) == {"counting": 2, "negation": 4}
    assert all(whole[id_] == case for id_, case in cut.items())


def test_a_blind_control_differs_only_in_its_grey_image(registered):
    made = registered(NEGATION, control="blind")
    case, control = made.cases["negation-0001"], made.cases["negation-0001-blind"]
    [grey] = control.images
    assert control == case._replace(
        id=control.id, parts=(grey, case.question), derived=Derived(case.id, "blind")
    )
    with Image.open(made.folder / made.image_file(grey)) as image:
        assert (image.size, image.getextrema()) == (case.images[0].size, ((128, 128),) * 3)


def test_each_source_takes_the_prompts_that_it_has(registered):
    made = registered(
        COUNTING,
        ProbeSource("occlusion", 1),
        prompts=("default", "minimal", "terse"),
        wordings={"terse": Prompt("{question} One word.", reasoning=True)},
    )
    assert list(made.sources["counting"].prompts) == ["default", "terse"]
    assert list(made.sources["occlusion"].prompts) == ["neutral", "minimal", "terse"]
    assert made.sources["counting"].prompts["terse"] == Prompt("{question} One word.", True, id="terse")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prompts": ("default", "thinkng")}, "did you mean 'thinking'"),
        ({"hypotheses": ({"probe": "counting", "factor": "layuot"},)}, "did you mean 'layout'"),
        ({"hypotheses": ({"probe": "ocr", "factor": "model"},)}, "unknown probe 'ocr'"),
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
    assert registered(COUNTING, hypotheses=tuple(hypotheses)).hypotheses == hypotheses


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
        ({"system": 3}, {}, "system must be text"),
        ({"kind": "cuont"}, {}, "did you mean 'count'"),
        ({"kind": "code"}, {}, "has no score"),
        ({}, {"design": {"note": {1}}}, "not JSON serializable"),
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
    with Image.open(made.folder / made.image_file(case.images[0])) as image:
        assert image.getpixel((0, 0)) == (255, 255, 255)
    assert case.images[0].changes == ["transparency flattened on white"]


def test_a_probe_that_scores_in_python_registers_its_source(tmp_path, registered):
    source = (
        b"from PIL import Image\nfrom eyechart.probes.base import Probe, Sample\n"
        b"class Mine(Probe):\n    name = 'mine'\n"
        b"    def generate(self, n, seed): return [Sample(Image.new('L', (4, 4)), 'What?', 'dark')]\n"
        b"    def score(self, sample, reply): return True\n"
    )
    (tmp_path / "mine.py").write_bytes(source)
    made = registered(ProbeSource("mine.py:Mine", base=tmp_path))
    assert made.cases["mine-0000"].targets[0].kind == "code"
    digest = hashlib.sha256(source).hexdigest()
    assert made.sources["mine"].code == {"class": "Mine", "file": "mine.py", "sha256": digest}


SCORED = """
from eyechart.probes.base import Probe, Sample

class Mine(Probe):
    name = "mine"

    def generate(self, n, seed):
        return [Sample(None, "Which?", str(number), factors={"size": number}) for number in range(n)]

    def score(self, sample, reply):
        return %s
"""


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("int(reply) == 3", "ValueError.*given the trial reply ''"),
        ("sample.image.width > 0", "AttributeError"),
        ("1 / (sample.factors['size'] - 37) > 0", "mine-0037: ZeroDivisionError"),
        ("reply", "must give True, False or None"),
    ],
)
def test_a_mistake_in_score_is_met_at_registration(tmp_path, registered, expression, message):
    (tmp_path / "mine.py").write_text(SCORED % expression, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        registered(ProbeSource("mine.py:Mine", base=tmp_path))


def test_a_score_that_passes_no_answer_is_pointed_out(tmp_path, registered, caplog):
    (tmp_path / "mine.py").write_text(SCORED % "None", encoding="utf-8")
    registered(ProbeSource("mine.py:Mine", base=tmp_path))
    assert "True for no case's own answer" in caplog.text


def conversations():
    red, blue = Image.new("RGB", (4, 4), "red"), Image.new("RGB", (6, 2), "blue")
    return Given(
        {"image": [red, blue], "question": "How many in <image 2>?", "system": "Count.", "cluster": "scene"},
        {"image": None, "question": "How many in this picture?", "pair": "p", "factors": {"image2": "x"}},
        {"image": red, "pair": "p"},
    )


def test_a_blind_control_greys_every_image_and_needs_one(registered):
    cases = registered(ProbeSource(conversations()), control="blind").cases
    assert list(cases)[3:] == ["given-0000-blind", "given-0002-blind"]
    case, control = cases["given-0000"], cases["given-0000-blind"]
    for each in (case, control):
        assert [getattr(part, "size", part) for part in each.parts] == [(4, 4), "How many in ", (6, 2), "?"]
        assert (each.system, each.cluster) == ("Count.", "scene")
    assert not {image.name for image in case.images} & {image.name for image in control.images}
    assert cases["given-0002-blind"].pair is None


def test_generated_conversations_register_to_the_same_cases(tmp_path, registered):
    assert generate([conversations()], None, 0, tmp_path / "out") == {"given": 3}
    from_table, direct = (
        [
            (
                case.id,
                [getattr(part, "name", part) for part in case.parts],
                case.targets,
                case.system,
                case.cluster,
            )
            for case in made.cases.values()
        ]
        for made in (
            registered(TableSource(tmp_path / "out" / "cases.csv")),
            registered(ProbeSource(conversations())),
        )
    )
    assert from_table == direct


def test_a_prompt_registers_its_system_examples_and_schema(tmp_path, registered):
    Image.new("RGBA", (5, 5)).save(tmp_path / "a.png")
    schema = {"type": "object", "properties": {"why": {"type": "string"}, "count": {"type": "integer"}}}
    examples = [
        {"image": [tmp_path / "a.png", Image.new("L", (2, 2))], "question": "In <image 2>?", "answer": 3},
        {"question": "2 + 2?", "answer": {"why": "é", "count": 4}},
    ]
    wordings = {"default": Prompt("{question}", system="Own.", examples=examples, schema=schema)}
    made = registered(COUNTING, wordings=wordings)
    prompt = made.sources["counting"].prompts["default"]
    brought, drawn = made.images()[-2:]
    assert prompt.examples == (
        Example((brought, "In ", drawn, "?"), "3"),
        Example(("2 + 2?",), '{"why": "é", "count": 4}'),
    )
    assert brought.original == hashlib.sha256((tmp_path / "a.png").read_bytes()).hexdigest()
    assert (prompt.system, list(prompt.schema["properties"])) == ("Own.", ["why", "count"])
    assert stored_registration(made.folder) == made
    made = registered(COUNTING, wordings=wordings, prompts=("default", "cot"), system="Flag.")
    assert [prompt.system for prompt in made.sources["counting"].prompts.values()] == ["Flag.", "Flag."]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"system": ["a"]}, "must be text"),
        ({"reasoning": "Be brief."}, "give a system prompt as system="),
        ({"examples": {"question": "Q", "answer": "a"}}, "must be a list"),
        ({"examples": [("Q", "a")]}, "example 1: it must be like"),
        ({"examples": [{"question": "Q"}]}, "example 1: it has no answer"),
        ({"examples": [{"answer": "a"}]}, "example 1: it has no question"),
        ({"examples": [{"imgae": "a.png", "question": "Q", "answer": "a"}]}, "did you mean 'image'"),
        ({"examples": [{"image": "absent.png", "question": "Q", "answer": "a"}]}, "absent.png: no such file"),
        ({"examples": [{"image": 3, "question": "Q", "answer": "a"}]}, "a path or a PIL image"),
        ({"schema": {"type": "array"}}, "at its root"),
        ({"schema": int}, "that JSON can hold"),
        ({"schema": {"type": "object", "properties": {"n": {"type": "int"}}}}, "not valid at ..properties.n"),
        ({"schema": {"type": "object", "$schema": 3}}, "not valid"),
    ],
)
def test_a_bad_prompt_gets_one_line(registered, fields, message):
    with pytest.raises(InputError, match=f"^counting: prompt default: .*{message}") as refusal:
        registered(COUNTING, wordings={"default": Prompt("{question}", **fields)})
    assert "\n" not in str(refusal.value)


def test_a_copy_is_placed_once_and_never_over_another(tmp_path, registered):
    made = registered(COUNTING)
    copy = place_copy(made, tmp_path / "copy")
    assert copy == place_copy(made, copy.folder) == made._replace(folder=copy.folder)
    with pytest.raises(InputError, match="holds a different registration"):
        place_copy(registered(NEGATION), copy.folder)
    (copy.folder / copy.image_file(copy.images()[0])).write_bytes(b"another")
    with pytest.raises(EvidenceError, match="changed"):
        stored_registration(copy.folder)


def test_custom_rules_are_a_different_registration(registered):
    made = registered(COUNTING)
    write_registration(made.folder, made._replace(rules={**made.rules, "kinds": {"count": {"read": []}}}))
    with pytest.raises(InputError, match="holds a different registration"):
        register(StudySpec((COUNTING,)), made.folder)


@pytest.mark.parametrize(
    ("more", "said"), [({}, "needs a level"), ({"level": "gird"}, "did you mean 'grid'")]
)
def test_a_hypothesis_that_could_not_be_tested_is_refused(registered, more, said):
    hypothesis = {"probe": "counting", "factor": "layout", "direction": "higher", **more}
    with pytest.raises(InputError, match=said):
        registered(COUNTING, hypotheses=(hypothesis,))
