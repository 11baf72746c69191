from __future__ import annotations

from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

import eyechart
from eyechart.cli import main, parser_for
from eyechart.errors import InputError
from eyechart.run.prepare import spec_of as spec_and_probes
from eyechart.settings import STUDY_SCHEMA, from_flags
from eyechart.sources.register import register
from eyechart.sources.spec import ProbeSource
from eyechart.sources.study_file import QUICKSTART, load_study_file, study_spec

INPUTS = Path(__file__).parents[2] / "inputs"
BOMB = "model:\n name: m\n fields:\n  a0: &a0 [x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


def spec_of(path, **given):
    return study_spec(given, path, path and load_study_file(path))


@pytest.fixture
def load(tmp_path):
    """The spec and the models of a study file with this text."""

    def written(text):
        path = tmp_path / "study.yaml"
        path.write_bytes(text.encode())
        in_file = load_study_file(path)
        return study_spec({}, path, {"probes": ["ocr"]} | in_file), in_file.get("models")

    return written


def flags(*argv):
    args = parser_for("register").parse_args([*map(str, argv), "-o", "x"])
    return spec_of(args.config, **from_flags(args, "ask"))


def test_the_schema_is_one():
    assert Draft202012Validator.check_schema(STUDY_SCHEMA) is None


def test_text_stays_as_typed_and_free_values_are_json(load):
    spec, models = load(
        "name: no\nseed: 010\nmodel:\n  name: 007\n  revision: 1e10\n  tiling: no\n"
        "  fields: {temperature: 0.5, n: 2, do_sample: false, stop: [no, '1', 007], user: null}\n"
    )
    fields = {"temperature": 0.5, "n": 2, "do_sample": False, "stop": ["no", "1", "007"], "user": None}
    assert (spec.name, spec.seed) == ("no", 10)
    assert models == [{"name": "007", "revision": "1e10", "tiling": False, "fields": fields}]


def test_a_file_flags_and_python_give_the_same_registration(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.yaml").write_text("probes: [ocr, color]\nn: 2\nseed: 3\nsystem: Be brief.\ncontrol: blind")
    words = [
        "--probe",
        "ocr",
        "--probe",
        "color",
        "--n",
        2,
        "--seed",
        3,
        "--system",
        "Be brief.",
        "--control",
        "blind",
    ]
    main(["register", *map(str, words), "-o", "a"])
    eyechart.register("s.yaml", output="b")
    probes = ["ocr", eyechart.load_probe("color")]
    eyechart.register(probes=probes, n=2, seed=3, system="Be brief.", control="blind", output="c")
    assert len({(tmp_path / name / "inputs/inputs.json").read_bytes() for name in "abc"}) == 1


def test_a_prompt_s_examples_are_found_beside_the_file(load, tmp_path):
    spec, _ = load(
        "prompts:\n- id: shots\n  system: Count.\n  examples: {image: a.png, question: Count, answer: 3}"
    )
    prompt = spec.wordings["shots"]
    assert (prompt.template, prompt.system) == ("{question}", "Count.")
    assert prompt.examples == [{"image": [tmp_path / "a.png"], "question": "Count", "answer": "3"}]


@pytest.mark.parametrize(
    ("typed", "value", "shown"),
    [
        ("{total: 12.5, code: 007}", {"total": 12.5, "code": "007"}, '{"total": 12.5, "code": "007"}'),
        ("[1, 2]", (1, 2), "[1, 2]"),
        ("3", 3, "3"),
        ("no", False, "no"),
    ],
)
def test_an_example_s_answer_is_shown_alike_from_a_file_and_from_python(typed, value, shown, tmp_path):
    file = tmp_path / "study.yaml"
    file.write_text(f"probes: color\nn: 1\nprompts:\n- id: p\n  examples: {{question: Q, answer: {typed}}}")
    prompt = {"id": "p", "examples": [{"question": "Q", "answer": value}]}
    for number, spec in enumerate([spec_of(file), spec_of(None, probes="color", n=1, prompts=[prompt])]):
        [example] = register(spec, tmp_path / str(number)).sources["color"].prompts["p"].examples
        assert example.answer == shown


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"probs": "ocr"}, "did you mean 'probes'"),
        ({"probes": "ocr", "n": "2"}, "n must be a whole number"),
        ({"probes": [{"name": "ocr", "level": [1]}]}, "did you mean 'levels'"),
        ({"probes": "ocr", "reps": 0}, "reps must be"),
        ({"probes": "ocr", "limit": 10**9}, "limit must be"),
        ({"probes": "ocr", "control": "deaf"}, "control must be blind or none"),
        ({"cases": [object()]}, "a path is needed"),
    ],
)
def test_a_mistake_in_python_gets_one_line(given, message, tmp_path):
    with pytest.raises(InputError, match=message):
        eyechart.register(output=tmp_path, **given)


def test_a_table_s_own_setting_counts_before_the_file_s_even_if_it_is_the_default(load):
    spec, _ = load("harder: lower\ncases: [a.csv, {path: b.csv, harder: higher}]")
    assert [source.harder for source in spec.sources[-2:]] == ["lower", "higher"]


