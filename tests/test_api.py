import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from eyechart import EyechartError, Probe, Sample, load_model, load_probe
from eyechart.evidence.verify import verify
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

    with pytest.raises(EyechartError, match=r"(?s)RuntimeError: out of memory.*output='mine', resume=True"):
        Width().evaluate(model, n=4, output="mine")
    with pytest.raises(EyechartError, match="unfinished"):
        Width().evaluate(model, n=4, output="mine")
    results = [Width().evaluate(model, n=4, output="mine", resume=True) for _ in range(2)]
    assert [(result.accuracy, result.id) for result in results] == [(1.0, verify(Path("mine")).id)] * 2
    assert asked[4:] == [asked[1]]


def test_a_callable_that_always_fails_is_not_paid_for_every_case():
    asked = []
    with pytest.raises(EyechartError, match=r"20 calls in a row failed.*returned NoneType"):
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
        model = load_model("anthropic:m", base_url=server.url, price={"input": 1000, "output": 0})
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
        (lambda: Width().evaluate(None), "a model is"),
        (lambda: load_probe(Width(), levels=[1]), "set up already"),
        (lambda: load_probe(dict), "a probe is"),
    ],
)
def test_a_mistake_is_refused_and_leaves_nothing(tmp_path, mistake, said):
    with pytest.raises(EyechartError, match=said):
        mistake()
    assert not list(tmp_path.iterdir())
