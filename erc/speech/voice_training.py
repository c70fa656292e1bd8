"""Rebuilds the weights of the voice network.

    python -m erc.speech.voice_training --cremad CREMA-D/AudioWAV --emodb EmoDB/wav

The network learns to pick each of CREMA-D's actors out of a group, whatever their words and emotion. EmoDB's
actors, whom it has then never heard, show in which directions emotion still moves a vector, and those shrink.
"""

import argparse
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from tqdm.auto import trange

from erc.files import atomic
from erc.model.audio_decoding_erc import SOUND_SUFFIXES
from erc.model.audio_erc import read_clip
from erc.speech.detection import FRAME, Utterance, VoiceDetector
from erc.speech.voiceprints import (
    BINS,
    HOP,
    WEIGHTS,
    WINDOW,
    VoiceEnsemble,
    VoiceNetwork,
    mel_filters,
    mel_hertz,
    power_spectrum,
    voiceprints,
)

STEPS, SPEAKERS, CLIPS = 600, 32, 4  # of each member; and in a step, the speakers and the clips of each
_FRAMES = (40, 88)  # of an excerpt
_SHRINKAGE = 0.5  # of the largest variance, added to every direction's


def spoken(folder: Path, digits: int) -> Iterator[tuple[str, Utterance]]:
    """Each clip's actor, whose number starts its name, and its longest utterance."""
    for path in sorted(path for path in folder.iterdir() if path.suffix.lower() in SOUND_SUFFIXES):
        detector = VoiceDetector(1)
        if found := detector.feed(read_clip({"audio": path})[:, None]) + detector.close():
            yield path.name[:digits], max(found, key=lambda one: one.voiced.sum())


