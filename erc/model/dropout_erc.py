"""Dropout that draws 16 random bits a value, several times cheaper on a CPU than torch's own."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def dropout(values: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    if not (training and p):
        return values
    if values.device.type != "cpu" or p == 1:
        return torch.dropout(values, p, True)
    bits = torch.empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    draws = bits.view(torch.int16)[: values.numel()].view(values.shape)
    return values * draws.float().ge_(round(p * 2**16) - 2**15).mul_(1 / (1 - p)).to(values.dtype)


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.rate, self.training and torch.is_grad_enabled())


class CheapDropout(TorchFunctionMode):
    """Within it, stock encoders use this dropout too, whether through a module or the function."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        return (dropout if func is functional.dropout else func)(*args, **(kwargs or {}))
