import json
from itertools import combinations
from pathlib import Path

import matplotlib
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

import eyechart as package
from eyechart.analysis import figures as draw
from eyechart.analysis.analyse import analyse
from tests.support.observers import Told, observer
from tests.support.studies import make_score, make_study

MATH = r"$\nope{ 5$ _x"
DESIGN = {"difficulty": "blur", "design": {"effect": "crisp", "dose": "blur"}}
CASES = [
    {"kind": "yes_no", "answer": "yes", "probe": MATH, "factors": {"crisp": crisp, "blur": blur}}
    for crisp in (True, False)
    for blur in (0, 4, 8)
    for _ in range(4)
]


def biased(case, arm, rep):
    return "yes" if case.factors["crisp"] or case.factors["blur"] == 0 else "no"


def drawn(monkeypatch, *scores):
    """Returns each figure by its name, as it was laid out."""
    figures, render = [], draw.render
    monkeypatch.setattr(draw, "render", lambda figure, *rest: figures.append(figure) or render(figure, *rest))
    plates = draw.draw_figures(analyse(scores), "svg")
    return {plate.name: figure for plate, figure in zip(plates, figures)}


def words(figure):
    return " ".join(text.get_text() for text in figure.findobj(Text)).replace("\n", " ")


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    models = [f"python:_{MATH}", *(f"hf:org/A-Model-With-A-Long-Name-{size}B-Instruct" for size in range(5))]
    options = {"models": models, "prompts": ["cot", "psychophysics"], "probes": {MATH: DESIGN}}
    with pytest.MonkeyPatch.context() as monkeypatch:
        return drawn(monkeypatch, make_score(tmp_path_factory.mktemp("s"), CASES, biased, **options))


def test_a_factorial_study_gets_every_figure(crowded):
    assert list(crowded) == [
        "card",
        "accuracy",
        "cost",
        "effect",
        "dose-response",
        "prompts",
        "difficulty",
        "errors",
    ]


def test_users_text_is_never_mathtext(crowded):
    assert f"_{MATH}" in words(crowded["errors"])
    for figure in crowded.values():
        assert not any(text.get_parse_math() for text in figure.findobj(Text) if "$" in text.get_text())


def test_nothing_is_clipped_and_no_panels_overlap(crowded):
    for name, figure in crowded.items():
        renderer = FigureCanvasAgg(figure).get_renderer()
        boxes = [part.get_tightbbox(renderer) for part in (*figure.axes, *figure.legends, *figure.texts)]
        frame = figure.bbox.padded(3)
        assert all(frame.contains(*box.min) and frame.contains(*box.max) for box in boxes), name
        assert not any(a.padded(-2).overlaps(b.padded(-2)) for a, b in combinations(boxes, 2)), name


def test_the_points_are_the_tallies(crowded):
    lines = crowded["dose-response"].axes[0].lines
    assert [list(line.get_ydata()) for line in lines[:2]] == [[1, 1, 1], [1, 0, 0]]


def test_a_threshold_has_its_interval_and_a_curve_without_one_is_not_drawn(tmp_path, monkeypatch):
    def reply(case, arm, rep):
        return "yes" if arm.model.name == "python:sharp" and case.factors["blur"] < 8 else "unsure"

    options = {"models": ["python:sharp", "python:mute"], "probes": {MATH: {"difficulty": "blur"}}}
    (panel,) = drawn(monkeypatch, make_score(tmp_path, CASES, reply, **options))["difficulty"].axes
    _points, _curve, interval, ring, _points, _chance = (line.get_xdata() for line in panel.lines)
    assert interval[0] < ring[0] < interval[1]
    assert panel.lines[1].get_linestyle() == "-"


def test_harder_is_to_the_right_where_lower_is_harder(tmp_path):
    score = make_score(tmp_path, CASES, biased, probes={MATH: {"difficulty": "blur", "harder": "lower"}})
    (drawing,) = draw.difficulty_curves(analyse([score]))
    assert drawing.figure.axes[0].xaxis_inverted()


def test_a_curve_that_could_be_noise_is_dashed(tmp_path, monkeypatch):
    def reply(case, arm, rep):
        return "yes" if int(case.question) < (3, 2, 2, 1, 1, 1)[case.factors["blur"]] else "no"

    few = [
        {**CASES[0], "kind": "text", "question": str(n), "factors": {"blur": blur}}
        for blur in range(6)
        for n in range(3)
    ]
    score = make_score(tmp_path, few, reply, probes={MATH: {"difficulty": "blur"}})
    assert drawn(monkeypatch, score)["difficulty"].axes[0].lines[1].get_linestyle() == "--"


