"""Who spoke when on one channel, from voiceprints.

Each utterance is cut where its voice seems to change. Those runs are clustered, into as many speakers as lie
clearly apart, and a hidden Markov model then gives every piece to one of them. Distances are squared
distances between means of unit vectors. `benchmarks/speakers.py` says how the constants were chosen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import linear_sum_assignment

from erc.speech.options import MAX_SPEAKERS
from erc.speech.segments import Segment

if TYPE_CHECKING:
    from erc.speech.voiceprints import Voiceprints

# The seconds of a pause, and what a change of speaker in it costs, in distance × seconds.
_PAUSES, _CHANGE_COSTS = (0.08, 0.25), (0.7, 0.07)
_TURN_SECONDS = 1.5  # the mean of a longer run errs more by its mood than by its words
# Two clusters are two people if their distance exceeds a constant plus a multiple of their means' variance.
_APART, _APART_OF_TWO, _VARIANCES = 0.12, 0.18, 2.05
_ALTERNATION = 0.3  # less is needed of clusters that alternate, since people take turns and moods last
_APART_BOUNDS = 0.36, 0.8  # one voice's moods can be nearly the first apart, however well they are measured
_USUAL_SCATTER, _USUAL_RUNS = 0.23, 6.6  # a prior, for recordings of few runs
_LEAST_SECONDS, _LEAST_SHARE = 1.0, 0.03  # of the speech, for a speaker that nobody announced
_MOST_RUNS, _LIVE_RUNS = 2000, 200  # that are clustered
_RESTARTS, _ROUNDS = 12, 12


@dataclass(frozen=True)
class _Runs:
    vectors: np.ndarray
    seconds: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        return self.seconds / (self.seconds + _TURN_SECONDS)

    def __getitem__(self, rows: np.ndarray) -> "_Runs":
        return _Runs(self.vectors[rows], self.seconds[rows])


def diarize(utterances: Sequence["Voiceprints"], count: int | None = None) -> list[Segment]:
    """The utterances, cut at each change of speaker. Without a `count`, the speakers are counted."""
    if not utterances:
        return []
    runs = _joined([_runs(one) for one in utterances])
    runs = runs[np.sort(np.random.default_rng(0).permutation(len(runs.seconds))[:_MOST_RUNS])]
    centres = _k_means(runs, count)[0] if count else _estimate(runs, MAX_SPEAKERS)[0]
    return [segment for one in utterances for segment in _segments(one, _voices(one, centres))]


class LiveSpeakers:
    """Clusters a bounded memory of runs anew after each utterance. Voices keep their numbers."""

    def __init__(self, most: int | None = None) -> None:
        self.most, self.is_expected = most or MAX_SPEAKERS, most is not None
        self.memory: list[_Runs] = []
        self.voices = np.zeros(0, int)  # of the runs in memory

    def assign(self, utterance: "Voiceprints") -> list[Segment]:
        runs, known = _joined([*self.memory, _runs(utterance)]), len(self.voices)
        centres, clusters = _estimate(runs, self.most, self.is_expected)
        shared = np.zeros((len(centres), self.most))
        np.add.at(shared, (clusters[:known], self.voices), runs.seconds[:known])
        numbers = linear_sum_assignment(shared - 1e-6 * np.arange(self.most), maximize=True)[1]
        voices = np.r_[self.voices, numbers[clusters[known:]]]
        kept = np.arange(len(voices))
        while len(kept) > _LIVE_RUNS:  # a voice that says little is remembered however long it is silent
            kept = np.delete(kept, np.argmax(voices[kept] == np.bincount(voices[kept]).argmax()))
        self.memory, self.voices = [runs[kept]], voices[kept]
        return _segments(utterance, numbers[_voices(utterance, centres)])


def _runs(utterance: "Voiceprints") -> _Runs:
    """The cuts that leave the least scatter within runs, given what each cut costs."""
    seconds, costs = np.diff(utterance.spans)[:, 0], _change_costs(utterance)
    times = np.r_[0, seconds.cumsum()]
    sums = np.pad((utterance.vectors * seconds[:, None]).cumsum(axis=0), ((1, 0), (0, 0)))
    totals, starts = np.zeros(len(times)), [0]
    for stop in range(1, len(times)):
        gains = np.square(sums[stop] - sums[:stop]).sum(axis=1) / (times[stop] - times[:stop])
        candidates = totals[:stop] + gains - costs[:stop]
        totals[stop] = candidates.max()
        starts.append(int(candidates.argmax()))
    edges = [len(seconds)]
    while edges[0]:
        edges.insert(0, starts[edges[0]])
    lengths = np.diff(times[edges])
    return _Runs(np.diff(sums[edges], axis=0) / lengths[:, None], lengths)


def _joined(parts: Sequence[_Runs]) -> _Runs:
    return _Runs(
        np.concatenate([one.vectors for one in parts]), np.concatenate([one.seconds for one in parts])
    )


def _change_costs(utterance: "Voiceprints") -> np.ndarray:
    """For each piece, the cost of a change of speaker just before it."""
    pauses = utterance.spans[1:, 0] - utterance.spans[:-1, 1]
    return np.r_[0, np.interp(pauses, _PAUSES, _CHANGE_COSTS)]


def _estimate(runs: _Runs, most: int, is_expected: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """`_k_means` for the most clusters that all lie apart."""
    best = _k_means(runs, 1)
    for count in range(2, min(most, len(runs.seconds)) + 1):
        if count > len(best[0]) + 2:
            break
        if _are_apart(runs, *(candidate := _k_means(runs, count)), is_expected):
            best = candidate
    return best


def _are_apart(runs: _Runs, centres: np.ndarray, clusters: np.ndarray, is_expected: bool) -> bool:
    count = len(centres)
    least = max(_LEAST_SECONDS, 0 if is_expected else _LEAST_SHARE * runs.seconds.sum())
    if np.bincount(clusters, runs.seconds, count).min() < least:
        return False
    residue = runs.weights @ np.square(runs.vectors - centres[clusters]).sum(axis=1)
    scatter = (residue + _USUAL_RUNS * _USUAL_SCATTER) / (len(clusters) - count + _USUAL_RUNS)
    errors = 1 / np.bincount(clusters, runs.weights, count)
    constant = _APART_OF_TWO if count == 2 and not is_expected else _APART
    constant -= _ALTERNATION * (np.mean(np.diff(clusters) != 0) - (1 - 1 / count))
    needed = np.clip(constant + _VARIANCES * scatter * (errors + errors[:, None]), *_APART_BOUNDS)
    return bool((_distances(centres, centres) > needed)[np.triu_indices(count, 1)].all())


def _k_means(runs: _Runs, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres and each run's cluster, from the best of several starts that are computed side by side."""
    vectors, weights, chance = runs.vectors, runs.weights, np.random.default_rng(0)
    centres, nearest = np.zeros((_RESTARTS, 0, vectors.shape[1])), np.full((_RESTARTS, len(vectors)), 4.0)
    for _ in range(min(count, len(vectors))):  # as in k-means++, far runs are the likely seeds
        seeds = vectors[(nearest * weights / chance.exponential(size=nearest.shape)).argmax(axis=1), None]
        centres = np.concatenate([centres, seeds], axis=1)
        nearest = np.minimum(nearest, _distances(vectors, seeds)[..., 0])
    for _ in range(_ROUNDS):
        members = np.eye(centres.shape[1])[_distances(vectors, centres).argmin(axis=2)].mT * weights
        centres = (members @ vectors + 1e-9 * centres) / (members.sum(axis=2, keepdims=True) + 1e-9)
    distances = _distances(vectors, centres)
    best = (distances.min(axis=2) @ weights).argmin()
    return centres[best], distances[best].argmin(axis=1)


