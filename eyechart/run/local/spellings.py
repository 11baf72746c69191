"""Finds the log-probability that a reply begins with each spelling of each option, for `likeliest`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from eyechart.core.likeliest import LEAST
from eyechart.run.local.decoding import Following, Tokens
from eyechart.run.local.inputs import Row

# It takes rows, with some runs of tokens for each, and yields the log-probabilities of each row's runs.
Follow = Callable[[Any, list[Row], list[list[Tokens]]], Iterator[Following]]


class Spellings:
    """An option is tried as it is written, in small letters and with a capital, each also after a space."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self.of = lru_cache(256)(self._of)

    def _of(self, options: Sequence[str]) -> dict[Tokens, str]:
        """Returns each spelling by its tokens. Raises ValueError if the model cannot write an option."""
        spellings: dict[Tokens, str] = {}
        for option in options:
            if not (runs := [*self._runs(option), *self._runs(f" {option}")]):
                raise ValueError(f"its vocabulary cannot spell the option {option!a:.80}")
            spellings |= dict.fromkeys(runs[:1], option)
        for option in options:
            for text in (option, option.lower(), option[:1].upper() + option[1:]):
                for spelling in (text, f" {text}"):
                    spellings = {**dict.fromkeys(self._runs(spelling), spelling), **spellings}
        if alike := set(options) - set(spellings.values()):
            raise ValueError(f"its vocabulary does not tell the option {min(alike)!a:.80} from another")
        return spellings

    def _runs(self, text: str) -> list[Tokens]:
        """Some tokenizers put a space before any text, and none after a line break, so both are tried."""
        alone, before, after = (
            tuple(self._tokenizer.encode(part, add_special_tokens=False))
            for part in (text, "\n", f"\n{text}")
        )
        runs = [alone, after[len(before) :] if after[: len(before)] == before else ()]
        return [run for run in runs if run and self._tokenizer.unk_token_id not in run]

    def logprobs(self, model: Any, rows: list[Row], follow: Follow) -> Iterator[tuple[Row, dict[str, float]]]:
        spellings = [self.of(row.job.conversation.options) for row in rows]
        for row, texts, following in zip(rows, spellings, follow(model, rows, list(map(list, spellings)))):
            shares: dict[Tokens, float] = {}
            for tokens in sorted(texts, key=len, reverse=True):
                # A reply that begins "light blue" is no vote for the option "light".
                longer = math.fsum(share for run, share in shares.items() if run[: len(tokens)] == tokens)
                shares[tokens] = max(math.exp(following[tokens]) - longer, math.exp(LEAST))
            by_text: dict[str, float] = {}
            for tokens, text in texts.items():
                by_text[text] = by_text.get(text, 0.0) + shares[tokens]
            yield row, {text: round(math.log(by_text[text]), 4) for text in sorted(by_text)}
