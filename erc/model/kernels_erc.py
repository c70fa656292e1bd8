"""Faster linear layers and convolutions for weights that are not being trained.

On x86 processors, oneDNN is several times faster with a weight that was cast and reordered beforehand.
torch offers that only through private operators, so they are tried once on a small example, and the
ordinary layers run wherever they are missing or wrong. `benchmarks/speedups.py` measures the gain.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import GELUActivation

from .precision_erc import compute_dtype

Function = Callable[[Tensor], Tensor]

FEWEST_MULTIPLICATIONS = 1 << 19  # below this, calling oneDNN costs more than it saves
FEW_ROWS = 256  # below this, a float32 product mostly waits for its weights to arrive from memory
LARGE_MATRIX = 1 << 18

# For each layer: the state of its parameters, and the functions that were prepared from that state.
# It is kept outside the modules, so that copying or saving a model never meets oneDNN's opaque tensors.
_prepared: WeakKeyDictionary[nn.Module, tuple[Any, dict[Any, Function]]] = WeakKeyDictionary()


class Linear(nn.Linear):
    """A linear layer that, once `prepare` has seen it, keeps its weight cast and reordered."""

    def forward(self, input: Tensor) -> Tensor:
        dtype = compute_dtype(input.device, self.weight.dtype)
        is_small = input.numel() * self.out_features < FEWEST_MULTIPLICATIONS
        gains = dtype != self.weight.dtype or (not is_small and _uses_onednn(input.device, dtype))
        if self not in _prepared or not gains or _is_trained(self):
            return super().forward(input)
        has_gradient = torch.is_grad_enabled() and input.requires_grad
        if dtype == input.dtype == torch.float32 and not has_gradient and self.weight.numel() >= LARGE_MATRIX:
            if input.numel() < FEW_ROWS * self.in_features:
                return _kept(self, "half", lambda: _half_product(self.weight, self.bias))(input)
            if torch.backends.cpu.get_cpu_capability() != "AVX512":  # torch's own is as fast, with no copy
                return super().forward(input)
        product = _kept(self, dtype, lambda: _product(self.weight, self.bias, dtype))
        if not has_gradient:
            return product(input)
        transposed = partial(_kept, self, (dtype, "backward"), lambda: _product(self.weight.T, None, dtype))
        return _FrozenProduct.apply(input, product, transposed)


class _FrozenProduct(torch.autograd.Function):
    """Passes gradients through a frozen layer, as LoRA needs, with prepared weights in both directions."""

    @staticmethod
    def forward(context: Any, rows: Tensor, product: Function, transposed: Callable[[], Function]) -> Tensor:
        context.transposed = transposed
        return product(rows)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed()(gradient), None, None


def convolution(layer: nn.Conv1d, frames: Tensor, activation: Function) -> Tensor:
    """Apply `layer` and then `activation` to [frames, channels]. On a CPU, each new length costs 1 ms."""
    dtype = compute_dtype(frames.device, frames.dtype)
    has_gradient = _is_trained(layer) or (torch.is_grad_enabled() and frames.requires_grad)
    if has_gradient or layer not in _prepared or not _uses_onednn(frames.device, dtype):
        return activation(layer(frames.T).T)
    is_gelu = activation is functional.gelu or type(activation) is GELUActivation

    def build() -> Function:
        shape = [0, *layer.padding], [1, *layer.stride], [1, *layer.dilation], layer.groups
        return _onednn_convolution(*_cast(layer.weight, layer.bias, dtype), shape, is_gelu)

    result = _kept(layer, (dtype, is_gelu), build)(frames)
    return result if is_gelu else activation(result)


def prepare(model: nn.Module) -> None:
    """Let the layers of `model` keep prepared copies of their weights, which follow every later edit."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = Linear
        if isinstance(module, Linear | nn.Conv1d) and all(map(_counts_edits, module.parameters())):
            _prepared.setdefault(module, (None, {}))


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


class _WatchedParameter(nn.Parameter):
    """torch does not count an edit that is made through `data`. It counts one made through `detach()`."""

    data = property(Tensor.detach, vars(Tensor.__base__)["data"].__set__)


def _counts_edits(parameter: Tensor) -> bool:
    """Whether a change to `parameter` can be noticed, which a prepared copy of it needs."""
    return not parameter.is_inference() and hasattr(parameter, "_version")


