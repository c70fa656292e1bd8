"""wav2vec 2.0, HuBERT, WavLM or Whisper's encoder, giving pooled layers for each clip."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize
from transformers import AutoModel, PreTrainedModel

from .audio_erc import SAMPLE_RATE
from .configuration_erc import ErcConfig
from .errors_erc import ErcError
from .packing_erc import ATTENTION, Layout, in_packs, weighted_mean
from .waveforms_erc import SAMPLES_PER_FRAME, convolve, convolve_padded, log_mel, without_silence

SPEECH_MODELS = ("wav2vec2", "hubert", "wavlm", "whisper")
PIECE = 20 * SAMPLE_RATE  # a longer clip is encoded in equal pieces, all of which count
SHORTEST = 400  # one frame; a shorter clip is padded with silence


class SpeechEncoder(nn.Module):
    """Each clip passes the convolutions alone, since group norm would let padding change it."""

    def __init__(self, config: ErcConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__()
        self.kind: str = config.audio_config.model_type
        if self.kind not in SPEECH_MODELS:
            raise ErcError(
                f"a {self.kind} model cannot be the audio encoder: choose from {', '.join(SPEECH_MODELS)}"
            )
        backbone = backbone or AutoModel.from_config(config.audio_config)
        self.backbone = backbone.encoder if self.kind == "whisper" else backbone
        if self.kind != "wavlm":
            self.backbone.config._attn_implementation = ATTENTION
        self.normalize, self.trim, self.mix = config.audio_normalize, config.audio_trim, config.audio_mix
        width = config.audio_config.hidden_size
        self.shape = (len(self.stack.layers) + 1, 2 * width) if self.mix else (1, width)

    @property
    def stack(self) -> Any:
        """The Transformer, above the convolutions."""
        return self.backbone if self.kind == "whisper" else self.backbone.encoder

    @property
    def norm_is_last(self) -> bool:
        return self.kind == "whisper" or self.backbone.config.do_stable_layer_norm

    def forward(self, clips: list[Tensor]) -> Tensor:
        """[turns, layers, width] for 16 kHz `clips`; an empty one gives zeros."""
        owners, pieces = [], []
        for turn, clip in enumerate(map(without_silence, clips) if self.trim else clips):
            for piece in clip.tensor_split(math.ceil(len(clip) / PIECE)) if len(clip) else ():
                owners.append(turn)
                pieces.append(piece)
        device = self.backbone.device
        if not pieces:
            return torch.zeros(len(clips), *self.shape, device=device)
        pooled = in_packs(self._encode, pieces, lambda piece: len(piece) // SAMPLES_PER_FRAME + 1, device)
        return weighted_mean(pooled, [len(piece) for piece in pieces], owners, len(clips))

    def _encode(self, pieces: list[Tensor]) -> Tensor:
        with parametrize.cached():  # the weight norm of the position convolution
            frames = [self._frames(piece) for piece in pieces]
        lengths = [len(part) for part in frames]
        if self.mix:
            return torch.stack([_statistics(states, lengths) for states in self._layers(frames)], 1)
        for states in self._layers(frames):  # noqa: B007 - only the last is wanted
            pass
        states = self.stack.layer_norm(states) if self.norm_is_last else states
        return torch.stack([part.float().mean(0, keepdim=True) for part in states.split(lengths)])

    def _frames(self, piece: Tensor) -> Tensor:
        piece = functional.pad(piece.float(), (0, max(0, SHORTEST - len(piece))))
        if self.normalize:
            piece = functional.layer_norm(piece, piece.shape, eps=1e-7)
        model, stack = self.backbone, self.stack
        if self.kind == "whisper":
            frames = log_mel(piece, model.num_mel_bins).to(model.dtype).T
            for layer in (model.conv1, model.conv2):
                frames = convolve_padded(layer, functional.gelu, frames)
            return frames + model.embed_positions.weight[: len(frames)]
        projected = model.feature_projection(convolve(model.feature_extractor, piece.to(model.dtype))[None])
        frames = inputs = (projected[0] if isinstance(projected, tuple) else projected)[0]
        positions = stack.pos_conv_embed
        if getattr(positions, "batch_norm", None) is not None:  # some HuBERTs
            inputs = positions.batch_norm(frames)
        frames = frames + convolve_padded(positions.conv, positions.activation, inputs)
        return stack.dropout(frames if self.norm_is_last else stack.layer_norm(frames))

    def _layers(self, frames: list[Tensor]) -> Iterator[Tensor]:
        """All clips' frames, end to end: first as they enter the Transformer, then after each layer."""
        states = torch.cat(frames)
        yield states
        if self.kind == "wavlm":  # its attention has position biases of its own, so it takes clip by clip
            clips = [(part[None], None) for part in frames]
            for layer in self.stack.layers:
                clips = [layer(part, position_bias=bias) for part, bias in clips]
                yield torch.cat([part[0] for part, _ in clips])
            return
        lengths = [len(part) for part in frames]
        layout = Layout.full(lengths, lengths, states.device)
        for layer in self.stack.layers:
            states = layer(states[None], attention_mask=layout)[0]
            yield states


def _statistics(states: Tensor, lengths: list[int]) -> Tensor:
    rows = []
    for part in states.float().split(lengths):
        mean = part.mean(0)
        rows.append(torch.cat([mean, ((part - mean).square().mean(0) + 1e-6).sqrt()]))
    return torch.stack(rows)
