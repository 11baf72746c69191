import csv
import subprocess
import sys

import pytest
from matplotlib.figure import Figure
from PIL import Image as Picture

from eyechart.analysis.gallery import build_gallery
from eyechart.analysis.output import write_figures, write_report
from eyechart.analysis.overwrite import require_replaceable
from eyechart.api import open as open_study
from eyechart.api import run, seal
from eyechart.core.files import sha256
from eyechart.core.records import Example, Image, Prompt, Target
from eyechart.errors import EvidenceError, IncompleteError, InputError
from tests.conftest import ROOT
from tests.support.studies import make_score, make_study, tiny_png

COUNT = {"kind": "count", "answer": 3}


def exported(eyechart, *studies):
    assert eyechart("report", *studies, "-o", "calls.csv").status == 0
    with open("calls.csv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_every_call_of_every_study_is_a_row(eyechart, tmp_path):
    rows = exported(eyechart, make_study(tmp_path / "a/run", reps=2), make_study(tmp_path / "b/run"))
    assert [row["study"] for row in rows] == ["run #1"] * 6 + ["run #2"] * 3
    wanted = {"asked": "How many dots?", "read": "3", "expected": "3", "outcome": "correct", "count": "3"}
    assert wanted.items() <= rows[0].items()
    assert (tmp_path / "calls.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1", "-1+A1"])
def test_no_cell_or_header_is_a_formula(eyechart, tmp_path, text):
    case = {**COUNT, "id": text, "question": text, "factors": {text: text}}
    (row,) = exported(eyechart, make_study(tmp_path / "s", [case], lambda *_: text))
    assert row["case"] == row["asked"] == row["reply"] == row[f"'{text}"] == f"'{text}"


@pytest.mark.parametrize(
    ("reply", "cell"),
    [("-3.5", "-3.5"), ('é, "三"\nthree', 'é, "三"\nthree'), ("a\0\ud800\u202eb", r"a\x00\ud800\u202eb")],
)
def test_a_reply_stays_readable(eyechart, tmp_path, reply, cell):
    assert exported(eyechart, make_study(tmp_path / "s", [COUNT], lambda *_: reply))[0]["reply"] == cell


def test_a_cell_fits_in_excel(eyechart, tmp_path):
    (row,) = exported(eyechart, make_study(tmp_path / "s", [COUNT], lambda *_: "😀" * 20_000 + " 3"))
    assert len(row["reply"].encode("utf-16-le")) // 2 <= 32_767
    assert row["reply"].endswith(" 3")


def test_a_factor_cannot_take_a_columns_name(eyechart, tmp_path):
    case = {**COUNT, "factors": {"model": "GX-2", "prompt": "late", "factor_prompt": "own"}}
    (row,) = exported(eyechart, make_study(tmp_path / "s", [case]))
    assert (row["model"], row["factor_model"]) == ("python:toy", "GX-2")
    assert (row["factor_prompt"], row["factor_factor_prompt"]) == ("own", "late")


def test_it_needs_no_extra(tmp_path):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['jinja2', 'matplotlib', 'numpy', 'pandas', 'scipy']));"
        "from eyechart.cli import main; sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "report", make_study(tmp_path / "s"), "-o"]
    assert subprocess.run([*command, tmp_path / "calls.csv"], cwd=ROOT, capture_output=True).returncode == 0
    page = subprocess.run([*command, tmp_path / "page.html"], cwd=ROOT, capture_output=True)
    assert page.returncode == 2
    assert b'pip install ".[report]"' in page.stderr


@pytest.mark.parametrize("place", ["s/calls.json", "s/inputs/a.csv", "s/inputs/images/a.html", "link/a.csv"])
def test_a_studys_own_files_are_never_written(eyechart, tmp_path, place):
    study = make_study(tmp_path / "s")
    (tmp_path / "link").symlink_to(study / "inputs")
    before = sorted(study.rglob("*"))
    assert eyechart("report", study, "-o", place).status == 2
    assert sorted(study.rglob("*")) == before
    assert eyechart("report", study, "-o", "s/calls.csv").status == 0
    assert eyechart("verify", study).status == 0


def test_nothing_is_written_from_evidence_that_does_not_hold(eyechart, tmp_path):
    calls = make_study(tmp_path / "s") / "calls.json"
    calls.write_bytes(calls.read_bytes().replace(b'"text":"3"', b'"text":"4"'))
    assert eyechart("report", "s", "-o", "calls.csv").status == 1
    assert not (tmp_path / "calls.csv").exists()


def test_a_row_holds_the_whole_conversation(eyechart, tmp_path):
    prompt = Prompt("{question}", system="Be brief.", examples=[Example(("1 + 1?",), "2")])
    cases = [{**COUNT, "image": [1, 2], "system": "Count."}, {**COUNT, "image": None}]
    two, none = exported(eyechart, make_study(tmp_path / "s", cases, prompts=[prompt]))
    assert [(tmp_path / "s" / path).is_file() for path in two["image"].split("|")] == [True, True]
    assert (two["system"], two["examples"]) == ("Be brief.\n\nCount.", "1")
    assert (none["image"], none["system"]) == ("", "Be brief.")


