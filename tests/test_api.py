import inspect
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

import eyechart
from eyechart import EyechartError, Probe, Sample, load_model, load_probe
from eyechart.cli import COMMANDS
from eyechart.core.verify import verify
from tests.support.providers import StandIn


class Width(Probe):
    name = "width"
    kind = "count"

    def generate(self, n, seed):
        for width in range(1, n + 1):
            yield Sample(Image.new("L", (width, 1)), "How wide?", width, factors={"odd": width % 2 == 1})


def measure(image, prompt):
    return str(image.width)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def test_a_callable_is_evaluated_and_leaves_a_study():
    result = load_probe("counting", levels=[2, 3]).evaluate(load_model(lambda image, prompt: "3"), n=4)
    assert (result.accuracy, result.per_bucket) == (0.5, {2: 0.0, 3: 1.0})
    assert result.path.parent == Path("runs").resolve()
    assert verify(result.path).id == result.id


@pytest.mark.parametrize("given", [Width, Width()])
def test_a_probe_of_ones_own_is_a_class_or_an_instance(given):
    result = load_probe(given).evaluate(lambda image, prompt: "1", n=2, control="blind")
    assert (result.per_bucket, result.by("odd")) == ({"1": 1.0, "2": 0.0}, {False: 0.0, True: 1.0})
    with pytest.raises(EyechartError, match="did you mean 'odd'"):
        result.by("od")


def test_an_exception_in_the_callable_is_named_and_only_its_call_is_asked_again():
    asked = []

    def model(image, prompt):
        asked.append(image.width)
        if len(asked) == 2:
            raise RuntimeError("out of memory")
        return measure(image, prompt)

    model = load_model(model, revision="1")
    with pytest.raises(EyechartError, match=r"(?s)RuntimeError: out of memory.*output='mine', resume=True"):
        Width().evaluate(model, n=4, output="mine")
    with pytest.raises(EyechartError, match="unfinished"):
        Width().evaluate(model, n=4, output="mine")
    results = [Width().evaluate(model, n=4, output="mine", resume=True) for _ in range(2)]
    assert [(result.accuracy, result.id) for result in results] == [(1.0, verify(Path("mine")).id)] * 2
    assert asked[4:] == [asked[1]]


def test_a_callable_that_always_fails_is_not_paid_for_every_case():
    asked = []
    with pytest.raises(EyechartError, match=r"20 calls in a row failed.*returned None"):
        Width().evaluate(lambda image, prompt: asked.append(prompt), n=30)
    assert len(asked) == 20


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigterm_is_a_ctrl_c_that_names_the_folder():
    def model(image, prompt):
        signal.raise_signal(signal.SIGTERM)

    with pytest.raises(KeyboardInterrupt, match="output='mine'"):
        Width().evaluate(model, n=2, output="mine")
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_threads_evaluate_side_by_side_each_into_its_own_folder():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: Width().evaluate(measure, n=3), range(4)))
    assert [result.accuracy for result in results] == [1.0] * 4
    assert len({result.path for result in results}) == 4


def test_resuming_without_the_budget_does_not_lift_it():
    with StandIn(lambda call: call.reply("1")) as server:
        model = load_model(
            "anthropic:m", base_url=server.url, price={"input": 0, "output": 6000}, max_tokens=10
        )
        for options in ({"budget": 0.15}, {"resume": True}):
            with pytest.raises(EyechartError, match=r"budget of 0\.15"):
                Width().evaluate(model, n=5, output="mine", **options)
        assert len(server.calls) == 2


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda: Width().evaluate(measure, resume=True), "needs the run's folder"),
        (lambda: Width().evaluate(measure, prompt=["default"]), "once for each"),
        (lambda: Width().evaluate(measure, prompt="cot"), "prompt"),
        (lambda: Width().evaluate(measure, n=0), "n must be"),
        (lambda: Width().evaluate(3), "a model is"),
        (lambda: load_probe(Width(), levels=[1]), "set up already"),
        (lambda: load_probe(dict), "a probe is"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(tmp_path, mistake, said):
    with pytest.raises(EyechartError, match=said):
        mistake()
    assert not list(tmp_path.iterdir())


def three(image, prompt):
    return "3"


@pytest.fixture
def week(tmp_path):
    """Two probes and a table, asked of a function and a hosted model, as one study."""
    Image.new("RGB", (3, 1)).save("a.png")
    Path("mine.csv").write_text("image,question,answer\na.png,How many <b>pixels</b>?,3\n")
    with StandIn(lambda call: call.reply("1")) as server:
        return eyechart.run(
            probes=[{"name": "counting", "levels": [2, 3], "n": 4}, Width()],
            cases=Path("mine.csv"),
            n=3,
            models=[three, "openai:<m>"],
            base_url=server.url,
            output="week-1",
        )


def test_one_call_runs_several_sources_and_models_as_one_study(week, capsys):
    study = eyechart.open("week-1", id=week.id)
    summary = study.summary().set_index(["model", "probe"])
    assert summary["accuracy"]["python:three"].to_dict() == {"counting": 0.5, "width": 1 / 3, "cases": 1.0}
    assert (len(study.calls()), study.calls()["reply"].unique().tolist()) == (16, ["3", "1"])
    assert {"threshold", "interval", "beyond"} <= set(study.thresholds().columns)
    assert study.findings().empty
    assert "pixels" in study.report("week-1.html").read_text(encoding="utf-8")
    assert capsys.readouterr().out == ""


def test_results_show_in_a_notebook_with_their_text_kept_as_text(week):
    for shown in (week, eyechart.analyse(week), eyechart.compare(week)):
        assert "<m>" not in shown._repr_html_()
        assert len(repr(shown)) < 2000
    assert "&lt;m&gt;" in week._repr_html_()
    assert "of 16 answers matched" in repr(week)


def test_a_registration_is_estimated_shown_asked_and_pinned():
    registered = eyechart.register(probes=Width, n=2, output="plan")
    plan, [estimate] = eyechart.estimate(inputs=registered, models="gpt-5.4", price={"input": 1, "output": 1})
    assert (plan.schedule.size, estimate.cost > 0) == (2, True)
    assert "How wide?" in str(eyechart.show("width-0000", inputs=registered, models="gpt-5.4"))
    study = eyechart.run(inputs=registered, models=measure, output="run")
    assert eyechart.pin(study).name == "run"
    assert eyechart.open("evidence/run").caveats == []


def test_every_command_has_its_function():
    names = {"import": "import_study", "score": "open"}
    assert all(callable(getattr(eyechart, names.get(name, name.replace("-", "_")))) for name in COMMANDS)
    assert "output" in inspect.signature(eyechart.run.__wrapped__).parameters
