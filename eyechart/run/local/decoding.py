"""Decodes a batch in two ways: by the model's own `generate`, or by a quicker greedy loop for known models.

In the greedy loop, `generate` runs only until it calls its text decoder, so images are merged and positions
numbered by the model's own code. From there:

1. A system prompt and worked examples that all rows share are run once.
2. What follows, up to each row's last image token, is run once for neighbours with equal embeddings.
3. Each row gets its own copy of those keys and values, and the rest of its prompt is run.
4. Tokens are chosen a step at a time, and a row leaves the batch when it ends.

Each part is padded on the left. The mask hides the padding and the positions skip it.

There are the same two ways to find how likely some given replies are. After step 3, the quicker one runs all
their tokens in one pass, in which each token sees only the prompt and its own reply.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
import transformers
from torch.nn.functional import pad

from eyechart.run.local.inputs import Row

# Models that give their decoder only embeddings and positions, and put only a linear layer after it.
MODELS = {"idefics3", "llava", "llava_next", "qwen2_5_vl", "qwen2_vl", "smolvlm"}
# Causal decoders in which padding between two tokens changes nothing, unless they have a sliding window.
DECODERS = {"llama", "mistral", "qwen2", "qwen2_5_vl_text", "qwen2_vl_text", "qwen3"}
SETTINGS = {"do_sample", "num_beams", "repetition_penalty", "use_cache"}
PATHS = 8  # given replies that `generate` follows at once

Tokens = tuple[int, ...]
Following = dict[Tokens, float]  # the log-probability of each given reply


class Decoded(NamedTuple):
    """Holds a row's new tokens, with the end token if the model wrote one."""

    row: Row
    tokens: list[int]


def end_tokens(model: Any) -> set[int]:
    if model.config.model_type == "blip":
        return {model.config.text_config.sep_token_id}
    # BLIP-2 and InstructBLIP hand generation over to the language model inside them.
    writer = model.language_model if "blip" in model.config.model_type else model
    ends = writer.generation_config.eos_token_id
    return {ends} if isinstance(ends, int) else set(ends or ())


def plain(model: Any, rows: list[Row], options: Mapping[str, Any], ends: set[int]) -> Iterator[Decoded]:
    """Only rows of one shape share a batch, since some models (BLIP among them) attend to padding."""
    # In a batch, a row that met a stop string would be filled up with padding and seem cut off.
    for group in [[row] for row in rows] if "stop_strings" in options else _alike(rows):
        start = _Start()
        sequences = model.generate(**stacked(group, model), **options, logits_processor=[start])
        for row, tokens in zip(group, sequences[:, start.length :].tolist()):
            last = next((index for index, token in enumerate(tokens) if token in ends), len(tokens))
            yield Decoded(row, tokens[: last + 1])


class _Start:
    """Notes where new tokens begin: a model may put its prompt, part of it or a start token before them."""

    length: int | None = None

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        if self.length is None:
            self.length = input_ids.shape[1]
        return finite(scores)


def plain_following(model: Any, rows: list[Row], replies: list[list[Tokens]]) -> Iterator[Following]:
    """`generate` is made to write each reply. Those that differ only in their last token share one try."""
    for row, row_replies in zip(rows, replies):
        stems, logits_after = _stems(row_replies), dict[Tokens, Any]()
        paths = [stem for stem in stems if not any(other[:-1] == stem for other in stems if other)]
        for group in (paths[start : start + PATHS] for start in range(0, len(paths), PATHS)):
            steps = model.generate(
                **stacked([row] * len(group), model),
                max_new_tokens=max(map(len, group)) + 1,
                do_sample=False,
                num_beams=1,
                logits_processor=[_Forced(group)],
                output_logits=True,
                return_dict_in_generate=True,
            ).logits
            for index, path in enumerate(group):
                logits_after |= {path[:n]: steps[n][index] for n in range(len(path) + 1)}
        yield _following(row_replies, logits_after)


class _Forced:
    def __init__(self, paths: list[Tokens]) -> None:
        self._steps = zip_longest(*paths, fillvalue=0)

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        if (tokens := next(self._steps, None)) is None:
            return scores
        wanted = torch.tensor(tokens, device=scores.device)[:, None]
        return torch.full_like(scores, -math.inf).scatter(1, wanted, 0)


def _stems(replies: list[Tokens]) -> list[Tokens]:
    """Returns all that comes before some token of a reply. The first stem is the empty one."""
    return sorted({reply[:n] for reply in replies for n in range(len(reply))})


def _following(replies: list[Tokens], logits_after: Mapping[Tokens, Any]) -> Following:
    logs = {stem: finite(logits).float().log_softmax(-1).cpu() for stem, logits in logits_after.items()}
    return {reply: sum(float(logs[reply[:n]][token]) for n, token in enumerate(reply)) for reply in replies}


