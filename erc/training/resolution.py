"""Fits a recipe's settings to the data and to the checkpoint that a run starts from."""

from dataclasses import replace
from typing import Any

from erc.datasets_scripts import Corpus
from erc.hub.checkpoints import load_parts
from erc.model.errors_erc import ErcError
from erc.model.modeling_erc import ErcModel
from erc.training.assembly import modality_names, shape_of
from erc.training.recipes import IEMOCAP_CLASSES, SHAPE_NAMES, Settings, recipe_settings


def resolved_settings(
    corpus: Corpus, recipe: str, changes: dict[str, Any], start_from: str | None
) -> Settings:
    """The recipe, with what it leaves to the data or to the checkpoint filled in."""
    settings = recipe_settings(recipe, **changes)
    if start_from is not None:
        shape = shape_of(*load_parts(start_from))
        if fixed := [name for name in changes if name in SHAPE_NAMES and changes[name] != shape.get(name)]:
            raise ErcError(f"--{fixed[0]} cannot be changed, since --model {start_from} has fixed it")
        settings = replace(settings, **shape)
        if settings.audio_tuning == "staged":  # the checkpoint's speech encoder has had its stage
            settings = replace(settings, audio_tuning="frozen")
    if settings.modalities is None:
        held = [name for name in ("text", "audio") if getattr(corpus, f"has_{name}")]
        alone = {"utterance": held[-1:], "cogbart": ["text"]}.get(recipe, held)
        settings = replace(settings, modalities="both" if len(alone) == 2 else (alone or ["text"])[0])
    for name in modality_names(settings):
        if not getattr(corpus, f"has_{name}"):
            raise ErcError(f"the run needs {name}, and the data has none")
    if settings.modalities == "text":
        settings = replace(settings, audio_trim=False)
    if corpus.name == "iemocap" and settings.classes is None:
        settings = replace(settings, classes=IEMOCAP_CLASSES.get(recipe, 5))
    return settings


def without_context(settings: Settings, changes: dict[str, Any]) -> Settings:
    """For data with one turn a dialogue. Context that training never sees must not be read later."""
    unused: dict[str, Any] = {"text_context": 0}
    if settings.dialogue_model == "relative":  # its blocks could only overfit
        unused["dialogue_layers"] = changes.get("dialogue_layers", 0)
    return replace(settings, **unused)


def check_generation(model: ErcModel, settings: Settings) -> None:
    is_bart = getattr(model.config.text_config, "model_type", None) == "bart"
    if settings.beta and not (is_bart and settings.text_tuning != "frozen"):
        raise ErcError("the generation loss needs a BART text encoder that is being tuned; or pass --beta 0")