def spectra_by_actor(clips: Iterable[tuple[str, Utterance]]) -> list[list[Tensor]]:
    """The magnitudes of each clip's frames of speech."""
    actors = defaultdict(list)
    for actor, utterance in clips:
        power = power_spectrum(utterance.samples)[:-1]
        is_speech = torch.from_numpy(np.convolve(utterance.voiced, np.ones(3), "same") > 0)
        power = power[is_speech[torch.arange(len(power)) * HOP // FRAME]]
        if len(power) >= _FRAMES[0]:
            actors[actor].append((power / power.mean()).sqrt().half())
    return list(actors.values())


def excerpts(actors: list[list[Tensor]]) -> Tensor:
    """Power spectra at random tempos, of shape (speakers, clips, frames, frequencies)."""
    frames, rows = torch.arange(int(torch.randint(*_FRAMES, ()))), []
    for actor in torch.randperm(len(actors))[:SPEAKERS].tolist():
        for number in torch.randperm(len(actors[actor]))[:CLIPS].tolist():
            clip, steps = actors[actor][number], frames * _uniform(-0.2, 0.2, 1).exp()
            rows.append(
                clip[(steps + torch.rand(1) * (len(clip) - steps[-1]).clamp(min=0)).long() % len(clip)]
            )
    return torch.stack(rows).float().square_().unflatten(0, (-1, CLIPS))


def as_new_speakers(power: Tensor) -> Tensor:
    """Mel power, after a smooth random warp of each speaker's frequencies has made them someone else."""
    filters, bins = mel_filters(), torch.arange(WINDOW // 2 + 1)
    shapes = _waves(4, (bins / bins[-1]).sqrt(), decay=1)
    warps = _uniform(-0.15, 0.15, len(power), 1) + 0.04 * torch.randn(len(power), 4) @ shapes
    places = (bins * warps.exp()).clamp(max=len(bins) - 1.001)
    warped = torch.lerp(filters[places.long()], filters[places.long() + 1], places.frac()[..., None])
    return (power.flatten(1, 2) @ warped).unflatten(1, (CLIPS, -1))


def as_recorded(mel: Tensor) -> Tensor:
    """Through random microphones, noise and telephone lines. Speakers mostly share theirs, as in one room."""
    speakers, scale = len(mel), torch.linspace(0, 1, BINS)
    lines, shapes = speakers if torch.rand(()) < 0.3 else 1, _waves(8, scale, decay=0.7)

    def curves(*count: int) -> Tensor:
        return torch.randn(*count, 1, 8) @ shapes

    mel = mel * (0.9 * curves(1, 1) + 0.4 * curves(lines, 1) + 0.25 * curves(speakers, CLIPS)).exp()
    noise = (curves(1, 1) + 0.4 * curves(speakers, CLIPS) - scale * _uniform(0, 4, 1)).exp()
    levels = 10 ** -(_uniform(1.5, 5, 1) + _uniform(-0.7, 0.7, speakers, CLIPS, 1, 1))
    noise = noise / noise.mean(-1, keepdim=True) * levels * _uniform(0, 2, *mel.shape[2:])
    mel = mel / mel.mean((2, 3), keepdim=True) + noise
    if torch.rand(()) < 0.4:
        low, high = _uniform(60, 350, lines, 1, 1, 1), _uniform(3300, 3900, 1)
        mel = mel / (1 + (low / mel_hertz()) ** 6) / (1 + (mel_hertz() / high) ** 60)
    return mel


def fit_member(actors: list[list[Tensor]], seed: int) -> VoiceNetwork:
    """With the angular prototypical loss."""
    torch.manual_seed(seed)
    network, sharpness = VoiceNetwork(), nn.Parameter(torch.tensor(2.3))
    groups: list[dict] = [{"params": network.parameters()}, {"params": [sharpness], "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, STEPS, pct_start=0.1)
    for _ in trange(STEPS, desc=f"Member {seed + 1}", disable=None):
        mel = as_recorded(as_new_speakers(excerpts(actors)))
        vectors = network(mel.flatten(0, 1)).unflatten(0, (-1, CLIPS))
        others = functional.normalize(vectors.sum(1, keepdim=True) - vectors, dim=-1)
        logits = torch.einsum("scd,tcd->cst", vectors, others) * sharpness.exp()
        optimizer.zero_grad()
        functional.cross_entropy(logits.flatten(0, 1), torch.arange(len(mel)).repeat(CLIPS)).backward()
        optimizer.step()
        schedule.step()
    return network.eval()


def fit_projection(ensemble: VoiceEnsemble, clips: Iterable[tuple[str, Utterance]]) -> None:
    """Whiten, with shrinkage, how the clips of one actor differ."""
    actors = defaultdict(list)
    ensemble.projection = torch.eye(len(ensemble.projection))
    for actor, utterance in clips:
        pieces = voiceprints(utterance, ensemble)
        actors[actor].append(np.average(pieces.vectors, 0, np.diff(pieces.spans)[:, 0]))
    variances, axes = np.linalg.eigh(
        np.cov(np.concatenate([own - np.mean(own, 0) for own in actors.values()]).T)
    )
    ensemble.projection = torch.from_numpy(axes / np.sqrt(variances / variances.max() + _SHRINKAGE)).float()


def save(ensemble: VoiceEnsemble, path: Path) -> None:
    with atomic(path) as temporary:
        save_file(
            {name: tensor.half().contiguous() for name, tensor in ensemble.state_dict().items()}, temporary
        )
        temporary.chmod(0o644)


def _uniform(low: float, high: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(low, high)


def _waves(count: int, scale: Tensor, decay: float) -> Tensor:
    """Cosines over a scale from 0 to 1, the quicker ones weaker."""
    orders = torch.arange(1.0, count + 1)[:, None]
    return torch.cos(orders * math.pi * scale) / orders**decay


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cremad", type=Path, required=True, help="the folder of CREMA-D's clips")
    parser.add_argument("--emodb", type=Path, required=True, help="the folder of EmoDB's clips")
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    args = parser.parse_args(argv)
    unheard, actors = list(spoken(args.emodb, 2)), spectra_by_actor(spoken(args.cremad, 4))
    ensemble = VoiceEnsemble()
    for seed in range(len(ensemble.members)):
        ensemble.members[seed] = fit_member(actors, seed)
    fit_projection(ensemble, unheard)
    save(ensemble, args.output)


if __name__ == "__main__":
    main()
