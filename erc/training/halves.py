"""The two halves of a late-fusion model, such as the starter, each as an ordinary model of one modality."""

from copy import deepcopy
from typing import Any

import torch

from erc.model.modeling_erc import ErcModel
from erc.model.processing_erc import ErcProcessor

_EARLY = {"audio_fusion": "early", "tone_neutral_odds": 1.0, "language_check": False}


def words_of(model: ErcModel, processor: ErcProcessor) -> tuple[ErcModel, ErcProcessor]:
    """The model that gives `text_scores`. The speech encoder is never loaded."""
    config = deepcopy(model.config)
    config.update(_EARLY | {"audio_config": None, "audio_encoder_id": None})
    config.text_config = model.text.backbone.config
    words = ErcModel(config, model.text.backbone)
    words.text, words.fusion, words.dialogue = model.text, model.fusion, model.dialogue
    return words, ErcProcessor(processor.tokenizer, False, processor.speaker_prefix)


@torch.no_grad()
def tone_of(model: ErcModel, processor: ErcProcessor) -> tuple[ErcModel, ErcProcessor]:
    """A model that starts out giving `audio_scores`: they are the first units of its hidden layer."""
    config, size = deepcopy(model.config), model.config.head_size
    config.update(_EARLY | {"text_config": None, "text_encoder_id": None, "dialogue_model": "relative"})
    # The function only keeps a new encoder from being built, since the next line replaces it.
    tone: Any = ErcModel(config, None, lambda: model.audio.backbone)
    tone.audio, tone.fusion.features["audio"] = model.audio, model.tone.features
    tone.dialogue.start_quietly()
    tone.fusion.shortcuts["audio"].weight[:size] = model.tone.head.weight
    tone.dialogue.direct.weight.copy_(torch.eye(size, config.hidden_size))
    tone.dialogue.head.weight.zero_()
    tone.dialogue.head.bias.copy_(model.tone.head.bias)
    return tone, ErcProcessor(None, True)
