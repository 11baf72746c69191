import base64
import io
from collections import Counter

import pytest
from PIL import Image

from eyechart.analysis.report import gallery
from eyechart.analysis.report.gallery import build_gallery
from tests.support import studies
from tests.support.studies import make_score

PAIRS = [{"kind": "yes_no", "answer": "yes", "pair": f"p{number // 2}"} for number in range(40)]


def one_miss(case, arm, rep):
    return "no" if case["id"] == "case-31" else "yes"


@pytest.mark.parametrize(("limit", "value"), [("MOST_CALLS", 13), ("MOST_IMAGES", 7), ("MOST_BYTES", 6000)])
def test_a_selection_keeps_pairs_whole_and_every_model_and_outcome(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(gallery, limit, value)
    found = build_gallery([make_score(tmp_path, PAIRS, one_miss, models=["python:a", "python:b"])])
    assert found.shown < found.planned == 80
    assert {len(card) for card in found.cards} == {2}
    seen = Counter((call["model"], call["outcome"]) for card in found.cards for call in card)
    assert len(seen) == 4
    assert abs(seen["python:a", "correct"] - seen["python:b", "correct"]) <= 2


def test_controls_come_last_and_apart_from_the_pair_that_they_repeat(tmp_path):
    controls = [{**PAIRS[at], "control": "blind", "of": f"case-{at}"} for at in range(2)]
    found = build_gallery([make_score(tmp_path, [*PAIRS[:4], *controls])])
    kinds = [[found.cases[call["case"]]["control"] for call in card] for card in found.cards]
    assert kinds == [["", ""], ["", ""], ["blind", "blind"]]


def test_a_photograph_is_made_small_and_loses_its_metadata(tmp_path, monkeypatch):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x010F] = "private make"
    Image.new("RGB", (4000, 3000), "red").save(file, "JPEG", exif=exif, comment="private comment")
    monkeypatch.setattr(studies, "tiny_png", lambda _: file.getvalue())
    (address,) = build_gallery([make_score(tmp_path)]).images
    data = base64.b64decode(address.partition(",")[2])
    assert Image.open(io.BytesIO(data)).size == (512, 384)
    assert b"private" not in data


def test_bytes_that_are_no_picture_do_not_stop_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr(studies, "tiny_png", lambda _: b"not a picture")
    assert build_gallery([make_score(tmp_path)]).images == [None]
