from __future__ import annotations

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from eyechart.cli import main, parser_for
from eyechart.cli.register import spec_from
from eyechart.errors import InputError
from eyechart.probes.base import Prompt
from eyechart.registration.register import register
from eyechart.registration.spec import ProbeSource
from eyechart.registration.study_file import QUICKSTART, SCHEMA, load_study_file

INPUTS = Path(__file__).parents[2] / "inputs"
BOMB = "model:\n name: m\n fields:\n  a0: &a0 [x]\n" + "".join(
    f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.fixture
def load(tmp_path):
    def written(text):
        (tmp_path / "study.yaml").write_bytes(text.encode())
        return load_study_file(tmp_path / "study.yaml")

    return written


def flags(*argv, default=None):
    return spec_from(parser_for("register").parse_args([*map(str, argv), "-o", "x"]), default)


def test_the_schema_is_one():
    assert Draft202012Validator.check_schema(json.loads(SCHEMA.read_bytes())) is None


def test_text_stays_as_typed_and_free_values_are_json(load):
    spec = load(
        "name: no\nseed: 010\nmodel:\n  name: 007\n  revision: 1e10\n  tiling: no\n"
        "  fields: {temperature: 0.5, n: 2, do_sample: false, stop: [no, '1', 007], user: null}\n"
    )
    fields = {"temperature": 0.5, "n": 2, "do_sample": False, "stop": ["no", "1", "007"], "user": None}
    assert (spec.name, spec.seed) == ("no", 10)
    assert spec.models == ({"name": "007", "revision": "1e10", "tiling": False, "fields": fields},)


def test_a_file_from_windows_with_anchors_and_empty_keys(load, tmp_path):
    spec = load(
        "\ufeffcases: tables\\a.csv\r\nlimit:\r\n"
        "models:\r\n- &m {name: a, max_tokens: 5}\r\n- {<<: *m, name: b}\r\n"
    )
    assert (spec.sources[0].path, spec.limit) == (tmp_path / "tables" / "a.csv", None)
    assert spec.models[1] == {"name": "b", "max_tokens": 5}


def test_prompts_are_chosen_and_defined_in_one_list(load):
    spec = load(
        "probes: ocr\nprompts:\n- default\n- {id: slow, template: '{question} Why?', reasoning: true}"
    )
    assert (spec.prompts, spec.wordings) == (("default", "slow"), {"slow": Prompt("{question} Why?", True)})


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
    assert (source.n, source.options, spec.seed) == (2, load_study_file(QUICKSTART).sources[0].options, 5)
    assert (spec.prompts, spec.name, len(spec.models)) == (("cot",), "quickstart", 1)


def test_the_file_s_n_holds_for_a_probe_that_a_flag_names(load, tmp_path):
    load("n: 2\nprobes: ocr")
    assert len(register(flags("-c", tmp_path / "study.yaml", "--probe", "color"), tmp_path / "s").cases) == 2


def test_several_tables_are_named_after_their_files():
    sources = flags("--cases", "site (1).csv", "--cases", "b.xlsx").sources
    assert [source.name for source in sources] == ["site_1", "b"]


def test_hypotheses_go_with_the_probe_that_flags_replace():
    assert len(flags("-c", INPUTS / "occlusion.yaml", "--probe", "occlusion").hypotheses) == 3
    assert flags("-c", INPUTS / "occlusion.yaml", "--probe", "ocr").hypotheses == ()


def test_the_default_file_is_for_when_no_source_is_named():
    assert flags("--limit", 1, default=QUICKSTART).name == "quickstart"
    assert flags("--probe", "ocr", default=QUICKSTART).models == ()
    assert flags("--blur-sweep").sources == (ProbeSource("occlusion", options={"blur_sweep": True}),)


@pytest.mark.parametrize("argv", [(), ("--probe", "ocr", "--blur-sweep")])
def test_flags_that_ask_for_nothing_sensible(argv):
    with pytest.raises(InputError):
        flags(*argv)


def test_the_quick_start_has_twelve_cases(tmp_path):
    assert len(register(load_study_file(QUICKSTART), tmp_path).cases) == 12


@pytest.mark.parametrize("path", sorted(INPUTS.glob("*.yaml")), ids=lambda path: path.name)
def test_each_ready_study_file_registers(path, tmp_path, capsys):
    assert main(["register", "-c", str(path), "--limit", "1", "-o", str(tmp_path)]) == 0
    assert "Registration sha256:" in capsys.readouterr().out


def test_the_suite_has_2800_cases():
    sources = load_study_file(INPUTS / "all_probes.yaml").sources
    assert sum(s.n * (2 if s.probe in ("negation", "counterfactual") else 1) for s in sources) == 2800


def test_the_example_table_registers(tmp_path):
    assert len(register(flags("--cases", INPUTS / "gauges.csv"), tmp_path).cases) == 6
