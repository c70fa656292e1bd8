"""Builds the model that a recipe describes, and decides which of its weights are trained."""

from copy import deepcopy
from typing import Any

from torch import nn

from erc.evaluation.tasks import Task
from erc.hub.checkpoints import load_parts
from erc.hub.encoders import audio_backbone, text_backbone
from erc.hub.pretrained import public_name
from erc.model.configuration_erc import ErcConfig
from erc.model.dialogue_models_erc import Relative
from erc.model.errors_erc import ErcError
from erc.model.kernels_erc import prepare
from erc.model.modeling_erc import ErcModel
from erc.model.processing_erc import ErcProcessor
from erc.training.lora import add_lora
from erc.training.recipes import Settings

# Lookup tables, most of whose rows a small corpus never reaches, and wav2vec 2.0's convolutions.
_NEVER_TUNED = ("word_embeddings", "shared", "embed_positions", "feature_extractor", "masked_spec_embed")
_LABEL_LAYERS = ("dialogue.head.", "dialogue.direct.", "dialogue.embedding.")


def modality_names(settings: Settings) -> list[str]:
    return ["text", "audio"] if settings.modalities == "both" else [str(settings.modalities)]


def new_model(settings: Settings, task: Task) -> tuple[ErcModel, ErcProcessor]:
    """Pretrained encoders under a new dialogue model."""
    text = audio = tokenizer = None
    encoders: dict[str, Any] = {}
    if "text" in modality_names(settings):
        text, tokenizer = text_backbone(settings.text_encoder)
        encoders.update(
            text_config=text.config,
            text_encoder_id=public_name(settings.text_encoder),
            text_start_token=tokenizer.cls_token_id,
            text_context=0 if text.config.model_type == "bart" else settings.text_context,
        )
    if "audio" in modality_names(settings):
        audio, normalize = audio_backbone(settings.audio_encoder, settings.audio_layers)
        encoders.update(
            audio_config=audio.config,
            audio_encoder_id=public_name(settings.audio_encoder),
            audio_normalize=normalize,
            audio_trim=settings.audio_trim,
            audio_mix=settings.audio_mix,
        )
    width = settings.hidden_size or (encoders.get("text_config") or encoders["audio_config"]).hidden_size
    if width % settings.dialogue_heads:
        raise ErcError(f"--dialogue_heads is {settings.dialogue_heads}, and must divide the width, {width}")
    config = ErcConfig(
        **encoders,
        **_training_fields(settings, task),
        dialogue_model=settings.dialogue_model,
        dialogue_layers=settings.dialogue_layers,
        dialogue_heads=settings.dialogue_heads,
        hidden_size=width,
        feedforward_size=settings.feedforward_size,
        causal=not settings.two_sided,
    )
    model = ErcModel(config, text, audio)
    if isinstance(model.dialogue, Relative):
        model.dialogue.start_quietly()
    return model, ErcProcessor(tokenizer, audio is not None, settings.speaker_prefix)


def continued_model(checkpoint: str, settings: Settings, task: Task) -> tuple[ErcModel, ErcProcessor]:
    """A checkpoint's weights, with a new head if the classes are others, and no calibration."""
    old, processor = load_parts(checkpoint)
    config = deepcopy(old.config)
    config.update(_training_fields(settings, task) | {"name_or_path": ""})
    model = ErcModel(
        config, text_backbone=deepcopy(old.text.backbone) if "text" in config.modalities else None
    )
    same_classes = (old.config.vote_classes or old.config.labels) == config.vote_classes
    fresh = ("calibration.", *(() if same_classes else _LABEL_LAYERS))
    kept = {name: tensor for name, tensor in old.state_dict().items() if not name.startswith(fresh)}
    model.load_state_dict(model.state_dict() | kept)
    return model, processor


def shape_of(model: ErcModel, processor: ErcProcessor) -> dict[str, Any]:
    """The settings that a checkpoint has fixed."""
    config = model.config
    same = (
        "text_context",
        "audio_trim",
        "audio_mix",
        "dialogue_model",
        "dialogue_layers",
        "dialogue_heads",
        "hidden_size",
        "feedforward_size",
    )
    return {
        **{name: getattr(config, name) for name in same},
        **{f"{name}_encoder": getattr(config, f"{name}_encoder_id") for name in config.modalities},
        "modalities": "both" if len(config.modalities) == 2 else config.modalities[0],
        "speaker_prefix": processor.speaker_prefix,
        "two_sided": not config.causal,
    }


def _training_fields(settings: Settings, task: Task) -> dict[str, Any]:
    same = ("window", "dropout", "input_dropout", "modality_dropout", "loss", "kl_weight")
    return {
        **task.config_fields(),
        **{name: getattr(settings, name) for name in same},
        "contrast_weight": settings.alpha,
        "contrast_temperature": settings.tau,
        "generation_weight": settings.beta,
    }


def choose_trained_weights(model: ErcModel, settings: Settings) -> None:
    model.requires_grad_(True)
    for name in model.config.modalities:
        encoder, tuning = getattr(model, name), settings.tuning(name)
        if tuning == "lora":
            add_lora(encoder.backbone, settings.lora_rank)
        elif tuning == "full":
            for path, parameter in encoder.backbone.named_parameters():
                parameter.requires_grad_(not any(part in path.split(".") for part in _NEVER_TUNED))
        else:
            encoder.requires_grad_(False)
        for module in encoder.modules():
            if isinstance(module, nn.Dropout) and not settings.encoder_dropout:
                module.p = 0.0
    for module in model.modules():
        if isinstance(module, nn.Linear | nn.Conv1d) and not module.weight.requires_grad:
            prepare(module)
