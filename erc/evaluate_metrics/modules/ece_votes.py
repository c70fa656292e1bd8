from erc.evaluate_metrics.modules.base import ROW, DistributionMetric
from erc.evaluate_metrics.uncertainty import ece_votes


class EceVotes(DistributionMetric):
    """The expected calibration error of the top probability against that class's share of votes: `ece_votes`.

    references: each turn's votes for each class, as counts or shares.
    """

    references = ROW

    def _compute(self, predictions: list[list[float]], references: list[list[float]]) -> dict[str, float]:
        return ece_votes(predictions, references)
