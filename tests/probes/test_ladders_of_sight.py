"""Ten of the exam's ladders: solved from the pixels and the question, and not by any shortcut."""

import math
import re
from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage, signal

from eyechart.errors import InputError
from eyechart.probes.kit.flat import PALETTE
from eyechart.probes.kit.pen import font
from eyechart.probes.kit.scene import COLOURS
from eyechart.probes.ocr import ALPHABET, character
from eyechart.probes.registry import load_probe
from tests.support.probes import check_guesser, check_shortcuts, check_solver, darkness, pixels


def inked_part(picture):
    return picture.crop(picture.convert("L").point(lambda value: 255 - value).getbbox())


def cover(picture, colour):
    """The share of each pixel that one ink covers, on white."""
    palette = 255.0 - np.reshape(picture.getpalette(), (-1, 3))
    ink = 255.0 - np.array(colour)
    share = palette @ ink / (ink @ ink)
    return (share * (np.abs(palette - np.outer(share, ink)).max(axis=1) < 12))[np.asarray(picture)]


def acuity(picture, question):
    """The ink is skewed along the axis of the gap, and symmetrical across it."""
    ink, skews = darkness(inked_part(picture)), {}
    for line, (before, after) in ((ink.sum(axis=0), ("left", "right")), (ink.sum(axis=1), ("up", "down"))):
        places = np.arange(len(line))
        skews[after] = line @ (places - np.average(places, weights=line)) ** 3
        skews[before] = -skews[after]
    return max(skews, key=skews.get)


def contrast(picture, question):
    """The strongest wave in the sums along each direction, at periods of 13 to 28 px."""
    ink = darkness(picture)
    ink, (y, x) = (ink - ink.mean()).ravel(), np.indices(ink.shape, sparse=True)
    ways = [("horizontal", y + 0 * x, 1), ("vertical", x + 0 * y, 1)]
    ways += [("diagonal", places, math.sqrt(2)) for places in (x + y, x + y[::-1])]

    def strength(way):
        spectrum = np.abs(np.fft.rfft(np.bincount(way[1].ravel(), ink), 8192))
        return spectrum[int(8192 / 28 / way[2]) : int(8192 / 13 / way[2])].max()

    return max(ways, key=strength)[0]


