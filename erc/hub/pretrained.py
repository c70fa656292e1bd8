"""Reading any model from a folder or the Hub: quietly, without its code, and with clear errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers.utils import logging

from erc.model.errors_erc import ErcError

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' bars and its reports about unused heads. Downloads keep their bars."""
    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **{**kwargs, "disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn a failure to load the folder or Hub id `name` into one message."""
    path = Path(name)
    if not path.exists() and (name.startswith((".", "~")) or path.is_absolute() or len(path.parts) > 2):
        raise ErcError(f"{name}: no such folder")
    try:
        with quietly():
            yield
    except ErcError:
        raise
    except (OSError, ValueError, SafetensorError, UnpicklingError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ErcError(f"cannot load {name}: {cause}") from error


def load_options(name: str, *files: str) -> dict[str, Any]:
    """A model whose weights and other `files` are cached is read without asking the Hub, which is quicker."""
    cached = (
        not Path(name).exists()
        and any(isinstance(try_to_load_from_cache(name, file), str) for file in _WEIGHTS)
        and all(try_to_load_from_cache(name, file) is not None for file in ("config.json", *files))
    )
    return {"local_files_only": cached, "trust_remote_code": False}


def public_name(name: str) -> str:
    """A Hub id as it is, but a local folder without its path."""
    return Path(name).resolve().name if Path(name).exists() else name


def resolve_device(device: str | int | torch.device | None) -> torch.device:
    """The device that the user named, or else the fastest one present."""
    if device is None:
        return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    try:
        return torch.empty(0, device="cpu" if device == -1 else device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise ErcError(f"there is no device {device!r} here; try cpu, cuda or mps") from error
