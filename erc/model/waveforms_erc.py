"""From 16 kHz samples to the frames that a speech Transformer reads."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.audio_utils import mel_filter_bank

from .audio_erc import SAMPLE_RATE
from .kernels_erc import convolution

SAMPLES_PER_FRAME = 320
SILENCE = 10 ** (-35 / 10)  # of the power of a clip's loudest frame
MARGIN = 5  # frames of silence that stay at each end
CHUNK = 32  # frames convolved at once, so that the first layers' outputs stay in the processor's cache


def without_silence(clip: Tensor) -> Tensor:
    """The clip from just before its first sound to just after its last. Pauses within it stay."""
    if len(clip) < SAMPLES_PER_FRAME:
        return clip
    frames = clip.float().unfold(0, SAMPLES_PER_FRAME, SAMPLES_PER_FRAME)
    power = (frames - frames.mean(1, keepdim=True)).square().sum(1)
    first, last = (power >= power.max() * SILENCE).nonzero()[[0, -1], 0].tolist()
    return clip[max(0, first - MARGIN) * SAMPLES_PER_FRAME : (last + 1 + MARGIN) * SAMPLES_PER_FRAME]


def convolve(extractor: Any, samples: Tensor) -> Tensor:
    """wav2vec 2.0's convolutions, giving [frames, channels]. On a CPU they run in chunks of a few sizes."""
    if samples.device.type != "cpu":
        return extractor(samples[None])[0].T
    first, hop, span = extractor.conv_layers[0], 1, 1
    for layer in extractor.conv_layers:
        hop, span = hop * layer.conv.stride[0], span + hop * (layer.conv.kernel_size[0] - 1)
    window = *first.conv.kernel_size, *first.conv.stride
    weight, bias = first.conv.weight[:, 0], first.conv.bias
    if isinstance(norm := getattr(first, "layer_norm", None), nn.GroupNorm):
        weight, bias = _with_group_norm(weight, norm, samples.unfold(0, *window))

    later = [(layer.conv, _finish(layer)) for layer in extractor.conv_layers[1:]]
    chunks, count = [], (len(samples) - span) // hop + 1
    samples = functional.pad(samples, (0, -count % (CHUNK // 4) * hop))
    for start in range(0, count, CHUNK):
        frames = samples[start * hop : (start + CHUNK - 1) * hop + span].unfold(0, *window).contiguous()
        frames = _finish(first)(functional.linear(frames, weight, bias))
        for layer, finish in later:
            frames = convolution(layer, frames, finish)
        chunks.append(frames)
    return torch.cat(chunks)[:count]


def _finish(layer: Any) -> Callable[[Tensor], Tensor]:
    """What follows the layer's convolution, given that a group norm is folded into that."""
    if isinstance(getattr(layer, "layer_norm", None), nn.LayerNorm):
        return lambda frames: layer.activation(layer.layer_norm(frames))
    return layer.activation


def convolve_padded(layer: nn.Conv1d, activation: Callable[[Tensor], Tensor], frames: Tensor) -> Tensor:
    """A layer that pads with zeros. More of those change nothing, and leave few lengths to compile for."""
    step = max(16, 1 << len(frames).bit_length() >> 3)
    padded = functional.pad(frames, (0, 0, 0, -len(frames) % step))
    return convolution(layer, padded, activation)[: math.ceil(len(frames) / layer.stride[0])]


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
        filters = _mel_filters(bins).to(samples.device)
        decibels = (filters.T @ (spectrum.real.square() + spectrum.imag.square())).clamp(min=1e-10).log10()
    return (decibels.clamp(min=decibels.max() - 8) + 4) / 4


@cache
def _mel_filters(bins: int) -> Tensor:
    filters = mel_filter_bank(201, bins, 0.0, 8000.0, SAMPLE_RATE, norm="slaney", mel_scale="slaney")
    return torch.tensor(filters, dtype=torch.float32, device="cpu")
