"""Tests what Python users get: DataFrames, and results that show themselves."""

import pytest

from eyechart.analysis.analyse import analyse
from eyechart.analysis.compare import compare
from eyechart.analysis.frames import calls_frame, findings_frame, summary_frame, thresholds_frame
from eyechart.errors import InputError
from eyechart.summary.export import score_json
from tests.support.studies import make_score

COUNTS = [{"kind": "count", "answer": n % 10, "factors": {"count": n % 10}} for n in range(60)]
REACH = {"python:all": 9, "python:four": 4, "python:none": -1}
MARKUP = "<script>$x$\ud800"


def within_reach(case, arm, rep):
    return str(case.answer if case.answer <= REACH[arm.model.name] else 99)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    return make_score(folder, COUNTS, within_reach, models=REACH, probes={"toy": {"difficulty": "count"}})


def test_the_calls_group_into_the_tallies(swept):
    calls = calls_frame([swept])
    accuracies = {model: tally.accuracy for model, tally in swept.models.items()}
    assert calls.groupby("model").correct.mean().to_dict() == accuracies
    assert [str(calls[name].dtype) for name in ("rep", "count", "duration_ms")] == [
        "int64",
        "int64",
        "float64",
    ]
    assert len(calls[calls.control != "blind"]) == 180
    assert calls.attrs["caveats"] == ["unpinned: checked only against itself"]


def test_factors_keep_their_types_and_text_stays_as_it_was_sent(tmp_path):
    factors = [{"model": "GX", "n": 1, "lit": True, "mixed": 1, "huge": 10**30}, {"mixed": "a"}]
    cases = [{"kind": "text", "answer": "a", "factors": levels} for levels in factors]
    calls = calls_frame([make_score(tmp_path, cases, lambda *_: MARKUP)])
    assert list(map(str, calls.dtypes[-5:].sort_index())) == [
        "string",
        "object",
        "boolean",
        "object",
        "Int64",
    ]
    assert (calls.factor_model[0], calls.huge[0], list(calls.mixed)) == ("GX", 10**30, [1, "a"])
    assert calls.reply[0] == MARKUP


def test_replies_that_cannot_be_scored_have_rows_and_no_figures(tmp_path):
    code = {"toy": {"code": {"class": "Toy", "file": "toy.py", "sha256": "0" * 64}}}
    score = make_score(tmp_path, [{"kind": "code", "answer": "dog"}], probes=code)
    calls = calls_frame([score])
    assert (calls.outcome[0], calls.reply[0]) == ("unscored", "dog")
    assert "--code FILE" in calls.attrs["caveats"][0]
    with pytest.raises(InputError, match="--code FILE"):
        summary_frame([score])


def test_the_summary_has_the_groups_of_score_json(swept):
    summary, groups = summary_frame([swept]), score_json(swept)["groups"]
    assert list(summary) == [*groups[0], "estimate", "low", "high", "baseline"]
    assert list(summary.interval) == [group["interval"] for group in groups]
    assert summary.chance.dtype == "float64"
    assert next(iter(summary_frame([swept, swept]))) == "study"


def test_a_threshold_off_either_end_says_which(swept):
    table = thresholds_frame([swept])
    assert " ".join(table).endswith("prompt difficulty threshold interval calls beyond verdict reason answer")
    assert list(table.beyond.fillna("")) == ["hardest", "", "easiest"]
    assert list(table.threshold.fillna(0)) == pytest.approx([0, 4.5, 0], abs=0.01)
    assert list(table.calls) == [60] * 3


@pytest.mark.parametrize("table", [thresholds_frame, lambda scores: findings_frame(analyse(scores))])
def test_an_empty_table_has_its_columns_and_types(swept, tmp_path, table):
    empty, full = table([make_score(tmp_path)]), table([swept])
    assert (empty.empty, full.empty) == (True, False)
    assert empty.dtypes.equals(full.dtypes)
    assert empty.attrs["caveats"]


def test_a_comparison_has_its_figures_and_a_table_by_probe(swept):
    result = compare([swept], ["all", "four"])
    assert result.interval[0] < result.difference == 0.5 < result.interval[1]
    assert list(result.by_probe().loc[0, ["probe", "difference", "p", "cases"]]) == ["toy", 0.5, result.p, 60]


def test_an_incomplete_comparison_has_no_figure_and_says_why(tmp_path):
    result = compare([make_score(tmp_path / "a"), make_score(tmp_path / "b", reply=lambda *_: None)])
    assert (result.difference, result.interval, result.p) == (None, None, None)
    assert result.by_probe().difference.isna().all()
    assert "3 of 3 calls have no reply" in repr(result)


def test_results_show_their_caveats_and_keep_text_as_text(tmp_path):
    cases = [{**case, "probe": MARKUP, "id": f"{MARKUP}{n}"} for n, case in enumerate(COUNTS)]
    score = make_score(tmp_path, cases, within_reach, models=["python:all", "python:four"])
    for result in analyse([score]), compare([score]):
        html = result._repr_html_().encode()
        assert b"&lt;script&gt;" in html
        assert b"<script" not in html
        assert b"$x$" not in html
        assert b"unpinned" in html
        assert len(repr(result).encode()) < 1000
