"""The ladders that ask for a letter: solved from the pixels and the question, and by no shortcut."""

import re
from functools import cache
from itertools import product

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, signal

from eyechart.probes.kit.flat import NAMED, PALETTE
from eyechart.probes.kit.letters import LETTERS, WEIGHTS, glyph, rule, solid, strokes
from eyechart.probes.registry import LETTER_LADDERS, load_probe
from tests.support.probes import check_shortcuts, check_solver, darkness, pixels, pool


def trimmed(ink):
    rows, columns = (np.flatnonzero(ink.any(axis=axis)) for axis in (1, 0))
    return ink[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def nearest(ink, shapes):
    """Of (letter, mask) pairs, the letter whose mask has this size and differs least."""
    ink = trimmed(ink)
    alike = [(letter, mask) for letter, mask in shapes if mask.shape == ink.shape]
    return min(alike, key=lambda pair: np.abs(pair[1] - ink).sum())[0]


@cache
def shapes(draw, heights, weights=WEIGHTS, shades=255):
    masks = (
        (each[0], np.asarray(draw(*each).convert("L")) / 255) for each in product(LETTERS, heights, weights)
    )
    return [(letter, trimmed(np.round(shades * mask) / shades)) for letter, mask in masks]


@cache
def outline(letter, height, stroke):
    image = Image.new("L", (height + 2 * stroke,) * 2)
    rule(image, strokes(letter, height, (stroke, stroke)), stroke)
    return np.asarray(image, np.float32)


def letter_size(picture, _):
    return nearest(darkness(picture), shapes(glyph, load_probe("letter_size").levels))


def letter_canvas(picture, _):
    middle = picture.width // 2
    near = darkness(picture.crop((middle - 64, middle - 64, middle + 64, middle + 64)))
    return nearest(near, shapes(glyph, (9,), shades=3))


def letter_contrast(picture, _):
    rgb = pixels(picture)
    return nearest((rgb != rgb[0, 0]).any(axis=-1).astype(float), shapes(solid, range(17, 24)))


letter_color = letter_contrast


def letter_noise(picture, _):
    """The best match of each letter at any place near the middle."""
    ink = darkness(picture)[::4, ::4][24:104, 28:100]
    ink = ink - ink.mean()

    def likelihood(pair):
        return signal.correlate(ink, pair[1], "valid", "fft").max() / np.sqrt(pair[1].sum())

    return max(shapes(solid, (64,), (100,)), key=likelihood)[0]


def letter_fragments(picture, _):
    """The letter, at any height and place that it may have, whose strokes hold the middle of every dot."""
    depth = ndimage.distance_transform_cdt(np.asarray(picture), "taxicab")
    y, x = np.nonzero((depth == ndimage.maximum_filter(depth, 3)) & (depth > 2))
    shifts = np.arange(-32, 33, 16)

    def held(letter, height):
        mask, lines = np.pad(outline(letter, height, 5), 200), np.array(strokes(letter, height))
        lengths = np.linalg.norm(lines[:, 0] - lines[:, 1], axis=1)
        left, top = np.rint(256 - np.average(lines.mean(axis=1), 0, lengths)).astype(int) - 205
        return mask[y - top - shifts[:, None, None], x - left - shifts[:, None]].sum(axis=-1).max()

    return max(product(LETTERS, range(200, 281, 20)), key=lambda pair: held(*pair))[0]


def whole_letter(ink, letters, height, stroke):
    """Of the letters that are wholly black somewhere, the one with most ink."""

    def fit(letter):
        mask = outline(letter, height, stroke)
        return round(signal.correlate(1 - ink, mask, "valid", "fft").min()), -mask.sum()

    return min(letters, key=fit)


def letter_crowding(picture, _):
    return whole_letter(darkness(picture)[180:332, 185:340], LETTERS, 72, 5)


def embedded(picture, question):
    return whole_letter(darkness(picture)[118:394, 128:410], re.findall(r"\b[A-Z]\b", question), 144, 3)


def tiles(picture):
    """Each tile as the colour above, the colour below and its letter's mask."""
    rgb, names = pixels(picture), {colour: name for name, colour in PALETTE.items()}
    parts = (rgb[place] for place in ndimage.find_objects(ndimage.label((rgb < 255).any(axis=-1))[0]))
    return [(names[tuple(part[0, 0])], names[tuple(part[-1, 0])], ~part.any(axis=-1)) for part in parts]


def letter_on(tile):
    return nearest(tile[2].astype(float), shapes(solid, (10,), (100,)))


def search(picture, question):
    pair = tuple(re.findall(rf"\b({'|'.join(NAMED)})\b", question))
    (tile,) = (tile for tile in tiles(picture) if tile[:2] == pair)
    return letter_on(tile)


@pytest.mark.parametrize("name", [*LETTER_LADDERS, "embedded", "search"])
def test_the_pixels_give_the_letter_and_no_shortcut_does(name):
    check_solver(name, globals()[name])
    check_shortcuts(name, allowed=["size"] * (name == "letter_fragments"))


def test_the_extent_of_the_dots_is_far_from_giving_the_letter():
    """It does beat chance, since dots on an E reach the corners and those on a V seldom do."""
    check_shortcuts("letter_fragments", guess=0.25, box=lambda picture: trimmed(darkness(picture)).shape)


def test_one_colour_of_the_two_seldom_finds_the_tile():
    def upper_alone(picture, question):
        named = re.search(rf"\b({'|'.join(NAMED)})\b", question)[0]
        return letter_on(next(tile for tile in tiles(picture) if tile[0] == named))

    crowded = [(sample, picture) for rung, sample, picture in pool("search") if rung >= 48]
    assert (
        np.mean([upper_alone(picture, sample.question) == sample.answer for sample, picture in crowded])
        < 0.35
    )


def test_a_letter_that_differs_in_colour_is_gone_in_greyscale():
    assert {len(set(picture.convert("L").tobytes())) for _, _, picture in pool("letter_color")} == {1}


def test_contrast_is_as_stated_on_every_rung():
    for rung, _, picture in pool("letter_contrast"):
        darkest, lightest = picture.convert("L").getextrema()
        assert 100 * (lightest - darkest) / lightest == pytest.approx(rung)


def test_every_letter_has_the_same_box_and_ink():
    masks = [mask for _, mask in shapes(glyph, (100,), (100,))]
    assert {mask.shape for mask in masks} == {(100, 86)}
    assert np.ptp([mask.mean() for mask in masks]) < 0.02
