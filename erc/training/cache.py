"""A store of tensors, addressed by what they were computed from. Runs can share it."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from huggingface_hub.constants import HF_HOME
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor

from erc.files import atomic
from erc.model.turns_erc import Turn

VERSION = 1  # raise this when the same inputs would give other tensors


def entry(kind: str, *key: Any) -> Path:
    digest = hashlib.sha256(json.dumps([VERSION, *key], sort_keys=True).encode()).hexdigest()
    return Path(os.environ.get("ERC_CACHE") or Path(HF_HOME) / "erc") / kind / f"{digest[:32]}.safetensors"


def tensor_digest(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def clip_key(turn: Turn) -> list[Any] | None:
    """Changes whenever the turn's audio may have."""
    if turn["audio"] is None:
        return None
    status = Path(turn["audio"]).stat()
    return [turn["audio"], status.st_size, status.st_mtime_ns, turn["channel"], turn["start"], turn["end"]]


def store(path: Path, tensors: Mapping[str, Tensor]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as temporary:
        save_file(tensors, temporary, {"sha256": tensor_digest(tensors)})


def is_whole(path: Path) -> bool:
    """False for an entry that is missing or damaged, and so has to be computed."""
    try:
        with safe_open(path, "pt") as file:
            expected = (file.metadata() or {}).get("sha256")
        return expected == tensor_digest(load_file(path))
    except (FileNotFoundError, SafetensorError):
        return False
