"""`difference`, `maze`, `rotation`, `chart` and `pointing`: solved from the pixels, and by no shortcut."""

import re
from collections import Counter

import numpy as np
import pytest
from scipy import ndimage

import eyechart
from eyechart.errors import InputError
from eyechart.probes.kit.flat import NAMED, PALETTE
from eyechart.probes.registry import load_probe
from tests.support.probes import check_guesser, check_shortcuts, check_solver, pool

CHOICES = ("difference", "maze", "rotation", "chart")


def masks(picture):
    """For each colour's name, where the picture has it."""
    indices, palette = np.asarray(picture), picture.getpalette()
    colours = list(zip(palette[::3], palette[1::3], palette[2::3]))
    return {name: indices == colours.index(rgb) for name, rgb in PALETTE.items()}


def box(mask):
    """Left, top, right, bottom."""
    across, down = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
    return across[0], down[0], across[-1] + 1, down[-1] + 1


def middle(mask):
    return np.reshape(box(mask), (2, 2)).mean(axis=0)


def changed_colour(one, other):
    return max(NAMED, key=lambda colour: (one[colour] != other[colour]).sum())


def solve_difference(picture, _):
    left, _, right, _ = box(~masks(picture)["white"])
    side = picture.height - 2 * left
    return changed_colour(
        *(masks(picture.crop((x, 0, x + side, picture.height))) for x in (left, right - side))
    )


def solve_maze(picture, _):
    seen = masks(picture)
    regions, _ = ndimage.label(seen["white"] | seen["black"])
    reached = regions == regions[seen["black"]][0]
    assert not reached[0, 0]  # there is no way round the outside
    beside = ndimage.binary_dilation(reached)
    (colour,) = (colour for colour in NAMED if (beside & seen[colour]).any())
    return colour


def outline(mask):
    """How far a shape reaches at each degree round its hub, which is at one of five known places."""
    places = [(82, 82), (318, 82), (82, 318), (318, 318), (200, 200)]
    (x, y), turns = next(at for at in places if mask[at[::-1]]), np.radians(np.arange(360))[:, None]
    rays = np.rint([y - np.arange(80) * np.cos(turns), x + np.arange(80) * np.sin(turns)]).astype(int)
    return mask[tuple(rays)].sum(axis=1)


def solve_rotation(picture, _):
    seen = masks(picture)
    turned = np.lib.stride_tricks.sliding_window_view(np.tile(outline(seen["black"]), 2), 360)
    return min(NAMED, key=lambda colour: np.abs(turned - outline(seen[colour])).sum(axis=1).min())


def solve_chart(picture, question):
    seen, value = masks(picture), int(re.search(r"\d+", question)[0])
    axis = np.flatnonzero(seen["black"][:, seen["black"].sum(axis=0).argmax()])  # from 300 down to 0
    (colour,) = (c for c in NAMED if round(np.interp(box(seen[c])[1], axis[[0, -1]], [300, 0])) == value)
    return colour


def solve_pointing(picture, question):
    return middle(masks(picture)[re.search("|".join(NAMED), question)[0]]) / picture.width * 1000


def hits(sample, point):
    left, top, right, bottom = sample.answer
    return left <= point[0] / 1000 <= right and top <= point[1] / 1000 <= bottom


def each_colour(measure):
    return lambda picture: [measure(mask) for name, mask in masks(picture).items() if name in NAMED]


def extreme(choose, measure):
    """An observer that names the colour with the most, or the least, of `measure(mask, every mask)`."""

    def guess(picture, _):
        seen = masks(picture)
        return choose(NAMED, key=lambda colour: measure(seen[colour], seen))

    guess.__name__ = f"{choose.__name__} {measure.__name__}"
    return guess


def ink(mask, _):
    return np.count_nonzero(mask)


def size(mask, _):
    left, top, right, bottom = box(mask)
    return (right - left) * (bottom - top)


def oddness_of_size(mask, seen):
    return sorted(abs(size(mask, seen) - size(seen[colour], seen)) for colour in NAMED)[1]


def across(mask, _):
    return middle(mask)[0]


def down(mask, _):
    return middle(mask)[1]


def distance_from_black(mask, seen):
    return np.linalg.norm(middle(mask) - middle(seen["black"]))


