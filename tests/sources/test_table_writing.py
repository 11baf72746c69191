"""A case that is written as a row is read back as the same case."""

from __future__ import annotations

from eyechart.sources.tables.writing import answer_cells, case_cells, table_bytes


def test_a_picture_that_is_shown_twice_keeps_both_its_places(table):
    [case] = table("image,question,answer\nphotos/a.png|photos/a.png,Is <image 1> like <image 2>?,yes")
    row = {**case_cells(case, ["photos/a.png"] * 2), **answer_cells(case.targets, None)}
    [again] = table(table_bytes((), [row]), "again.csv")
    assert again.parts == case.parts
