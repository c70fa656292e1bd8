"""Fits a model's calibration to its outputs on validation data."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import torch
from torch import Tensor

from erc.evaluation.scoring import Outputs
from erc.model.calibration_erc import Calibration
from erc.model.losses_erc import dirichlet_multinomial_loss, soft_labels

# Gaussian priors, which keep a small validation set from moving the values far.
SCALE_DEVIATION = 0.5
SPREAD_DEVIATION = 2.0
# A rare class is seldom the likeliest, so probabilities may be divided by the class's share to one of these
# powers. Stronger ones cost likelihood, and free biases would learn the validation split's own shares.
TILTS = (0.0, 0.1, 0.2)


def calibrate(validation: Outputs, train: Sequence[int], metric: str, greater_is_better: bool) -> None:
    """Fit a temperature and the votes' spread under each of `TILTS`, and keep the best by `metric`."""
    calibration: Calibration = validation.model.calibration
    dialogues = validation.dialogues
    counts = sum(dialogues.task.learned.votes(d["turns"]).sum(0) for _, d in dialogues.numbered(train))
    rarity = -torch.as_tensor(counts).log1p()
    candidates = []
    for tilt in TILTS:
        calibration.bias.copy_(tilt * (rarity - rarity.mean()))
        fit_calibration(validation, temperature=True)
        score = validation.scores().get(metric, 0.0)
        candidates.append((score if greater_is_better else -score, deepcopy(calibration.state_dict())))
    calibration.load_state_dict(max(candidates, key=lambda candidate: candidate[0])[1])


def fit_calibration(validation: Outputs, temperature: bool) -> None:
    """Fit how far listeners' votes spread and, first, the `temperature` if that is wanted."""
    calibration: Calibration = validation.model.calibration
    votes = torch.from_numpy(validation.dialogues.task.learned.votes(validation.turns))
    voted, device = votes.any(1), validation.model.device
    logits, votes = validation.logits[voted].to(device), votes[voted].to(device)
    if temperature:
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
    optimizer = torch.optim.LBFGS(
        [value.zero_().requires_grad_()], max_iter=100, line_search_fn="strong_wolfe"
    )

    def objective() -> Tensor:
        optimizer.zero_grad()
        total = loss().cpu() + (value / deviation).square().sum().cpu() / 2
        total.backward()
        return total.detach()

    optimizer.step(objective)
    value.requires_grad_(False).grad = None
