"""What a voice sounds like, in pieces of about a word.

A small time-delay network, as in x-vectors (Snyder et al. 2018), gives each piece a unit vector. Those of one
speaker lie close together. `voice_training.py` fits its weights.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.ndimage import maximum_filter1d
from torch import Tensor, nn
from torch.nn import functional
from transformers.audio_utils import mel_filter_bank

from erc.model.audio_erc import SAMPLE_RATE
from erc.speech.detection import FRAME, Utterance
from erc.speech.segments import Segment

WEIGHTS = Path(__file__).with_name("voiceprints.safetensors")
WINDOW, HOP, BINS = 512, 160, 64

_SHORTEST, _LONGEST = 8, 32  # a piece's length in the detector's frames: 0.26 to 1 s
_LEAST_SPEECH, _LEAST_PAUSE = 4, 3  # frames
_QUIET = 10 ** (-28 / 20)  # of the loudest frame nearby


@dataclass(frozen=True)
class Voiceprints:
    """The pieces of one utterance."""

    segment: Segment
    spans: np.ndarray  # (pieces, 2): each one's start and end in the recording, in seconds
    vectors: np.ndarray


class VoiceNetwork(nn.Module):
    def __init__(self, width: int = 160, size: int = 64) -> None:
        super().__init__()
        shapes = [(4 * BINS, width), (3 * width, width), (3 * width, width), (width, 2 * width)]
        self.l = nn.ModuleList(nn.Linear(*shape) for shape in shapes)
        self.n = nn.ModuleList(nn.BatchNorm1d(outputs) for _, outputs in shapes)
        self.pn, self.o = nn.BatchNorm1d(4 * width), nn.Linear(4 * width, size)

    def forward(self, mel: Tensor) -> Tensor:
        """From mel power of shape (batch, frames, bins), at any level, to unit vectors."""
        x = (mel / (mel.mean((1, 2), keepdim=True) + 1e-20) + 1e-4).log() / 4 + 1
        x = self._layer(0, x.unfold(1, 4, 2).transpose(2, 3).flatten(2))
        for step in (1, 2):
            padded = functional.pad(x, (0, 0, step, step))
            x = x + self._layer(step, torch.cat([padded[:, : -2 * step], x, padded[:, 2 * step :]], 2))
        x = self._layer(3, x)
        mean = x.mean(1)
        deviation = ((x - mean[:, None]).square().mean(1) + 1e-4).sqrt()
        return functional.normalize(self.o(self.pn(torch.cat([mean, deviation], 1))))

    def _layer(self, index: int, x: Tensor) -> Tensor:
        y = self.l[index](x)
        return self.n[index](y.flatten(0, 1)).view_as(y).relu()


@torch.inference_mode()
def voiceprints(utterance: Utterance) -> Voiceprints:
    mel, spans = power_spectrum(utterance.samples) @ mel_filters(), np.array(pieces(utterance))
    vectors = [_network()(mel[None, first // HOP : stop // HOP]) for first, stop in spans]
    return Voiceprints(
        utterance.segment, utterance.segment.start + spans / SAMPLE_RATE, torch.cat(vectors).numpy()
    )


def power_spectrum(samples: np.ndarray) -> Tensor:
    frames = functional.pad(torch.from_numpy(samples), (WINDOW // 2, WINDOW // 2)).unfold(0, WINDOW, HOP)
    spectrum = torch.fft.rfft(frames * torch.hann_window(WINDOW, device="cpu"))
    return spectrum.real.square() + spectrum.imag.square()


@cache
def mel_filters() -> Tensor:
    filters = mel_filter_bank(WINDOW // 2 + 1, BINS, 50.0, 7600.0, SAMPLE_RATE, "slaney", "slaney")
    return torch.from_numpy(filters).float()


def pieces(utterance: Utterance) -> list[tuple[int, int]]:
    """The first and last sample of each piece. Cuts fall in pauses, or else where the speech is quietest."""
    samples, count = utterance.samples, len(utterance.voiced)
    levels = np.pad(samples, (0, count * FRAME - len(samples))).reshape(-1, FRAME).std(axis=1)
    is_speech = utterance.voiced & (levels > _QUIET * maximum_filter1d(levels, 2 * _SHORTEST + 1))
    runs: list[list[int]] = []
    for first, stop in (
        np.flatnonzero(np.diff(is_speech, prepend=False, append=False)).reshape(-1, 2).tolist()
    ):
        if runs and first - runs[-1][1] < _LEAST_PAUSE:
            runs[-1][1] = stop
        else:
            runs.append([first, stop])
    runs = [run for run in runs if run[1] - run[0] >= _LEAST_SPEECH] or [[0, count]]
    return [(a * FRAME, min(b * FRAME, len(samples))) for run in runs for a, b in _split(levels, *run)]


def _split(levels: np.ndarray, first: int, stop: int) -> Iterator[tuple[int, int]]:
    if stop - first <= _LONGEST:
        yield first, stop
        return
    around = levels[first + _SHORTEST - 1 : stop - _SHORTEST + 1]
    cut = first + _SHORTEST + int((around[:-1] + around[1:]).argmin())
    yield from _split(levels, first, cut)
    yield from _split(levels, cut, stop)


@cache
def _network() -> VoiceNetwork:
    with torch.inference_mode(False), torch.device("meta"):  # which leaves the user's random numbers alone
        network = VoiceNetwork()
    network.load_state_dict(load_file(WEIGHTS), assign=True)
    return network.float().eval()
