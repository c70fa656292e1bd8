"""Scores of the whole predicted distribution: AUPR, KL divergence and calibration error."""

import numpy as np
from numpy.typing import ArrayLike

from erc.evaluate_metrics.inputs import Floats, distributions, finite, labelled
from erc.model.errors_erc import ErcError

ECE_BINS = 15
_SMALLEST_PROBABILITY = 1e-12


def entropy(probabilities: Floats) -> Floats:
    """Of each row, in nats."""
    return -(probabilities * np.log(np.where(probabilities > 0, probabilities, 1))).sum(axis=1)


def confidences(probabilities: ArrayLike, agreement: ArrayLike | None = None) -> dict[str, Floats]:
    """The ways to rank turns, surest highest, each under the name of the score that it earns."""
    array = distributions(probabilities)
    # Sorted, so that rounding cannot split a tie between rows that differ only in class order.
    measures = {"aupr_maxp": array.max(axis=1), "aupr_entropy": -entropy(np.sort(array, axis=1))}
    if agreement is not None:
        measures["aupr_agreement"] = finite("agreement values", agreement, array.shape[:1])
    return measures


def precision_recall(positive: ArrayLike, confidence: Floats) -> tuple[Floats, Floats]:
    """One point for each distinct confidence, from the highest down. Needs a positive."""
    order = np.argsort(-confidence)
    last_of_ties = np.flatnonzero(np.diff(confidence[order], append=-np.inf))
    found = np.cumsum(np.asarray(positive, dtype=bool)[order])[last_of_ties]
    return found / (last_of_ties + 1), found / found[-1]


def average_precision(positive: ArrayLike, confidence: Floats) -> float:
    precision, recall = precision_recall(positive, confidence)
    return float((precision * np.diff(recall, prepend=0)).sum())


def aupr(
    probabilities: ArrayLike, has_majority: ArrayLike, agreement: ArrayLike | None = None
) -> dict[str, float]:
    """How well confidence finds the turns with a majority. With nothing to tell apart, only the chance."""
    measures = confidences(probabilities, agreement)
    positive = finite("has_majority flags", has_majority, measures["aupr_maxp"].shape) != 0
    if not len(positive):
        return {}
    chance = {"aupr_chance": float(positive.mean())}
    if positive.all() or not positive.any():
        return chance
    return {name: average_precision(positive, values) for name, values in measures.items()} | chance


def kl(probabilities: ArrayLike, votes: ArrayLike) -> dict[str, float]:
    """Mean KL(share of votes ‖ prediction) in nats, over the turns that have a vote."""
    array = distributions(probabilities)
    counts = finite("votes", votes, array.shape)
    if (counts < 0).any():
        raise ErcError("Votes are counts, and cannot be negative.")
    voted = counts.any(axis=1)
    if not voted.any():
        return {}
    shares = counts[voted] / counts[voted].sum(axis=1, keepdims=True)
    cross_entropy = -(shares * np.log(np.maximum(array[voted], _SMALLEST_PROBABILITY))).sum(axis=1)
    return {"kl": float((cross_entropy - entropy(shares)).mean())}


def ece(probabilities: ArrayLike, references: ArrayLike, bins: int = ECE_BINS) -> dict[str, float]:
    """The mean gap between the top probability and accuracy, in equal bins that include their upper edge."""
    if bins < 1:
        raise ErcError(f"ECE needs at least one bin, but got {bins}.")
    array, indices = labelled(probabilities, references)
    if not len(indices):
        return {}
    return {"ece": _calibration_error(array, array.argmax(axis=1) == indices, bins)}


def ece_votes(probabilities: ArrayLike, votes: ArrayLike, bins: int = ECE_BINS) -> dict[str, float]:
    """`ece` for a model of the votes: the top probability is held against that class's share of them."""
    array = distributions(probabilities)
    counts = finite("votes", votes, array.shape)
    array, counts = array[counts.any(axis=1)], counts[counts.any(axis=1)]
    shares = counts[np.arange(len(array)), array.argmax(axis=1)] / counts.sum(axis=1)
    return {"ece_votes": _calibration_error(array, shares, bins)} if len(array) else {}


def _calibration_error(probabilities: Floats, outcomes: Floats, bins: int) -> float:
    top = probabilities.max(axis=1)
    gaps = np.bincount(np.searchsorted(np.arange(1, bins) / bins, top), weights=top - outcomes)
    return float(abs(gaps).sum() / len(top))
