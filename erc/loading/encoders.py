"""Pretrained encoders by name, from safetensors only."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from safetensors import SafetensorError
from transformers import (
    AutoConfig,
    AutoFeatureExtractor,
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerFast,
)
from transformers.utils import logging

from erc.errors import ErcError
from erc.speech_encoder import SPEECH_MODELS

_UNUSED = ("pooler.", "masked_spec_embed")


@contextmanager
def loading(name: str | Path) -> Iterator[None]:
    """Load without the reports about unused heads, and turn a failure into one message."""
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    except ErcError:
        raise
    except (OSError, ValueError, SafetensorError) as error:
        raise ErcError(f"cannot load {name}: {str(error).strip().splitlines()[0]}") from error
    finally:
        logging.set_verbosity(verbosity)


def public_name(name: str) -> str:
    """A Hub id as it is, but a local folder without its path."""
    return Path(name).resolve().name if Path(name).exists() else name


def text_backbone(name: str) -> tuple[PreTrainedModel, PreTrainedTokenizerFast]:
    """The encoder, and its tokenizer without any limit on length."""
    with loading(name):
        options = _options(name)
        kind = AutoConfig.from_pretrained(name, **options).model_type
        tokenizer = None if kind in SPEECH_MODELS else AutoTokenizer.from_pretrained(name, **options)
        if tokenizer is None or None in (tokenizer.cls_token, tokenizer.sep_token):
            raise ErcError(f"{name} cannot be the text encoder: choose one built like BERT, RoBERTa or BART")
        backbone = _weights(AutoModelForSeq2SeqLM if kind == "bart" else AutoModel, name, options)
    return backbone, PreTrainedTokenizerFast(
        tokenizer_object=tokenizer.backend_tokenizer,
        cls_token=tokenizer.cls_token,
        sep_token=tokenizer.sep_token,
    )


def audio_backbone(name: str, layers: int | float | None) -> tuple[PreTrainedModel, bool]:
    """The encoder's lowest `layers` (a count, or a fraction), and whether it wants normalised clips."""
    with loading(name):
        options = _options(name)
        kind = AutoConfig.from_pretrained(name, **options).model_type
        if kind not in SPEECH_MODELS:
            raise ErcError(f"{name} cannot be the audio encoder: choose one of {', '.join(SPEECH_MODELS)}")
        normalize = getattr(AutoFeatureExtractor.from_pretrained(name, **options), "do_normalize", False)
        backbone = _weights(AutoModel, name, options)
    total = len(backbone.encoder.layers)
    kept = total if layers is None else max(1, round(layers * total)) if layers < 1 else int(layers)
    if kept > total:
        raise ErcError(f"--audio_layers is {kept}, but {name} has {total}")
    backbone.encoder.layers = backbone.encoder.layers[:kept]
    backbone.config.num_hidden_layers = kept
    return backbone, normalize


def _options(name: str) -> dict[str, Any]:
    """A cached encoder is read without asking the Hub, which is quicker and works offline."""
    cached = not Path(name).exists() and isinstance(try_to_load_from_cache(name, "model.safetensors"), str)
    return {"local_files_only": cached, "trust_remote_code": False}


def _weights(kind: Any, name: str, options: dict[str, Any]) -> PreTrainedModel:
    model, report = kind.from_pretrained(
        name, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **options
    )
    if missing := sorted(key for key in report["missing_keys"] if not any(part in key for part in _UNUSED)):
        raise ErcError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}")
    model.config.name_or_path = ""
    return model