def _is_trained(layer: nn.Module) -> bool:
    return torch.is_grad_enabled() and any(parameter.requires_grad for parameter in layer.parameters())


def _kept(layer: nn.Module, key: Any, build: Callable[[], Function]) -> Function:
    """The result of `build`, which is called again whenever the layer's parameters have changed."""
    state = [(parameter.data_ptr(), parameter._version) for parameter in layer.parameters()]
    if _prepared[layer][0] != state:
        _prepared[layer] = state, {}
        for parameter in layer.parameters():
            if type(parameter) is nn.Parameter:
                parameter.__class__ = _WatchedParameter
    functions = _prepared[layer][1]
    if key not in functions:
        with torch.inference_mode(False):
            functions[key] = build()
    return functions[key]


def _cast(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> tuple[Tensor, Tensor | None]:
    return weight.detach().to(dtype).contiguous(), None if bias is None else bias.detach().to(dtype)


def _product(weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Function:
    weight, bias = _cast(weight, bias, dtype)
    if _uses_onednn(weight.device, dtype):
        return _onednn_product(weight, bias)
    return lambda rows: functional.linear(rows.to(dtype), weight, bias)


def _half_product(weight: Tensor, bias: Tensor | None) -> Function:
    """Float32 arithmetic on weights that are stored in 16 bits, where that loses nothing."""
    weight, bias = _cast(weight, bias, torch.float32)
    if half_weights_work() and weight.equal(weight.half().float()):
        return _fbgemm_product(weight, bias)
    return _product(weight, bias, torch.float32)


def _fbgemm_product(weight: Tensor, bias: Tensor | None) -> Function:
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    return lambda rows: torch.ops.quantized.linear_dynamic_fp16(rows, packed)


def _onednn_product(weight: Tensor, bias: Tensor | None) -> Function:
    dtype, packed = weight.dtype, torch.ops.mkldnn._reorder_linear_weight(weight, 256)
    return lambda rows: torch.ops.mkldnn._linear_pointwise(rows.to(dtype), packed, bias, "none", [], "")


def _onednn_convolution(weight: Tensor, bias: Tensor | None, shape: Any, with_gelu: bool) -> Function:
    """The frames are an image one pixel high with its channels last, which is how they already lie."""
    dtype, channels = weight.dtype, weight.shape[1] * shape[-1]
    kernel = weight[:, :, None].contiguous(memory_format=torch.channels_last)
    packed = torch.ops.mkldnn._reorder_convolution_weight(kernel, *shape, [1, channels, 1, 256])
    fused: tuple[str, list[float], str] = ("gelu", [], "none") if with_gelu else ("none", [], "")

    def convolve(frames: Tensor) -> Tensor:
        image = frames.to(dtype).contiguous()[None, None].permute(0, 3, 1, 2)
        return torch.ops.mkldnn._convolution_pointwise(image, packed, bias, *shape, *fused)[0, :, 0].T

    return convolve


def _uses_onednn(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cpu" and onednn_works(dtype)


@cache
def onednn_works(dtype: torch.dtype) -> bool:
    """Whether the private operators exist here, and agree with the public ones on a small example."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    matrix = torch.linspace(-1, 1, 16, device="cpu").view(4, 4).to(dtype)
    bias, shape = matrix[0], ([0, 0], [1, 1], [1, 1], 1)
    expected = functional.linear(matrix.float(), matrix.float(), bias.float())
    try:
        product = _onednn_product(matrix, bias)(matrix)
        convolved = _onednn_convolution(matrix[:, :, None], bias, shape, with_gelu=True)(matrix)
        errors = torch.stack([product - expected, convolved - functional.gelu(expected)])
    except Exception:  # whatever a later torch raises, the ordinary layers still work
        return False
    return bool(errors.abs().max() < 0.05)


@cache
def half_weights_work() -> bool:
    """Whether FBGEMM's private operators exist here, and are right on a small example."""
    matrix = torch.arange(16.0, device="cpu").view(4, 4)
    try:
        return _fbgemm_product(matrix, matrix[0])(matrix).equal(matrix @ matrix.T + matrix[0])
    except Exception:  # as above
        return False
