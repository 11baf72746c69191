"""Decoding by the model's own `generate`, which suits every model and every generation setting."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from eyechart.recording.local.inputs import Row, alike, stacked


class Decoded(NamedTuple):
    """A row's new tokens, with the end token if the model wrote one."""

    row: Row
    tokens: list[int]


def end_tokens(model: Any) -> set[int]:
    if model.config.model_type == "blip":
        return {model.config.text_config.sep_token_id}
    # BLIP-2 and InstructBLIP hand generation over to the language model inside them.
    writer = model.language_model if "blip" in model.config.model_type else model
    ends = writer.generation_config.eos_token_id
    return {ends} if isinstance(ends, int) else set(ends or ())


def generated(model: Any, rows: list[Row], options: Mapping[str, Any], ends: set[int]) -> Iterator[Decoded]:
    """Only rows of one shape share a batch, since some models (BLIP among them) attend to padding."""
    # In a batch, a row that met a stop string would be filled up with padding and seem cut off.
    for group in [[row] for row in rows] if "stop_strings" in options else alike(rows):
        start = _Start()
        sequences = model.generate(**stacked(group, model), **options, logits_processor=[start])
        for row, tokens in zip(group, sequences[:, start.length :].tolist()):
            last = next((at for at, token in enumerate(tokens) if token in ends), len(tokens))
            yield Decoded(row, tokens[: last + 1])


class _Start:
    """Notes where new tokens begin: a model may put its prompt, part of it or a start token before them."""

    length: int | None = None

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        if self.length is None:
            self.length = input_ids.shape[1]
        return scores
