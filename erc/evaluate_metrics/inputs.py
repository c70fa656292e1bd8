"""The checks that every metric's inputs pass, so that no score is NaN or quietly wrong."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from erc.model.errors_erc import ErcError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


def finite(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = np.asarray(values, dtype=np.float64)
    if array.shape != shape:
        raise ErcError(f"Expected {name} of shape {shape}, to match the predictions, but got {array.shape}.")
    if not np.isfinite(array).all():
        raise ErcError(f"The {name} hold NaN or infinite values.")
    return array


def distributions(probabilities: ArrayLike) -> Floats:
    """[turns, classes], each row summing to one within the rounding of bfloat16."""
    array = np.asarray(probabilities, dtype=np.float64)
    if array.ndim != 2 or not array.shape[1]:
        raise ErcError(f"Expected probabilities of shape (turns, classes), but got {array.shape}.")
    finite("probabilities", array, array.shape)
    if (array < 0).any() or (abs(array.sum(axis=1) - 1) > 0.02).any():
        raise ErcError(
            "Each turn's probabilities must be non-negative and sum to 1. Apply softmax to logits."
        )
    return array


def labelled(probabilities: ArrayLike, references: ArrayLike) -> tuple[Floats, Integers]:
    """The distributions and references of the turns that have a reference, which -1 denies."""
    array = distributions(probabilities)
    indices = finite("references", references, array.shape[:1])
    wrong = indices[~np.isin(indices, np.arange(-1, array.shape[1]))]
    if wrong.size:
        raise ErcError(f"References are class indices below {array.shape[1]}, or -1, but got {wrong[0]:g}.")
    return array[indices >= 0], indices[indices >= 0].astype(np.int64)
