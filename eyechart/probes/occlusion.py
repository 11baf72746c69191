"""Occlusion: which of two overlapping circles is in front, when one is crisp and the other blurred.

Replicates the design of Swift and Herrington (github.com/ANUcybernetics/vlm-perception-experiments).
Only the overlap tells the depth order; a model that takes sharp to mean near fails when the blurred
circle is on top.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import permutations

from PIL import Image, ImageDraw, ImageFilter

from eyechart.errors import InputError
from eyechart.probes.base import Probe, Prompt, Sample
from eyechart.probes.kit.design import crossed, without

SIZE, RADIUS, GREY = 512, 100, (128, 128, 128)
CENTRES = {"left": SIZE // 2 - 75, "right": SIZE // 2 + 75}
OTHER_SIDE = {"left": "right", "right": "left"}
LIGHTNESS, CHROMA = 0.7, 0.15
HUES = {"red": 30, "yellow": 90, "green": 150, "cyan": 210, "blue": 270, "magenta": 330}
SWEEP_BLURS = (0, 4, 8, 12, 16, 20)
SWEEP_COLOURS = (("red", "cyan"), ("yellow", "blue"), ("green", "magenta"), ("cyan", "red"))

_NEUTRAL = "Two circles overlap. {question} Answer left or right."


class Occlusion(Probe):
    name = "occlusion"
    summary = "which of two circles is in front, one crisp and one blurred"
    kind = "choice"
    prompts = {  # noqa: RUF012
        "neutral": Prompt(_NEUTRAL),
        "minimal": Prompt("Which circle is in front: left or right?"),
        "foreground": Prompt(
            "Of these two overlapping circles, one is in the foreground and the other in the background. "
            "On which side is the foreground circle? Answer left or right."
        ),
        "psychophysics": Prompt(
            "This is a trial in a depth perception experiment. The two circles may differ in sharpness: an "
            "edge can be crisp or blurred. Judge which circle covers part of the other. Answer left or right."
        ),
        "cot": Prompt(
            "Two circles overlap. {question} Work through these steps.\n"
            "1. Find the region where the circles meet.\n"
            "2. Follow each circle's edge into that region: does it continue, or is it cut off?\n"
            "3. The circle whose edge continues is in front.\n"
            "Then, on the last line, answer left or right."
        ),
        "thinking": Prompt(_NEUTRAL, reasoning=True),
    }
    difficulty = "blur_px"
    levels: Sequence[int] = (20,)
    level_range = (0, 40)
    design = {  # noqa: RUF012
        "effect": "crisp_on_top",
        "dose": "blur_px",
        "nuisance": ["crisp_side", "colour_crisp", "colour_blurred"],
    }

    def __init__(
        self, levels: Sequence[float | str] | None = None, blur_sweep: bool = False, **others: object
    ) -> None:
        if not isinstance(blur_sweep, bool):
            raise InputError("probe occlusion: blur_sweep must be true or false")
        super().__init__(SWEEP_BLURS if blur_sweep and levels is None else levels, **others)
        self.colours = SWEEP_COLOURS if blur_sweep else tuple(permutations(HUES, 2))
        self.default_n = 4 * len(self.levels) * len(self.colours)  # the full factorial, once

    def generate(self, n: int, seed: int) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell in crossed(
            n,
            rng,
            front=list(CENTRES),
            crisp_on_top=(True, False),
            crisp_side=lambda cell: [cell["front"] if cell["crisp_on_top"] else OTHER_SIDE[cell["front"]]],
            blur_px=self.levels,
            colour_crisp=list(dict(self.colours)),
            colour_blurred=lambda cell: [
                blurred for crisp, blurred in self.colours if crisp == cell["colour_crisp"]
            ],
        ):
            crisp = (cell["crisp_side"], cell["colour_crisp"], 0)
            blurred = (OTHER_SIDE[cell["crisp_side"]], cell["colour_blurred"], cell["blur_px"])
            tempting = cell["blur_px"] and not cell["crisp_on_top"]
            yield Sample(
                image=partial(_draw, [blurred, crisp] if cell["crisp_on_top"] else [crisp, blurred]),
                question="Which circle is in front of the other, the left one or the right one?",
                answer=cell["front"],
                options=tuple(CENTRES),
                factors=without(cell, "front"),
                lures={"the crisp circle": [cell["crisp_side"]]} if tempting else {},
            )


def _draw(back_to_front: list[tuple[str, str, int]]) -> Image.Image:
    image = Image.new("RGB", (SIZE, SIZE), GREY)
    for side, colour, blur in back_to_front:
        image.paste(_srgb(HUES[colour]), mask=_alpha(side, blur))
    return image


@lru_cache(maxsize=32)
def _alpha(side: str, blur: int) -> Image.Image:
    """Blurring the alpha alone keeps the circle's colour pure right out to its edge."""
    scale = 4
    x, y, radius = CENTRES[side] * scale, SIZE // 2 * scale, RADIUS * scale
    alpha = Image.new("L", (SIZE * scale, SIZE * scale))
    ImageDraw.Draw(alpha).ellipse((x - radius, y - radius, x + radius - 1, y + radius - 1), 255)
    return alpha.reduce(scale).filter(ImageFilter.GaussianBlur(blur))


def _srgb(hue: float) -> tuple[int, ...]:
    """From OKLCH, by the matrices that define Oklab (Ottosson, 2020). Cyan is just out of gamut: clipped."""
    a, b = CHROMA * math.cos(math.radians(hue)), CHROMA * math.sin(math.radians(hue))
    long = (LIGHTNESS + 0.3963377774 * a + 0.2158037573 * b) ** 3
    medium = (LIGHTNESS - 0.1055613458 * a - 0.0638541728 * b) ** 3
    short = (LIGHTNESS - 0.0894841775 * a - 1.2914855480 * b) ** 3
    linear = (
        4.0767416621 * long - 3.3077115913 * medium + 0.2309699292 * short,
        -1.2684380046 * long + 2.6097574011 * medium - 0.3413193965 * short,
        -0.0041960863 * long - 0.7034186147 * medium + 1.7076147010 * short,
    )
    encoded = (12.92 * part if part <= 0.0031308 else 1.055 * part ** (1 / 2.4) - 0.055 for part in linear)
    return tuple(round(255 * min(max(part, 0), 1)) for part in encoded)
