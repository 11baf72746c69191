from __future__ import annotations

from itertools import count

import pytest
from PIL import Image

from eyechart.sources.register import register
from eyechart.sources.spec import StudySpec, TableSource


@pytest.fixture
def registered(tmp_path):
    """Register some sources in a new folder."""
    numbers = count()

    def make(*sources, **settings):
        return register(StudySpec(sources, **settings), tmp_path / f"study {next(numbers)}")

    return make


@pytest.fixture
def table(tmp_path, registered):
    """The cases of a table that is saved beside photos/a.png and photos/b.png."""
    (tmp_path / "photos").mkdir()
    for name, colour in (("a", "red"), ("b", "blue")):
        Image.new("RGB", (8, 6), colour).save(tmp_path / "photos" / f"{name}.png")

    def cases(content, name="cases.csv", **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(registered(TableSource(tmp_path / name), **settings).cases.values())

    return cases
