"""What a probe is: a seeded generator of questions about pictures whose answers are known by construction."""

from __future__ import annotations

import copy
import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from inspect import signature
from typing import TYPE_CHECKING, Any, TypeVar

from eyechart.core.records import Prompt as Prompt
from eyechart.errors import InputError
from eyechart.text import printable, unknown

if TYPE_CHECKING:
    from PIL.Image import Image

    Drawing = Image | Callable[[], Image | Sequence[Image]]

AnyProbe = TypeVar("AnyProbe", bound="Probe")
_SAMPLE_TRIES = 1000  # cases that are made in search of one at a level


@dataclass(frozen=True)
class Sample:
    """One case as a probe makes it.

    `image` is a picture, or a `functools.partial` that draws one, so that drawing can use every core. It may
    be a list of them, or None for a question without one, and it is None when a reply is scored. The halves
    of a pair are adjacent and share `pair`. `lures` names the tempting wrong answers, for the error taxonomy.
    """

    image: Drawing | Sequence[Drawing] | None
    question: str
    answer: str | int | float | Sequence[float]  # for a box or a point, [left, top, right, bottom]
    kind: str | None = None
    options: tuple[str, ...] = ()
    tolerance: str | None = None
    factors: dict[str, str | int | float | bool] = field(default_factory=dict)
    pair: str | None = None
    lures: dict[str, list[Any]] = field(default_factory=dict)
    system: str | None = None  # sent after the prompt's own system prompt
    cluster: str | None = None  # shared by samples that are not independent of each other
    coordinates: str | None = None  # for a box or a point, those that the question asks for; else the probe's

    def __post_init__(self) -> None:
        if not isinstance(self.factors, Mapping):
            raise TypeError('factors must be like {"size": 3}')
        if not isinstance(self.system, (str, type(None))):
            raise TypeError("system must be text")
        if not isinstance(self.options, (list, tuple)):
            raise TypeError('options must be like ("red", "blue")')
        if not isinstance(self.lures, Mapping) or not all(
            isinstance(answers, (list, tuple)) for answers in self.lures.values()
        ):
            raise TypeError('lures must be like {"familiar answer": [8]}')


def asking(answer_format: str) -> dict[str, Prompt]:
    """Returns the usual three prompts, for questions to be answered as in "Answer yes or no"."""
    direct = f"{{question}} Answer {answer_format}."
    return {
        "default": Prompt(direct),
        "cot": Prompt(f"{{question}} Think step by step. Then, on the last line, answer {answer_format}."),
        "thinking": Prompt(direct, reasoning=True),
    }


