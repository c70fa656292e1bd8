from typing import Any

from erc.evaluate_metrics.modules.base import DistributionMetric
from erc.evaluate_metrics.uncertainty import ece


class Ece(DistributionMetric):
    """The expected calibration error of the top probability: `ece`.

    references: class indices, or -1 for a turn without a majority.
    bins: how many equal bins, 15 unless given.
    """

    def _compute(
        self, predictions: list[list[float]], references: list[int], **options: Any
    ) -> dict[str, Any]:
        return ece(predictions, references, **options)
