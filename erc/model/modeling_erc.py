"""The one model class: encoders, fusion, a dialogue model and calibration, as a config describes them."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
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
from .encoder_bart_erc import BartEncoder
from .encoder_speech_erc import SpeechEncoder
from .encoder_text_erc import TextEncoder
from .errors_erc import ErcError
from .fusion_erc import Features, Fusion, is_present
from .losses_erc import labels_and_votes, targets_for, total_loss
from .packing_erc import recomputation_options
from .pipeline_erc import ErcPipeline  # noqa: F401 - imported so that it is saved with every checkpoint
from .precision_erc import autocast, resolve_dtype
from .processing_erc import HUB_OPTIONS, ErcProcessor
from .tone_erc import Tone, combined

LABEL_LAYERS = ("dialogue.head.", "dialogue.direct.", "dialogue.embedding.", "tone.head.", "calibration.")


@dataclass
class ErcOutput(ModelOutput):
    """A row for each turn of the batch, dialogue after dialogue."""

    loss: Tensor | None = None
    logits: Tensor | None = None  # over `config.vote_classes`, before calibration
    probabilities: Tensor | None = None  # over `config.labels`; not computed in training mode
    agreement: Tensor | None = None
    states: Tensor | None = None  # the dialogue model's
    hidden_states: tuple[Tensor, Tensor] | None = None  # the fused encoder vectors, then `states`
    # With late fusion, each one's own logits. A row is NaN where the turn was not read, or not heard.
    text_logits: Tensor | None = None
    audio_logits: Tensor | None = None


class ErcModel(PreTrainedModel):
    """Encoders, fusion, a dialogue model and calibration. docs/model.md describes them."""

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
        audio_backbone: PreTrainedModel | Callable[[], PreTrainedModel] | None = None,
    ) -> None:
        """Backbones that are given keep their weights; the others are built from the config.

        If `audio_backbone` is a function, it is called when the speech encoder is first needed.
        """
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
        if config.audio_fusion == "late":
            if len(shapes) < 2:
                raise ErcError("late fusion needs both a text_config and an audio_config")
            self.tone = Tone(config, shapes.pop("audio"))
            self.language = nn.Linear(self.text.width, 1) if config.language_check else None
        self.fusion = Fusion(config, shapes)
        self.dialogue = DIALOGUE_CLASSES[config.dialogue_model](config)
        self.calibration = Calibration(config)
        self.processor: ErcProcessor | None = None  # saved with the model, which is of no use without it
        self.recomputes_safely = False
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

    @classmethod
    def from_pretrained(cls, name: Any, *args: Any, dtype: Any = None, **kwargs: Any) -> Any:
        """As for any model, but only from safetensors, and never with weights left at random unasked.

        A 16-bit `dtype` applies to the encoders' matrices alone. `num_labels` or `id2label`, with
        `ignore_mismatched_sizes=True`, gives a new, untrained head.
        """
        wants_report = kwargs.pop("output_loading_info", False)
        wants_new_head = kwargs.pop("ignore_mismatched_sizes", False)
        dtype = kwargs.pop("torch_dtype", None) or dtype
        kwargs.update(use_safetensors=True, output_loading_info=True, ignore_mismatched_sizes=True)
        with torch.inference_mode(False):  # torch does not count the edits to an inference tensor
            model, report = super().from_pretrained(name, *args, dtype=torch.float32, **kwargs)
            _check_loading(name, report, wants_new_head)
            if report["mismatched_keys"]:
                model.calibration = Calibration(model.config).to(model.device)
            if dtype not in (None, "auto"):
                for layer in model._matrices():
                    layer.to(resolve_dtype(dtype, model.device))
        with suppress(OSError):  # `erc.load` reports a missing processor
            options = {key: kwargs[key] for key in HUB_OPTIONS if key in kwargs}
            model.processor = ErcProcessor.from_pretrained(name, **options)
        return (model, report) if wants_report else model

    def save_pretrained(self, save_directory: Any, *args: Any, **kwargs: Any) -> None:
        """Write the weights, the config and the code, and the processor if the model has one."""
        if self.processor is not None:  # first, so that `push_to_hub=True` uploads it too
            self.processor.save_pretrained(save_directory)
        super().save_pretrained(save_directory, *args, **kwargs)
        for weights in Path(save_directory).glob("model*.safetensors"):  # safetensors makes them private
            shutil.copymode(weights.with_name("config.json"), weights)

    def set_attn_implementation(self, *args: Any, **kwargs: Any) -> None:
        """Has no effect, because packed sequences need erc's own attention."""

    def activation_checkpointing_enable(
        self, activation_checkpointing_kwargs: dict[str, Any] | None = None, *args: Any, **kwargs: Any
    ) -> None:
        """As for any model, but always in the form that gives the true gradients."""
        options = (activation_checkpointing_kwargs or {}) | recomputation_options(lambda: self.device)
        super().activation_checkpointing_enable(options, *args, **kwargs)
        self.recomputes_safely = True

    @property
    def stored_dtype(self) -> torch.dtype | None:
        """The type of the encoders' matrices, if it is a 16-bit one."""
        dtype = next((layer.weight.dtype for layer in self._matrices()), torch.float32)
        return None if dtype == torch.float32 else dtype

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
        output_hidden_states: bool | None = None,
        return_dict: bool | None = None,
        class_mask: Tensor | None = None,
    ) -> ErcOutput | tuple[Any, ...]:
        """Score the packed turns that `ErcProcessor` prepared. The inputs may stay on the host.

        Args:
            text_features, audio_features: An encoder's vectors, given in place of its inputs.
            labels, votes: Each turn's majority class (or -100), and its count of votes for each class.
                Either one gives a loss.
            response_ids, response_lengths: Each turn's next turn, for CoG-BART's generation loss.
            teacher_forcing: The share of turns at which a decoder is fed the target, not its prediction.
            conversations: One state for each dialogue, which is continued and updated.
            output_hidden_states: Also return the dialogue model's input and output.
            return_dict: False gives a tuple.
            class_mask: For each turn, true for the classes that the loss's softmax covers.

        Returns:
            An `ErcOutput`, with a row for each turn.
        """
        device, speakers, turn_counts = self.device, speakers.cpu(), turn_counts.cpu()
        features, generation_loss = {}, None
        if "text" in self.config.modalities:
            if text_features is None:
                responses = None if response_ids is None else _token_lists(response_ids, response_lengths)
                text_features, generation_loss = self.encode_text(
                    input_ids, text_lengths, speakers, turn_counts, conversations, responses
                )
            features["text"] = text_features.to(device)
        if "audio" in self.config.modalities:
            if audio_features is None:
                audio_features = self.encode_audio(input_values, audio_lengths)
            features["audio"] = audio_features.to(device)

        with autocast(device, torch.float32):  # what follows is small, and stays exact
            voice = features.pop("audio") if self.config.audio_fusion == "late" else None
            vectors = self.fusion(features, turn_counts.tolist())
            supervised = labels is not None or votes is not None
            labels, votes = labels_and_votes(self.config, labels, votes, vectors)
            targets = targets_for(self.config, labels, votes).to(vectors.dtype)
            forced = scored = targets.any(-1)
            if teacher_forcing < 1:
                forced = scored & (teacher_forcing > 0 and torch.rand_like(targets[:, 0]) < teacher_forcing)
            states, logits = run_windows(
                self.dialogue,
                self.config,
                vectors,
                speakers.tolist(),
                _rows(turn_counts),
                conversations,
                forced,
                targets,
            )
            logits, *apart = (logits,) if voice is None else self._fuse_late(logits, features["text"], voice)
            own = logits if class_mask is None else logits.masked_fill(~class_mask.to(device), -1e4)
            loss = (
                total_loss(self.config, states, own, labels, votes, scored, generation_loss)
                if supervised
                else None
            )
            probabilities, agreement = (None, None) if self.training else self.calibration(logits)
        wants_states = (
            self.config.output_hidden_states if output_hidden_states is None else output_hidden_states
        )
        output = ErcOutput(
            loss,
            logits,
            probabilities,
            agreement,
            states,
            (vectors, states) if wants_states else None,
            *apart,
        )
        return (
            output if (self.config.return_dict if return_dict is None else return_dict) else output.to_tuple()
        )

    def encode_text(
        self,
        input_ids: Tensor | None,
        text_lengths: Tensor | None,
        speakers: Tensor,
        turn_counts: Tensor,
        conversations: list[Conversation] | None = None,
        responses: list[list[int]] | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """The text encoder's [turns, 1, width], and BART's loss on the `responses`."""
        tokens, rows = _token_lists(input_ids, text_lengths), _rows(turn_counts)
        with self._encoding():
            if isinstance(self.text, BartEncoder):
                vectors, generation_loss = self.text(tokens, responses)
                return vectors[:, None], generation_loss
            conversations = conversations or [Conversation() for _ in rows]
            return self.text(tokens, speakers.tolist(), rows, conversations)[:, None], None

    def encode_audio(self, input_values: Tensor | None, audio_lengths: Tensor | None) -> Tensor:
        """The speech encoder's [turns, layers, width]."""
        with self._encoding():
            return self.audio(_split(input_values, audio_lengths, "input_values and audio_lengths"))

    def _fuse_late(self, words: Tensor, text: Tensor, audio: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The combined logits, then those of the words and of the tone."""
        read, heard = is_present(text), is_present(audio)
        if self.language is not None:
            read = read & (self.language(text[:, 0].float())[:, 0] < 0)
        tone = self.tone(audio, heard)
        both = combined(self.config, words, tone, read, heard)
        return both, words.where(read[:, None], torch.nan), tone.where(heard[:, None], torch.nan)

    def _matrices(self) -> Iterator[nn.Linear]:
        """The encoders' linear layers, except BART's last, whose weight is its token table."""
        layers = (layer for name in self.config.modalities for layer in getattr(self, name).modules())
        head = getattr(getattr(getattr(self, "text", None), "backbone", None), "lm_head", None)
        return (layer for layer in layers if isinstance(layer, nn.Linear) and layer is not head)

    def _encoding(self) -> AbstractContextManager[Any]:
        """What both encoders run under."""
        if self.training and not self.recomputes_safely and self.is_activation_checkpointing:
            self.activation_checkpointing_enable()  # it was turned on in an encoder, or by its config
        return nullcontext() if self.stored_dtype is None else autocast(self.device, self.stored_dtype)


def _check_loading(name: Any, report: dict[str, Any], wants_new_head: bool) -> None:
    for fault in ("missing", "mismatched", "unexpected"):
        keys = sorted(key if isinstance(key, str) else key[0] for key in report[f"{fault}_keys"])
        only_the_head = fault == "mismatched" and all(key.startswith(LABEL_LAYERS) for key in keys)
        if keys and not (only_the_head and wants_new_head):
            advice = "; for other labels, pass ignore_mismatched_sizes=True" if only_the_head else ""
            raise ErcError(
                f"{name}: the weights do not fit the config: {len(keys)} {fault}, such as {keys[0]}{advice}"
            )


def _rows(turn_counts: Tensor) -> list[range]:
    return [range(*bounds) for bounds in pairwise(accumulate(turn_counts.tolist(), initial=0))]


def _split(values: Tensor | None, lengths: Tensor | None, names: str) -> list[Tensor]:
    if values is None or lengths is None:
        raise ErcError(f"this model needs {names}: prepare its inputs with its own processor")
    return list(values.cpu().split(lengths.tolist()))


def _token_lists(ids: Tensor | None, lengths: Tensor | None) -> list[list[int]]:
    parts = _split(ids, lengths, "input_ids and text_lengths")
    return [part.tolist() for part in parts]


ErcModel.register_for_auto_class("AutoModel")
if __package__ == "erc.model":  # the installed classes, which need no `trust_remote_code`
    AutoConfig.register("erc", ErcConfig)
    AutoModel.register(ErcConfig, ErcModel)
    AutoProcessor.register(ErcConfig, ErcProcessor)
