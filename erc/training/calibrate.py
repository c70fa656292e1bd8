"""Fits a model's calibration to its outputs on validation data."""

from collections.abc import Callable

import torch
from torch import Tensor

from erc.calibration import Calibration
from erc.losses import dirichlet_multinomial_loss, soft_labels
from erc.training.scoring import Outputs

# Gaussian priors, which keep a small validation set from moving the values far.
SCALE_DEVIATION = 0.5
SPREAD_DEVIATION = 2.0


def calibrate(validation: Outputs, probabilities: bool) -> None:
    """Fit how far listeners' votes spread and, if `probabilities`, first a temperature."""
    calibration: Calibration = validation.model.calibration
    votes = torch.from_numpy(validation.dialogues.task.learned.votes(validation.turns))
    voted, device = votes.any(1), validation.model.device
    logits, votes = validation.logits[voted].to(device), votes[voted].to(device)
    if probabilities:
        _fit(
            lambda: -(soft_labels(votes) * calibration.log_probabilities(logits)).sum(),
            calibration.log_scale,
            SCALE_DEVIATION,
        )
    if calibration.panel is not None:
        _fit(
            lambda: dirichlet_multinomial_loss(
                calibration.concentrations(logits).cpu().double(), votes.cpu()
            ).sum(),
            calibration.spread,
            SPREAD_DEVIATION,
        )


def _fit(loss: Callable[[], Tensor], value: Tensor, deviation: float) -> None:
    optimizer = torch.optim.LBFGS([value.requires_grad_()], max_iter=100, line_search_fn="strong_wolfe")

    def objective() -> Tensor:
        optimizer.zero_grad()
        total = loss().cpu() + (value / deviation).square().sum().cpu() / 2
        total.backward()
        return total.detach()

    optimizer.step(objective)
    value.requires_grad_(False).grad = None
