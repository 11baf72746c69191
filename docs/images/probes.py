"""Remake the pictures of the probes: `python docs/images/probes.py`, with eyechart installed."""

from __future__ import annotations

from pathlib import Path

from PIL import Image

from eyechart.probes.base import Sample
from eyechart.probes.drawing import Tile, contact_sheet
from eyechart.probes.registry import BUILT_IN, load_probe

HERE = Path(__file__).parent
# The factors of the case that stands for each probe on the sheet of all. A ladder shows its third rung.
SHOWN = {
    "counting": {"count": 7, "layout": "scattered", "clutter": 4, "sizing": "equal area"},
    "color": {"size_px": 160, "background": "black", "shape": "star"},
    "color_binding": {"distractors": 11, "asks": "shape"},
    "spatial": {"gap_px": 80},
    "size_compare": {"ratio": 1.25, "shape": "circle"},
    "ocr": {"font_px": 48, "length": 8, "contrast": 0.5},
    "text_read": {"texture": "scratches", "texture_strength": 0.5},
    "temporal_order": {"process": "hourglass", "change": 0.5},
    "presence": {"objects": 16, "near_miss": "both", "present": False},
    "negation": {"objects": 4, "negated": True, "wording": "no"},
    "counterfactual": {"change": "size", "distractors": 2},
    "occlusion": {"crisp_on_top": False, "colour_crisp": "red", "colour_blurred": "cyan"},
    "gauge": {"tilt": 0, "range": "0 to 100", "ticks": 5},
    "clock": {"tilt": 40, "numerals": "arabic", "minute_step": 1},
    "path_tracing": {"crossings": 7},
    "altered_pattern": {"thing": "chessboard", "change": 1, "direction": "more"},
    "touching": {"touching": False},
    "chart": {"bars": 12},
    "maze": {"width": 22},
    "pointing": {"size_px": 72},
    "letter_size": {"height_px": 32},
    "letter_contrast": {"contrast": 40},
    "letter_color": {"red": 100},
    "letter_noise": {"strength": 1.2},
    "letter_fragments": {"dots": 45},
    "letter_crowding": {"clearing": 160},
    "letter_canvas": {"side_px": 256},
    "search": {"tiles": 48},
    "embedded": {"lines": 8},
}


def picture(name: str, sample: Sample) -> Image.Image:
    """A small letter would be lost in a reduced picture, so only the middle of that is shown."""
    assert callable(sample.image)
    small = name in ("letter_size", "letter_contrast", "letter_color")
    return sample.image().crop((196, 196, 316, 316)) if small else sample.image()


def example(name: str) -> Tile:
    probe = load_probe(name)
    rung = {probe.difficulty: probe.ladder[2]} if probe.levels == probe.ladder else {}
    wanted = {**rung, **SHOWN.get(name, {})}
    sample = next(case for case in probe.generate(2000, 0) if wanted.items() <= case.factors.items())
    return Tile(picture(name, sample), name, f"{sample.question}\nAnswer: {sample.answer}")


def easy_to_hard(name: str) -> list[Tile]:
    """Four cases across the probe's levels, or the halves of two pairs."""
    probe = load_probe(name, blur_sweep=True) if name == "occlusion" else load_probe(name)
    levels = [level for level in probe.levels if level or name != "counting"]
    places = (0, 2) if probe.paired else (0, 1, 2, 3)
    cases = list(probe.generate(200, 0))
    tiles = []
    seen: set[object] = set()
    for place in places:
        level = levels[round(place * (len(levels) - 1) / 3)]
        at_level = [case for case in cases if case.factors.get(probe.difficulty or "") == level]
        newest = min(at_level, key=lambda case: len(case.factors.items() & seen))
        seen.update(newest.factors.items())
        for sample in [case for case in at_level if case.pair == newest.pair] if probe.paired else [newest]:
            caption = f"{sample.question}\nAnswer: {sample.answer}"
            tiles.append(Tile(picture(name, sample), f"{probe.difficulty} {level}", caption))
    return tiles


if __name__ == "__main__":
    sheet = contact_sheet([example(name) for name in BUILT_IN], columns=7, side=200)
    sheet.save(HERE / "probes.png", optimize=True)
    for name in BUILT_IN:
        strip = contact_sheet(easy_to_hard(name), columns=4, side=184)
        if name not in (
            "occlusion",
            "contrast",
            "color_vision",
            "letter_contrast",
            "letter_color",
        ):  # a palette would band their shades
            strip = strip.quantize(256, Image.Quantize.FASTOCTREE)
        strip.save(HERE / "probes" / f"{name}.png", optimize=True)
