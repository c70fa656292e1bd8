"""The starter's tone: a logistic regression from Whisper's layers to the votes of CREMA-D's listeners."""

import random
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
from erc.hub.pretrained import resolve_device
from erc.model.audio_erc import SAMPLE_RATE, read_clip
from erc.model.precision_erc import resolve_dtype
from erc.model.tone_erc import Tone
from erc.model.turns_erc import Dialogue
from erc.training.features import FeatureStore

ENCODER = {"audio_encoder": "openai/whisper-small", "audio_layers": 5, "audio_pooled_layers": 3}
PENALTY = 0.15  # times the squared weights, added to the mean loss
TELEPHONE_RATE = 8000
CALM = 0.7  # a clip is calm if this share of its votes is for neutral
FOLDS = 3


class Listener:
    """The frozen speech encoder, whose vectors are cached."""

    def __init__(self, corpus: Corpus) -> None:
        self.model, processor = erc.new_model(corpus, **ENCODER)
        self.model.to(resolve_device(None))
        self.store = FeatureStore("audio", self.model, processor, resolve_dtype("auto", self.model.device))

    def vectors(self, dialogues: Sequence[Dialogue]) -> Tensor:
        self.store.add(dialogues)
        return torch.cat([self.store.read(dialogue) for dialogue in dialogues])


def training_clips(corpus: Corpus, folder: Path) -> list[Dialogue]:
    """A random half of the training clips as they are, and the other half through a telephone line."""
    clips = random.Random(0).sample(corpus.split("train"), len(corpus.split("train")))
    return [*clips[::2], *by_telephone(clips[1::2], folder)]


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


def fit_tone(tone: Tone, labels: list[str], acted: Tensor, votes: Tensor, calls: list[Tensor]) -> Tensor:
    """Fit `tone`, and return its logits for each turn of the `calls` when that call was left out of the fit.

    Actors never say "uh" or cough. Without the calls, a third of such natural turns sound frightened or
    angry. The calls have no labels, so their turns get the mean votes of the calm acted clips. A label with
    no votes, as surprise is, gets a probability of about a millionth.
    """
    tone.eval().features.fit([acted])
    shares, voted = votes / votes.sum(1, keepdim=True), votes.any(0)
    calm = shares[shares[:, labels.index("neutral")] >= CALM].mean(0)

    def fit(natural: list[Tensor]) -> None:
        vectors = torch.cat([acted, *natural])
        targets = torch.cat([shares, calm.expand(len(vectors) - len(acted), -1)])
        weight, bias = logistic_regression(
            tone.features(vectors, torch.ones(len(vectors))), targets[:, voted], PENALTY
        )
        tone.head.weight.detach().zero_()[voted] = weight
        tone.head.bias.detach().fill_(-14)[voted] = bias

    held_out = []
    for fold in range(FOLDS):
        fit([call for number, call in enumerate(calls) if number % FOLDS != fold])
        held_out += [tone(call, torch.ones(len(call))).detach() for call in calls[fold::FOLDS]]
    fit(calls)
    return torch.cat(held_out)


def logistic_regression(rows: Tensor, shares: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    """The weights and biases of a softmax that is fitted to each row's `shares`."""
    weight = torch.zeros(shares.shape[1], rows.shape[1], device=rows.device, requires_grad=True)
    bias = torch.zeros(shares.shape[1], device=rows.device, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = nn.functional.cross_entropy(rows @ weight.T + bias, shares) + penalty * weight.square().sum()
        total.backward()
        return total.detach()

    optimizer.step(loss)
    return weight.detach(), bias.detach()
