"""A ladder of small pictures that even an encoder with random weights can tell apart."""

from PIL import Image

from eyechart import Probe, Sample


class Tint(Probe):
    """Grey noise with a little more red or blue. `shuffled` gives each picture a random answer."""

    name, kind = "tint", "choice"
    difficulty, harder = "strength", "lower"
    levels = (120, 60, 30, 10, 3, 1, 0.3, 0.1)

    def __init__(self, shuffled=False, **others):
        super().__init__(**others)
        self.shuffled = shuffled

    def generate(self, n, seed):
        rng, options = self.random(seed), ("red", "blue")
        for number in range(n):
            level, answer = self.levels[number % len(self.levels)], options[number // len(self.levels) % 2]
            tint = (level, 0, 0) if answer == "red" else (0, 0, level)
            pixels = bytes(int(rng.uniform(60, 130) + more) for _ in range(16 * 16) for more in tint)
            answer = rng.choice(options) if self.shuffled else answer
            image = Image.frombytes("RGB", (16, 16), pixels)
            yield Sample(image, "is the square red", answer, options=options, factors={"strength": level})