def test_a_probe_s_option_may_be_called_base():
    class Digits(type(eyechart.load_probe("counting"))):
        def __init__(self, base=10):
            self.base = base

    assert eyechart.load_probe(Digits, base=4).base == 4
    assert spec_and_probes(None, {"probes": {"name": Digits, "options": {"base": 4}}})[1][0].base == 4


def test_a_file_from_windows_with_anchors_and_empty_keys(load, tmp_path):
    spec, models = load(
        "\ufeffcases: tables\\a.csv\r\nlimit:\r\n"
        "models:\r\n- &m {name: a, max_tokens: 5}\r\n- {<<: *m, name: b}\r\n"
    )
    assert (spec.sources[1].path, spec.limit) == (tmp_path / "tables" / "a.csv", None)
    assert models[1] == {"name": "b", "max_tokens": 5}


def test_prompts_are_chosen_and_defined_in_one_list(load):
    spec, _ = load(
        "probes: ocr\nprompts:\n- default\n- {id: slow, template: '{question} Why?', reasoning: true}"
    )
    assert (spec.prompts, spec.wordings) == (
        ("default", "slow"),
        {"slow": eyechart.Prompt("{question} Why?", True, examples=[], id="slow")},
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\nprobs: [ocr]", "line 2: probs: unknown key 'probs'; did you mean 'probes'"),
        ("models:\n- name: a\n  max_token: 3", r"line 3: models\[1\].max_token: .* 'max_tokens'"),
        ("reps: many", "reps: must be a whole number"),
        ("n: 1.000", "n: must be a whole number"),
        ("control: blnd", "did you mean 'blind'"),
        ("hypotheses: [{probe: ocr}]", "lacks factor"),
        ("reps: 1\nreps: 2", "line 2: duplicate key 'reps'"),
        ("probes:\n\t- ocr", "not tabs"),
        ("```yaml\nprobes: ocr\n```", "remove the ``` lines"),
        ("prompts:\n- id: a\n  template: {question} Why?", "put quotes"),
        ("prompts: {id: a, template: '{Question}?'}", "did you mean {question}"),
        ("prompts: {id: a, template: '{{question}}?'}", "did you mean {question}"),
        ("name:\xa0a\nseed: 1", "no-break spaces"),
        ("name: a\n---\nseed: 1", "line 2: a second document"),
        ("model: a\nmodels: b", "both model and models"),
        ("# nothing", "empty"),
        ("- ocr", "must be lines of 'key: value'"),
        ("probes: &a [*a]", "nested"),
        pytest.param("probes: " + "[" * 600, "nested", id="deep"),
        pytest.param(BOMB, "aliases", id="bomb"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(load, text, message):
    with pytest.raises(InputError, match=f"study.yaml.*{message}"):
        load(text)


def test_a_key_in_place_of_its_variable_is_not_echoed(load):
    with pytest.raises(InputError, match="not the key itself") as refusal:
        load("model: {name: a, api_key_env: sk-secret}")
    assert "sk-secret" not in str(refusal.value)


def test_flags_override_the_file():
    spec = flags("-c", QUICKSTART, "--probe", "counting", "--n", 2, "--seed", 5, "--prompt", "cot")
    [source] = spec.sources
    assert (source.n or spec.n, source.options, spec.seed) == (2, spec_of(QUICKSTART).sources[0].options, 5)
    assert (spec.prompts, spec.name) == (("cot",), "quickstart")


def test_the_file_s_n_holds_for_a_probe_that_a_flag_names(load, tmp_path):
    load("n: 2\nprobes: ocr")
    assert len(register(flags("-c", tmp_path / "study.yaml", "--probe", "color"), tmp_path / "s").cases) == 2


def test_several_tables_are_named_after_their_files():
    sources = flags("--cases", "site (1).csv", "--cases", "b.xlsx").sources
    assert [source.name for source in sources] == ["site_1", "b"]


def test_hypotheses_go_with_the_probe_that_flags_replace():
    assert len(flags("-c", INPUTS / "occlusion.yaml", "--probe", "occlusion").hypotheses) == 3
    assert flags("-c", INPUTS / "occlusion.yaml", "--probe", "ocr").hypotheses == ()


def test_an_option_alone_asks_the_probes_that_take_it():
    assert flags("--blur-sweep").sources == (ProbeSource("occlusion", options={"blur_sweep": True}),)


@pytest.mark.parametrize("argv", [(), ("--probe", "ocr", "--blur-sweep")])
def test_flags_that_ask_for_nothing_sensible(argv):
    with pytest.raises(InputError):
        flags(*argv)


def test_the_quick_start_has_twelve_cases(tmp_path):
    assert len(register(spec_of(QUICKSTART), tmp_path).cases) == 12


@pytest.mark.parametrize("path", sorted(INPUTS.glob("*.yaml")), ids=lambda path: path.name)
def test_each_ready_study_file_registers(path, tmp_path, capsys):
    assert main(["register", "-c", str(path), "--limit", "1", "-o", str(tmp_path)]) == 0
    assert "Registration sha256:" in capsys.readouterr().out


def test_the_suite_has_2800_cases():
    sources = spec_of(INPUTS / "all_probes.yaml").sources
    assert sum(s.n * (2 if s.probe in ("negation", "counterfactual") else 1) for s in sources) == 2800


def test_the_example_table_registers(tmp_path):
    assert len(register(flags("--cases", INPUTS / "gauges.csv"), tmp_path).cases) == 6
