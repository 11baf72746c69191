"""Tests the cheapest choice that is not shown to be worse, on stand-ins whose sight and cost are known."""

import json

import pytest
from PIL import Image

import eyechart
from eyechart import Probe, Reply, Sample, load_model
from eyechart.analysis.standings import cheapest
from eyechart.summary.results import Results
from eyechart.summary.score import Score
from tests.support.recording import StoppedError, counting, record


def seeing(name, cost, misses=(), **usage):
    """It misses the cases whose numbers are given."""

    def model(image, prompt):
        number = int(prompt.rpartition("#")[2])
        return Reply((number + (number in misses)) % 10, cost=cost, **usage)

    return load_model(model, name=name)


def advice(folder, *models, n=100):
    (choices,) = Results([Score(record(counting(folder, n, images=n), models))]).choices
    return cheapest(choices), {choice.row["name"] for choice in choices if choice.row["frontier"]}


def test_it_names_the_cheapest_that_is_not_shown_to_be_worse_and_how_much_worse(tmp_path):
    models = seeing("large", 0.9), seeing("middle", 0.2, range(3)), seeing("small", 0.1, range(30))
    named, frontier = advice(tmp_path, *models, seeing("wasteful", 0.5, range(4)))
    assert (named["choice"], named["best"]) == ("middle", "large") and 0.03 < named["worse_by"] < 0.1
    assert frontier == {"large", "middle", "small"}


def test_the_best_is_named_if_all_the_cheaper_are_worse_or_if_it_ties_at_a_lower_cost(tmp_path):
    named, _ = advice(tmp_path, seeing("dear", 0.9), seeing("same", 0.5), seeing("small", 0.1, range(30)))
    assert named["choice"] == named["best"] == "same" and 0 < named["worse_by"] < 0.05


def test_a_blind_model_is_never_named_though_few_cases_cannot_show_it_to_be_worse(tmp_path):
    blind = load_model(lambda image, prompt: Reply(1, cost=0), name="blind")
    assert advice(tmp_path / "a", seeing("sees", 1), blind, n=6)[0]["choice"] == "sees"
    assert advice(tmp_path / "b", seeing("wrong", 1, range(1, 6)), blind, n=6)[0]["choice"] is None


class Leaky(Probe):
    """Nine questions in ten give the answer away."""

    name, kind = "leaky", "count"

    def generate(self, n, seed):
        for number in range(n):
            picture = Image.new("RGB", (8, 8), (number % 7, number, 0))
            yield Sample(picture, f"{number} is {number % 7 * bool(number % 10)}", number % 7)


def test_one_that_does_as_well_with_grey_images_is_never_named(tmp_path):
    looks = load_model(lambda image, prompt: Reply(image.getpixel((0, 0))[0], cost=1), name="looks")
    reads = load_model(lambda image, prompt: Reply(prompt.split()[2], cost=0.1), name="reads")
    asked = {"probes": [Leaky()], "n": 30, "models": [looks, reads]}
    assert eyechart.run(**asked, output=tmp_path / "a").cheapest()["choice"] == "reads"
    assert eyechart.run(**asked, control="blind", output=tmp_path / "b").cheapest()["choice"] == "looks"


def test_an_unknown_cost_is_not_a_low_one(tmp_path):
    free = seeing("unknown", None)
    assert advice(tmp_path / "a", free, seeing("a", 2), seeing("b", 1, [0]))[0]["choice"] == "b"
    assert advice(tmp_path / "b", free, seeing("a", 2))[0] is None
    poor = (seeing(name, 1, range(40)) for name in "ab")
    assert advice(tmp_path / "c", free, *poor)[0]["choice"] is None


def test_tokens_stand_for_cost_only_within_one_model(tmp_path):
    def listed(*names):
        models = [seeing(name, None, input_tokens=tokens) for name, tokens in zip(names, (900, 60))]
        return [load_model(model, revision=str(number)) for number, model in enumerate(models)]

    assert advice(tmp_path / "a", *listed("m", "m"))[0]["choice"] == "m (revision=1)"
    assert advice(tmp_path / "b", *listed("m", "other"))[0] is None


def test_none_is_named_while_a_model_has_failed_its_hard_calls(tmp_path):
    def failing(image, prompt):
        return Reply(1 // (not prompt.endswith("7")), cost=0)

    with pytest.raises(StoppedError):
        advice(tmp_path, seeing("a", 2), seeing("b", 1), failing, n=20)
    assert eyechart.open(tmp_path).cheapest() is None


def test_the_cost_of_a_thousand_calls_is_that_of_the_replies_so_far(tmp_path):
    with pytest.raises(StoppedError):
        record(counting(tmp_path, 20, images=20), [seeing("a", 0.01)], budget=0.1)
    assert list(eyechart.open(tmp_path).ranking()["cost_per_thousand"]) == [pytest.approx(10)]


class Shade(Probe):
    name, kind = "shade", "count"

    def generate(self, n, seed):
        for number in range(n):
            picture = Image.new("RGB", (300 if number else 100, 20), (20 * (number % 10), number, 0))
            yield Sample(picture, "How red?", number % 10)


def needs_100_px(image, prompt):
    return Reply(round(image.getpixel((0, 0))[0] / 20) * (image.width >= 100), input_tokens=image.width)


def test_each_size_has_its_accuracy_and_cost_in_every_output(eyechart, tmp_path):
    from eyechart import run

    model = load_model(needs_100_px, name="m", price={"input": 1000, "output": 0})
    study = run(probes=[Shade()], n=20, degrade=["size"], model=model, output="s")
    table = study.choices()
    assert list(table["size"][1:]) == [256, 128, 64, 32, 16]
    assert list(table["estimate"]) == [1, 1, 1, 0.1, 0.1, 0.1]
    assert list(table["cost_per_thousand"][:3]) == pytest.approx(
        [290, (19 * 256 + 100) / 20, (19 * 128 + 100) / 20]
    )
    assert list(table["frontier"]) == [False, False, True, False, False, True]
    named = study.cheapest()
    assert named["choice"] == "m at 128 px"
    assert json.loads(eyechart("analyse", "s", "--json").out)["rankings"][0]["cheapest"] == named
    for shown in eyechart("score", "s").out, eyechart("analyse", "s").out, study.report("s.html").read_text():
        assert named["text"] in " ".join(shown.split())