def _distances(vectors: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Of shape (..., vectors, centres)."""
    lengths = np.square(vectors).sum(axis=1)[:, None] + np.square(centres).sum(axis=-1)[..., None, :]
    return lengths - 2 * vectors @ centres.mT


def _voices(utterance: "Voiceprints", centres: np.ndarray) -> np.ndarray:
    """Each piece's centre, on the path of least cost."""
    costs, changes = (
        _distances(utterance.vectors, centres) * np.diff(utterance.spans),
        _change_costs(utterance),
    )
    for row in range(1, len(costs)):
        costs[row] += np.minimum(costs[row - 1], costs[row - 1].min() + changes[row])
    path = [costs[-1].argmin()]
    for totals, change in zip(costs[-2::-1], changes[:0:-1], strict=True):
        path.append(path[-1] if totals[path[-1]] <= totals.min() + change else totals.argmin())
    return np.array(path[::-1])


def _segments(utterance: "Voiceprints", voices: np.ndarray) -> list[Segment]:
    """The utterance's parts. They meet in the middle of the pause between two voices."""
    firsts = np.flatnonzero(np.diff(voices)) + 1
    cuts = ((utterance.spans[firsts - 1, 1] + utterance.spans[firsts, 0]) / 2).round(3).tolist()
    times = pairwise([utterance.segment.start, *cuts, utterance.segment.end])
    return [
        replace(utterance.segment, start=start, end=end, voice=voice)
        for (start, end), voice in zip(times, voices[[0, *firsts]].tolist(), strict=True)
    ]
