"""The floating-point type that the encoders compute in. Everything after them stays in float32."""

import torch

from .errors_erc import ErcError

DTYPES = ("auto", "float32", "bfloat16", "float16")


def resolve_dtype(dtype: str | torch.dtype | None, device: torch.device) -> torch.dtype:
    """The type that `dtype` names. "auto" is bfloat16 on a device that has it, and otherwise float32."""
    name = str(dtype or "auto").removeprefix("torch.")
    if name not in DTYPES:
        raise ErcError(f"dtype is {name!r}; choose from {', '.join(DTYPES)}")
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    is_fast = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if is_fast else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """Compute matrix products in `dtype`."""
    is_reduced = dtype != torch.float32
    return torch.autocast(device.type, dtype if is_reduced else None, enabled=is_reduced)


def compute_dtype(device: torch.device, stored: torch.dtype) -> torch.dtype:
    """The type of a matrix product on weights of the `stored` type, under the current autocast."""
    return torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else stored
