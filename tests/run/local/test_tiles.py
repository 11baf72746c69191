from __future__ import annotations

from types import SimpleNamespace

import torch

from eyechart.run.local.tiles import TileCache

TILE_BYTES = 3 * 2 * 2 * 4


def cached(capacity):
    """A cache around an encoder that doubles its input, and the list of inputs which that encoder saw."""
    seen = []

    def forward(pixels, mask=None):
        seen.append(pixels)
        return 2 * pixels

    return TileCache(SimpleNamespace(forward=forward), capacity), seen


def pictures(*shades):
    return torch.stack([torch.full((3, 2, 2), float(shade)) for shade in shades])


def test_the_least_recently_used_tile_goes_first():
    cache, seen = cached(2 * TILE_BYTES)
    for shade in (1, 2, 1, 3, 1, 2):
        cache(pictures(shade))
    assert [int(pixels.max()) for pixels in seen] == [1, 2, 3, 2]


def test_a_call_larger_than_the_cache_is_answered_whole():
    cache, seen = cached(TILE_BYTES)
    assert torch.equal(cache(pictures(1, 2, 1, 3)), pictures(2, 4, 2, 6))
    assert len(seen) == 3


def test_the_same_pixels_under_another_mask_are_another_tile():
    cache, seen = cached(1000)
    cache(pictures(1, 1), mask=torch.tensor([[True], [False]]))
    assert len(seen) == 2


def test_a_flat_list_of_patches_is_never_split():
    cache, seen = cached(1000)
    cache(torch.ones(4, 3))
    cache(torch.ones(4, 3))
    cache(torch.ones(3, 4))
    assert [tuple(pixels.shape) for pixels in seen] == [(4, 3), (3, 4)]


def test_writing_into_an_output_leaves_the_cache_alone():
    cache, _ = cached(1000)
    cache(pictures(1)).zero_()
    assert torch.equal(cache(pictures(1)), pictures(2))
