"""Scores of the most probable class. Turns whose reference is -1 are not scored."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from erc.evaluate_metrics.inputs import Floats, Integers, labelled
from erc.model.errors_erc import ErcError


def _confusion(probabilities: Floats, references: Integers) -> Integers:
    """[reference, prediction] counts."""
    size = probabilities.shape[1]
    return np.bincount(references * size + probabilities.argmax(axis=1), minlength=size**2).reshape(
        size, size
    )


def _accuracies(confusion: Integers, suffix: str) -> dict[str, float]:
    right, turns = confusion.diagonal(), confusion.sum(axis=1)
    if not turns.any():
        return {}
    recalls = right[turns > 0] / turns[turns > 0]
    return {f"wa{suffix}": float(right.sum() / turns.sum()), f"ua{suffix}": float(recalls.mean())}


def accuracy(
    probabilities: ArrayLike, references: ArrayLike, four_way: Sequence[int] | None = None
) -> dict[str, float]:
    """`wa`, the share of turns that are right, and `ua`, the mean recall of the classes present.

    `wa_4` and `ua_4` take the turns whose reference is in `four_way`, and the best of those classes.
    """
    array, indices = labelled(probabilities, references)
    scores = _accuracies(_confusion(array, indices), "")
    if four_way is not None:
        kept = np.intersect1d(four_way, np.arange(array.shape[1])).astype(np.int64)
        if len(kept) != 4 or len(four_way) != 4:
            raise ErcError(f"four_way needs four different class indices, but got {list(four_way)}.")
        rows = np.isin(indices, kept)
        scores |= _accuracies(_confusion(array[rows][:, kept], np.searchsorted(kept, indices[rows])), "_4")
    return scores


def f1(
    probabilities: ArrayLike,
    references: ArrayLike,
    classes: Sequence[str] | None = None,
    ignore: int | None = None,
) -> dict[str, Any]:
    """F1 of each class that is a reference or a prediction, their three averages, and the confusion matrix.

    The averages leave out class `ignore`; mistaking it for another class, or the reverse, still costs.
    """
    array, indices = labelled(probabilities, references)
    size = array.shape[1]
    names = [str(index) for index in range(size)] if classes is None else classes
    if len(names) != size:
        raise ErcError(f"Got {len(names)} class names for probabilities over {size} classes.")
    if ignore is not None and not 0 <= ignore < size:
        raise ErcError(f"ignore must be a class index below {size}, but got {ignore}.")
    if not len(indices):
        return {}

    confusion = _confusion(array, indices)
    right, turns = confusion.diagonal(), confusion.sum(axis=1)
    mentions = turns + confusion.sum(axis=0)
    per_class = 2 * right / np.maximum(mentions, 1)
    counted = (mentions > 0) & (np.arange(size) != ignore)
    scores: dict[str, Any] = {}
    if turns[counted].any():
        scores["weighted_f1"] = float(np.average(per_class[counted], weights=turns[counted]))
        scores["micro_f1"] = float(2 * right[counted].sum() / mentions[counted].sum())
        scores["macro_f1"] = float(per_class[counted].mean())
    scores["f1_per_class"] = {name: float(per_class[i]) for i, name in enumerate(names) if mentions[i]}
    scores["confusion"] = confusion.tolist()
    return scores
