"""Has a model write replies to a batch, or finds how likely some given replies are.

The model's own `generate` writes every reply. It can also be made to write each given reply, to learn how
likely that is, and known models have a quicker way. There `generate` runs only until it calls its text
decoder, so images are merged and positions numbered by the model's own code. The decoder then runs the
prompts once, and all given replies in one more pass, in which a token sees only the prompt and its own reply.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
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
# Settings of `generate` under which padding changes no reply.
SETTINGS = {"do_sample", "num_beams", "repetition_penalty", "use_cache"}
PATHS = 8  # given replies that `generate` follows at once

Grouping = Callable[[list[Row]], list[list[Row]]]  # divides a batch among calls of `generate`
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


def is_known(model: Any, generation: Mapping[str, Any]) -> bool:
    """Returns whether the model's prompts may be padded, and its text decoder called directly."""
    text = model.config.get_text_config()
    listed = model.config.model_type in MODELS and text.model_type in DECODERS
    # Calling the decoder directly would skip the code of a user's subclass or replaced method.
    stock = type(model).__module__.startswith("transformers.") and not any(
        {"forward", "generate"} & vars(part).keys() for part in (model, model.base_model)
    )
    simple = set(generation) <= SETTINGS and not generation["do_sample"] and generation["num_beams"] == 1
    return listed and stock and simple and not getattr(text, "sliding_window", None)


def apart(rows: list[Row]) -> list[list[Row]]:
    return [[row] for row in rows]


def alike(rows: list[Row]) -> list[list[Row]]:
    """Groups the rows whose tensors have the same shapes, since some models (BLIP) attend to padding."""
    return _grouped(rows, lambda _row, tensor: tensor.shape)


def alike_when_padded(rows: list[Row]) -> list[list[Row]]:
    """Groups the rows of a known model whose pictures can be joined, however long their prompts are."""
    return _grouped(rows, lambda row, tensor: None if _by_token(row, tensor) else tensor.shape[1:])


def _grouped(rows: list[Row], shape_of: Callable[[Row, Any], object]) -> list[list[Row]]:
    groups: dict[object, list[Row]] = {}
    for row in rows:
        shapes = tuple(
            (key, shape_of(row, value) if torch.is_tensor(value) else id(row))
            for key, value in row.tensors.items()
        )
        groups.setdefault(shapes, []).append(row)
    return list(groups.values())


def _by_token(row: Row, tensor: Any) -> bool:
    return bool(tensor.shape == (1, row.length))


def stacked(group: list[Row], model: Any) -> dict[str, Any]:
    """Returns a group of rows as one batch on the model's device, with shorter prompts padded on the left."""
    batch, width = dict(group[0].tensors), max(row.length for row in group)
    for key, value in batch.items():
        if torch.is_tensor(value):
            dtype = model.dtype if value.is_floating_point() else value.dtype
            batch[key] = torch.cat([_widened(row, key, width).to(model.device, dtype) for row in group])
    return batch


def _widened(row: Row, key: str, width: int) -> Any:
    tensor = row.tensors[key]
    if row.length == width or not _by_token(row, tensor):
        return tensor
    # A repetition penalty looks at the set of tokens so far, which one of the prompt's own leaves as it is.
    return pad(tensor, (width - row.length, 0), value=int(tensor[0, -1]) if key == "input_ids" else 0)


def written(
    model: Any, rows: list[Row], options: Mapping[str, Any], ends: set[int], grouping: Grouping
) -> Iterator[Decoded]:
    # In a batch, a row that met a stop string would be filled up with padding and seem cut off.
    for group in apart(rows) if "stop_strings" in options else grouping(rows):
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


def quick_following(
    model: Any, rows: list[Row], replies: list[list[Tokens]], *, grouping: Grouping
) -> Iterator[Following]:
    replies_of = {id(row): row_replies for row, row_replies in zip(rows, replies)}
    found: dict[int, Following] = {}
    for group in grouping(rows):
        prompts, stems = _Prompts(model, group), [_stems(replies_of[id(row)])[1:] for row in group]
        later = prompts.logits_after(stems) if any(stems) else [()] * len(group)
        for row, first_logits, row_stems, later_logits in zip(group, prompts.logits, stems, later):
            logits_after = {(): first_logits, **dict(zip(row_stems, later_logits))}
            found[id(row)] = _following(replies_of[id(row)], logits_after)
    return (found[id(row)] for row in rows)


class _Prompts:
    """Runs a group's prompts, and holds their keys and values and the logits of each row's first token."""

    def __init__(self, model: Any, group: list[Row]) -> None:
        self._model, self._cache = model, transformers.DynamicCache()
        batch = stacked(group, model)
        embeddings, positions = _decoder_input(model, batch)
        self._mask, self._last_positions = batch["attention_mask"], positions[..., -1:]
        self.logits = model.get_output_embeddings()(self._hidden(embeddings, positions, self._mask)[:, -1])

    def logits_after(self, stems: list[list[Tokens]]) -> Any:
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
        embeddings = self._model.get_input_embeddings()(tokens)
        hidden = self._hidden(embeddings, self._last_positions + depths, mask[:, None])
        return self._model.get_output_embeddings()(hidden)

    def _hidden(self, embeddings: Any, positions: Any, mask: Any) -> Any:
        # By position, since transformers has renamed the cache's keyword, and ignores an unknown one.
        decoder = self._model.get_decoder()
        return decoder(None, mask, positions, self._cache, embeddings, use_cache=True).last_hidden_state


class _Reached(Exception):
    """Carries the decoder's arguments out of `generate`."""


def _decoder_input(model: Any, batch: Mapping[str, Any]) -> tuple[Any, Any]:
    """Returns the embeddings and the positions that the model gives its text decoder for a batch."""

    def stop(_decoder: Any, _args: Any, arguments: dict[str, Any]) -> None:
        raise _Reached(arguments["inputs_embeds"], arguments["position_ids"])

    try:
        with model.get_decoder().register_forward_pre_hook(stop, with_kwargs=True):
            model.generate(**batch, max_new_tokens=1, do_sample=False, num_beams=1)
    except _Reached as reached:
        embeddings, positions = reached.args
        return embeddings, positions
    raise AssertionError("the model generated without its decoder")
