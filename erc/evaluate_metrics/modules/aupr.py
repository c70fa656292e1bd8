from typing import Any

import datasets

from erc.evaluate_metrics.modules.base import DistributionMetric
from erc.evaluate_metrics.uncertainty import aupr


class Aupr(DistributionMetric):
    """Average precision at finding the turns with a majority: `aupr_maxp`, `aupr_entropy`, `aupr_chance`.

    references: whether each turn has a majority.
    agreement: the predicted probability that it has, to add `aupr_agreement`.
    """

    references = datasets.Value("bool")

    def _compute(
        self, predictions: list[list[float]], references: list[bool], **options: Any
    ) -> dict[str, Any]:
        return aupr(predictions, references, **options)
