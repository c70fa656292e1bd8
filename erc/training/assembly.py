"""Builds the model that a recipe describes, from pretrained encoders or from a checkpoint."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from transformers import AutoModel

from erc.datasets_scripts.corpus import as_corpus
from erc.evaluation.tasks import Task, training_task
from erc.hub.checkpoints import load_parts
from erc.hub.encoders import audio_backbone, text_backbone
from erc.hub.pretrained import public_name
from erc.model.configuration_erc import ErcConfig
from erc.model.dialogue_models_erc import Relative
from erc.model.encoder_text_erc import TextEncoder
from erc.model.errors_erc import ErcError
from erc.model.modeling_erc import LABEL_LAYERS, ErcModel
from erc.model.processing_erc import ErcProcessor
from erc.training.causality import causal_route, is_causal
from erc.training.halves import tone_of, words_of
from erc.training.recipes import Settings
from erc.training.resolution import longest_dialogue, resolved_settings


def new_model(
    data: Any, recipe: str = "default", *, columns: Mapping[str, Any] | None = None, **changes: Any
) -> tuple[ErcModel, ErcProcessor]:
    """An untrained model for some data, over pretrained encoders, to give to `ErcTrainer`.

    Args:
        data: The splits of `erc.load_corpus`, a `Corpus`, or a table's path. They decide the labels.
        recipe: One of the recipes of `erc train`.
        columns: Which column of a table's path holds which field, as for `erc.read_corpus`.
        changes: Settings to change, named as the flags of `erc train` are, such as `text_encoder`.

    Returns:
        The model and its processor.
    """
    corpus = as_corpus(data, columns=columns)
    settings = resolved_settings(corpus, recipe, changes)
    return assembled(
        settings, training_task(corpus, settings.classes, settings.raw_votes), longest_dialogue(corpus)
    )


def assembled(settings: Settings, task: Task, longest: int) -> tuple[ErcModel, ErcProcessor]:
    """Pretrained encoders under a new dialogue model, for dialogues of up to `longest` turns."""
    text = audio = tokenizer = None
    encoders: dict[str, Any] = {}
    if "text" in settings.modality_names:
        text, tokenizer = text_backbone(settings.text_encoder)
        encoders.update(
            text_config=text.config,
            text_encoder_id=public_name(settings.text_encoder),
            text_start_token=tokenizer.cls_token_id,
            text_context=0 if text.config.model_type == "bart" else settings.text_context,
        )
    if "audio" in settings.modality_names:
        audio, normalize = audio_backbone(settings.audio_encoder, settings.audio_layers)
        encoders.update(
            audio_config=audio.config,
            audio_encoder_id=public_name(settings.audio_encoder),
            audio_normalize=normalize,
            audio_trim=settings.audio_trim,
            audio_pooled_layers=settings.audio_pooled_layers,
        )
    width = settings.hidden_size or (encoders.get("text_config") or encoders["audio_config"]).hidden_size
    if width % settings.dialogue_heads:
        raise ErcError(f"--dialogue_heads is {settings.dialogue_heads}, and must divide the width, {width}")
    config = ErcConfig(
        **encoders,
        **_training_fields(settings, task, longest),
        dialogue_model=settings.dialogue_model,
        dialogue_layers=settings.dialogue_layers,
        dialogue_heads=settings.dialogue_heads,
        hidden_size=width,
        feedforward_size=settings.feedforward_size,
        causal=not settings.two_sided,
    )
    model = _built(config, text, audio, chooses_route=True)
    model.settings = settings  # tells `ErcTrainer` how to train it, and that it is still untrained
    model.processor = ErcProcessor(tokenizer, audio is not None, settings.speaker_prefix)
    return model, model.processor


def continued(checkpoint: str, settings: Settings, task: Task, longest: int) -> tuple[ErcModel, ErcProcessor]:
    """A checkpoint's weights, with a new head if the classes are others, and no calibration.

    A model of single turns may gain context, in layers that start by adding nothing.
    """
    old, processor = load_parts(checkpoint)
    if old.config.audio_fusion == "late" and settings.modalities != "both":
        old, processor = (words_of if settings.modalities == "text" else tone_of)(old, processor)
    config = deepcopy(old.config)
    config.update({"language_check": False, "panel_needs_audio": False})  # tuning would invalidate both
    config.update(_training_fields(settings, task, max(longest, old.config.window)) | {"name_or_path": ""})
    config.update({name: getattr(settings, name) for name in ("text_context", "dialogue_layers")})
    text = (
        old.text.backbone
        if "text" in config.modalities and not config.text_config.is_encoder_decoder
        else None
    )
    if text is not None:
        config.text_config = text.config
    gains_context = bool(config.text_context) > bool(old.config.text_context)
    model = _built(config, text, None, chooses_route=gains_context and config.text_route != "packed")
    same_classes = (old.config.vote_classes or old.config.labels) == config.vote_classes
    fresh = ("calibration.",) if same_classes else LABEL_LAYERS
    kept = {
        name: value for name, value in old.state_dict().items() if not name.startswith((*fresh, "language."))
    }
    model.load_state_dict(model.state_dict() | kept)
    if isinstance(encoder := getattr(model.eval(), "text", None), TextEncoder) and not is_causal(encoder):
        raise ErcError(
            f"the text encoder of {checkpoint} lets turns see later ones here, so it is not trained"
        )
    model.processor = processor
    return model, processor


def _built(config: ErcConfig, text: Any, audio: Any, chooses_route: bool) -> ErcModel:
    is_bart = getattr(config.text_config, "model_type", None) == "bart"
    if config.generation_weight and not is_bart:
        raise ErcError("the generation loss needs a BART text encoder that is being tuned; or pass --beta 0")
    if chooses_route and config.text_config is not None and not is_bart:
        text = text or AutoModel.from_config(config.text_config)
        config.text_route = causal_route(config, text)
    model = ErcModel(config, text, audio)
    if isinstance(model.dialogue, Relative):
        model.dialogue.start_quietly()
    return model


def _training_fields(settings: Settings, task: Task, longest: int) -> dict[str, Any]:
    same = ("dropout", "input_dropout", "audio_dropout", "modality_dropout", "loss", "kl_weight")
    return {
        **task.config_fields(),
        **{name: getattr(settings, name) for name in same},
        "window": min(settings.window, longest),  # so that no turn is ever scored at an unseen position
        "contrast_weight": settings.alpha,
        "contrast_temperature": settings.tau,
        "generation_weight": settings.beta,
    }