def test_a_factor_named_system_keeps_its_column_where_no_system_prompt_was_sent(eyechart, tmp_path):
    (row,) = exported(eyechart, make_study(tmp_path / "s", [{**COUNT, "factors": {"system": "metric"}}]))
    assert list(row.items())[-1] == ("system", "metric")


def test_replies_that_cannot_be_scored_are_exported_and_the_failure_is_reported(eyechart, tmp_path):
    code = {"toy": {"code": {"class": "Toy", "file": "toy.py", "sha256": "0" * 64}}}
    make_study(tmp_path / "s", [{"kind": "code", "answer": "dog"}], probes=code)
    status, out, err = eyechart("report", "s", "-o", "calls.csv")
    assert (status, out, "--code FILE" in err) == (2, "calls.csv\n", True)
    (row,) = csv.DictReader((tmp_path / "calls.csv").read_text("utf-8-sig").splitlines())
    assert (row["outcome"], row["reply"]) == ("unscored", "dog")
    assert eyechart("report", "s", "-o", "page.html").status == 2
    assert not (tmp_path / "page.html").exists()


def test_calls_that_change_after_they_were_verified_are_not_exported(tmp_path):
    score, calls = make_score(tmp_path / "s"), tmp_path / "s" / "calls.json"
    calls.write_bytes(calls.read_bytes().replace(b'"text":"3"', b'"text":"4"'))
    with pytest.raises(EvidenceError):
        write_report([score], tmp_path / "calls.csv")
    assert not (tmp_path / "calls.csv").exists()


