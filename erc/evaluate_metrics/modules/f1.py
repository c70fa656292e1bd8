from typing import Any

from erc.evaluate_metrics.classification import f1
from erc.evaluate_metrics.modules.base import DistributionMetric


class F1(DistributionMetric):
    """`weighted_f1`, `micro_f1`, `macro_f1`, `f1_per_class` and `confusion`.

    references: class indices, or -1 for a turn without a majority.
    classes: the names that key `f1_per_class`.
    ignore: the index of a class to leave out of the averages.
    """

    def _compute(
        self, predictions: list[list[float]], references: list[int], **options: Any
    ) -> dict[str, Any]:
        return f1(predictions, references, **options)
