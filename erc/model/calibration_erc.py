"""From logits to what is reported: calibrated class probabilities and the chance of agreement."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .configuration_erc import ErcConfig
from .packing_erc import to_device
from .votes_erc import Panel


class Calibration(nn.Module):
    """Values fitted on validation data after training, and stored with the weights."""

    log_scale: Tensor  # of the logits: the inverse temperature
    bias: Tensor  # of each class: the logit adjustment
    spread: Tensor  # the log of the Dirichlet concentration is spread · (1, logsumexp(logits))

    def __init__(self, config: ErcConfig) -> None:
        super().__init__()
        self.class_map = config.class_map or list(range(config.head_size))
        self.classes, self.panel = config.num_labels, config.panel
        self.register_buffer("log_scale", torch.zeros(()))
        self.register_buffer("bias", torch.zeros(config.head_size))
        self.register_buffer("spread", torch.zeros(2))

    def log_probabilities(self, logits: Tensor) -> Tensor:
        """Over the classes that annotators voted on."""
        return (logits.float() * self.log_scale.exp() + self.bias).log_softmax(-1)

    def reported(self, logits: Tensor) -> Tensor:
        """Probabilities over the reported labels, from logits over the classes that annotators voted on."""
        labels = to_device(self.class_map, logits.device)
        kept = logits.float().masked_fill(labels < 0, -torch.inf).softmax(-1)
        return kept.new_zeros(len(kept), self.classes).index_add(1, labels.clamp(min=0), kept)

    def concentrations(self, logits: Tensor) -> Tensor:
        log_total = self.spread[0] + self.spread[1] * logits.float().logsumexp(-1, keepdim=True)
        return (self.log_probabilities(logits) + log_total.clamp(-8, 8)).exp() + 1e-8

    def forward(
        self, logits: Tensor, panel_sizes: Sequence[int] | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Probabilities over the reported labels, and the probability that the panel agrees.

        `panel_sizes` gives each turn its own number of annotators.
        """
        probabilities = self.reported(self.log_probabilities(logits))
        if self.panel is None:
            return probabilities, None
        alpha = self.concentrations(logits).detach().cpu()  # the sums need float64, which MPS lacks
        sizes = torch.tensor([self.panel.size] * len(alpha) if panel_sizes is None else panel_sizes)
        agreement = torch.empty(len(alpha))
        for size in sizes.unique().tolist():
            agreement[sizes == size] = majority_probability(
                alpha[sizes == size], Panel(size, self.panel.min_votes)
            )
        return probabilities, to_device(agreement, logits.device)


def majority_probability(alpha: Tensor, panel: Panel) -> Tensor:
    """The exact chance of a majority, when votes are Dirichlet-multinomial with `alpha` [turns, classes].

    Such counts are independent negative binomial ones, given their sum. So the chance that a class
    has `top` votes and all others fewer is a coefficient of a product of polynomials.
    """
    alpha = alpha.double()
    size, classes = panel.size, alpha.shape[1]
    counts = torch.arange(size + 1, dtype=torch.float64)
    total = alpha.sum(-1, keepdim=True)
    odds = size / total  # makes the panel's size a likely sum, which keeps the products well scaled
    votes = torch.distributions.NegativeBinomial(alpha[..., None], logits=odds.log()[..., None])
    chances = votes.log_prob(counts).exp()  # [turns, classes, votes]
    of_size = torch.distributions.NegativeBinomial(total, logits=odds.log()).log_prob(counts[-1]).exp()
    result = alpha.new_zeros(len(alpha))
    for top in range(max(1, panel.min_votes), size + 1):
        length = max(size + 1, classes * min(top, size - top + 1))
        fewer = torch.fft.rfft(chances[..., : min(top, size - top + 1)], length)
        ones = torch.ones_like(fewer[:, :1])
        before = torch.cat([ones, fewer[:, :-1]], 1).cumprod(1)
        after = torch.cat([ones, fewer[:, 1:].flip(1)], 1).cumprod(1).flip(1)
        result += torch.fft.irfft((chances[..., top, None] * before * after).sum(1), length)[:, size - top]
    return (result / of_size[:, 0]).clamp(0, 1).float()