def test_an_incomplete_or_imported_study_is_marked_and_gets_no_single_figure(tmp_path, monkeypatch):
    def reply(case, arm, rep):
        return None if case.id == "case-0" else "yes"

    figures = drawn(monkeypatch, make_score(tmp_path, CASES[:4], reply, imported={"source": "elsewhere"}))
    assert [text.get_text() for text in figures["accuracy"].axes[0].texts][-1] == "75–100%"
    for figure in figures.values():
        assert "INCOMPLETE: 1 of 4 calls" in words(figure)
        assert "imported" in words(figure)


def test_two_runs_of_one_model_are_told_apart(tmp_path):
    scores = [make_score(tmp_path / name, models=["hf:a/m", f"hf:{name}/n"]) for name in "xy"]
    assert len(set(analyse(scores).results.names.values())) == 4


def test_the_bytes_are_the_same_twice_whatever_the_users_settings(eyechart, tmp_path):
    study = make_study(tmp_path / "s")
    formats = [word for form in ("pdf", "png", "svg") for word in ("--format", form)]
    first = json.loads(eyechart("plot", study, "-o", "a", *formats, "--json").out)["files"]
    with matplotlib.rc_context({"font.size": 20, "text.usetex": True}):
        second = eyechart("plot", study, "-o", "b", *formats).out.split()
    assert [Path(file).name for file in first] == ["accuracy.pdf", "accuracy.png", "accuracy.svg"]
    assert [Path(file).read_bytes() for file in first] == [Path(file).read_bytes() for file in second]
    assert b"CreationDate" not in Path(first[0]).read_bytes()
    assert tmp_path.name.encode() not in Path(first[2]).read_bytes()


@pytest.mark.parametrize("place", ["s/inputs/images", "s/calls.json"])
def test_figures_never_go_among_the_evidence(eyechart, tmp_path, place):
    assert eyechart("plot", make_study(tmp_path / "s"), "-o", place).status == 2
    assert not list(tmp_path.rglob("*.pdf"))


def test_no_caveat_is_cut_from_a_footnote(tmp_path):
    score = make_score(tmp_path)
    score.study.caveats.extend(f"caveat number {number} " + "x" * 80 for number in range(20))
    (plate,) = draw.draw_figures(analyse([score]), "svg")
    assert all(caveat in plate.footnotes[-1] for caveat in score.study.caveats)


def test_the_heat_map_colours_the_lead_over_guessing(tmp_path, monkeypatch):
    cases = [{"kind": "yes_no", "answer": ("yes", "no")[n % 2], "probe": "two"} for n in range(40)]
    cases += [{"kind": "count", "answer": n, "probe": "open"} for n in range(40)]
    score = make_score(tmp_path, cases, lambda c, *_: "yes" if c.source == "two" else str(min(c.answer, 11)))
    chance, better = (cell.get_facecolor() for cell in drawn(monkeypatch, score)["accuracy"].axes[0].patches)
    assert len(set(chance[:3])) == 1  # grey, at 50%
    assert better[0] < better[2] - 0.1  # blue, at 30%


def test_a_long_ladder_is_drawn_in_a_few_bands(tmp_path, monkeypatch):
    cases = [{"kind": "count", "answer": n, "factors": {"count": n}} for n in range(20)]
    score = make_score(
        tmp_path, cases, lambda c, *_: str(min(c.answer, 5)), probes={"toy": {"difficulty": "count"}}
    )
    assert list(drawn(monkeypatch, score)["difficulty"].axes[0].lines[0].get_ydata()) == [1, 0.5, 0, 0, 0]


def test_checkpoints_give_each_threshold_against_their_factor(tmp_path, monkeypatch):
    def checkpoint(step):
        sees = observer(step / 1000, follows="A" * bool(step))
        model = package.load_model(sees, name=f"step-{step}", factors={"step": step})
        study = package.run(probes=[Told()], models=[model], adaptive=True, n=48, output=tmp_path / str(step))
        return study.score

    scores = [checkpoint(step) for step in (9000, 0, 4000)]
    line = drawn(monkeypatch, *scores)["trend"].axes[0].lines[0]
    assert list(line.get_xdata()) == [0, 4000, 9000]
    thresholds = [score.thresholds[0].threshold or float("nan") for score in (*scores[1:], scores[0])]
    assert list(line.get_ydata()) == pytest.approx(thresholds, abs=0.06, nan_ok=True)
