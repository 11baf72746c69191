"""Visual search: the letter on the one tile that has a given colour above and another below.

The other tiles have every other pair of the four colours, the same two the other way up among them, so no one
colour finds the tile. Their letters are drawn at random.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import permutations
from random import Random

from PIL import Image

from eyechart.probes.base import Probe, Sample
from eyechart.probes.kit.design import laddered
from eyechart.probes.kit.flat import INDEX, NAMED, canvas
from eyechart.probes.kit.letters import LARGE, LETTERS, SIDE, LetterProbe, near_middle, solid

TILE, PITCH = 16, 18  # in pixels: a tile's side, and that of its cell
COLUMNS = SIDE // PITCH
PAIRS = list(permutations(NAMED, 2))
WORDINGS = (
    "What letter is on the square with a {} top half and a {} bottom half?",
    "Only one square is {} above and {} below. Which letter is written on it?",
    "Find the square whose upper half is {} and whose lower half is {}, and read its letter.",
)


class Search(Probe):
    name = "search"
    summary = "the letter on the only tile with two given colours"
    kind, default_n, prompts = LetterProbe.kind, LetterProbe.default_n, LetterProbe.prompts
    difficulty, unit = "tiles", "tiles"
    levels = ladder = (3, 5, 8, 12, 19, 30, 48, 76, 120, 190, 300, 480, 780)
    level_range = (1, COLUMNS**2)

    def generate(self, n: int, seed: int, side: int = TILE) -> Iterator[Sample]:
        rng = self.random(seed)
        for cell, wording in laddered(n, rng, WORDINGS, letter=LETTERS, tiles=self.levels):
            pair = rng.choice(PAIRS)
            yield Sample(
                image=partial(_draw, cell["letter"], pair, cell["tiles"], side, rng.getrandbits(32)),
                question=wording.format(*pair),
                answer=cell["letter"],
                options=LETTERS,
                factors=cell,
            )

    def practice(self, n: int, seed: int) -> Iterator[Sample]:
        return self.at_levels([1]).generate(n, seed, side=LARGE)


def _draw(letter: str, pair: tuple[str, str], tiles: int, side: int, seed: int) -> Image.Image:
    rng, image = Random(seed), canvas(SIDE, SIDE)
    pairs = [pair, pair[::-1], *rng.choices([other for other in PAIRS if other != pair], k=tiles)]
    letters = [letter, *rng.choices(LETTERS, k=tiles)]
    margin = (SIDE - COLUMNS * PITCH + PITCH - TILE) // 2
    for cell, tile_pair, tile_letter in zip(rng.sample(range(COLUMNS**2), tiles), pairs, letters):
        tile = _tile(*tile_pair, tile_letter, side)
        corner = margin + cell % COLUMNS * PITCH, margin + cell // COLUMNS * PITCH
        image.paste(tile, corner if side == TILE else near_middle(tile.size, rng))
    return image


@lru_cache(maxsize=256)
def _tile(upper: str, lower: str, letter: str, side: int) -> Image.Image:
    tile, mask = canvas(side, side), solid(letter, side * 5 // 8)
    tile.paste(INDEX[upper], (0, 0, side, side // 2))
    tile.paste(INDEX[lower], (0, side // 2, side, side))
    tile.paste(INDEX["black"], ((side - mask.width) // 2, (side - mask.height) // 2), mask)
    return tile
