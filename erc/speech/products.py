"""Whisper's matrix products, in 8-bit integers where an x86 processor runs them.

Writing a token takes as long as fetching the decoder's weights from memory, so a quarter of the bytes is
up to four times as fast. torch has deprecated these operators. They are tried once on a small example, and
the products stay in floating point wherever they are missing or wrong.
"""

import warnings
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from erc.model.kernels_erc import Function, _product


def product(weight: Tensor, bias: Tensor | None, int8: bool) -> Function:
    """The function from rows to `rows @ weight.T + bias`."""
    return _int8_product(weight.detach(), bias) if int8 else _product(weight, bias, weight.dtype)


def _int8_product(weight: Tensor, bias: Tensor | None) -> Function:
    # Without VNNI instructions a sum of two 8-bit products can overflow. The weights miss the bit least.
    scales = (torch.maximum(weight.amax(1), -weight.amin(1)) / 63).clamp(min=1e-12).double()
    with warnings.catch_warnings(action="ignore"):
        steps = torch.quantize_per_channel(weight, scales, torch.zeros_like(scales).long(), 0, torch.qint8)
        packed = torch.ops.quantized.linear_prepack(steps, None)
    operator = torch.ops.quantized.linear_dynamic.default._op
    offset = weight.new_zeros(()) if bias is None else bias.detach()

    def multiply(rows: Tensor) -> Tensor:
        if rows.numel() == rows.shape[-1]:
            return operator(rows, packed, False).add_(offset)
        # The operator rounds all rows on one scale, which Whisper's few huge rows would stretch.
        peaks = rows.abs().amax(-1, keepdim=True).add_(1e-12)
        result = operator(rows / peaks, packed, False)
        return torch.addcmul(offset, result, peaks, out=result)

    return multiply


@cache
def int8_works() -> bool:
    """Whether the operators exist here, and agree with the float product on a small example."""
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        return False
    matrix = torch.linspace(-0.2, 0.2, 256, device="cpu", dtype=torch.float32).view(4, 64)
    try:
        result = _int8_product(matrix, matrix[0, :4])(matrix)
    except Exception:  # whatever a later torch raises, the float product still works
        return False
    return bool((result - functional.linear(matrix, matrix, matrix[0, :4])).abs().max() < 0.05)
