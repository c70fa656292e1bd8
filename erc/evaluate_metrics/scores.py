"""Every score that applies to a set of predicted turns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from erc.evaluate_metrics.classification import accuracy, f1
from erc.evaluate_metrics.uncertainty import aupr, ece, ece_votes, kl


def score(
    probabilities: ArrayLike,
    references: ArrayLike,
    classes: Sequence[str],
    *,
    votes: ArrayLike | None = None,
    has_majority: ArrayLike | None = None,
    agreement: ArrayLike | None = None,
    four_way: Sequence[int] | None = None,
    ignore: int | None = None,
) -> dict[str, Any]:
    """Score `probabilities` [turns, classes]. A score that does not apply is left out, never NaN.

    Args:
        references: each turn's majority class index, or -1 to leave it out of accuracy, F1 and ECE.
        votes: [turns, classes] counts, for `kl` and, with `has_majority`, `ece_votes`.
        has_majority: whether each turn's annotators agreed, for AUPR.
        agreement: the predicted probability that they did, for `aupr_agreement`.
        four_way: the indices of the four classes of `wa_4` and `ua_4`.
        ignore: the index of a class that the F1 averages leave out.
    """
    if not np.size(probabilities) and not np.size(references):
        return {}
    scores: dict[str, Any] = accuracy(probabilities, references, four_way)
    if has_majority is not None:
        scores |= aupr(probabilities, has_majority, agreement)
    if votes is not None:
        scores |= kl(probabilities, votes) | ({} if has_majority is None else ece_votes(probabilities, votes))
    return scores | ece(probabilities, references) | f1(probabilities, references, classes, ignore)
