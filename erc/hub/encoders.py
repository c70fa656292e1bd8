"""Pretrained encoders by name. transformers reads any pickled weights in its weights-only way."""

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
from transformers.utils import cached_file

from erc.hub.pretrained import load_options, loading
from erc.model.encoder_speech_erc import SPEECH_MODELS
from erc.model.errors_erc import ErcError

_UNUSED = ("pooler.", "masked_spec_embed")


def model_type_of(name: str) -> str:
    with loading(name):
        return AutoConfig.from_pretrained(name, **load_options(name)).model_type


def text_backbone(name: str) -> tuple[PreTrainedModel, PreTrainedTokenizerFast]:
    """The encoder, and its tokenizer with a token to start a window (`cls`) and one to end a turn (`sep`)."""
    kind = model_type_of(name)
    if kind in SPEECH_MODELS:
        raise ErcError(f"{name} cannot be the text encoder: it is a speech model")
    with loading(name):
        options = load_options(name, "tokenizer.json", "tokenizer_config.json")
        tokenizer = AutoTokenizer.from_pretrained(name, **options)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise ErcError(f"{name} has no tokenizer files")
        start = tokenizer.cls_token or tokenizer.bos_token or tokenizer.eos_token
        # A language model takes its end token for the start of an unrelated text, so turns end in a newline.
        newline = [
            token
            for token in tokenizer.tokenize("\n")[-1:]
            if tokenizer.convert_tokens_to_string([token]) == "\n"
        ]
        end = tokenizer.sep_token or next(iter(newline), tokenizer.eos_token)
        if start is None or end is None:
            raise ErcError(f"{name} cannot be the text encoder: its tokenizer has no start or end token")
    return text_weights(name), PreTrainedTokenizerFast(
        tokenizer_object=tokenizer.backend_tokenizer, cls_token=start, sep_token=end
    )


def text_weights(name: str) -> PreTrainedModel:
    with loading(name):
        kind = AutoModelForSeq2SeqLM if model_type_of(name) == "bart" else AutoModel
        return _weights(kind, name, load_options(name))


def published_tokenizer(name: str, start: str, end: str) -> PreTrainedTokenizerFast:
    """Straight from `tokenizer.json`. `AutoTokenizer` takes four times as long over a large vocabulary."""
    with loading(name):
        is_cached = load_options(name, "tokenizer.json")["local_files_only"]
        path = cached_file(name, "tokenizer.json", local_files_only=is_cached)
        return PreTrainedTokenizerFast(tokenizer_file=path, cls_token=start, sep_token=end)


def audio_backbone(name: str, layers: int | float | None) -> tuple[PreTrainedModel, bool]:
    """The encoder's lowest `layers` (a count, or a fraction), and whether it wants normalised clips."""
    with loading(name):
        options = load_options(name, "preprocessor_config.json")
        if model_type_of(name) not in SPEECH_MODELS:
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
    model, report = kind.from_pretrained(name, dtype=torch.float32, output_loading_info=True, **options)
    if missing := sorted(key for key in report["missing_keys"] if not any(part in key for part in _UNUSED)):
        raise ErcError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}")
    model.config.name_or_path = ""
    if model.is_activation_checkpointing:  # some configs ask for it, though packs already bound the memory
        model.activation_checkpointing_disable()
    return model
