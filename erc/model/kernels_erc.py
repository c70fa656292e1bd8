"""The fastest matrix products that the hardware offers, for weights that are not being trained."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import GELUActivation

from .errors_erc import ErcError

Product = Callable[[Tensor], Tensor]

_INSTRUCTIONS = torch.backends.cpu.get_cpu_capability()
FEW_ROWS = 256  # from here on, torch's own float32 product is the fastest, unless there is AVX-512
SOME_ROWS = 48  # with AVX-512, oneDNN wins from here on, even on a small matrix
SMALL_MATRIX = 1 << 18  # on a few rows of a smaller one, calling another library costs more than it saves

# Kept outside the modules, so that copying or saving a model never meets these opaque tensors.
_prepared: WeakKeyDictionary[nn.Module, tuple[Any, dict[Any, Product]]] = WeakKeyDictionary()
_one_off = ContextVar("one_off", default=False)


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


def compute_dtype(device: torch.device, stored: torch.dtype) -> torch.dtype:
    return torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else stored


class Linear(nn.Linear):
    """A linear layer that, once `prepare`d, keeps its weight cast and laid out for the processor."""

    def forward(self, input: Tensor) -> Tensor:
        if self not in _prepared:
            return super().forward(input)
        dtype = compute_dtype(input.device, self.weight.dtype)
        kernel = self._kernel(input.shape[:-1].numel(), input.device.type, dtype)
        if kernel is None:
            return super().forward(input)
        products = _products(self, self.weight)
        if (kernel, dtype) not in products:
            bias = None if self.bias is None else self.bias.detach().to(dtype)
            products[kernel, dtype] = kernel(self.weight.detach().to(dtype), bias)
        return products[kernel, dtype](input)

    def _kernel(self, rows: int, device: str, dtype: torch.dtype) -> Callable[..., Product] | None:
        if torch.is_grad_enabled():  # gradients pass through a frozen layer, which is still cast only once
            if dtype == self.weight.dtype or not _is_frozen(self):
                return None
            return _both_ways if device == "cpu" else _plain
        if dtype != self.weight.dtype:
            return _onednn if device == "cpu" else _plain
        if device != "cpu" or dtype != torch.float32:
            return None
        if rows < FEW_ROWS and self.weight.numel() < SMALL_MATRIX:
            return _onednn if rows >= SOME_ROWS and _INSTRUCTIONS == "AVX512" else _by_columns
        if rows < FEW_ROWS and not _one_off.get():
            return _half_weights
        return _onednn if _INSTRUCTIONS == "AVX512" else None

    def train(self, mode: bool = True) -> "Linear":
        if mode and not _is_frozen(self):
            _prepared.pop(self, None)
        return super().train(mode)


def convolution(layer: nn.Conv1d, frames: Tensor, activation: Product) -> Tensor:
    """`layer` along [frames, channels]. Each new length costs a millisecond of compiling on a CPU."""
    dtype = compute_dtype(frames.device, frames.dtype)
    is_trained = torch.is_grad_enabled() and (frames.requires_grad or not _is_frozen(layer))
    if is_trained or layer not in _prepared or frames.device.type != "cpu" or not _has_onednn(dtype):
        return activation(layer(frames.T).T)
    products = _products(layer, *layer.parameters())
    is_gelu = activation is functional.gelu or type(activation) is GELUActivation
    if (dtype, is_gelu) not in products:
        products[dtype, is_gelu] = _onednn_convolution(layer, dtype, is_gelu)
    result = products[dtype, is_gelu](frames)
    return result if is_gelu else activation(result)


def _is_frozen(layer: nn.Module) -> bool:
    return not any(parameter.requires_grad for parameter in layer.parameters())


def _products(layer: nn.Module, *weights: Tensor) -> dict[Any, Product]:
    """What has been prepared from `weights` as they are now."""
    version = [(weight.data_ptr(), weight._version) for weight in weights]
    if _prepared[layer][0] != version:
        _prepared[layer] = version, {}
    return _prepared[layer][1]


def _has_onednn(dtype: torch.dtype) -> bool:
    if _INSTRUCTIONS not in ("AVX2", "AVX512") or not torch.backends.mkldnn.is_available():
        return False
    return dtype == torch.float32 or (
        dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def _onednn_convolution(layer: nn.Conv1d, dtype: torch.dtype, with_gelu: bool) -> Product:
    """As an image one pixel high with its channels last, which is how the frames already lie."""
    shape = [0, *layer.padding], [1, *layer.stride], [1, *layer.dilation], layer.groups
    weight = layer.weight.detach()[:, :, None].to(dtype, memory_format=torch.channels_last)
    bias = None if layer.bias is None else layer.bias.detach().to(dtype)
    packed = torch.ops.mkldnn._reorder_convolution_weight(weight, *shape, [1, layer.in_channels, 1, 256])
    fused: tuple[str, list[float], str] = ("gelu", [], "none") if with_gelu else ("none", [], "")

    def product(frames: Tensor) -> Tensor:
        image = frames.to(dtype).contiguous()[None, None].permute(0, 3, 1, 2)
        return torch.ops.mkldnn._convolution_pointwise(image, packed, bias, *shape, *fused)[0, :, 0].T

    return product


def _plain(weight: Tensor, bias: Tensor | None) -> Product:
    return lambda rows: functional.linear(rows, weight, bias)


def _by_columns(weight: Tensor, bias: Tensor | None) -> Product:
    return _plain(weight.T.contiguous().T, bias)


def _onednn(weight: Tensor, bias: Tensor | None) -> Product:
    dtype = weight.dtype
    if not _has_onednn(dtype):
        return _plain(weight, bias)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 256)
    return lambda rows: torch.ops.mkldnn._linear_pointwise(rows.to(dtype), packed, bias, "none", [], "")


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, product: Product, transposed: Callable[[], Product]) -> Tensor:
        context.transposed = transposed
        return product(rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed()(gradient), None, None


def _both_ways(weight: Tensor, bias: Tensor | None) -> Product:
    """Laid out for the backward pass too, if there ever is one."""
    product, transposed = _onednn(weight, bias), cache(lambda: _onednn(weight.T.contiguous(), None))
    return lambda rows: _FrozenProduct.apply(rows, product, transposed)


def _half_weights(weight: Tensor, bias: Tensor | None) -> Product:
    """Float32 arithmetic on weights stored in 16 bits, if that loses nothing.

    A product with few rows waits for its weights to arrive from memory, and this halves their bytes.
    """
    runs = _INSTRUCTIONS in ("AVX2", "AVX512") and torch.backends.quantized.engine in ("x86", "fbgemm")
    if not (runs and weight.equal(weight.half().float())):
        return _onednn(weight, bias)
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    return lambda rows: torch.ops.quantized.linear_dynamic_fp16(rows, packed)


def round_to_half(weight: Tensor) -> None:
    """Make a tuned weight fit 16 bits, as the pretrained one did, for the sake of live turns."""
    weight.detach().copy_(weight.detach().half())


def prepare(model: nn.Module) -> None:
    """Promise that the weights stay as they are until they are next put in training mode, unfrozen."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear
        if isinstance(module, Linear | nn.Conv1d):
            _prepared.setdefault(module, (None, {}))


@contextmanager
def one_off() -> Iterator[None]:
    """Skip the preparation that only many small calls would repay: a second for a base-size encoder."""
    token = _one_off.set(True)
    try:
        yield
    finally:
        _one_off.reset(token)


@contextmanager
def prepared(model: nn.Module) -> Iterator[None]:
    """Run once, without gradients, on prepared weights, and free those afterwards."""
    added = [module for module in model.modules() if module not in _prepared]
    prepare(model)
    try:
        with torch.no_grad(), one_off():
            yield
    finally:
        for module in added:
            _prepared.pop(module, None)