class Probe:
    """An experiment. A subclass needs `name`, `kind` and `generate`.

    It may also define `score(sample, reply)`, giving True, False, or None for an unreadable reply.
    """

    name: str = ""
    summary: str = ""
    version: int = 1  # of a built-in probe: it rises whenever a seed would give other cases
    kind: str = ""
    default_n: int = 100
    paired: bool = False  # n then counts pairs
    prompts: dict[str, Prompt] = {"default": Prompt("{question}")}  # noqa: RUF012 - the first is the default

    difficulty: str | None = None  # the numeric factor that `levels` sweeps
    harder: str = "higher"  # or "lower"
    levels: Sequence[Any] = ()  # whole numbers here mean that only whole numbers can be drawn
    level_range: tuple[float, float] = (-math.inf, math.inf)
    ladder: Sequence[float] = ()  # 12 to 16 levels for adaptive runs, easiest first
    unit: str = ""  # of the difficulty, such as "px"
    guess: Fraction | None = None  # the accuracy of guessing, where the options do not show it

    # A factorial analysis reads {"effect": a two-level factor, "dose": a number, "nuisance": [others]}.
    design: dict[str, Any] = {}  # noqa: RUF012

    # These are its arguments, by position and by name. A reader's copy of `score` is made with the same.
    made_with: tuple[tuple[Any, ...], dict[str, Any]] = ((), {})

    def __new__(cls, *positional: Any, **named: Any) -> Any:
        probe = super().__new__(cls)
        vars(probe)["made_with"] = positional, named  # not by assignment, which a frozen dataclass forbids
        return probe

    def __init__(self, levels: Sequence[float | str] | None = None, **others: object) -> None:
        for option in others:
            raise InputError(f"probe {self.name}: {unknown('option', option, self._option_names())}")
        if levels is not None:
            self.levels = self._checked_levels(levels)

    def generate(self, n: int, seed: int) -> Iterable[Sample]:
        """Returns `n` samples, or pairs of them, which are the same for the same seed."""
        raise InputError(f"probe {type(self).__name__} has no generate(n, seed) method")

    def practice(self, n: int, seed: int) -> Iterable[Sample]:
        """Returns samples that ask the same question, in every wording, with no demand on sight.

        An adaptive run begins with a few of them. If there are none, it takes some at the easiest level.
        """
        return ()

    def sample(self, level: float | None = None, seed: int = 0) -> Sample:
        """Returns one case with its picture drawn, for `eyechart.check`. Without a level, it has any."""
        wanted = () if level is None else self._checked_levels([level])
        for sample in (self.at_levels(wanted) if wanted else self).generate(_SAMPLE_TRIES, seed):
            if not wanted or sample.factors.get(self.difficulty or "") in wanted:
                return replace(self.completed(sample), image=_drawn(sample.image))
        raise InputError(f"probe {self.name} gives no sample{f' at the level {level}' * bool(wanted)}")

    def completed(self, sample: Sample) -> Sample:
        """Returns the sample with the kind and the coordinates that it leaves to its probe."""
        kind = "code" if hasattr(self, "score") else sample.kind or self.kind
        return replace(
            sample, kind=kind, coordinates=sample.coordinates or getattr(self, "coordinates", None)
        )

    def on_ladder(self) -> Probe:
        """Returns the probe that an adaptive run draws from. Its `levels` are the rungs, easiest first."""
        rungs = self.levels if self.has_own_levels else self.ladder or self.levels
        return self.at_levels(sorted(rungs, reverse=self.harder == "lower"))

    def at_levels(self: AnyProbe, levels: Iterable[Any]) -> AnyProbe:
        """Returns a copy that sweeps these levels."""
        probe = copy.copy(self)
        vars(probe)["levels"] = tuple(levels)
        return probe

    @property
    def has_own_levels(self) -> bool:
        """Returns whether it was given levels in place of its class's."""
        return "levels" in vars(self)

    def random(self, seed: int) -> random.Random:
        """Returns a random generator whose sequence differs from every other probe's."""
        return random.Random(f"{self.name}/{seed}")

    def _option_names(self) -> list[str]:
        parameters = list(signature(type(self).__init__).parameters.values())[1:]
        return [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]

    def _checked_levels(self, levels: Sequence[float | str]) -> tuple[float, ...]:
        if self.difficulty is None:
            raise InputError(f"probe {self.name} has no difficulty for levels to sweep")
        whole = bool(self.levels) and all(isinstance(level, int) for level in self.levels)
        low, high = self.level_range
        try:
            values = [] if isinstance(levels, str) else [float(level) for level in levels]
        except (TypeError, ValueError, OverflowError):
            values = []
        if not values or not all(
            low <= value <= high and (value.is_integer() or not whole) for value in values
        ):
            numbers = "whole numbers" if whole else "numbers"
            raise InputError(
                f"probe {self.name}: levels of {self.difficulty} must be a list of {numbers} "
                f"from {low:g} to {high:g}, not {printable(repr(levels), 80)}"
            )
        return tuple(dict.fromkeys(int(value) if value.is_integer() else value for value in values))


def _drawn(image: Any) -> Any:
    image = image() if callable(image) else image
    return list(map(_drawn, image)) if isinstance(image, (list, tuple)) else image