@pytest.mark.parametrize("name", ["cases.csv", "page.html"])
def test_a_report_replaces_only_its_own_file(eyechart, tmp_path, name):
    study, path = make_study(tmp_path / "s"), tmp_path / name
    for theirs in "image,question,answer\n", "study,study_id,case\n", "<!doctype html><title>Mine</title>":
        path.write_text(theirs)
        status, _, err = eyechart("report", study, "-o", name)
        assert (status, "did not write it" in err, path.read_text()) == (2, True, theirs)
    path.write_text("")
    assert [eyechart("report", study, "-o", name).status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("form", ["pdf", "png", "svg"])
def test_a_figure_replaces_only_its_own_file(tmp_path, form):
    score, path = make_score(tmp_path / "s"), tmp_path / f"accuracy.{form}"
    figure = Figure((3.7, 2))
    figure.supxlabel("Study one", x=0.008, ha="left")
    figure.savefig(path)
    theirs = path.read_bytes()
    with pytest.raises(InputError, match="did not write it"):
        write_figures([score], tmp_path, [form])
    assert path.read_bytes() == theirs
    path.unlink()
    write_figures([score], tmp_path, [form])
    assert write_figures([score], tmp_path, [form]) == [path]
    require_replaceable(path)


def test_a_row_has_its_file_its_fields_and_why_nothing_was_read(eyechart, tmp_path):
    targets = Target("count", 3, field="items"), Target("text", "Ada", field="name", accepted=["A."])
    parts = (Image(f"{sha256(tiny_png(1))}.png", (4, 4), file="a.jpg"), "What?")
    cases = [{"kind": "count", "image": 1, "id": id_, "parts": parts, "targets": targets} for id_ in "ab"]
    replies = {"a": '{"items": 4, "name": "Ada"}', "b": "I cannot say"}
    wrong, unread = exported(eyechart, make_study(tmp_path / "s", cases, lambda case, *_: replies[case.id]))
    assert (wrong["file"], wrong["missed_fields"], wrong["reason"]) == ("a.jpg", "items", "")
    assert (wrong["read"], wrong["expected"]) == (replies["a"], '{"items": 3, "name": "Ada"}')
    assert "JSON" in unread["reason"]
    table = eyechart("analyse", "s", "--all").out.split("Accuracy by field: toy\n")[1].split("\n\n")[0]
    assert " ".join(table.split()) == "Field toy items 0.0% name 50.0% (all fields) 0.0%"
    gallery = build_gallery([open_study("s").score])
    assert {card[0]["read"] for card in gallery.cards} >= {"items: 4 (wrong)\nname: Ada"}
    assert (gallery.cases[0]["file"], gallery.cases[0]["wanted"]) == ("a.jpg", "items: 3\nname: Ada | A.")


def test_an_unknown_format_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(InputError, match="unknown format 'tiff'"):
        write_figures([make_score(tmp_path / "s")], tmp_path / "figures", ["pdf", "tiff"])
    assert not (tmp_path / "figures").exists()


def test_the_export_equals_that_of_an_open_study_and_holds_the_pinned_tally(eyechart, tmp_path):
    make_study(tmp_path / "s", reply=lambda case, arm, rep: ("3", "a cat, yes", "")[rep], reps=3)
    assert eyechart("pin", "s", "--name", "kept").status == 0
    assert {row["outcome"] for row in exported(eyechart, "s")} >= {"correct", "wrong", "unreadable"}
    write_report([open_study("s").score], tmp_path / "open.csv")
    assert (tmp_path / "open.csv").read_bytes() == (tmp_path / "calls.csv").read_bytes()
    pins = tmp_path / "manifest.json"
    pins.write_text(pins.read_text().replace('"correct": ', '"correct": 1'))
    status, _, err = eyechart("report", "kept", "-o", "other.csv")
    assert (status, "pinned tally" in err, (tmp_path / "other.csv").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("name", "row", "header"),
    [
        (
            "t.tex",
            r"the table & - & 100.0 (",
            r"a\_b\&\textbackslash{}x\textbar{}\textless{}i\textgreater{}\% & dull",
        ),
        ("t.md", "| the table | - | 100.0 (", r"| a_b&amp;\\x\|&lt;i&gt;% | dull |"),
    ],
)
def test_a_papers_table_ranks_the_models_and_keeps_names_as_text(eyechart, tmp_path, name, row, header):
    def reply(case, arm, rep):
        return "no" if "dull" in arm.model.name else "a cat"

    cases = [{"kind": "regex", "probe": "cases", "checks": [{"pattern": "cat"}]}] * 3
    score = make_score(tmp_path / "s", cases, reply, models=["python:dull", r"python:a_b&\x|<i>%"])
    assert [eyechart("report", "s", "-o", name).status for _ in range(2)] == [0, 0]
    text = (tmp_path / name).read_text()
    assert all(part in text for part in (row, header, score.study.id[:12], *score.caveats))
    (tmp_path / name).write_text(text.partition("\n")[2])
    assert eyechart("report", "s", "-o", name).status == 2


def test_all_fields_is_of_the_cases_that_have_fields(eyechart, tmp_path):
    cases = [{**COUNT, "field": "items"}, COUNT]
    make_study(tmp_path / "s", cases, lambda case, *_: '{"items": 4}' if case.id == "case-0" else "3")
    assert "(all fields) 0.0%" in " ".join(eyechart("analyse", "s", "--all").out.split())


def test_people_read_a_box_in_pixels(eyechart, tmp_path):
    Picture.new("RGB", (200, 100)).save(tmp_path / "a.png")
    (tmp_path / "t.csv").write_text('image,question,answer,kind\na.png,Where?,"20, 10, 60, 50",box\n')
    for name, reply in ("a", "[20, 10, 60, 50]"), ("b", "[120, 10, 160, 50]"):
        run(cases="t.csv", models=[lambda *_, reply=reply: reply], coordinates="pixels", output=name)
    gallery = build_gallery([open_study("b").score])
    call = gallery.cards[0][0]
    assert (gallery.cases[0]["wanted"].split(" within")[0], call["read"], call["miss"]) == (
        "[20, 10, 60, 50] px",
        "[120, 10, 160, 50] px",
        "too little overlap",
    )
    assert "wrong: [120, 10, 160, 50] px" in eyechart("compare", "a", "b").out


def test_rotated_options_are_in_the_tables(eyechart, tmp_path):
    (tmp_path / "t.csv").write_text("question,A,B,answer\nWhich is even?,two,three,A\n")
    study = run(cases="t.csv", circular=True, models=[lambda *_: "A"], output="s")
    assert "t.csv 0.0% 0.0% to 94.5% A 100%, B 0%" in " ".join(eyechart("analyse", "s", "--all").out.split())
    study.report("s.md")
    assert "| right in every rotation | - | 0.0 |" in (tmp_path / "s.md").read_text()


def test_a_latex_table_keeps_hyphens_and_has_a_fallback_for_other_scripts(eyechart, tmp_path):
    make_study(tmp_path / "s", models=["python:é--α", "python:b"])
    eyechart("report", "s", "-o", "t.tex")
    text = (tmp_path / "t.tex").read_text(encoding="utf-8")
    assert text.index(r"\providecommand{\eyechartchar}") < text.index(r"é-{}-\eyechartchar{α}{03B1}")


@pytest.mark.parametrize("name", ["t.md", "t.tex"])
def test_a_paper_s_table_says_so_when_an_adaptive_study_has_no_threshold(eyechart, tmp_path, name):
    replies = iter(["3"])
    with pytest.raises(IncompleteError):
        run(probes="counting", adaptive=True, n=16, models=lambda *_: next(replies), output="s")
    study = seal("s")
    assert eyechart("report", "s", "-o", name).status == 3
    text = (tmp_path / name).read_text()
    assert all(
        part in text
        for part in ("No threshold could be measured", study.id[:12], "8 of 9 calls have no reply")
    )
