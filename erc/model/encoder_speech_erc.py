"""wav2vec 2.0, HuBERT, WavLM or Whisper's encoder, giving one pooled vector for each clip."""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, PreTrainedModel

from .attention_erc import ATTENTION, Layout
from .audio_erc import SAMPLE_RATE
from .configuration_erc import ErcConfig
from .errors_erc import ErcError
from .packing_erc import in_packs, owners_of, positions_in, to_device, weighted_mean
from .waveforms_erc import SAMPLES_PER_FRAME, convolve, convolve_apart, log_mel, without_silence
from .windows_erc import packs

SPEECH_MODELS = ("wav2vec2", "hubert", "wavlm", "whisper")
PIECE = 20 * SAMPLE_RATE  # a longer clip is encoded in equal pieces, all of which count
SHORTEST = 400  # one frame; a shorter clip is padded with silence
_LOADING = Lock()


class SpeechEncoder(nn.Module):
    """The layers get a `Layout` in place of their mask, so any other attention fails with an error."""

    anchor: Tensor

    def __init__(
        self, config: ErcConfig, backbone: PreTrainedModel | Callable[[], Any] | None = None
    ) -> None:
        super().__init__()
        self.kind: str = config.audio_config.model_type
        if self.kind not in SPEECH_MODELS:
            raise ErcError(
                f"a {self.kind} model cannot be the audio encoder: choose from {', '.join(SPEECH_MODELS)}"
            )
        self.register_buffer("anchor", torch.empty(0), persistent=False)  # follows the model's device
        is_deferred = backbone is not None and not isinstance(backbone, nn.Module)
        self.fetch: Any = backbone if is_deferred else None
        if is_deferred:
            self.register_state_dict_pre_hook(_load_before_saving)
        else:
            self._attach(backbone or AutoModel.from_config(config.audio_config))
        self.normalize, self.trim = config.audio_normalize, config.audio_trim
        self.outputs = config.audio_config.num_hidden_layers + 1  # the Transformer's input counts as one
        self.pooled = self.outputs if config.audio_mix else min(config.audio_pooled_layers, self.outputs)
        width = config.audio_config.hidden_size
        self.shape = (self.pooled, 2 * width) if config.audio_mix else (1, max(1, 2 * self.pooled) * width)

    def load(self) -> None:
        """Fetch the backbone now, if that was put off until it is needed."""
        with _LOADING, torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            if self.fetch is not None:
                self._attach(self.fetch().to(self.anchor.device).train(self.training))
                self.fetch = None

    def _attach(self, backbone: Any) -> None:
        self.backbone = backbone.encoder if self.kind == "whisper" else backbone
        if self.kind != "wavlm":
            self.backbone.set_attn_implementation(ATTENTION)

    @property
    def stack(self) -> Any:
        """The Transformer, above the convolutions."""
        return self.backbone if self.kind == "whisper" else self.backbone.encoder

    @property
    def norm_is_last(self) -> bool:
        return self.kind == "whisper" or self.backbone.config.do_stable_layer_norm

    def forward(self, clips: list[Tensor]) -> Tensor:
        """[turns, *self.shape] for 16 kHz `clips` on the host. An empty clip gives zeros."""
        owners, pieces = [], []
        for turn, clip in enumerate(map(without_silence, clips) if self.trim else clips):
            for piece in clip.tensor_split(math.ceil(len(clip) / PIECE)) if len(clip) else ():
                owners.append(turn)
                pieces.append(piece)
        device = self.anchor.device
        if not pieces:
            return torch.zeros(len(clips), *self.shape, device=device)
        self.load()
        pooled = in_packs(self._encode, pieces, lambda piece: len(piece) // SAMPLES_PER_FRAME + 1, device)
        return weighted_mean(pooled, [len(piece) for piece in pieces], owners, len(clips))

    def _encode(self, pieces: list[Tensor]) -> Tensor:
        pieces = [functional.pad(piece.float(), (0, max(0, SHORTEST - len(piece)))) for piece in pieces]
        if self.normalize:
            pieces = [functional.layer_norm(piece, piece.shape, eps=1e-7) for piece in pieces]
        frames, lengths = (self._whisper_frames if self.kind == "whisper" else self._wav2vec2_frames)(pieces)
        owners = owners_of(lengths)

        def mean(rows: Tensor) -> Tensor:
            return weighted_mean(rows, np.ones(len(owners)), owners, len(pieces))

        pooled = []
        for states in islice(self._layers(frames, lengths), self.outputs - max(1, self.pooled), None):
            if not self.pooled:
                return mean(self.stack.layer_norm(states) if self.norm_is_last else states)[:, None]
            centre = mean(states)
            variance = mean((states - centre[to_device(owners, states.device)]).square())
            pooled += [centre, (variance + 1e-6).sqrt()]
        return torch.cat(pooled, 1).view(-1, *self.shape)

    def _whisper_frames(self, pieces: list[Tensor]) -> tuple[Tensor, list[int]]:
        model = self.backbone
        frames, lengths = log_mel(pieces, model.num_mel_bins, model.device)
        for layer in (model.conv1, model.conv2):
            frames, lengths = convolve_apart(layer, functional.gelu, frames, lengths)
        return frames + model.embed_positions.weight[to_device(positions_in(lengths), model.device)], lengths

    def _wav2vec2_frames(self, pieces: list[Tensor]) -> tuple[Tensor, list[int]]:
        model, stack = self.backbone, self.stack
        frames, lengths = convolve(model.feature_extractor, pieces, model.device)
        projected = model.feature_projection(frames[None])
        frames = inputs = (projected[0] if isinstance(projected, tuple) else projected)[0]
        positions = stack.pos_conv_embed
        if (norm := getattr(positions, "batch_norm", None)) is not None:  # never from the batch's statistics
            inputs = functional.batch_norm(
                frames, norm.running_mean, norm.running_var, norm.weight, norm.bias
            )
        with parametrize.cached():  # the convolution's weight norm
            frames = frames + convolve_apart(positions.conv, positions.activation, inputs, lengths)[0]
        return stack.dropout(frames if self.norm_is_last else stack.layer_norm(frames)), lengths

    def _layers(self, states: Tensor, lengths: list[int]) -> Iterator[Tensor]:
        """All clips' frames as one pack: first as they enter the Transformer, then after each layer."""
        yield states
        if self.kind == "wavlm":
            yield from self._wavlm_layers(states, lengths)
            return
        layout = Layout.full(lengths, lengths)
        for layer in self.stack.layers:
            states = layer(states[None], attention_mask=layout)[0]
            yield states

    def _wavlm_layers(self, states: Tensor, lengths: list[int]) -> Iterator[Tensor]:
        """WavLM's attention has position biases of its own, so it takes padded batches: on a CPU, of one."""
        sizes = list(packs(lengths, 0 if states.device.type == "cpu" else 2048, lambda length: length))
        masks = [to_device(np.arange(max(n)) < np.array(n)[:, None], states.device) for n in sizes]
        clips = iter(states.split(lengths))
        batches = [(pad_sequence(list(islice(clips, len(n))), batch_first=True), None) for n in sizes]
        for layer in self.stack.layers:
            batches = [
                layer(batch, attention_mask=mask if len(batch) > 1 else None, position_bias=bias)
                for (batch, bias), mask in zip(batches, masks, strict=True)
            ]
            padded = [clip for batch, _ in batches for clip in batch]
            yield torch.cat([clip[:length] for clip, length in zip(padded, lengths, strict=True)])


def _load_before_saving(encoder: SpeechEncoder, *_: Any) -> None:
    encoder.load()
