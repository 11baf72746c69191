"""Pairing the items of a reply with those of an answer, whatever their order."""

from __future__ import annotations

from collections.abc import Sequence

MAX_ITEMS = 200  # of an answer that matches in any order; twice as many of a reply's are tried


def best_assignment(gains: Sequence[Sequence[int]]) -> dict[int, int]:
    """Gives each row a column of its own, so that the gains have the greatest sum, by the Hungarian method.

    If there are fewer columns than rows, some rows get none.
    """
    columns = len(gains[0]) if gains else 0
    width, start = max(columns, len(gains)), -1
    row_price, column_price = [0.0] * len(gains), [0.0] * (width + 1)
    owner: dict[int, int] = {}  # by column, its row
    for row in range(len(gains)):
        owner[start], end, visited = row, start, []
        slack, before = dict.fromkeys(range(width), float("inf")), {}
        while end in owner:  # grows the cheapest path from the new row until it ends in a free column
            visited.append(end)
            for column in slack:
                gain = gains[owner[end]][column] if column < columns else 0
                if (cost := -gain - row_price[owner[end]] - column_price[column]) < slack[column]:
                    slack[column], before[column] = cost, end
            end = min(slack, key=lambda column: (slack[column], column in owner))
            step = slack.pop(end)
            slack = {column: cost - step for column, cost in slack.items()}
            for column in visited:
                row_price[owner[column]] += step
                column_price[column] -= step
        while end != start:
            owner[end], end = owner[before[end]], before[end]
    return {row: column for column, row in owner.items() if 0 <= column < columns}
