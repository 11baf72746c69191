"""A PDF in a table stands for its pages."""

import pytest
from PIL import Image

from eyechart.errors import InputError
from eyechart.sources.tables import source

pytest.importorskip("pypdfium2")


@pytest.fixture
def pages(table, tmp_path):
    """The case of a row with this image cell, beside a PDF whose page N is N inches wide."""
    first, *others = (Image.new("RGB", (width, 1)) for width in (1, 2, 3, 4))
    first.save(tmp_path / "leaflet.pdf", save_all=True, append_images=others, resolution=1)
    return lambda cell, rest="Which town?,Elmby,": table(f"image,question,answer,kind\n{cell},{rest}\n")[0]


@pytest.mark.parametrize(
    ("cell", "numbers"),
    [
        ("leaflet.pdf", [1, 2, 3, 4]),
        ("leaflet.pdf#page=2-3", [2, 3]),
        ("leaflet.pdf#page=4|leaflet.pdf#page=1-2", [4, 1, 2]),
    ],
)
def test_a_path_gives_every_page_or_a_range(pages, cell, numbers):
    case = pages(cell)
    assert [round(image.size[0] / 200) for image in case.images] == numbers
    assert case.id == cell.replace("|", "+")


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("leaflet.pdf", "4 pages are past the limit of 3"),
        ("leaflet.pdf#page=1-999999999", "past the limit"),
        ("leaflet.pdf#page=3-2", "runs backwards"),
        ("leaflet.pdf#page=4-5", "has 4 pages"),
        ('"leaflet.pdf#page=1,3"', "put | between"),
        ("absent.pdf", "no such file"),
    ],
)
def test_pages_that_cannot_be_sent_are_refused(pages, monkeypatch, cell, cause):
    monkeypatch.setattr(source, "MOST_PAGES", 3)
    with pytest.raises(InputError) as refusal:
        pages(cell)
    assert cause in refusal.value.problems[0]


def test_a_pdf_counts_as_one_image_in_a_question(pages):
    case = pages("leaflet.pdf#page=1-2|leaflet.pdf#page=4", "Is <image 2> in <image 1>,no,")
    parts = [part if isinstance(part, str) else round(part.size[0] / 200) for part in case.parts]
    assert parts == ["Is ", 4, " in ", 1, 2]


def test_a_box_needs_its_page(pages):
    with pytest.raises(InputError, match="on one page"):
        pages("leaflet.pdf", "Where?,10 10 50 50,box")
