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
    scales = (torch.maximum(weight.amax(1), -weight.amin(1)) / 127).clamp(min=1e-12).double()
    with warnings.catch_warnings(action="ignore"):
        steps = torch.quantize_per_channel(weight, scales, torch.zeros_like(scales).long(), 0, torch.qint8)
        packed = torch.ops.quantized.linear_prepack(steps, None if bias is None else bias.detach())
    multiply = torch.ops.quantized.linear_dynamic.default
    # Without VNNI instructions, a sum of two 8-bit products can overflow, so the rows get 7 bits.
    return lambda rows: multiply(rows, packed, True)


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
