"""Attention over packed sequences, which lets stock Hugging Face encoders run without padding.

Every other layer treats positions independently, so only attention needs to know where a sequence ends.
A `Layout` tells it, through the `AttentionInterface` of transformers.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface

from .conversation_erc import KeyValueCache
from .packing_erc import to_device
from .windows_erc import packs

# Remote code and the installed package can be loaded side by side, each with its own `Layout`.
ATTENTION = f"erc_packed_{crc32(__name__.encode())}"
QUERY_BLOCK = 128  # on a CPU, about this many queries attend at once, so that their scores stay in its cache
FEW_SCORES = 96 * 96  # below this, compiling a product for a new shape costs more than it saves


class Layout:
    """Which keys each query of a pack sees.

    Args:
        visible: for each sequence and each of its queries, how many of the sequence's leading keys that
            query sees. The last query sees them all.
        caches: for each sequence, the keys and values of its earlier positions, or None. They come before
            its new keys, and are extended in place.
    """

    def __init__(self, visible: Sequence[np.ndarray], caches: Sequence[KeyValueCache | None] = ()) -> None:
        self.visible = visible
        self.caches = caches if any(cache is not None for cache in caches) else ()
        self.layers_served = 0
        self._groups: dict[int | None, list[_Group]] = {}

    @classmethod
    def full(cls, queries: Sequence[int], keys: Sequence[int]) -> "Layout":
        """Full attention within sequences that have these numbers of queries and keys."""
        return cls([np.full(*counts) for counts in zip(queries, keys, strict=True)])

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None = None
    ) -> Tensor:
        """From three times [1, heads, positions, width] to [1, positions, heads, width].

        With a sliding `window`, a query sees only the keys that are fewer positions away than that.
        """
        if self.caches:
            key, value = self._with_cached(key, value)
        self.layers_served += 1
        if (shared := query.shape[1] // key.shape[1]) > 1:  # grouped-query attention
            key, value = key.repeat_interleave(shared, 1), value.repeat_interleave(shared, 1)
        if window not in self._groups:  # short sequences share one masked call, which is cheaper
            most_keys = 96 if query.device.type == "cpu" else 512
            together = packs(self.visible, most_keys, lambda visible: visible[-1])
            self._groups[window] = [_Group(sequences, window, query.device) for sequences in together]
        groups = self._groups[window]
        queries = query.split([block.queries for group in groups for block in group.blocks], 2)
        keys, values = (part.split([group.keys for group in groups], 2) for part in (key, value))
        blocks = [(block, k, v) for g, k, v in zip(groups, keys, values, strict=True) for block in g.blocks]
        results = [block.attend(q, k, v, scale) for q, (block, k, v) in zip(queries, blocks, strict=True)]
        return torch.cat([result.transpose(1, 2) for result in results], 1)

    def _with_cached(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        lengths, layer, pairs = [len(visible) for visible in self.visible], self.layers_served, []
        for cache, k, v in zip(self.caches, key.split(lengths, 2), value.split(lengths, 2), strict=True):
            if cache is not None:
                old_k, old_v = cache.get(layer, (k[:, :, :0], v[:, :, :0]))
                k, v = cache[layer] = torch.cat([old_k, k], 2), torch.cat([old_v, v], 2)
            pairs.append((k, v))
        if len(pairs) == 1:
            return pairs[0]
        return torch.cat([k for k, _ in pairs], 2), torch.cat([v for _, v in pairs], 2)


class _Group:
    """Consecutive sequences whose keys are taken together, and the blocks that their queries fall into."""

    def __init__(self, sequences: list[np.ndarray], window: int | None, device: torch.device) -> None:
        self.keys, ranges = 0, []
        for stop in sequences:
            count, first = int(stop[-1]), np.zeros_like(stop)
            if window is not None:
                position = np.arange(count - len(stop), count)
                first, stop = np.maximum(first, position - window + 1), np.minimum(stop, position + window)
            ranges.append(self.keys + np.stack([first, stop], 1))
            self.keys += count
        joined = np.concatenate(ranges)
        blocks = max(1, round(len(joined) / QUERY_BLOCK)) if device.type == "cpu" else 1
        self.blocks = [_Block(part, device) for part in np.array_split(joined, blocks)]


class _Block:
    """Consecutive queries, each with its range of keys. Keys that none of them sees are skipped."""

    def __init__(self, ranges: np.ndarray, device: torch.device) -> None:
        self.queries, self.first, self.stop = len(ranges), int(ranges.min()), int(ranges.max())
        self.mask = None
        if (ranges != ranges[0]).any():
            bounds, keys = to_device(ranges, device), torch.arange(self.first, self.stop, device=device)
            self.mask = (bounds[:, :1] <= keys) & (keys < bounds[:, 1:])

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        if self.stop - self.first < key.shape[2]:
            key, value = key[:, :, self.first : self.stop], value[:, :, self.first : self.stop]
        pays = query.requires_grad or self.queries * key.shape[2] >= FEW_SCORES
        if not (pays and value.dtype == torch.bfloat16 and query.device.type == "cpu"):
            return functional.scaled_dot_product_attention(query, key, value, self.mask, scale=scale)
        # torch's fused kernel is no faster in bfloat16 than in float32, and its backward pass is far slower.
        scores = torch.baddbmm(self.bias, query[0], key[0].mT, alpha=scale or query.shape[-1] ** -0.5)
        return (scores.softmax(-1) @ value[0])[None]

    @cached_property
    def bias(self) -> Tensor:
        return (torch.ones(()) if self.mask is None else self.mask).bfloat16().log()


def _attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, **kwargs: Any
) -> tuple[Tensor, None]:
    layout = kwargs.get("layout", attention_mask)
    if isinstance(layout, Layout):
        return layout.attend(query, key, value, kwargs.get("scaling"), kwargs.get("sliding_window")), None
    return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **kwargs)


AttentionInterface.register(ATTENTION, _attention)
AttentionMaskInterface.register(ATTENTION, AttentionMaskInterface()["sdpa"])