def finite(logits: Any) -> Any:
    """After an overflow the likeliest token is arbitrary, and would pass for the model's reply."""
    if not (logits < math.inf).all():
        raise ArithmeticError("the model's numbers overflowed; use --dtype bfloat16 or float32")
    return logits


class Span(NamedTuple):
    """Holds part of a prompt: embeddings (token, width) and positions (token), or Qwen-VL's (axis, token)."""

    embeddings: Any
    positions: Any

    def part(self, tokens: slice) -> Span:
        return Span(self.embeddings[tokens], self.positions[..., tokens])

    def equals(self, other: Span) -> bool:
        return all(map(torch.equal, self, other))


def suits_greedy(model: Any, generation: Mapping[str, Any]) -> bool:
    text = model.config.get_text_config()
    known = model.config.model_type in MODELS and text.model_type in DECODERS
    # The loop calls the decoder directly, and would skip the code of a user's subclass or replaced method.
    stock = type(model).__module__.startswith("transformers.") and not any(
        {"forward", "generate"} & vars(part).keys() for part in (model, model.base_model)
    )
    simple = set(generation) <= SETTINGS and not generation["do_sample"] and generation["num_beams"] == 1
    return known and stock and simple and not getattr(text, "sliding_window", None)


def quick_following(
    model: Any, rows: list[Row], replies: list[list[Tokens]], *, apart: bool = False
) -> Iterator[Following]:
    batch, stems = _Batch(model), [_stems(row_replies)[1:] for row_replies in replies]
    first = batch.start(rows, apart=apart)
    later = batch.branch(stems) if any(stems) else [()] * len(rows)
    for row_replies, first_logits, row_stems, later_logits in zip(replies, first, stems, later):
        yield _following(row_replies, {(): first_logits, **dict(zip(row_stems, later_logits))})


def greedy(
    model: Any, rows: list[Row], options: Mapping[str, Any], ends: set[int], *, apart: bool = False
) -> Iterator[Decoded]:
    """Yield each row at the step where it ends."""
    batch = _Batch(model)
    logits = batch.start(rows, apart=apart)
    penalty = transformers.RepetitionPenaltyLogitsProcessor(float(options.get("repetition_penalty") or 1))
    live = [Decoded(row, []) for row in rows]
    # The penalty looks at the set of tokens so far, which padding with a row's first token leaves as it is.
    width = max(row.length for row in rows)
    prompts = [row.tensors["input_ids"][0] for row in rows]
    seen = torch.stack([pad(ids, (width - len(ids), 0), value=int(ids[0])) for ids in prompts]).to(
        model.device
    )
    while True:
        chosen = penalty(seen, finite(logits)).argmax(-1, keepdim=True)
        going = []
        for index, (decoded, [token]) in enumerate(zip(live, chosen.tolist())):
            decoded.tokens.append(token)
            if token in ends or len(decoded.tokens) == options["max_new_tokens"]:
                yield decoded
            else:
                going.append(index)
        if not going:
            return
        if len(going) < len(live):
            live, seen, chosen = [live[index] for index in going], seen[going], chosen[going]
            batch.select(going)
        seen = torch.cat([seen, chosen], dim=1)
        logits = batch.step(chosen)


