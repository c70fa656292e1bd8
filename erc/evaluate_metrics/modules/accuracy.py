from typing import Any

from erc.evaluate_metrics.classification import accuracy
from erc.evaluate_metrics.modules.base import DistributionMetric


class Accuracy(DistributionMetric):
    """Weighted and unweighted accuracy: `wa` and `ua`.

    references: class indices, or -1 for a turn without a majority.
    four_way: four class indices, to add `wa_4` and `ua_4`.
    """

    def _compute(
        self, predictions: list[list[float]], references: list[int], **options: Any
    ) -> dict[str, Any]:
        return accuracy(predictions, references, **options)
