"""Familiar things, each drawn with a chosen number of its parts. `rng` varies size, place and colour."""

from __future__ import annotations

import math
from random import Random

from eyechart.probes.kit.geometry import Point, ring
from eyechart.probes.kit.pen import INK, Pen
from eyechart.probes.kit.scene import SIZE

MIDDLE = SIZE / 2
_BOARDS = (("#f0d9b5", "#b58863"), ("#eeeed2", "#769656"), ("#dee3e6", "#8ca2ad"))
_SKIES = ("#a9d3f2", "#bcd9ec", "#8fc1ea")


def _mirrored(*right_side: Point) -> list[Point]:
    return [*right_side, *((-x, y) for x, y in reversed(right_side))]


# Silhouettes in a square of 100 about the origin, each from its top down to the foot that all share.
_FOOT = ((24, 28), (28, 32), (28, 40))
_PAWN = _mirrored((4, -30), (11, -25), (13, -17), (8, -8), (15, -4), (7, 0), (11, 18), *_FOOT)
_ROOK = _mirrored((5, -34), (5, -26), (13, -26), (13, -34), (23, -34), (23, -16), (15, -10), (17, 20), *_FOOT)
_BISHOP = _mirrored(
    (0, -43), (6, -37), (3, -31), (15, -17), (16, -6), (9, 4), (16, 8), (8, 12), (12, 22), *_FOOT
)
_QUEEN = _mirrored((0, -42), (7, -10), (19, -36), (19, -7), (36, -27), (21, 12), (19, 22), *_FOOT)
_KING = _mirrored(
    (4, -44),
    (4, -37),
    (11, -37),
    (11, -29),
    (4, -29),
    (4, -17),
    (20, -20),
    (30, -12),
    (29, 0),
    (18, 20),
    *_FOOT,
)
_KNIGHT = [
    *[(-28, 40), (-28, 32), (-19, 27), (-15, 14), (-1, -5), (-12, -2), (-23, 5), (-32, -4), (-16, -27)],
    *[(-13, -40), (-4, -32), (11, -29), (23, -14), (26, 8), *_FOOT],
]
_BACK_RANK = (_ROOK, _KNIGHT, _BISHOP, _QUEEN, _KING, _BISHOP, _KNIGHT, _ROOK)


