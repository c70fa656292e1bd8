from erc.evaluate_metrics.modules.base import ROW, DistributionMetric
from erc.evaluate_metrics.uncertainty import kl


class Kl(DistributionMetric):
    """The mean KL divergence from the annotators' votes to the prediction, in nats: `kl`.

    references: each turn's votes for each class, as counts or shares.
    """

    references = ROW

    def _compute(self, predictions: list[list[float]], references: list[list[float]]) -> dict[str, float]:
        return kl(predictions, references)
