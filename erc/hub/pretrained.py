"""Reading any model from a folder or the Hub: quietly, without its code, and with clear errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers.utils import logging

from erc.model.errors_erc import ErcError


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
    except (OSError, ValueError, SafetensorError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ErcError(f"cannot load {name}: {cause}") from error


def load_options(name: str, *files: str) -> dict[str, Any]:
    """A model whose weights and other `files` are cached is read without asking the Hub, which is quicker."""
    cached = (
        not Path(name).exists()
        and isinstance(try_to_load_from_cache(name, "model.safetensors"), str)
        and all(try_to_load_from_cache(name, file) is not None for file in ("config.json", *files))
    )
    return {"local_files_only": cached, "trust_remote_code": False}


def public_name(name: str) -> str:
    """A Hub id as it is, but a local folder without its path."""
    return Path(name).resolve().name if Path(name).exists() else name
