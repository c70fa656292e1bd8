"""95% percentile bootstrap intervals, of one score, of a mean over folds and of a paired difference."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

Draws = dict[str, list[float | None]]  # by score, its value in each resample; None where it did not apply

RESAMPLES = 1000


def bootstrap(score: Callable[[np.ndarray], Mapping[str, Any]], rows: np.ndarray, units: np.ndarray) -> Draws:
    """Score resamples of `rows`, in which each of their `units` is drawn whole.

    The resamples depend on the units alone, so two models on the same turns get the same ones. Class c's
    F1 is under "f1:c". One unit gives no draws.
    """
    _, owners = np.unique(units, return_inverse=True)
    count, chance, results = owners.max(initial=0) + 1, np.random.default_rng(0), []
    for _ in range(RESAMPLES if count > 1 else 0):
        copies = np.bincount(chance.integers(count, size=count), minlength=count)
        scores = score(rows.repeat(copies[owners]))
        by_class = {f"f1:{name}": value for name, value in scores.get("f1_per_class", {}).items()}
        results.append({name: value for name, value in scores.items() if isinstance(value, float)} | by_class)
    names = dict.fromkeys(name for result in results for name in result)
    return {name: [result.get(name) for result in results] for name in names}


def intervals_of(draws: Draws) -> dict[str, list[float]]:
    """Each score's lower and upper bound."""
    found = {name: [value for value in values if value is not None] for name, values in draws.items()}
    return {name: np.quantile(values, [0.025, 0.975]).tolist() for name, values in found.items() if values}


def combined(runs: Sequence[Draws], weights: Sequence[float]) -> Draws:
    """The weighted sum of the `runs`, resample by resample: a mean over folds, or a difference."""
    sums = {
        name: np.dot(weights, np.array([run[name] for run in runs], dtype=float)).tolist()
        for name in runs[0]
        if all(name in run for run in runs)
    }
    return {name: [None if math.isnan(value) else value for value in values] for name, values in sums.items()}
