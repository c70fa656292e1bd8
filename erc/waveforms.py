"""From 16 kHz samples to the frames that a speech Transformer reads."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.audio_utils import mel_filter_bank

from .audio import SAMPLE_RATE

SAMPLES_PER_FRAME = 320
SILENCE = 10 ** (-35 / 10)  # of the power of a clip's loudest frame
MARGIN = 5  # frames of silence that stay at each end
CHUNK = 48  # frames convolved at once, so that the first layers' outputs stay in the processor's cache


def without_silence(clip: Tensor) -> Tensor:
    """The clip from just before its first sound to just after its last. Pauses within it stay."""
    if len(clip) < SAMPLES_PER_FRAME:
        return clip
    frames = clip.float().unfold(0, SAMPLES_PER_FRAME, SAMPLES_PER_FRAME)
    power = (frames - frames.mean(1, keepdim=True)).square().sum(1)
    first, last = (power >= power.max() * SILENCE).nonzero()[[0, -1], 0].tolist()
    return clip[max(0, first - MARGIN) * SAMPLES_PER_FRAME : (last + 1 + MARGIN) * SAMPLES_PER_FRAME]


def convolve(extractor: Any, samples: Tensor) -> Tensor:
    """wav2vec 2.0's convolutions, giving [frames, channels]. On a CPU they run as matrix products."""
    if samples.device.type != "cpu":
        return extractor(samples[None])[0].T
    weights, hop, span = [], 1, 1
    for layer in extractor.conv_layers:
        conv, norm = layer.conv, getattr(layer, "layer_norm", None)
        weight, bias = conv.weight.transpose(1, 2).flatten(1), conv.bias
        if isinstance(norm, nn.GroupNorm):  # only ever on the first layer
            weight, bias = _with_group_norm(weight, norm, samples.unfold(0, *conv.kernel_size, *conv.stride))
        weights.append((weight, bias))
        hop, span = hop * conv.stride[0], span + hop * (conv.kernel_size[0] - 1)

    chunks = []
    count = (len(samples) - span) // hop + 1
    for numbers in torch.arange(count).tensor_split(max(1, round(count / CHUNK))):
        frames = samples[numbers[0] * hop : numbers[-1] * hop + span, None]
        for layer, (weight, bias) in zip(extractor.conv_layers, weights, strict=True):
            windows = frames.flatten().unfold(0, weight.shape[1], layer.conv.stride[0] * frames.shape[1])
            frames = functional.linear(windows, weight, bias)
            if isinstance(getattr(layer, "layer_norm", None), nn.LayerNorm):
                frames = layer.layer_norm(frames)
            frames = layer.activation(frames)
        chunks.append(frames)
    return torch.cat(chunks)


def _with_group_norm(weight: Tensor, norm: nn.GroupNorm, windows: Tensor) -> tuple[Tensor, Tensor]:
    """One linear layer for `weight` and a norm of each channel over time, from the windows' covariance."""
    exact, windows = weight.double(), windows.double()
    variance = (exact @ windows.T.cov(correction=0) * exact).sum(1)
    folded = exact * (norm.weight * (variance + norm.eps).rsqrt())[:, None]
    return folded.to(weight.dtype), (norm.bias - folded @ windows.mean(0)).to(weight.dtype)


def log_mel(samples: Tensor, bins: int) -> Tensor:
    """Whisper's input, [bins, frames], for the clip's own length."""
    with torch.autocast(samples.device.type, enabled=False):
        window = torch.hann_window(400, device=samples.device)
        spectrum = torch.stft(samples, 400, 160, window=window, return_complex=True)[:, :-1]
        filters = samples.new_tensor(_mel_filters(bins))
        decibels = (filters.T @ (spectrum.real.square() + spectrum.imag.square())).clamp(min=1e-10).log10()
    return (decibels.clamp(min=decibels.max() - 8) + 4) / 4


@cache
def _mel_filters(bins: int) -> object:
    return mel_filter_bank(201, bins, 0.0, 8000.0, SAMPLE_RATE, norm="slaney", mel_scale="slaney")