def _grid(rng: Random, columns: int, rows: int) -> tuple[int, int, int]:
    """The side of a cell, and the left and top of a grid of them near the middle."""
    side = int(rng.uniform(320, 350) / max(columns, rows))
    left, top = ((SIZE - cells * side) // 2 + rng.randint(-5, 5) for cells in (columns, rows))
    return side, left, top


def chessboard(rows: int, rng: Random) -> Pen:
    pen = Pen(SIZE, SIZE, "#f3f1ec")
    side, left, top = _grid(rng, 8, rows)
    squares = rng.choice(_BOARDS)
    pen.box((left - 9, top - 9), (left + 8 * side + 9, top + rows * side + 9), "#4d311b", 3)
    for row in range(rows):
        for column in range(8):
            x, y = left + column * side, top + row * side
            pen.box((x, y), (x + side, y + side), squares[(rows - row + column) % 2])
            from_edge = min(row, rows - 1 - row)
            if from_edge < 2:
                piece = _PAWN if from_edge else _BACK_RANK[column]
                outline = [(x + side * (0.5 + dx / 100), y + side * (0.5 + dy / 100)) for dx, dy in piece]
                pen.polygon(outline, "#2e2c2b" if row < 2 else "white", INK)
    return pen


def sudoku(rows: int, rng: Random) -> Pen:
    pen = Pen(SIZE, SIZE, rng.choice(("white", "#f8f4e8")))
    side, left, top = _grid(rng, 9, rows)
    digits = rng.sample("123456789", 9)
    for row in range(rows):
        for column in rng.sample(range(9), 3):
            centre = (left + (column + 0.5) * side, top + (row + 0.5) * side)
            pen.text(centre, digits[(3 * row + row // 3 + column) % 9], round(0.66 * side), INK)
    # Three bands of boxes as usual, so that the change is not given away by a stray part-box.
    bands = {round(rows * band / 3) for band in range(4)}
    for row in range(rows + 1):
        y = top + row * side
        pen.line([(left - 1.5, y), (left + 9 * side + 1.5, y)], INK, 3 if row in bands else 1)
    for column in range(10):
        x = left + column * side
        pen.line([(x, top), (x, top + rows * side)], INK, 1 if column % 3 else 3)
    return pen


def flag(stripes: int, rng: Random) -> Pen:
    pen = Pen(SIZE, SIZE, rng.choice(_SKIES))
    width, left, top = rng.randint(310, 340), rng.randint(22, 32), rng.randint(50, 90)
    stripe = round(0.6 * width / stripes)
    pen.box((left - 7, top - 14), (left, SIZE), "#74787f")
    pen.disc((left - 3.5, top - 18), 8, "#d4a937")
    for place in range(stripes):
        y = top + place * stripe
        pen.box((left, y), (left + width, y + stripe), "white" if place % 2 else "#b31942")
    across, down = 0.42 * width, (stripes + 1) // 2 * stripe
    pen.box((left, top), (left + across, top + down), "#0a3161")
    for row in range(1, 10):
        for column in range(2 - row % 2, 12, 2):
            pen.polygon(ring((left + across * column / 12, top + down * row / 10), [6, 2.3] * 5), "white")
    return pen


def stop_sign(sides: int, rng: Random) -> Pen:
    pen = Pen(SIZE, SIZE, rng.choice(_SKIES))
    radius = rng.randint(130, 155)
    centre = (MIDDLE + rng.randint(-20, 20), radius + rng.randint(10, 24))
    pen.box((0, SIZE - 28), (SIZE, SIZE), "#6fa655")
    pen.box((centre[0] - 8, centre[1]), (centre[0] + 8, SIZE - 10), "#74787f")
    for inset, colour in ((0, "#55585e"), (2, "white"), (12, "#c8102e")):
        pen.polygon(ring(centre, [radius - inset] * sides, start=180 + 180 / sides), colour)
    for dx, dy in ring((0, 0), [1.6] * 8):  # the typeface has no bold
        pen.text((centre[0] + dx, centre[1] + dy), "STOP", round(0.52 * radius), "white")
    return pen


def _guitar_half_width(along: float) -> float:
    """From -1 at the tail to 1 at the neck: a rounded box, tapered, and pinched at the waist."""
    rounded = math.sqrt(max(0, 1 - abs(along) ** 3.5))
    return rounded * (130 - 24 * along - 34 * math.exp(-(((along - 0.2) / 0.27) ** 2)))


def guitar(strings: int, rng: Random) -> Pen:
    """The body and the end of the neck, close up."""
    pen = Pen(SIZE, SIZE, rng.choice(("#dfe3e8", "#cfd8d3")))
    wood = rng.choice(("#e2ac62", "#d9964a", "#c9803c"))
    y, spread = MIDDLE + rng.randint(-8, 8), rng.randint(32, 37)
    side = [
        (168 + 160 * along, _guitar_half_width(along)) for along, _ in ring((0, 0), [1] * 180, start=90)[:91]
    ]
    body = [(x, y - half) for x, half in side] + [(x, y + half) for x, half in reversed(side)]
    pen.polygon(body, wood)
    pen.line([*body, body[1]], "#4d2c14", 5)
    for radius, colour in ((58, "#4d2c14"), (55, "#f1dfb8"), (53, "#4d2c14"), (50, wood), (47, "#1c110a")):
        pen.disc((214, y), radius, colour)
    pen.box((252, y - spread - 8), (SIZE, y + spread + 8), "#3a2416")
    for fret in (264, 282, 302, 324, 348, 374):
        pen.line([(fret, y - spread - 8), (fret, y + spread + 8)], "#80705c", 2)
    pen.box((58, y - spread - 26), (96, y + spread + 26), "#3a2416", 8)
    pen.line([(86, y - spread - 6), (86, y + spread + 6)], "#b8a988", 3)
    for string in range(strings):
        height = y - spread + 2 * spread * string / (strings - 1)
        pen.line([(70, height + 1.4), (SIZE, height + 1.4)], "#2a1a0e", 2.4)
        pen.line([(70, height), (SIZE, height)], "#f7f4ea", 2.6 - string / strings)
        pen.disc((70, height), 3.2, "#f7f4ea")
    return pen
