"""The starter's tone: a logistic regression from Whisper's layers to the votes of CREMA-D's listeners."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from scipy.signal import butter, sosfilt
from torch import Tensor, nn

import erc
from erc.datasets_scripts import Corpus
from erc.datasets_scripts.schema import all_turns
from erc.model.audio_erc import SAMPLE_RATE, read_clip
from erc.model.fusion_erc import Features
from erc.model.precision_erc import resolve_dtype
from erc.model.turns_erc import Dialogue
from erc.training.features import FeatureStore

PENALTY = 0.1  # times the squared weights, added to the mean loss
TELEPHONE_RATE = 8000


class Listener:
    """The default recipe's frozen speech encoder, whose vectors are cached."""

    def __init__(self, corpus: Corpus) -> None:
        self.model, processor = erc.new_model(corpus)
        self.store = FeatureStore("audio", self.model, processor, resolve_dtype("auto", self.model.device))

    def vectors(self, dialogues: Sequence[Dialogue]) -> Tensor:
        self.store.add(dialogues)
        return torch.cat([self.store.read(dialogue) for dialogue in dialogues])


def by_telephone(dialogues: Sequence[Dialogue], folder: Path) -> list[Dialogue]:
    """Single clips as 8 kHz μ-law files, each with its own band, level and line noise."""
    folder.mkdir(parents=True, exist_ok=True)
    copies = []
    for number, one in enumerate(dialogues):
        (turn,), path = one["turns"], folder / f"{one['dialogue_id']}.wav"
        if not path.exists():
            chance = np.random.default_rng(number)
            clip = soxr.resample(read_clip(turn), SAMPLE_RATE, TELEPHONE_RATE)
            if chance.random() < 0.7:
                band = [chance.uniform(80, 350), chance.uniform(3200, 3900)]
                clip = sosfilt(butter(3, band, "bandpass", fs=TELEPHONE_RATE, output="sos"), clip)
            clip = clip + chance.normal(size=len(clip)) * clip.std() * 10 ** (-chance.uniform(22, 55) / 20)
            clip *= 10 ** (-chance.uniform(1, 24) / 20) / max(np.abs(clip).max(), 1e-6)
            soundfile.write(path.with_suffix(".part"), clip, TELEPHONE_RATE, "ULAW", format="WAV")
            path.with_suffix(".part").rename(path)
        copies.append(one | {"source": str(folder), "turns": [turn | {"audio": str(path)}]})
    return copies


def votes_of(dialogues: Sequence[Dialogue], labels: Sequence[str]) -> Tensor:
    return torch.tensor([[turn["labels"].count(name) for name in labels] for turn in all_turns(dialogues)])


def fit_tone(
    features: Features, head: nn.Linear, vectors: Tensor, votes: Tensor, penalty: float = PENALTY
) -> None:
    """Fit both layers. A label without any votes, as surprise is, gets a probability of about a millionth."""
    features.fit([vectors])
    voted = votes.any(0)
    rows = features(vectors, torch.ones(len(vectors)))
    weight, bias = logistic_regression(rows, (votes / votes.sum(1, keepdim=True))[:, voted], penalty)
    with torch.no_grad():
        head.weight.zero_()[voted] = weight
        head.bias.fill_(-14)[voted] = bias


def logistic_regression(rows: Tensor, shares: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    """The weights and biases of a softmax that is fitted to each row's `shares`."""
    weight = torch.zeros(shares.shape[1], rows.shape[1], requires_grad=True)
    bias = torch.zeros(shares.shape[1], requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = nn.functional.cross_entropy(rows @ weight.T + bias, shares) + penalty * weight.square().sum()
        total.backward()
        return total.detach()

    optimizer.step(loss)
    return weight.detach(), bias.detach()