@pytest.mark.parametrize("name", CHOICES)
def test_the_pixels_give_the_answer_and_no_shortcut_does(name):
    check_solver(name, globals()[f"solve_{name}"])
    check_shortcuts(name, inks=each_colour(np.count_nonzero))
    for measure in (ink, size, oddness_of_size, across, down, distance_from_black):
        for choose in (min, max):
            check_guesser(name, extreme(choose, measure))


def test_the_way_out_of_the_middle_does_not_give_the_exit():
    def first_open_side(picture, _):
        seen = masks(picture)
        x, y = middle(seen["black"]).astype(int)
        walls = seen["grey"]
        views = {
            (0, -1): walls[y::-1, x],
            (1, 0): walls[y, x:],
            (0, 1): walls[y:, x],
            (-1, 0): walls[y, x::-1],
        }
        way = max(views, key=lambda way: np.append(views[way], True).argmax())
        return max(NAMED, key=lambda colour: np.dot(way, middle(seen[colour])))

    # In a small maze the longest view from the start often is the whole route.
    large = load_probe("maze", levels=[13, 17])
    marks = [first_open_side(case.image(), "") == case.answer for case in large.generate(120, 0)]
    assert np.mean(marks) < 0.37


def test_pointing_is_solved_from_the_pixels_and_not_by_ink_or_size():
    check_solver("pointing", solve_pointing, hits)
    for rung, _, picture in pool("pointing"):
        assert {masks(picture)[colour].sum() for colour in NAMED} == {rung**2}


@pytest.mark.parametrize(
    ("scale", "order", "adaptive"),
    [(None, 1, True), (1000, 1, True), (1000, -1, True), (100, 1, True), (1, 1, True), (None, 1, False)],
)
def test_a_perfect_pointer_passes_whatever_its_own_convention(tmp_path, scale, order, adaptive):
    def point(image, prompt):
        wanted = PALETTE[re.search("|".join(NAMED), prompt)[0]]
        place = middle((np.asarray(image.convert("RGB")) == wanted).all(axis=-1))[::order]
        return "({:.4f}, {:.4f})".format(*place * (scale / image.width if scale else 1))

    probe = load_probe("pointing", levels=[72, 37, 19, 9, 3, 1])
    study = eyechart.run(probes=[probe], models=[point], adaptive=adaptive, n=80, output=tmp_path / "s")
    assert study.score.thresholds[0].verdict == "passes_hardest"


def test_a_constant_point_almost_never_hits():
    samples = list(load_probe("pointing").generate(416, 0))
    assert not any(hits(sample, (500, 500)) for sample in samples)
    points = [(x, y) for x in range(0, 1001, 100) for y in range(0, 1001, 100)]
    assert max(sum(hits(sample, point) for sample in samples) for point in points) < 0.025 * len(samples)


@pytest.mark.parametrize("name", CHOICES)
def test_every_prefix_of_a_rung_is_balanced(name):
    probe = load_probe(name).on_ladder()
    counts = {(rung, factor): Counter() for rung in probe.levels for factor in ("colour", "wording")}
    for sample in probe.generate(16 * len(probe.levels), 0):
        for factor, levels in (("colour", NAMED), ("wording", "ABC")):
            seen = counts[sample.factors[probe.difficulty], factor]
            seen[sample.factors[factor]] += 1
            assert max(seen.values()) - min(seen[level] for level in levels) <= 1


def test_separate_panels_are_two_images():
    for sample in load_probe("difference", separate=True).generate(13, 0):
        assert changed_colour(*map(masks, sample.image())) == sample.answer
        assert "two images" in sample.question


def test_a_fixed_angle_of_zero_leaves_the_same_shape_upright():
    for sample in load_probe("rotation", angle=0).generate(13, 0):
        seen = masks(sample.image())
        assert np.abs(outline(seen[sample.answer]) - outline(seen["black"])).mean() < 0.5


@pytest.mark.parametrize(
    ("name", "option", "value"),
    [("difference", "separate", "no"), ("rotation", "angle", 181), ("rotation", "angle", "wide")],
)
def test_a_bad_option_is_refused(name, option, value):
    with pytest.raises(InputError, match=f"{option} must be"):
        load_probe(name, **{option: value})