class _Batch:
    """Holds the keys, values, mask and latest positions of the rows being decoded."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._cache = transformers.DynamicCache()
        self._mask: Any = None
        self._positions: Any = None

    def start(self, rows: list[Row], *, apart: bool) -> Any:
        """Run the prompts, and return the logits of each row's first token. `apart` embeds each by itself."""
        groups = [[row] for row in rows] if apart else _alike(rows)
        embedded = {
            id(row): span for group in groups for row, span in zip(group, _embedded(self._model, group))
        }
        spans = [embedded[id(row)] for row in rows]
        cuts = [_image_end(row, self._model.config.image_token_id) for row in rows]
        first = rows[0].job.conversation
        if len(rows) > 1 and (first.system or len(first.messages) > 1) and (common := _common_length(spans)):
            self._run(*_padded([spans[0].part(slice(common))]))
            spans = [span.part(slice(common, None)) for span in spans]
            cuts = [max(0, cut - common) for cut in cuts]
        prefixes: list[Span] = []
        owners = []
        for span, cut in zip(spans, cuts):
            prefix = span.part(slice(cut))
            if not prefixes or not prefix.equals(prefixes[-1]):
                prefixes.append(prefix)
            owners.append(len(prefixes) - 1)
        if len(prefixes) < len(rows) and all(cuts):
            self._run(*_padded(prefixes))
            self.select(owners)
            spans = [span.part(slice(cut, None)) for span, cut in zip(spans, cuts)]
        return self._run(*_padded(spans))

    def step(self, tokens: Any) -> Any:
        embeddings = self._model.get_input_embeddings()(tokens)
        return self._run(embeddings, self._positions + 1, torch.ones_like(tokens))

    def branch(self, stems: list[list[Tokens]]) -> Any:
        """Returns each row's logits after each of its stems. A stem's beginnings must be among them."""
        width, device = max(map(len, stems)), self._mask.device
        padded = [row + [(0,)] * (width - len(row)) for row in stems]
        tokens = torch.tensor([[stem[-1] for stem in row] for row in padded], device=device)
        depths = torch.tensor([list(map(len, row)) for row in padded], device=device)
        before = [[[stem[: len(other)] == other for other in row] for stem in row] for row in padded]
        real = torch.tensor([[index < len(row) for index in range(width)] for row in stems], device=device)
        prompts = self._mask.bool()[:, None].expand(-1, width, -1)
        seen = torch.cat([prompts, torch.tensor(before, device=device) & real[:, None]], dim=-1)
        dtype = self._model.dtype
        mask = torch.zeros(seen.shape, dtype=dtype, device=device).masked_fill(~seen, torch.finfo(dtype).min)
        hidden = self._hidden(
            self._model.get_input_embeddings()(tokens), self._positions + depths, mask[:, None]
        )
        return self._model.get_output_embeddings()(hidden)

    def select(self, rows: list[int]) -> None:
        index = torch.tensor(rows, device=self._mask.device)
        self._cache.batch_select_indices(index)
        self._mask, self._positions = self._mask[index], self._positions[..., index, :]

    def _run(self, embeddings: Any, positions: Any, mask: Any) -> Any:
        if self._mask is not None and len(self._mask) < len(mask):  # only the common opening has been run
            self.select([0] * len(mask))
        self._mask = mask if self._mask is None else torch.cat([self._mask, mask], dim=1)
        self._positions = positions[..., -1:]
        hidden = self._hidden(embeddings, positions, self._mask)
        return self._model.get_output_embeddings()(hidden[:, -1]).float()

    def _hidden(self, embeddings: Any, positions: Any, mask: Any) -> Any:
        # By position, since transformers has renamed the cache's keyword, and ignores an unknown one.
        decoder = self._model.get_decoder()
        return decoder(None, mask, positions, self._cache, embeddings, use_cache=True).last_hidden_state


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
    """Returns the prompt's length to its last image token, leaving at least one token; 0 without an image."""
    places = (row.tensors["input_ids"][0, :-1] == image_token).nonzero()
    return int(places[-1]) + 1 if len(places) else 0


def _common_length(spans: list[Span]) -> int:
    """Returns how many tokens all the spans start with, leaving at least one token of each."""
    length = min(len(span.embeddings) for span in spans) - 1
    for span in spans[1:]:
        first, other = spans[0].part(slice(length)), span.part(slice(length))
        moved = torch.atleast_2d(first.positions != other.positions).any(0)
        differing = ((first.embeddings != other.embeddings).any(-1) | moved).nonzero()
        length = int(differing[0]) if len(differing) else length
    return length


def _padded(spans: list[Span]) -> tuple[Any, Any, Any]:
    """Returns the embeddings, positions and mask of a batch padded on the left."""
    width = max(len(span.embeddings) for span in spans)
    gaps = [width - len(span.embeddings) for span in spans]
    embeddings = torch.stack([pad(span.embeddings, (0, 0, gap, 0)) for span, gap in zip(spans, gaps)])
    positions = torch.stack([pad(span.positions, (gap, 0)) for span, gap in zip(spans, gaps)], dim=-2)
    mask = torch.arange(width) >= torch.tensor(gaps)[:, None]
    return embeddings, positions, mask.to(embeddings.device, torch.long)


def _alike(rows: list[Row]) -> list[list[Row]]:
    """Groups the rows whose tensors have the same shapes, which any model takes together without padding."""
    groups: dict[object, list[Row]] = {}
    for row in rows:
        shapes = tuple(
            (key, value.shape if torch.is_tensor(value) else id(row)) for key, value in row.tensors.items()
        )
        groups.setdefault(shapes, []).append(row)
    return list(groups.values())


def stacked(group: list[Row], model: Any) -> dict[str, Any]:
    """Returns a group of alike rows as one batch on the model's device."""
    batch = dict(group[0].tensors)
    for key, value in batch.items():
        if torch.is_tensor(value):
            dtype = model.dtype if value.is_floating_point() else value.dtype
            batch[key] = torch.cat([row.tensors[key].to(model.device, dtype) for row in group])
    return batch
