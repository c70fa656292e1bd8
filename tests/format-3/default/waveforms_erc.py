"""From 16 kHz samples to the frames that a speech Transformer reads.

The clips of a pack are joined with gaps between them, so that one call serves them all and each clip still
gets exactly what it would get alone. Samples arrive on the host.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.audio_utils import mel_filter_bank

from .audio_erc import SAMPLE_RATE
from .kernels_erc import convolution
from .packing_erc import owners_of, positions_in, to_device

SAMPLES_PER_FRAME = 320
SILENCE = 10 ** (-35 / 10)  # of the power of a clip's loudest frame
MARGIN = 5  # frames of silence that stay at each end
CHUNK = 32  # frames convolved at once on a CPU, so that the first layers' outputs stay in its cache
MEL_WINDOW, MEL_HOP = 400, 160


def without_silence(clip: Tensor) -> Tensor:
    """The clip from just before its first sound to just after its last. Pauses within it stay."""
    if len(clip) < SAMPLES_PER_FRAME:
        return clip
    frames = clip.float().unfold(0, SAMPLES_PER_FRAME, SAMPLES_PER_FRAME)
    power = (frames - frames.mean(1, keepdim=True)).square().sum(1)
    first, last = (power >= power.max() * SILENCE).nonzero()[[0, -1], 0].tolist()
    return clip[max(0, first - MARGIN) * SAMPLES_PER_FRAME : (last + 1 + MARGIN) * SAMPLES_PER_FRAME]


def convolve_apart(
    layer: nn.Conv1d, activation: Callable[[Tensor], Tensor], frames: Tensor, lengths: Sequence[int]
) -> tuple[Tensor, list[int]]:
    """Apply a layer that pads with zeros to each clip's `frames`. Returns the results and their lengths."""
    stride, gap = layer.stride[0], int(layer.padding[0])
    slots = [length + gap + -(length + gap) % stride for length in lengths]
    slots[-1] += -sum(slots) % 16  # leaves a CPU fewer lengths to compile for
    spaced = _joined(frames.split(list(lengths)), slots)
    kept = [math.ceil(length / stride) for length in lengths]
    return _leading(convolution(layer, spaced, activation), np.array(slots) // stride, kept), kept


def log_mel(clips: list[Tensor], bins: int, device: torch.device) -> tuple[Tensor, list[int]]:
    """Whisper's input as [frames, bins], for each clip's own length, and the clips' numbers of frames."""
    lengths = [len(clip) // MEL_HOP for clip in clips]
    slots = np.array(lengths) + math.ceil(MEL_WINDOW / MEL_HOP) + 1
    mirrored = [functional.pad(clip[None], (MEL_WINDOW // 2,) * 2, "reflect")[0] for clip in clips]
    samples = to_device(_joined(mirrored, slots * MEL_HOP), device)
    with torch.autocast(device.type, enabled=False):
        windows = _leading(samples.unfold(0, MEL_WINDOW, MEL_HOP), slots, lengths)
        spectrum = torch.fft.rfft(windows * torch.hann_window(MEL_WINDOW, device=device))
        power = spectrum.real.square() + spectrum.imag.square()
        decibels = (power @ to_device(_mel_filters(bins), device)).clamp(min=1e-10).log10()
    owners = to_device(owners_of(lengths), device)
    loudest = decibels.new_full((len(clips),), -10).scatter_reduce(0, owners, decibels.amax(1), "amax")
    return (decibels.maximum(loudest[owners, None] - 8) + 4) / 4, lengths


@cache
def _mel_filters(bins: int) -> np.ndarray:
    filters = mel_filter_bank(201, bins, 0.0, 8000.0, SAMPLE_RATE, norm="slaney", mel_scale="slaney")
    return filters.astype(np.float32)


def convolve(extractor: Any, clips: list[Tensor], device: torch.device) -> tuple[Tensor, list[int]]:
    """wav2vec 2.0's convolutions, giving [frames, channels] and the clips' numbers of frames."""
    hop, span = 1, 1
    for layer in extractor.conv_layers:
        hop, span = hop * layer.conv.stride[0], span + hop * (layer.conv.kernel_size[0] - 1)
    lengths = [(len(clip) - span) // hop + 1 for clip in clips]
    if device.type == "cpu":
        return torch.cat([_in_chunks(extractor, clip, hop, span) for clip in clips]), lengths
    first, *later = extractor.conv_layers
    on_device = to_device(torch.cat(clips), device).split([len(clip) for clip in clips])
    slots = np.array([len(clip) // hop + 1 for clip in clips])
    starts = [first(clip[None, None])[0].T for clip in on_device]  # its group norm is over one clip
    frames = _joined(starts, slots * hop // first.conv.stride[0]).T[None]
    for layer in later:
        frames = layer(frames)
    return _leading(frames[0].T, slots, lengths), lengths


def _in_chunks(extractor: Any, samples: Tensor, hop: int, span: int) -> Tensor:
    first = extractor.conv_layers[0]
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


def _with_group_norm(weight: Tensor, norm: nn.GroupNorm, windows: Tensor) -> tuple[Tensor, Tensor]:
    """One linear layer for `weight` and a norm of each channel over time, from the windows' covariance."""
    exact, windows = weight.double(), windows.double()
    variance = (exact @ windows.T.cov(correction=0) * exact).sum(1)
    folded = exact * (norm.weight * (variance + norm.eps).rsqrt())[:, None]
    return folded.to(weight.dtype), (norm.bias - folded @ windows.mean(0)).to(weight.dtype)


def _joined(parts: Sequence[Tensor], slots: Any) -> Tensor:
    """The `parts` one after another, each filled up with zeros to the length of its slot."""
    zeros = parts[0].new_zeros(()).expand(max(slots), *parts[0].shape[1:])
    pairs = zip(parts, slots, strict=True)
    return torch.cat([piece for part, slot in pairs for piece in (part, zeros[len(part) : slot])])


def _leading(rows: Tensor, slots: np.ndarray, lengths: Sequence[int]) -> Tensor:
    """The first rows of each slot, as many as `lengths` says."""
    starts = np.cumsum(slots) - slots
    return rows.index_select(0, to_device(starts.repeat(lengths) + positions_in(lengths), rows.device))
