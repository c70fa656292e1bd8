"""Run stock Hugging Face encoders on sequences laid end to end, with no padding.

Every layer but attention treats positions independently, so only attention needs to know where
a sequence ends. It is told by a `Layout`, through the attention interface of transformers.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, TypeVar
from zlib import crc32

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, AttentionMaskInterface

from .conversation_erc import KeyValueCache
from .dropout_erc import CheapDropout
from .windows_erc import packs

T = TypeVar("T")

# Remote code and the installed package can be loaded side by side, each with its own `Layout`.
ATTENTION = f"erc_packed_{crc32(__name__.encode())}"
PACKS_KEPT_FOR_BACKWARD = 2
QUERY_BLOCK = 128  # on a CPU, about this many queries attend at once, so that their scores stay in its cache
FEW_SCORES = 96 * 96  # below this, compiling a product for a new shape costs more than it saves


class Layout:
    """Which keys each query sees: those of its own sequence whose step is not later than its own.

    `queries` and `keys` hold, for each sequence, a step number for each position: all equal for
    full attention, the position for a decoder, the turn for attention that is causal by turn.
    A sequence with a cache lists the cached keys first, and its cache is extended in place.
    """

    def __init__(
        self,
        queries: Sequence[Tensor],
        keys: Sequence[Tensor],
        device: torch.device,
        caches: Sequence[KeyValueCache | None] = (),
    ) -> None:
        self.lengths = [len(steps) for steps in queries]
        self.caches = caches if any(cache is not None for cache in caches) else ()
        self.layer = 0
        # Short sequences share one masked attention call, which is cheaper than a call each.
        shared = 96 if device.type == "cpu" else 2048
        self.query_spans, self.key_spans = [], []
        self.blocks: list[list[_Block]] = []
        for span in packs(zip(queries, keys, strict=True), shared, lambda pair: len(pair[1])):
            mask = torch.block_diag(*(key[None] <= query[:, None] for query, key in span))
            self.query_spans.append(mask.shape[0])
            self.key_spans.append(mask.shape[1])
            count = max(1, round(len(mask) / QUERY_BLOCK)) if device.type == "cpu" else 1
            self.blocks.append([_Block(rows, device) for rows in mask.tensor_split(count)])

    @classmethod
    def full(cls, queries: Sequence[int], keys: Sequence[int], device: torch.device) -> "Layout":
        """Full attention within sequences of these lengths."""
        return cls([torch.zeros(n) for n in queries], [torch.zeros(n) for n in keys], device)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """[1, heads, positions, width] three times, to [1, positions, heads, width]."""
        if self.caches:
            key, value = self._with_cached(key, value)
        spans = zip(
            query.split(self.query_spans, 2),
            key.split(self.key_spans, 2),
            value.split(self.key_spans, 2),
            self.blocks,
            strict=True,
        )
        results = [
            block.attend(rows, keys, values, scale).transpose(1, 2)
            for queries, keys, values, blocks in spans
            for rows, block in zip(queries.split([block.rows for block in blocks], 2), blocks, strict=True)
        ]
        return torch.cat(results, 1)

    def _with_cached(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        pairs = []
        for cache, k, v in zip(
            self.caches, key.split(self.lengths, 2), value.split(self.lengths, 2), strict=True
        ):
            if cache is not None:
                old_k, old_v = cache.get(self.layer, (k[:, :, :0], v[:, :, :0]))
                k, v = cache[self.layer] = torch.cat([old_k, k], 2), torch.cat([old_v, v], 2)
            pairs.append((k, v))
        self.layer += 1
        if len(pairs) == 1:
            return pairs[0]
        return torch.cat([k for k, _ in pairs], 2), torch.cat([v for _, v in pairs], 2)


class _Block:
    """Consecutive queries, which skip the keys after the last that any of them sees."""

    def __init__(self, mask: Tensor, device: torch.device) -> None:
        self.rows, self.keys = len(mask), int(mask.any(0).nonzero().max()) + 1
        mask = mask[:, : self.keys]
        self.mask = None if mask.all() else mask.to(device)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        if self.keys < key.shape[2]:
            key, value = key[:, :, : self.keys], value[:, :, : self.keys]
        pays = query.requires_grad or self.rows * self.keys >= FEW_SCORES
        if not (pays and query.dtype == torch.bfloat16 and query.device.type == "cpu"):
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
        return layout.attend(query, key, value, kwargs.get("scaling")), None
    return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **kwargs)


AttentionInterface.register(ATTENTION, _attention)
AttentionMaskInterface.register(ATTENTION, AttentionMaskInterface()["sdpa"])


def in_packs(
    encode: Callable[[list[T]], Tensor], items: list[T], length: Callable[[T], int], device: torch.device
) -> Tensor:
    """Encode `items` a pack at a time and join the results, in memory that one pack bounds.

    In training, the packs of an unusually long batch are computed again in the backward pass.
    """
    if torch.is_grad_enabled():
        encode = partial(_with_cheap_dropout, encode)
    results = []
    for index, pack in enumerate(packs(items, 1536 if device.type == "cpu" else 8192, length)):
        if torch.is_grad_enabled() and index >= PACKS_KEPT_FOR_BACKWARD:
            # The tensor tells `checkpoint` which device's random state to replay.
            marker = torch.empty(0, device=device)
            results.append(checkpoint(lambda _, p=pack: encode(p), marker, use_reentrant=False))
        else:
            results.append(encode(pack))
    return torch.cat(results)


def _with_cheap_dropout(encode: Callable[[list[T]], Tensor], pack: list[T]) -> Tensor:
    with CheapDropout():
        return encode(pack)


def weighted_mean(rows: Tensor, weights: Sequence[int], turns: Sequence[int], count: int) -> Tensor:
    """Average the `rows` that belong to each of `count` turns. A turn with none gets zeros."""
    index = torch.tensor(turns, device=rows.device)
    weight = rows.new_tensor(weights)
    share = weight / rows.new_zeros(count).index_add(0, index, weight)[index]
    return rows.new_zeros(count, *rows.shape[1:]).index_add(
        0, index, rows * share.view(-1, *[1] * (rows.ndim - 1))
    )
