"""Answers about text, instruments and drawings, worked out again from the pixels."""

import math
from itertools import combinations

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

from eyechart.probes.kit.pen import font
from eyechart.probes.kit.scene import COLOURS
from eyechart.probes.registry import load_probe


def cases(name, n, **options):
    for sample in load_probe(name, **options).generate(n, 5):
        yield sample, np.asarray(sample.image().convert("RGB")).astype(int)


def near(pixels, colour, within=30):
    return np.abs(pixels - colour).max(axis=-1) < within


def runs(flags):
    return ndimage.label(flags)[1]


def along(pixels, centre, angles, distances):
    """The pixels on rays from a centre, a row for each angle clockwise from twelve."""
    turns = np.radians(angles)[:, None]
    x, y = centre[0] + np.sin(turns) * distances, centre[1] - np.cos(turns) * distances
    return pixels[y.astype(int), x.astype(int)]


def ink(image, threshold):
    mask = image.point(lambda value: 255 * (value >= threshold))
    return mask.crop(mask.getbbox()).tobytes()


def written(text, size):
    image = Image.new("L", (500, 100))
    ImageDraw.Draw(image).text((250, 50), text, 255, font(size), anchor="mm")
    return image


def test_ocr_shows_its_whole_answer():
    for sample in load_probe("ocr").generate(45, 5):
        shown = ImageOps.invert(sample.image())
        expected = written(sample.answer, sample.factors["font_px"])
        expected = expected.point(lambda value: round(value * sample.factors["contrast"]))  # noqa: B023
        assert shown.crop(shown.getbbox()).size == pytest.approx(
            expected.crop(expected.getbbox()).size, abs=1
        )
        if sample.factors["contrast"] == 1:
            assert ink(shown, 128) == ink(expected, 128)


def test_text_read_shows_its_word_darker_than_any_texture():
    for sample, pixels in cases("text_read", 20):
        lightness = pixels.sum(axis=-1)
        darkest = np.argwhere(lightness == lightness.min())
        word = np.argwhere(np.asarray(written(sample.answer, 52)) == 255)
        shown, expected = ({*map(tuple, points - points.min(axis=0))} for points in (darkest, word))
        assert max(
            len(shown & {(y + dy, x + dx) for y, x in expected}) for dy in (0, 1) for dx in (0, 1)
        ) == len(expected)


def test_temporal_order():
    # The colour that tells, the rows to look in, and whether there is more of it later.
    signs = {
        "candle": ((200, 53, 46), 260, False),
        "hourglass": ((219, 162, 54), 158, False),
        "plant": ((69, 168, 62), 320, True),
        "ice": ((191, 228, 250), 320, False),
        "pizza": ((246, 207, 92), 320, False),
        "glass": ((240, 138, 28), 320, True),
        "balloon": ((143, 69, 204), 320, True),
    }
    for sample, pixels in cases("temporal_order", 40):
        colour, rows, grows = signs[sample.factors["process"]]
        left, right = (half.sum() for half in np.hsplit(near(pixels[:rows], colour, 16), 2))
        assert sample.answer == ("left" if (left < right) == grows else "right")


def test_gauge_at_every_tilt():
    for sample, pixels in cases("gauge", 20):
        y, x = np.nonzero(near(pixels, (224, 38, 28), 60)) - np.array([[191.5], [191.5]])
        x = x / math.cos(math.radians(sample.factors["tilt"]))  # perspective keeps angles about the pivot
        tip = np.hypot(x, y) > 60
        angle = math.degrees(math.atan2(x[tip].mean(), -y[tip].mean()))
        low, high = map(float, sample.factors["range"].split(" to "))
        reading = low + (high - low) * (angle + 135) / 270
        assert reading == pytest.approx(sample.answer, abs=float(sample.tolerance) / 5)


