"""Fits temperature scaling, logit adjustment and the Dirichlet concentration on validation data."""

from collections.abc import Callable, Sequence
from copy import deepcopy

import torch
from torch import Tensor

from erc.datasets_scripts.schema import all_turns
from erc.evaluation.inference import Outputs
from erc.evaluation.tasks import Task
from erc.model.calibration_erc import Calibration
from erc.model.errors_erc import ErcError
from erc.model.losses_erc import dirichlet_multinomial_loss, soft_labels
from erc.model.turns_erc import Dialogue

# Gaussian priors, which keep a small validation set from moving the values far.
SCALE_DEVIATION = 0.5
CONCENTRATION_DEVIATION = 2.0
# A rare class is seldom the likeliest, so probabilities may be divided by the class's share to one of these
# powers. Stronger ones cost likelihood, and free biases would learn the validation split's own shares.
ADJUSTMENTS = (0.0, 0.1, 0.2)
LOWER_IS_BETTER = ("kl", "ece", "ece_votes")


def selection_metric(
    task: Task, validation: Sequence[Dialogue], loss: str, asked: str | None, strict: bool = False
) -> str:
    """The score that `asked` names, or else the corpus's headline score, or KL where there are votes.

    A name that is no score of this task is an error if `strict`, and is otherwise passed over.
    """
    turns = list(all_turns(validation))
    if not task.reported.votes(turns).any():
        raise ErcError("no validation turn has a label, so the best step cannot be chosen")
    usable = ["wa", "ua", "weighted_f1", "micro_f1", "macro_f1", "kl", "ece"]
    usable += ["wa_4", "ua_4"] if task.four_way else []
    usable += ["aupr_maxp", "aupr_entropy", "aupr_agreement", "ece_votes"] if task.panel else []
    if asked and asked.removeprefix("eval_") in usable:
        return asked.removeprefix("eval_")
    if asked and strict:
        raise ErcError(f"--metric_for_best_model is {asked!r}; choose from {', '.join(usable)}")
    if (task.panel and loss != "hard") or not set(task.reported.majorities(turns)) - {-1, task.ignored}:
        return "kl"
    return "weighted_f1" if task.ignored is None else "micro_f1"


def calibrate(validation: Outputs, task: Task, train: Sequence[Dialogue], metric: str | None) -> None:
    """Fit a temperature and the concentration under each of `ADJUSTMENTS`, and keep the best by `metric`.

    Without a metric only the concentration is fitted, which leaves the probabilities as they are.
    """
    calibration: Calibration = validation.model.calibration
    if metric is None:
        _fit_calibration(validation, task, temperature=False)
        return
    rarity = -torch.as_tensor(task.learned.votes(list(all_turns(train))).sum(0)).log1p()
    candidates = []
    for power in ADJUSTMENTS:
        calibration.bias.copy_(power * (rarity - rarity.mean()))
        _fit_calibration(validation, task, temperature=True)
        score = validation.predictions(task).scores().get(metric, 0.0)
        candidates.append(
            (-score if metric in LOWER_IS_BETTER else score, deepcopy(calibration.state_dict()))
        )
    calibration.load_state_dict(max(candidates, key=lambda candidate: candidate[0])[1])


def _fit_calibration(validation: Outputs, task: Task, temperature: bool) -> None:
    calibration: Calibration = validation.model.calibration
    votes = torch.from_numpy(task.learned.votes(list(all_turns(validation.dialogues))))
    voted, device = votes.any(1), validation.model.device
    logits, votes = validation.logits[voted].to(device), votes[voted]
    if temperature:
        shares = soft_labels(votes).to(device)
        _fit(
            lambda: -(shares * calibration.log_probabilities(logits)).sum(),
            calibration.log_scale,
            SCALE_DEVIATION,
        )
    if calibration.panel is not None:
        _fit(
            lambda: dirichlet_multinomial_loss(
                calibration.concentrations(logits).cpu().double(), votes
            ).sum(),
            calibration.spread,
            CONCENTRATION_DEVIATION,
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
