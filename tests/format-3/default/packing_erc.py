"""Encoding any number of sequences in packs of bounded size, and pooling their states."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from .windows_erc import packs

T = TypeVar("T")

PACKS_KEPT_FOR_BACKWARD = 2


def to_device(values: ArrayLike | Tensor, device: torch.device) -> Tensor:
    """Copy values that were worked out on the host, without waiting for a GPU to finish its queue."""
    return torch.as_tensor(values, device="cpu").to(device, non_blocking=device.type == "cuda")


def in_packs(
    encode: Callable[[list[T]], Tensor], items: list[T], length: Callable[[T], int], device: torch.device
) -> Tensor:
    """Encode `items` a pack at a time and join the results, in memory that one pack bounds.

    In training, the packs of an unusually long batch are computed again in the backward pass.
    """
    results = []
    for index, pack in enumerate(packs(items, 1536 if device.type == "cpu" else 8192, length)):
        if torch.is_grad_enabled() and index >= PACKS_KEPT_FOR_BACKWARD:
            marker = torch.empty(0, device=device)  # tells `checkpoint` which device the work is on
            options = recomputation_options(lambda: device)
            results.append(checkpoint(lambda _, pack=pack: encode(pack), marker, **options))
        else:
            results.append(encode(pack))
    return torch.cat(results)


def recomputation_options(device: Callable[[], torch.device]) -> dict[str, Any]:
    """The arguments under which `checkpoint` gives the true gradients.

    Its reentrant form gives none to a layer whose inputs are frozen. And it repeats the random draws of
    dropout on a CPU and with CUDA, but not on other devices, such as MPS.
    """

    def contexts() -> tuple[Any, Any]:
        if device().type in ("cpu", "cuda"):
            return nullcontext(), nullcontext()
        return nullcontext(), _SameDraws(device())

    return {"use_reentrant": False, "preserve_rng_state": True, "context_fn": contexts}


class _SameDraws:
    """Inside it, the device's random generator is as it was when this was made."""

    def __init__(self, device: torch.device) -> None:
        module = torch.get_device_module(device)
        self.get_state = partial(module.get_rng_state, device)
        self.set_state = partial(module.set_rng_state, device=device)
        self.first = self.get_state()

    def __enter__(self) -> None:
        self.outside = self.get_state()
        self.set_state(self.first)

    def __exit__(self, *error: object) -> None:
        self.set_state(self.outside)


def weighted_mean(rows: Tensor, weights: ArrayLike, owners: ArrayLike, count: int) -> Tensor:
    """Average the `rows` that belong to each of `count` owners. An owner without rows gets zeros."""
    owners, weights = np.asarray(owners), np.asarray(weights, np.float32)
    shares = to_device((weights / np.bincount(owners, weights)[owners]).astype(np.float32), rows.device)
    weighted = rows * shares.view(-1, *[1] * (rows.ndim - 1))
    return weighted.new_zeros(count, *rows.shape[1:]).index_add(0, to_device(owners, rows.device), weighted)


def owners_of(lengths: Sequence[int]) -> np.ndarray:
    """For each position of a pack, the number of the sequence that it belongs to."""
    return np.repeat(np.arange(len(lengths)), lengths)


def positions_in(lengths: Sequence[int]) -> np.ndarray:
    """For each position of a pack, its position within its own sequence."""
    return np.concatenate([np.arange(length) for length in lengths])