def test_clock():
    angles = np.arange(0, 360, 0.5)
    for sample, pixels in cases("clock", 24, levels=[0]):
        rays = along(pixels, (192, 192), angles, np.arange(45, 90))
        dark_face = np.median(rays) < 128
        hand = rays.min(axis=-1) > 160 if dark_face else rays.max(axis=-1) < 100
        minute = np.angle(np.exp(1j * np.radians(angles[hand.all(axis=1)])).mean(), deg=True) % 360
        others = hand[:, :25].all(axis=1) & (np.abs((angles - minute + 180) % 360 - 180) > 6)
        hour = np.angle(np.exp(1j * np.radians(angles[others])).mean(), deg=True)
        minutes = round(minute / 6) % 60
        assert sample.answer == f"{round(hour / 30 - minutes / 60) % 12 or 12}:{minutes:02}"


def test_path_tracing_by_keeping_straight_on():
    for sample, pixels in cases("path_tracing", 30):
        dark = ndimage.gaussian_filter(255.0 - pixels.max(axis=-1), 1)
        x, y, heading = 45, 72 + 80 * (sample.factors["line"] - 1), 90
        for _ in range(400):
            headings = heading + np.arange(-36, 37, 3)
            ahead = along(dark, (x, y), headings, np.arange(2, 11)).mean(axis=1)
            heading = headings[np.argmax(ahead - 0.6 * np.abs(headings - heading))]
            x, y = x + 3 * math.sin(math.radians(heading)), y - 3 * math.cos(math.radians(heading))
            if x > 458:
                break
        assert near(pixels[72 + 80 * round((y - 72) / 80), 486], COLOURS[sample.answer])


def crossing_angles(one, other):
    """In degrees, wherever two lines cross."""
    a, b = (np.array(line) @ (1, 1j) for line in (one, other))
    step_a, step_b, gap = np.diff(a)[:, None], np.diff(b)[None], b[None, :-1] - a[:-1, None]
    turn = step_a.conj() * step_b
    with np.errstate(all="ignore"):
        shares = [(gap.conj() * step).imag / turn.imag for step in (step_a, step_b)]
    met = np.all([(share >= 0) & (share < 1) for share in shares], axis=0)
    return np.degrees(np.arctan2(np.abs(turn.imag), np.abs(turn.real)))[met]


def test_lines_cross_as_often_as_recorded_and_never_at_a_glancing_angle():
    for sample in load_probe("path_tracing").generate(60, 5):
        lines, followed = sample.image.args[0], sample.factors["line"] - 1
        met = {pair: crossing_angles(*(lines[i] for i in pair)) for pair in combinations(range(4), 2)}
        crossed = sum(len(angles) for pair, angles in met.items() if followed in pair)
        assert crossed - sample.factors["crossings"] in (0, 1)
        assert all(angle > 30 for angles in met.values() for angle in angles)


def sides(pixels):
    red = ndimage.binary_fill_holes(near(pixels, (200, 16, 46)))
    centre = ndimage.center_of_mass(red)[::-1]
    reach = along(np.pad(red, 200), np.add(centre, 200), np.arange(360), np.arange(170)).sum(axis=1)
    return 3 + np.abs(np.fft.rfft(reach))[3:20].argmax()


def stripes(pixels):
    return runs(near(pixels[:, 300], (179, 25, 66))) + runs(near(pixels[:, 300], (255, 255, 255), 12))


def board_rows(pixels):
    frame = np.nonzero(near(pixels, (77, 49, 27), 12).sum(axis=0) > 100)[0]
    edge = pixels[:, frame[0] + 11].sum(axis=-1)  # just inside the frame, clear of the pieces
    return (np.abs(edge[2:] - edge[:-2]) > 100).astype(int).tolist()


COUNTERS = {
    "stop sign": sides,
    "flag": stripes,
    "chessboard": lambda pixels: runs(board_rows(pixels)) - 3,
    "sudoku": lambda pixels: runs((pixels.max(axis=-1) < 200).sum(axis=1) > 220) - 1,
    "guitar": lambda pixels: runs(pixels[110:275, 130, 2] > 150),
}


def test_altered_pattern():
    for sample, pixels in cases("altered_pattern", 30):
        assert COUNTERS[sample.factors["thing"]](pixels) == sample.answer, sample.factors
        (familiar,) = sample.lures.get("familiar answer", [sample.answer])
        assert abs(sample.answer - familiar) == sample.factors.get("change", 0)
