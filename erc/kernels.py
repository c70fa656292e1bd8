"""The fastest matrix products that the hardware offers, for weights that are not being trained."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional

from .errors import ErcError

_INSTRUCTIONS = torch.backends.cpu.get_cpu_capability()

# Kept outside the modules, so that copying or saving a model never meets these opaque tensors.
_prepared: WeakKeyDictionary[nn.Module, tuple[Any, Tensor, Tensor | None] | None] = WeakKeyDictionary()


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def use_bfloat16(dtype: str | torch.dtype | None, device: torch.device) -> bool:
    """Whether encoders run in bfloat16, given "auto", "float32" or "bfloat16"."""
    name = str(dtype or "auto").removeprefix("torch.")
    if name not in ("auto", "float32", "bfloat16"):
        raise ErcError(f"dtype is {name!r}; choose from auto, float32, bfloat16")
    return has_fast_bfloat16(device) if name == "auto" else name == "bfloat16"


class Linear(nn.Linear):
    """A linear layer that, once `prepare`d, keeps its weight cast and laid out for the processor."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled() or self not in _prepared:
            return super().forward(input)
        device = input.device.type
        dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else self.weight.dtype
        if dtype == self.weight.dtype and not self._onednn_is_faster(input):
            return super().forward(input)
        key = (dtype, self.weight.data_ptr(), self.weight._version)
        entry = _prepared[self]
        if entry is None or entry[0] != key:
            weight = self.weight.detach().to(dtype)
            if _onednn_runs(device, dtype):
                weight = torch.ops.mkldnn._reorder_linear_weight(weight, 256)
            entry = _prepared[self] = (
                key,
                weight,
                None if self.bias is None else self.bias.detach().to(dtype),
            )
        _, weight, bias = entry
        if weight.is_mkldnn:
            return torch.ops.mkldnn._linear_pointwise(input.to(dtype), weight, bias, "none", [], "")
        return functional.linear(input, weight, bias)

    def _onednn_is_faster(self, input: Tensor) -> bool:
        """It wins on a few rows of a large matrix and, with AVX-512, on many rows of any."""
        if input.shape[:-1].numel() < 96:
            return self.weight.numel() >= 1 << 18
        return _INSTRUCTIONS == "AVX512"

    def train(self, mode: bool = True) -> "Linear":
        if mode:
            _prepared.pop(self, None)
        return super().train(mode)


def _onednn_runs(device: str, dtype: torch.dtype) -> bool:
    if device != "cpu" or _INSTRUCTIONS not in ("AVX2", "AVX512"):
        return False
    if not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def prepare(model: nn.Module) -> None:
    """Promise that the weights stay as they are until the model is next put in training mode."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear
        if isinstance(module, Linear):
            _prepared.setdefault(module, None)


@contextmanager
def prepared(model: nn.Module) -> Iterator[None]:
    """Run without gradients on prepared weights, and free those afterwards."""
    added = [module for module in model.modules() if module not in _prepared]
    prepare(model)
    try:
        with torch.no_grad():
            yield
    finally:
        for module in added:
            _prepared.pop(module, None)
