"""Pretrained encoders by name, from safetensors only."""

from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoFeatureExtractor,
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerFast,
)

from erc.hub.pretrained import load_options, loading
from erc.model.encoder_speech_erc import SPEECH_MODELS
from erc.model.errors_erc import ErcError

_UNUSED = ("pooler.", "masked_spec_embed")


def text_backbone(name: str) -> tuple[PreTrainedModel, PreTrainedTokenizerFast]:
    """The encoder, and its tokenizer without any limit on length."""
    with loading(name):
        options = load_options(name, "tokenizer.json", "tokenizer_config.json")
        kind = AutoConfig.from_pretrained(name, **options).model_type
        tokenizer = None if kind in SPEECH_MODELS else AutoTokenizer.from_pretrained(name, **options)
        if tokenizer is None or None in (tokenizer.cls_token, tokenizer.sep_token):
            raise ErcError(f"{name} cannot be the text encoder: choose one built like BERT, RoBERTa or BART")
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ErcError(f"{name} has no tokenizer files")
        backbone = _weights(AutoModelForSeq2SeqLM if kind == "bart" else AutoModel, name, options)
    return backbone, PreTrainedTokenizerFast(
        tokenizer_object=tokenizer.backend_tokenizer,
        cls_token=tokenizer.cls_token,
        sep_token=tokenizer.sep_token,
    )


def audio_backbone(name: str, layers: int | float | None) -> tuple[PreTrainedModel, bool]:
    """The encoder's lowest `layers` (a count, or a fraction), and whether it wants normalised clips."""
    with loading(name):
        options = load_options(name, "preprocessor_config.json")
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


def _weights(kind: Any, name: str, options: dict[str, Any]) -> PreTrainedModel:
    model, report = kind.from_pretrained(
        name, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **options
    )
    if missing := sorted(key for key in report["missing_keys"] if not any(part in key for part in _UNUSED)):
        raise ErcError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}")
    model.config.name_or_path = ""
    return model
