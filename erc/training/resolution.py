"""Fits a recipe's settings to the data and to the checkpoint that a run starts from."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from erc.datasets_scripts import Corpus
from erc.hub.checkpoints import load_parts
from erc.hub.encoders import model_type_of
from erc.model.errors_erc import ErcError
from erc.training.recipes import SETTING_NAMES, SHAPE_NAMES, SPEECH_ALONE, Settings, recipe_settings

_FIXED_BY_A_CHECKPOINT = (
    *("text_context", "audio_trim", "audio_pooled_layers", "dialogue_model", "dialogue_layers"),
    *("dialogue_heads", "hidden_size", "feedforward_size"),
)


def resolved_settings(
    corpus: Corpus,
    recipe: str,
    changes: dict[str, Any],
    start_from: str | None = None,
    others: Sequence[Corpus] = (),
) -> Settings:
    """The recipe and the user's `changes`, with what they leave to the data or the checkpoint filled in."""
    settings, has_context = (
        recipe_settings(recipe, **changes),
        max(map(longest_dialogue, [corpus, *others])) > 1,
    )
    if settings.modalities is None:
        held = [name for name in ("text", "audio") if corpus.has(name)]
        alone = {"utterance": held[-1:], "cogbart": ["text"]}.get(
            recipe, corpus.conventions.modalities or held
        )
        settings = replace(settings, modalities="both" if len(alone) == 2 else (alone or ["text"])[0])
    if start_from is not None:
        settings = _fitted_to_checkpoint(settings, changes, start_from, has_context)
    for other in others:
        if not any(map(other.has, settings.modality_names)):
            raise ErcError(
                f"--also {other.name} has no {settings.modalities}, and the run reads nothing else"
            )
    for name in settings.modality_names:
        if not corpus.has(name):
            raise ErcError(f"the run needs {name}, and the data has none")
    if settings.classes is None and (tasks := corpus.conventions.default_tasks):
        settings = replace(settings, classes=tasks.get(recipe, tasks["default"]))

    defaults: dict[str, Any] = {}
    if not has_context and start_from is None:  # context that training never sees must not be read later
        defaults["text_context"] = 0
        if settings.dialogue_model == "relative":  # one block serves speech as a hidden layer
            defaults["dialogue_layers"] = int("audio" in settings.modality_names)
    if recipe == "default" and (settings.modalities, settings.audio_tuning) == ("audio", "frozen"):
        defaults |= SPEECH_ALONE
    settings = replace(settings, **{name: value for name, value in defaults.items() if name not in changes})
    if settings.beta and settings.text_tuning == "frozen":
        raise ErcError("the generation loss needs a BART text encoder that is being tuned; or pass --beta 0")
    usual = replace(recipe_settings(recipe), **defaults)
    for names, reason in _without_effect(settings, has_context, start_from):
        if idle := [name for name in names if name in changes and changes[name] != getattr(usual, name)]:
            raise ErcError(f"--{idle[0]} would have no effect, because {reason}; leave it out")
    return settings


def longest_dialogue(corpus: Corpus) -> int:
    return max(len(dialogue["turns"]) for dialogue in corpus.split("all"))


def _fitted_to_checkpoint(
    settings: Settings, changes: dict[str, Any], name: str, has_context: bool
) -> Settings:
    model, processor = load_parts(name)
    config = model.config
    shape = {
        **{field: getattr(config, field) for field in _FIXED_BY_A_CHECKPOINT},
        **{f"{kind}_encoder": getattr(config, f"{kind}_encoder_id") for kind in config.modalities},
        "modalities": "both" if len(config.modalities) == 2 else config.modalities[0],
        "speaker_prefix": processor.speaker_prefix,
        "two_sided": not config.causal,
    }
    if config.audio_fusion == "late":  # its words and its tone can each be taken without the other
        shape["modalities"] = settings.modalities
    if config.window == 1 and has_context and config.dialogue_model == "relative":  # it gains context
        shape["dialogue_layers"] = config.dialogue_layers or settings.dialogue_layers
        if "text" in config.modalities and config.text_config.model_type != "bart":
            shape["text_context"] = config.text_context or settings.text_context
    if fixed := [field for field in changes if field in SHAPE_NAMES and changes[field] != shape.get(field)]:
        raise ErcError(f"--{fixed[0]} cannot be changed, since --model {name} has fixed it")
    if "window" not in changes:
        shape["window"] = max(settings.window, config.window)
    if settings.audio_tuning == "staged":  # the checkpoint's speech encoder has had its stage
        shape["audio_tuning"] = "frozen"
    return replace(settings, **shape)


def _without_effect(
    settings: Settings, has_context: bool, start_from: str | None
) -> Iterator[tuple[list[str], str]]:
    """The settings that cannot matter in this run, with the reason."""
    tunings = {settings.tuning(name) for name in settings.modality_names}
    for name in {"text", "audio"} - set(settings.modality_names):
        own = [setting for setting in SETTING_NAMES if setting.startswith(f"{name}_")]
        yield [*own, "modality_dropout", *["speaker_prefix"] * (name == "text")], f"the run reads no {name}"
    if (
        "text" in settings.modality_names
        and not start_from
        and model_type_of(settings.text_encoder) == "bart"
    ):
        yield ["text_context"], "BART reads each turn alone"
    if not has_context and not start_from:
        yield ["text_context", "window", "subsequences", "two_sided"], "every dialogue is a single turn"
    if start_from:
        yield ["standardise"], "the checkpoint's standardisation is kept"
    if tunings <= {"frozen", "staged"}:
        yield (
            ["encoder_learning_rate", "encoder_dropout", "standardise"],
            "no encoder is tuned with the model",
        )
    if "lora" not in tunings:
        yield ["lora_rank"], "no encoder is tuned by LoRA"
    if "staged" not in tunings:
        yield ["stage_epochs"], "the speech encoder has no stage of its own"
    if settings.dialogue_model != "seq2seq":
        yield (
            ["sampling", "forcing_start", "forcing_end"],
            "only the seq2seq dialogue model is teacher-forced",
        )
    if settings.dialogue_model == "none":
        yield (
            ["dialogue_layers", "dialogue_heads", "feedforward_size", "dropout"],
            "there is no dialogue model",
        )
    if settings.loss != "dpn-kl":
        yield ["kl_weight"], "the loss is not dpn-kl"
