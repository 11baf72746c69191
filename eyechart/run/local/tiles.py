"""Encode each distinct tile once.

The cache wraps a model's vision encoder and is addressed by the content of its arguments. An encoder that
takes a stack of pictures is cached picture by picture; any other, such as Qwen-VL's with its flat list of
patches, call by call.
"""

from __future__ import annotations

import hashlib
from collections import OrderedDict
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

CAPACITY = 1 << 30


class TileCache:
    """Stands in for `encoder.forward`. The least recently used outputs go once they fill `capacity` bytes."""

    def __init__(self, encoder: Any, capacity: int = CAPACITY) -> None:
        self._encode = encoder.forward
        self._outputs: OrderedDict[bytes, Any] = OrderedDict()
        self._free = capacity

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = (args, kwargs)
        tiles = _split(call) if _is_stack(call) else [call]
        keys = [_key(tile) for tile in tiles]
        found = {key: self._outputs[key] for key in keys if key in self._outputs}
        missing = {key: tile for key, tile in zip(keys, tiles) if key not in found}
        found.update(zip(missing, self._encoded(list(missing.values()))))
        for key, output in found.items():
            self._keep(key, output)
        # Joining copies, so a model that writes into its encoder's output cannot spoil the cache.
        return _joined([found[key] for key in keys])

    def clear(self) -> None:
        self._free += sum(map(_size, self._outputs.values()))
        self._outputs.clear()

    def _encoded(self, tiles: list[Any]) -> list[Any]:
        if len(tiles) > 1 and together(_tensors(tiles[0])[0].device):
            args, kwargs = _joined(tiles)
            # A slice would keep its whole batch in memory.
            return [
                tree_map_only(torch.Tensor, torch.clone, one) for one in _split(self._encode(*args, **kwargs))
            ]
        return [self._encode(*args, **kwargs) for args, kwargs in tiles]

    def _keep(self, key: bytes, output: Any) -> None:
        if key not in self._outputs:
            self._outputs[key] = output
            self._free -= _size(output)
        self._outputs.move_to_end(key)
        while self._free < 0:
            self._free += _size(self._outputs.popitem(last=False)[1])


def together(device: Any) -> bool:
    """On a CPU one tile already fills the matrix units, and a stack of them only overflows the caches."""
    return bool(device.type != "cpu")


def _tensors(tree: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf)]


def _size(tree: Any) -> int:
    return sum(tensor.nbytes for tensor in _tensors(tree))


def _is_stack(call: Any) -> bool:
    """Whether the call holds pictures (batch, colour, height, width), and at most a mask for each besides."""
    pixels, *others = sorted(_tensors(call), key=lambda tensor: -tensor.ndim)
    masks = all(len(other) == len(pixels) and other.dtype == torch.bool for other in others)
    plain = all(leaf is None or isinstance(leaf, bool) or torch.is_tensor(leaf) for leaf in tree_leaves(call))
    return pixels.ndim == 4 and masks and plain


def _split(tree: Any) -> list[Any]:
    count = len(_tensors(tree)[0])
    return [tree_map_only(torch.Tensor, lambda all_, at=at: all_[at : at + 1], tree) for at in range(count)]


def _joined(trees: list[Any]) -> Any:
    return tree_map(lambda *parts: torch.cat(parts) if torch.is_tensor(parts[0]) else parts[0], *trees)


def _key(call: Any) -> bytes:
    digest = hashlib.sha256(repr(tree_map_only(torch.Tensor, lambda t: (t.dtype, t.shape), call)).encode())
    for tensor in _tensors(call):
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return digest.digest()
