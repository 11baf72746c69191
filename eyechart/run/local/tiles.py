"""Encodes each distinct tile once.

The cache wraps a model's vision encoder and is addressed by the content of its arguments. A stack of pictures
is cached picture by picture, Qwen-VL's flat list of patches image by image, and anything else call by call.

Where later rounds show the same images, the features that the language model is given are kept too. They are
often far smaller than the encoder's output, so many more of them fit.
"""

from __future__ import annotations

import ctypes
import inspect
import itertools
import sys
from collections import OrderedDict
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import torch

from eyechart.run.local.loading import tensor_digest

CAPACITY = 1 << 30
FEATURES_CAPACITY, CAPACITY_BESIDE_FEATURES = 448 << 20, 64 << 20
TRIM_EVERY = 16  # images


class TileCache:
    """Stands in for `encoder.forward`. The least recently used outputs go once they fill `capacity` bytes."""

    def __init__(self, encoder: Any, capacity: int) -> None:
        self._encode = encoder.forward
        self._outputs: OrderedDict[str, Any] = OrderedDict()
        self._free = capacity

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        call = (args, kwargs)
        tiles = _split(call) if _is_stack(call) else _images_of_patches(call)
        keys = [repr(_mapped(tensor_digest, tile)) for tile in tiles]
        outputs = {key: self._outputs[key] for key in keys if key in self._outputs}
        missing = {key: tile for key, tile in zip(keys, tiles) if key not in outputs}
        outputs.update(zip(missing, self._encoded(list(missing.values()))))
        for key, output in outputs.items():
            self._keep(key, output)
        # Joining copies, so a model that writes into its encoder's output cannot change the cache.
        return _joined([outputs[key] for key in keys])

    def clear(self) -> None:
        self._free += sum(map(_size, self._outputs.values()))
        self._outputs.clear()

    def _encoded(self, tiles: list[Any]) -> list[Any]:
        if len(tiles) > 1 and _is_stack(tiles[0]) and together(_tensors(tiles[0])[0].device):
            args, kwargs = _joined(tiles)
            # A slice would keep its whole batch in memory.
            return [_mapped(torch.clone, output) for output in _split(self._encode(*args, **kwargs))]
        return [self._encode(*args, **kwargs) for args, kwargs in tiles]

    def _keep(self, key: str, output: Any) -> None:
        if key not in self._outputs:
            self._outputs[key] = output
            self._free -= _size(output)
        self._outputs.move_to_end(key)
        while self._free < 0:
            self._free += _size(self._outputs.popitem(last=False)[1])


class FeatureCache(TileCache):
    """Stands in for `get_image_features` of a model that reads only the `pooler_output` of its result."""

    def __init__(self, owner: Any) -> None:
        self._encode, self._outputs, self._free = owner.get_image_features, OrderedDict(), FEATURES_CAPACITY
        self._encodings = itertools.count(1)
        self.__signature__ = inspect.signature(self._encode)  # by which `generate` chooses its arguments

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        key = " ".join(sorted(map(tensor_digest, _tensors((args, kwargs)))))
        if (output := self._outputs.get(key)) is None:
            whole = self._encode(*args, **kwargs)
            output = type(whole)(pooler_output=whole.pooler_output)
            if next(self._encodings) % TRIM_EVERY == 0:
                _trim_heap()
        self._keep(key, output)
        return _mapped(torch.clone, output)


def _trim_heap() -> None:
    """Each tensor that is kept splits a large free block, which glibc then neither reuses nor returns."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def together(device: Any) -> bool:
    """On a CPU one tile already fills the matrix units, and a stack of them only overflows the caches."""
    return bool(device.type != "cpu")


def _mapped(function: Callable[..., Any], *trees: Any) -> Any:
    """Returns the first of alike nests of tuples, lists and dicts, with `function` of their tensors in it."""
    first = trees[0]
    if isinstance(first, dict):  # which a model's output is
        return type(first)(**{key: _mapped(function, *(tree[key] for tree in trees)) for key in first})
    if isinstance(first, (list, tuple)):
        return type(first)(_mapped(function, *parts) for parts in zip(*trees))
    return function(*trees) if torch.is_tensor(first) else first


def _tensors(tree: Any) -> list[Any]:
    tensors: list[Any] = []
    _mapped(tensors.append, tree)
    return tensors


def _size(tree: Any) -> int:
    return sum(tensor.nbytes for tensor in _tensors(tree))


def _is_stack(call: Any) -> bool:
    """Returns whether the call holds pictures (batch, colour, height, width), and at most a mask for each."""
    pixels, *others = sorted(_tensors(call), key=lambda tensor: -tensor.ndim)
    masks = all(len(other) == len(pixels) and other.dtype == torch.bool for other in others)
    # Any other list might hold something for each picture. `output_hidden_states` lists layers.
    arguments = (*call[0], *(value for key, value in call[1].items() if key != "output_hidden_states"))
    plain = all(value is None or isinstance(value, bool) or torch.is_tensor(value) for value in arguments)
    return pixels.ndim == 4 and masks and plain


def _images_of_patches(call: Any) -> list[Any]:
    """Returns a call for each image, if the call holds only a flat list of patches and each image's grid."""
    args, kwargs = call
    grids = kwargs.get("grid_thw")
    if grids is None or len(args) != 1 or len(_tensors(call)) != 2:
        return [call]
    images = args[0].split(grids.prod(-1).tolist())
    return [((patches,), {**kwargs, "grid_thw": grid}) for patches, grid in zip(images, grids.split(1))]


def _split(tree: Any) -> list[Any]:
    return [_mapped(itemgetter(slice(index, index + 1)), tree) for index in range(len(_tensors(tree)[0]))]


def _joined(trees: list[Any]) -> Any:
    return _mapped(lambda *parts: torch.cat(parts), *trees)
