"""What a voice sounds like, in pieces of about a word.

Small time-delay networks with statistics pooling give each piece a unit vector. Those of one speaker lie
close together. `voice_training.py` fits the weights.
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

_MEMBERS, _WIDTH, _SIZE = 2, 160, 64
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
    def __init__(self) -> None:
        super().__init__()
        shapes = [(4 * BINS, _WIDTH), (3 * _WIDTH, _WIDTH), (3 * _WIDTH, _WIDTH), (_WIDTH, 2 * _WIDTH)]
        self.layers = nn.ModuleList(nn.Linear(*shape) for shape in shapes)
        self.norms = nn.ModuleList(nn.BatchNorm1d(outputs) for _, outputs in shapes)
        self.pooled_norm, self.output = nn.BatchNorm1d(4 * _WIDTH), nn.Linear(4 * _WIDTH, _SIZE)

    def forward(self, mel: Tensor) -> Tensor:
        """From mel power of shape (batch, frames, bins), at any level, to unit vectors."""
        x = mel * (1 + (mel_hertz() / 500).square()) ** 0.8  # lifts the treble above the floor that follows
        x = (x / (x.mean((1, 2), keepdim=True) + 1e-20) + 1e-4).log() / 4 + 1
        x = self._layer(0, x.unfold(1, 4, 2).transpose(2, 3).flatten(2))
        for step in (1, 2):
            padded = functional.pad(x, (0, 0, step, step))
            x = x + self._layer(step, torch.cat([padded[:, : -2 * step], x, padded[:, 2 * step :]], 2))
        x = self._layer(3, x)
        mean = x.mean(1)
        deviation = ((x - mean[:, None]).square().mean(1) + 1e-4).sqrt()
        return functional.normalize(self.output(self.pooled_norm(torch.cat([mean, deviation], 1))))

    def _layer(self, index: int, x: Tensor) -> Tensor:
        y = self.layers[index](x)
        return self.norms[index](y.flatten(0, 1)).view_as(y).relu()


class VoiceEnsemble(nn.Module):
    """Its members' vectors side by side, through a projection that shrinks what emotion changes."""

    projection: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.members = nn.ModuleList(VoiceNetwork() for _ in range(_MEMBERS))
        self.register_buffer("projection", torch.eye(_MEMBERS * _SIZE))

    def forward(self, mel: Tensor) -> Tensor:
        return functional.normalize(torch.cat([member(mel) for member in self.members], 1) @ self.projection)


@torch.inference_mode()
def voiceprints(utterance: Utterance, ensemble: VoiceEnsemble | None = None) -> Voiceprints:
    mel, spans = power_spectrum(utterance.samples) @ mel_filters(), np.array(pieces(utterance))
    vectors = [(ensemble or _packaged())(mel[None, first // HOP : stop // HOP]) for first, stop in spans]
    times = utterance.segment.start + spans / SAMPLE_RATE
    return Voiceprints(utterance.segment, times, torch.cat(vectors).numpy())


def power_spectrum(samples: np.ndarray) -> Tensor:
    frames = functional.pad(torch.from_numpy(samples), (WINDOW // 2, WINDOW // 2)).unfold(0, WINDOW, HOP)
    spectrum = torch.fft.rfft(frames * torch.hann_window(WINDOW, device="cpu"))
    return spectrum.real.square() + spectrum.imag.square()


@cache
def mel_filters() -> Tensor:
    filters = mel_filter_bank(WINDOW // 2 + 1, BINS, 50.0, 7600.0, SAMPLE_RATE, "slaney", "slaney")
    return torch.from_numpy(filters).float()


@cache
def mel_hertz() -> Tensor:
    """The centre of each mel bin."""
    filters = mel_filters().numpy()
    return torch.from_numpy(np.fft.rfftfreq(WINDOW, 1 / SAMPLE_RATE) @ filters / filters.sum(0)).float()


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
def _packaged() -> VoiceEnsemble:
    with torch.device("meta"):  # which leaves the user's random numbers alone
        ensemble = VoiceEnsemble()
    ensemble.load_state_dict(load_file(WEIGHTS), assign=True)
    return ensemble.float().eval()
