"""The terminal, the JSON, the DataFrames, the figures, a paper's table, the page and the gates agree."""

import json
import re

import pytest
from matplotlib.text import Text

import eyechart as package
from eyechart.analysis import figures
from eyechart.analysis.analyse import analyse
from tests.support.cracks import CRACKS, cracks


def balanced(eyechart, folder):
    cracks(folder / "s", m="misses")
    return (1 + 11 / 23) / 2, 0.5


def pooled(eyechart, folder):
    cracks(folder / "s", CRACKS[:60], m="misses")
    return 48 / 60, 37 / 60


def equal_weights(eyechart, folder):
    rows = [f"{n}?,{n},count,{n}" for n in range(29)] * 4 + [f"{n}?,{n},count,999" for n in range(29, 40)]
    (folder / "t.csv").write_text("\n".join(["question,answer,kind,reply", *rows]))
    eyechart("import", "t.csv", "--model", "m", "-o", "s")
    return 29 / 40, 1 / 40


@pytest.mark.parametrize("make", [pooled, equal_weights, balanced])
def test_every_output_shows_one_estimate_and_one_baseline(eyechart, tmp_path, monkeypatch, make):
    estimate, baseline = make(eyechart, tmp_path)
    study, shown = package.open("s"), json.loads(eyechart("score", "s", "--json").out)
    analysed = json.loads(eyechart("analyse", "s", "--json").out)
    measure, *others = (
        *(rows[0]["measure"] for rows in (shown["ranking"], shown["groups"], analysed["groups"])),
        analysed["rankings"][0]["ranking"][0]["measure"],
        study.ranking().measure[0],
        study.summary().measure[0],
    )
    assert others == [measure] * 5
    assert (measure["basis"], measure["estimate"], measure["baseline"]) == (
        make.__name__,
        pytest.approx(estimate),
        pytest.approx(baseline),
    )

    for name in "page.html", "t.md", "t.tex":
        eyechart("report", "s", "-o", name)
    texts = [eyechart("score", "s").out, eyechart("analyse", "s", "--all").out, study._repr_html_()]
    texts += [(tmp_path / name).read_text("utf-8") for name in ("page.html", "t.md", "t.tex")]
    share, low, high, guess = (f"{100 * measure[key]:.1f}" for key in ("estimate", "low", "high", "baseline"))
    for text in texts:
        words = " ".join(re.sub(r"<[^<>]{1,200}>|[%|&()]", " ", text).split())
        assert f"{share} {low} to {high}" in words
        assert re.search(rf"table (balanced )?({guess} {share}|{share} {low} to {high} {guess})", words)

    (drawing,) = figures.heat_maps(analyse([study.score]))
    assert {f"{estimate:.0%}", f"{baseline:.0%}"} <= {
        text.get_text() for text in drawing.figure.findobj(Text)
    }
    assert [study.reaches(estimate + step) for step in (-0.001, 0.001)] == [True, False]
