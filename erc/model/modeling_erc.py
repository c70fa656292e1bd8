"""The one model class: encoders, fusion, a dialogue model and calibration, as a config describes them."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoProcessor, PreTrainedModel, initialization
from transformers.utils import ModelOutput

from .calibration_erc import Calibration
from .configuration_erc import ErcConfig
from .conversation_erc import Conversation
from .dialogue_models_erc import DIALOGUE_CLASSES
from .dialogue_windows_erc import run_windows
from .dropout_erc import CheapDropout
from .encoder_bart_erc import BartEncoder
from .encoder_speech_erc import SpeechEncoder
from .encoder_text_erc import TextEncoder
from .errors_erc import ErcError
from .fusion_erc import Features, Fusion
from .losses_erc import NO_LABEL, contrastive_loss, emotion_loss, targets_for
from .pipeline_erc import ErcPipeline  # noqa: F401 - imported so that it is saved with every checkpoint
from .processing_erc import ErcProcessor


@dataclass
class ErcOutput(ModelOutput):
    """A row for each turn of the batch, dialogue after dialogue."""

    loss: Tensor | None = None
    logits: Tensor | None = None  # over `config.vote_classes`, before calibration
    probabilities: Tensor | None = None  # over `config.labels`; not computed in training mode
    agreement: Tensor | None = None
    states: Tensor | None = None  # the dialogue model's


class ErcModel(PreTrainedModel):
    config_class = ErcConfig
    base_model_prefix = "erc"
    main_input_name = "speakers"
    accepts_loss_kwargs = False
    supports_gradient_checkpointing = True
    _supports_sdpa = True

    def __init__(
        self,
        config: ErcConfig,
        text_backbone: PreTrainedModel | None = None,
        audio_backbone: PreTrainedModel | None = None,
    ) -> None:
        """Backbones that are given keep their weights; the others are built from the config."""
        super().__init__(config)
        if not config.modalities:
            raise ErcError("the config needs a text_config, an audio_config or both")
        shapes = {}
        if config.text_config is not None:
            encoder = BartEncoder if config.text_config.model_type == "bart" else TextEncoder
            self.text: TextEncoder | BartEncoder = encoder(config, text_backbone)
            shapes["text"] = (1, self.text.width)
        if config.audio_config is not None:
            self.audio = SpeechEncoder(config, audio_backbone)
            shapes["audio"] = self.audio.shape
        self.fusion = Fusion(config, shapes)
        self.dialogue = DIALOGUE_CLASSES[config.dialogue_model](config)
        self.calibration = Calibration(config)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.Linear):
            initialization.uniform_(module.weight, -(module.in_features**-0.5), module.in_features**-0.5)
            if module.bias is not None:
                initialization.zeros_(module.bias)
        elif isinstance(module, nn.Embedding | Features | Calibration):
            for name, tensor in [*module.named_parameters(), *module.named_buffers()]:
                initialization.constant_(tensor, float(name == "deviation"))
        else:
            super()._init_weights(module)

    def activation_checkpointing_enable(
        self, activation_checkpointing_kwargs: dict[str, Any] | None = None, *args: Any, **kwargs: Any
    ) -> None:
        """A layer that is computed again must draw the dropout that it drew the first time."""
        replay = {"use_reentrant": False, "context_fn": lambda: (nullcontext(), CheapDropout())}
        super().activation_checkpointing_enable(
            (activation_checkpointing_kwargs or {}) | replay, *args, **kwargs
        )

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, **kwargs: Any) -> Any:
        """As for any model, but only from safetensors, and never with weights left at random."""
        wants_report = kwargs.pop("output_loading_info", False)
        kwargs.update(use_safetensors=True, output_loading_info=True, ignore_mismatched_sizes=True)
        model, report = super().from_pretrained(name, *args, **kwargs)
        for fault in ("missing", "mismatched", "unexpected"):
            if keys := sorted(key if isinstance(key, str) else key[0] for key in report[f"{fault}_keys"]):
                raise ErcError(
                    f"{name}: the weights do not fit the config: {len(keys)} {fault}, such as {keys[0]}"
                )
        return (model, report) if wants_report else model

    def forward(
        self,
        speakers: Tensor,
        turn_counts: Tensor,
        input_ids: Tensor | None = None,
        text_lengths: Tensor | None = None,
        input_values: Tensor | None = None,
        audio_lengths: Tensor | None = None,
        text_features: Tensor | None = None,
        audio_features: Tensor | None = None,
        labels: Tensor | None = None,
        votes: Tensor | None = None,
        response_ids: Tensor | None = None,
        response_lengths: Tensor | None = None,
        teacher_forcing: float = 0.0,
        conversations: list[Conversation] | None = None,
    ) -> ErcOutput:
        """Score the turns that `ErcProcessor` prepared. Nothing is padded: all is laid end to end.

        `text_features` and `audio_features` stand in for an encoder. `labels` (the majority class, or
        -100) and `votes` (counts) give a loss; either one implies the other. `conversations` are
        continued and updated, one for each dialogue.
        """
        conversations = conversations or [Conversation() for _ in range(len(turn_counts))]
        features, generation_loss = {}, None
        if "text" in self.config.modalities:
            if text_features is None:
                responses = None if response_ids is None else _token_lists(response_ids, response_lengths)
                text_features, generation_loss = self.encode_text(
                    input_ids, text_lengths, speakers, turn_counts, conversations, responses
                )
            features["text"] = text_features
        if "audio" in self.config.modalities:
            if audio_features is None:
                audio_features = self.encode_audio(input_values, audio_lengths)
            features["audio"] = audio_features

        with torch.autocast(speakers.device.type, enabled=False):  # what follows is small, and stays exact
            vectors = self.fusion(features, turn_counts)
            supervised = labels is not None or votes is not None
            labels, votes = self._labels_and_votes(labels, votes, speakers)
            targets = targets_for(self.config, labels, votes).to(vectors.dtype)
            forced = scored = targets.any(-1)
            if teacher_forcing < 1:
                forced = scored & (teacher_forcing > 0 and torch.rand_like(targets[:, 0]) < teacher_forcing)
            states, logits = run_windows(
                self.dialogue,
                self.config,
                vectors,
                speakers,
                _rows(turn_counts),
                conversations,
                forced,
                targets,
            )
            loss = self._loss(states, logits, labels, votes, scored, generation_loss) if supervised else None
            probabilities, agreement = (None, None) if self.training else self.calibration(logits)
        return ErcOutput(
            loss=loss, logits=logits, probabilities=probabilities, agreement=agreement, states=states
        )

    def encode_text(
        self,
        input_ids: Tensor | None,
        text_lengths: Tensor | None,
        speakers: Tensor,
        turn_counts: Tensor,
        conversations: list[Conversation],
        responses: list[list[int]] | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """[turns, 1, width], and BART's loss on the `responses`."""
        tokens = _token_lists(input_ids, text_lengths)
        if isinstance(self.text, BartEncoder):
            vectors, generation_loss = self.text(tokens, responses)
            return vectors[:, None], generation_loss
        return self.text(tokens, speakers.tolist(), _rows(turn_counts), conversations)[:, None], None

    def encode_audio(self, input_values: Tensor | None, audio_lengths: Tensor | None) -> Tensor:
        """[turns, layers, width]."""
        return self.audio(_split(input_values, audio_lengths, "input_values and audio_lengths"))

    def _labels_and_votes(
        self, labels: Tensor | None, votes: Tensor | None, like: Tensor
    ) -> tuple[Tensor, Tensor]:
        if labels is None and votes is not None:
            most, leader = votes.max(-1)
            alone = (votes == most[:, None]).sum(-1) == 1
            labels = leader.where(alone & (most >= self.config.panel_min_votes), NO_LABEL)
        if labels is None:
            labels = torch.full_like(like, NO_LABEL)
        if votes is None:
            votes = (labels[:, None] == torch.arange(self.config.head_size, device=like.device)).float()
        return labels, votes

    def _loss(
        self,
        states: Tensor,
        logits: Tensor,
        labels: Tensor,
        votes: Tensor,
        scored: Tensor,
        generation: Tensor | None,
    ) -> Tensor:
        """(1 − α − β) × the emotion loss + α × contrast + β × generation, as a mean over scored turns."""
        config = self.config
        per_turn = emotion_loss(config, logits[scored], labels[scored], votes[scored])
        loss = (
            (1 - config.contrast_weight - config.generation_weight) * per_turn.sum() / max(1, len(per_turn))
        )
        if config.contrast_weight:
            agreed = labels != NO_LABEL
            contrast = contrastive_loss(states[agreed], labels[agreed], config.contrast_temperature)
            loss = loss + config.contrast_weight * contrast
        return loss if generation is None else loss + config.generation_weight * generation


def _rows(turn_counts: Tensor) -> list[range]:
    return [range(*bounds) for bounds in pairwise(accumulate(turn_counts.tolist(), initial=0))]


def _split(values: Tensor | None, lengths: Tensor | None, names: str) -> list[Tensor]:
    if values is None or lengths is None:
        raise ErcError(f"this model needs {names}: prepare its inputs with its own processor")
    return list(values.split(lengths.tolist()))


def _token_lists(ids: Tensor | None, lengths: Tensor | None) -> list[list[int]]:
    parts = _split(None if ids is None else ids.cpu(), lengths, "input_ids and text_lengths")
    return [part.tolist() for part in parts]


ErcModel.register_for_auto_class("AutoModel")
if __package__ == "erc.model":  # the installed classes, which need no `trust_remote_code`
    AutoConfig.register("erc", ErcConfig)
    AutoModel.register(ErcConfig, ErcModel)
    AutoProcessor.register(ErcConfig, ErcProcessor)