def written(text, size):
    image = Image.new("L", (size * (len(text) + 1), 2 * size), 255)
    ImageDraw.Draw(image).text((size // 2, size // 2), text, 0, font(size))
    return inked_part(image)


@cache
def digit_shape(digit):
    return ndimage.gaussian_filter(darkness(written(digit, 60).resize((16, 24))), 1).ravel()


def color_vision(picture, question):
    """Each lightness comes in two colours, and the figure has the rarer."""
    indices = np.asarray(picture)
    rare = np.argsort(np.bincount(indices.ravel()))[:3]
    figure = inked_part(Image.fromarray(~np.isin(indices, rare)).convert("L"))
    seen = ndimage.gaussian_filter(darkness(figure.resize((16, 24))), 1).ravel()
    return max("234567", key=lambda digit: np.corrcoef(seen, digit_shape(digit))[0, 1])


def touching(picture, question):
    return "yes" if ndimage.label(darkness(picture) == 1)[1] == 1 else "no"


def intersections(picture, question):
    """The red line lies on top, and cuts the blue one at each crossing."""
    pieces, _ = ndimage.label(cover(picture, PALETTE["blue"]) > 0.5, np.ones((3, 3)))
    return np.count_nonzero(np.bincount(pieces.ravel())[1:] > 3) - 1


def counting(picture, question):
    return ndimage.label(darkness(picture) > 0, np.ones((3, 3)))[1]


def size_compare(picture, question):
    """The ink in each quarter, as a number of whole pixels of its colour."""
    areas, rgb = {}, pixels(picture)
    for quarter in (part for half in np.split(255 - rgb, 2) for part in np.split(half, 2, axis=1)):
        ink = quarter.sum(axis=-1)
        areas[tuple(255 - quarter.reshape(-1, 3)[ink.argmax()])] = ink.sum() / ink.max()
    return next(name for name, colour in COLOURS.items() if colour == max(areas, key=areas.get))


def ocr(picture, question):
    """The four best matches of any character, at the size whose characters are as tall as the text."""
    ink = darkness(inked_part(picture))

    def matches(size):
        masks = {each: np.asarray(character(each, size)) / 255 for each in ALPHABET}
        padded = np.pad(ink, masks["C"].shape[1])
        errors = []
        for each, mask in masks.items():
            energy = signal.correlate(padded**2, np.ones_like(mask), "valid", "fft")
            error = (energy - 2 * signal.correlate(padded, mask, "valid", "fft") + (mask**2).sum()).min(
                axis=0
            )
            errors.append((error.min() / (mask**2).sum(), error.argmin(), each))
        return sorted(errors)[:4]

    sizes = [size for size in load_probe("ocr").on_ladder().levels if 0.6 * size < len(ink) < 0.8 * size + 2]
    best = min(map(matches, sizes), key=lambda found: found[-1][0])
    return "".join(each for _, _, each in sorted(best, key=lambda match: match[1]))


def dot_in_lane(picture, lane):
    colour = tuple(picture.convert("RGB").getpixel((picture.width - 26, 72 + 80 * lane)))
    return next(name for name, rgb in COLOURS.items() if rgb == colour)


def path_tracing(picture, question):
    """Column by column. Neighbours whose strokes have joined, and then part, have changed lanes."""
    lane, joined, before = int(re.search(r"\d", question)[0]) - 1, set(), [72, 152, 232, 312]
    sharings = {4: [(0, 1, 2, 3)], 3: [(0, 0, 1, 2), (0, 1, 1, 2), (0, 1, 2, 2)], 2: [(0, 0, 1, 1)]}
    for column in np.diff(darkness(picture)[:, 47:-46] > 0, axis=0).T:
        edges = np.flatnonzero(column).tolist()
        middles = [(top + bottom) / 2 for top, bottom in zip(edges[::2], edges[1::2])]
        if len(middles) not in sharings:
            continue
        strokes = min(sharings[len(middles)], key=lambda each: math.dist([middles[i] for i in each], before))
        before = [middles[stroke] for stroke in strokes]
        for upper in range(3):
            if strokes[upper] == strokes[upper + 1]:
                joined.add(upper)
            elif upper in joined and before[upper + 1] - before[upper] > 5:
                joined.remove(upper)
                lane += (lane == upper) - (lane == upper + 1)
    return dot_in_lane(picture, lane)


def gauge(picture, question):
    needle = cover(picture, (224, 38, 28))
    y, x = np.nonzero(needle)
    places = (191.5 - y) + 1j * (x - 191.5)
    angle = np.angle(needle[y, x] @ (places * np.abs(places)), deg=True)
    reading = 1000 * (angle + 135) / 270
    return min(map(float, re.findall(r"\d+(?:\.\d+)?", question)), key=lambda option: abs(option - reading))


def place_among_numbers(sample):
    return [*map(float, re.findall(r"\d+(?:\.\d+)?", sample.question))].index(sample.answer)


def place_in_band(sample):
    return sample.answer - sample.factors["about"]


def one_objects_size(picture):
    return (darkness(picture) > 0).sum() / max(counting(picture, ""), 1)


def straight_across(picture, question):
    return dot_in_lane(picture, int(re.search(r"\d", question)[0]) - 1)


SOLVERS = [
    acuity, contrast, color_vision, touching, intersections, counting, size_compare, ocr, path_tracing, gauge,
]  # fmt: skip
SHORTCUTS = {
    "counting": {"label": place_in_band, "guess": 1 / 3, "one_objects_size": one_objects_size},
    "ocr": {"label": lambda sample: sample.answer[0], "guess": 1 / len(ALPHABET)},
    # What is allowed is the ability itself: where stripes lie, which colour covers most, where a needle is.
    "contrast": {"allowed": ["ink", "size", "position"], "mean_grey": lambda picture: np.mean(picture)},
    "size_compare": {"allowed": ["colour"]},
    "intersections": {"label": place_in_band, "guess": 1 / 3},
    "gauge": {"label": place_among_numbers, "allowed": ["position"]},
}


@pytest.mark.parametrize("solve", SOLVERS)
def test_the_pixels_give_the_answer_and_no_shortcut_does(solve):
    check_solver(solve.__name__, solve)
    check_shortcuts(solve.__name__, **SHORTCUTS.get(solve.__name__, {}))
    if solve is path_tracing:
        check_guesser("path_tracing", straight_across)


def test_the_shortcut_check_finds_a_shortcut():
    with pytest.raises(AssertionError, match="colour"):
        check_shortcuts("size_compare")


@pytest.mark.parametrize("crossings", [1, 2, 6, 7])
def test_a_line_ends_straight_across_one_time_in_four_and_can_end_anywhere(crossings):
    samples = list(load_probe("path_tracing", levels=[crossings]).generate(96, 0))
    assert sum(not sample.lures for sample in samples) == 24
    ends = {(sample.factors["line"], sample.image.args[1].index(sample.answer)) for sample in samples}
    assert len(ends) == (14 if crossings == 1 else 16)


def test_counting_under_equal_area_is_given_by_neither_the_ink_nor_one_shape():
    made = load_probe("counting", levels=range(8, 13)).generate(400, 0)
    scenes = [
        s.image.shapes[: s.answer] for s in made if s.factors["sizing"] == "equal area"
    ]  # the clutter comes last
    counts = np.array([len(shapes) for shapes in scenes])
    for measure in (lambda shapes: sum(s.radius**2 for s in shapes), lambda shapes: shapes[0].radius):
        values = np.array(list(map(measure, scenes)))
        nearest = (np.abs(values[:, None] - values) + np.diag([np.inf] * len(values))).argmin(axis=1)
        assert np.mean(counts[nearest] == counts) < 0.3  # a guess gets 0.2


def test_counting_has_grids_of_every_form():
    grids = [s for s in load_probe("counting").generate(40, 0) if s.factors["layout"] == "grid" and s.answer]
    assert {sample.image.shapes[0].form for sample in grids} == {"circle", "square", "triangle"}


def test_acuity_takes_a_canvas_and_crowding():
    probe = load_probe("acuity", canvas=2048, crowded=True, levels=[8]).on_ladder()
    (picture,) = (sample.image() for sample in probe.generate(1, 0))
    assert picture.size == (2048, 2048)
    assert inked_part(picture).size == pytest.approx((72, 72), abs=1)
    for options in ({"canvas": 4096}, {"canvas": []}, {"canvas": "big"}, {"crowded": "perhaps"}):
        with pytest.raises(InputError, match=next(iter(options))):
            load_probe("acuity", **options)
