"""Greedy decoding in batches, with shared prefixes and finished rows retired.

The model's own `generate` runs up to the door of its text decoder, so images are merged and positions
numbered by the model's own code. From there:

1. The prefix of each row, up to its last image token, is run once for neighbours with equal embeddings.
2. Each row gets its own copy of those keys and values, and the rest of its prompt is run.
3. Tokens are chosen a step at a time, and a row leaves the batch when it ends.

Both parts are padded on the left. The mask hides the padding and the positions skip it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
import transformers
from torch.nn.functional import pad

from eyechart.recording.local.inputs import Row, alike, stacked
from eyechart.recording.local.plain import Decoded

# Models that give their decoder only embeddings and positions, and put only a linear layer after it.
MODELS = {"idefics3", "llava", "llava_next", "qwen2_5_vl", "qwen2_vl"}
# Causal decoders in which padding between two tokens changes nothing, unless they have a sliding window.
DECODERS = {"llama", "mistral", "qwen2", "qwen2_5_vl_text", "qwen2_vl_text", "qwen3"}
SETTINGS = {"do_sample", "num_beams", "repetition_penalty", "use_cache"}


class Span(NamedTuple):
    """Part of a prompt: embeddings (token, width) and positions (token), or (axis, token) in Qwen-VL."""

    embeddings: Any
    positions: Any

    def part(self, tokens: slice) -> Span:
        return Span(self.embeddings[tokens], self.positions[..., tokens])

    def equals(self, other: Span) -> bool:
        return all(map(torch.equal, self, other))


def suits(config: Any, generation: Mapping[str, Any]) -> bool:
    text = config.get_text_config()
    known = config.model_type in MODELS and text.model_type in DECODERS
    greedy = set(generation) <= SETTINGS and not generation["do_sample"] and generation["num_beams"] == 1
    return known and greedy and not getattr(text, "sliding_window", None)


def decoded(model: Any, rows: list[Row], options: Mapping[str, Any], ends: set[int]) -> Iterator[Decoded]:
    """Yield each row at the step where it ends."""
    batch = _Batch(model)
    logits = batch.start(rows)
    penalty = transformers.RepetitionPenaltyLogitsProcessor(float(options.get("repetition_penalty") or 1))
    live = [Decoded(row, []) for row in rows]
    # The penalty looks at the set of tokens so far, which padding with a row's first token leaves as it is.
    width = max(row.length for row in rows)
    prompts = [row.tensors["input_ids"][0] for row in rows]
    seen = torch.stack([pad(ids, (width - len(ids), 0), value=int(ids[0])) for ids in prompts]).to(
        model.device
    )
    while True:
        chosen = penalty(seen, logits).argmax(-1, keepdim=True)
        going = []
        for at, (one, [token]) in enumerate(zip(live, chosen.tolist())):
            one.tokens.append(token)
            if token in ends or len(one.tokens) == options["max_new_tokens"]:
                yield one
            else:
                going.append(at)
        if not going:
            return
        if len(going) < len(live):
            live, seen, chosen = [live[at] for at in going], seen[going], chosen[going]
            batch.select(going)
        seen = torch.cat([seen, chosen], dim=1)
        logits = batch.step(chosen)


class _Batch:
    """The keys, values, mask and latest positions of the rows being decoded."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._cache = transformers.DynamicCache()
        self._mask: Any = None
        self._positions: Any = None

    def start(self, rows: list[Row]) -> Any:
        """Run the prompts; the logits of each row's first new token."""
        # Qwen-VL's encoder takes a flat list of patches, so its cache hits only if each image comes alone.
        flat = any("image_grid_thw" in row.tensors for row in rows)
        groups = [[row] for row in rows] if flat else alike(rows)
        spans = {id(row): span for group in groups for row, span in zip(group, _embedded(self._model, group))}
        cuts = [_image_end(row, self._model.config.image_token_id) for row in rows]
        prefixes: list[Span] = []
        owners = []
        for row, cut in zip(rows, cuts):
            prefix = spans[id(row)].part(slice(cut))
            if not prefixes or not prefix.equals(prefixes[-1]):
                prefixes.append(prefix)
            owners.append(len(prefixes) - 1)
        if len(prefixes) == len(rows) or not all(cuts):
            cuts = [0] * len(rows)
        else:
            self._run(*_padded(prefixes))
            self.select(owners)
        return self._run(*_padded([spans[id(row)].part(slice(cut, None)) for row, cut in zip(rows, cuts)]))

    def step(self, tokens: Any) -> Any:
        embeddings = self._model.get_input_embeddings()(tokens)
        return self._run(embeddings, self._positions + 1, torch.ones_like(tokens))

    def select(self, rows: list[int]) -> None:
        index = torch.tensor(rows, device=self._mask.device)
        self._cache.batch_select_indices(index)
        self._mask, self._positions = self._mask[index], self._positions[..., index, :]

    def _run(self, embeddings: Any, positions: Any, mask: Any) -> Any:
        self._mask = mask if self._mask is None else torch.cat([self._mask, mask], dim=1)
        self._positions = positions[..., -1:]
        hidden = self._model.get_decoder()(
            inputs_embeds=embeddings,
            position_ids=positions,
            attention_mask=self._mask,
            cache=self._cache,
            use_cache=True,
        ).last_hidden_state
        return self._model.get_output_embeddings()(hidden[:, -1]).float()


class _Reached(Exception):
    """Carries the decoder's arguments out of `generate`."""


def _embedded(model: Any, group: list[Row]) -> list[Span]:
    def stop(_decoder: Any, _args: Any, arguments: dict[str, Any]) -> None:
        raise _Reached(arguments["inputs_embeds"], arguments["position_ids"])

    try:
        with model.get_decoder().register_forward_pre_hook(stop, with_kwargs=True):
            model.generate(**stacked(group, model), max_new_tokens=1, do_sample=False, num_beams=1)
    except _Reached as reached:
        embeddings, positions = reached.args
        return list(map(Span, embeddings, positions.unbind(-2)))
    raise AssertionError("the model generated without its decoder")


def _image_end(row: Row, image_token: int) -> int:
    """The length of the prompt up to its last image token, leaving at least one token; 0 without an image."""
    places = (row.tensors["input_ids"][0, :-1] == image_token).nonzero()
    return int(places[-1]) + 1 if len(places) else 0


def _padded(spans: list[Span]) -> tuple[Any, Any, Any]:
    """Embeddings, positions and mask of a batch padded on the left."""
    width = max(len(span.embeddings) for span in spans)
    gaps = [width - len(span.embeddings) for span in spans]
    embeddings = torch.stack([pad(span.embeddings, (0, 0, gap, 0)) for span, gap in zip(spans, gaps)])
    positions = torch.stack([pad(span.positions, (gap, 0)) for span, gap in zip(spans, gaps)], dim=-2)
    mask = torch.arange(width) >= torch.tensor(gaps)[:, None]
    return embeddings, positions, mask.to(embeddings.device, torch.long)
