"""The occlusion probe follows the published design."""

import math

import numpy as np
import pytest

from eyechart.probes.registry import load_probe

HUES = {"red": 30, "yellow": 90, "green": 150, "cyan": 210, "blue": 270, "magenta": 330}
CENTRES = {"left": (181, 256), "right": (331, 256)}


def whole_design(**options):
    probe = load_probe("occlusion", **options)
    return list(probe.generate(probe.default_n, 0))


def oklch(rgb):
    linear = [v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in np.divide(rgb, 255)]
    to_cones = [[0.41222, 0.53633, 0.05145], [0.21190, 0.68070, 0.10740], [0.08830, 0.28172, 0.62998]]
    to_lab = [[0.21045, 0.79362, -0.00407], [1.97800, -2.42859, 0.45059], [0.02590, 0.78277, -0.80868]]
    lightness, a, b = np.dot(to_lab, np.cbrt(np.dot(to_cones, linear)))
    return lightness, math.hypot(a, b), math.degrees(math.atan2(b, a)) % 360


@pytest.mark.parametrize(("sweep", "cells"), [(False, 120), (True, 96)])
def test_each_cell_of_the_factorial_appears_once(sweep, cells):
    made = whole_design(blur_sweep=sweep)
    assert len(made) == len({tuple(sample.factors.items()) for sample in made}) == cells
    assert {sample.factors["blur_px"] for sample in made} == ({0, 4, 8, 12, 16, 20} if sweep else {20})


def test_the_sweep_has_four_colour_pairs():
    pairs = {(s.factors["colour_crisp"], s.factors["colour_blurred"]) for s in whole_design(blur_sweep=True)}
    assert pairs == {("red", "cyan"), ("yellow", "blue"), ("green", "magenta"), ("cyan", "red")}


def test_the_overlap_shows_the_circle_in_front():
    for sample in whole_design(blur_sweep=True):
        image = sample.image()
        overlap = image.getpixel((256, 256))
        assert sample.answer == min(
            CENTRES, key=lambda side: math.dist(image.getpixel(CENTRES[side]), overlap)
        )
        assert (sample.answer == sample.factors["crisp_side"]) == sample.factors["crisp_on_top"]


def test_geometry_and_colours():
    for sample in whole_design()[:24]:
        image, side = sample.image(), sample.factors["crisp_side"]
        x, y = CENTRES[side]
        assert (image.size, image.getpixel((0, 0))) == ((512, 512), (128, 128, 128))
        assert image.getpixel((x, y - 100)) != image.getpixel((x, y - 101)) == (128, 128, 128)
        assert image.getpixel((512 - x, y - 120)) != (128, 128, 128)
        lightness, chroma, hue = oklch(image.getpixel((x, y - 90)))
        clipped = sample.factors["colour_crisp"] in ("cyan", "yellow")
        assert (lightness, chroma) == pytest.approx((0.7, 0.15), abs=0.03 if clipped else 0.003)
        assert hue == pytest.approx(HUES[sample.factors["colour_crisp"]], abs=5 if clipped else 1)


def test_six_prompts_and_only_thinking_reasons():
    prompts = load_probe("occlusion").prompts
    assert list(prompts) == ["neutral", "minimal", "foreground", "psychophysics", "cot", "thinking"]
    assert [name for name, prompt in prompts.items() if prompt.reasoning] == ["thinking"]
    assert prompts["thinking"].template == prompts["neutral"].template
