"""Emotion recognition in conversation. Names are imported on first use, so `import erc` is instant."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_EXPORTS = {
    "ErcConfig": "model.configuration_erc",
    "ErcModel": "model.modeling_erc",
    "ErcPipeline": "model.pipeline_erc",
    "ErcProcessor": "model.processing_erc",
    "ErcError": "model.errors_erc",
    "train": "training.run",
    "ErcTrainer": "training.trainer",
    "new_model": "training.assembly",
    "load": "hub.checkpoints",
    "listen": "speech.live",
    "summarize": "reports.summaries",
    "load_corpus": "datasets_scripts",
    "read_conversations": "inputs",
    "read_corpus": "datasets_scripts",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'erc' has no attribute {name!r}")
    return getattr(import_module(f"erc.{_EXPORTS[name]}"), name)
