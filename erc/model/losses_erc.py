"""Training losses. Each is computed in float32 and gives one value a turn, unless it says otherwise."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from .configuration_erc import ErcConfig

NO_LABEL = -100
SMOOTHING = 1e-6


def soft_labels(votes: Tensor) -> Tensor:
    return votes.float() / votes.sum(-1, keepdim=True).clamp(min=1)


def concentrations(logits: Tensor) -> Tensor:
    """α = exp(logit). The cap keeps differences of log-gamma values meaningful in float32."""
    return logits.float().clamp(max=12).exp() + SMOOTHING


def kl_loss(logits: Tensor, votes: Tensor) -> Tensor:
    """KL divergence from the soft label to the prediction (Eq. 9)."""
    return functional.kl_div(logits.float().log_softmax(-1), soft_labels(votes), reduction="none").sum(-1)


def dpn_loss(logits: Tensor, votes: Tensor) -> Tensor:
    """The mean negative log density of the votes, as smoothed one-hot vectors, under Dir(α) (Eq. 8)."""
    alpha, share = concentrations(logits), soft_labels(votes)
    log_vote = share * math.log1p(-(votes.shape[-1] - 1) * SMOOTHING) + (1 - share) * math.log(SMOOTHING)
    return alpha.lgamma().sum(-1) - alpha.sum(-1).lgamma() - ((alpha - 1) * log_vote).sum(-1)


def dirichlet_multinomial_loss(alpha: Tensor, votes: Tensor) -> Tensor:
    """The exact negative log likelihood of the vote counts, when each turn's distribution is Dir(α)."""

    def ways(alpha: Tensor, count: Tensor) -> Tensor:
        return (alpha + count).lgamma() - alpha.lgamma() - (count + 1).lgamma()

    votes = votes.to(alpha.dtype)
    return ways(alpha.sum(-1), votes.sum(-1)) - ways(alpha, votes).sum(-1)


def contrastive_loss(states: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Supervised contrastive loss over the states and their detached copy, as one mean value."""
    views = functional.normalize(torch.cat([states, states.detach()]).float(), dim=-1)
    labels = labels.repeat(2)
    itself = torch.eye(len(views), dtype=torch.bool, device=views.device)
    log_share = (views @ views.T / temperature).masked_fill(itself, -torch.inf).log_softmax(-1)
    positive = (labels[:, None] == labels) & ~itself
    return -(log_share.where(positive, 0).sum(-1) / positive.sum(-1)).sum() / max(1, len(views))


def targets_for(config: ErcConfig, labels: Tensor, votes: Tensor) -> Tensor:
    """The distribution that each turn is trained towards: zeros where it is only context."""
    return _one_hot(config, labels) if config.loss == "hard" else soft_labels(votes)


def emotion_loss(config: ErcConfig, logits: Tensor, labels: Tensor, votes: Tensor) -> Tensor:
    """The loss that the config names, for turns that have a target."""
    if config.loss == "hard":
        return functional.cross_entropy(logits.float(), labels, reduction="none")
    divergence = kl_loss(logits, votes)
    return divergence if config.loss == "soft" else dpn_loss(logits, votes) + config.kl_weight * divergence


def labels_and_votes(
    config: ErcConfig, labels: Tensor | None, votes: Tensor | None, turns: Tensor
) -> tuple[Tensor, Tensor]:
    """Both, from whichever is given, on the device of `turns`. With neither, no turn has a target."""
    if labels is None and votes is not None:
        most, leader = votes.max(-1)
        alone = (votes == most[:, None]).sum(-1) == 1
        labels = leader.where(alone & (most >= config.panel_min_votes), NO_LABEL)
    labels = (
        turns.new_full((len(turns),), NO_LABEL, dtype=torch.long)
        if labels is None
        else labels.to(turns.device)
    )
    return labels, _one_hot(config, labels) if votes is None else votes.to(turns.device)


def total_loss(
    config: ErcConfig,
    states: Tensor,
    logits: Tensor,
    labels: Tensor,
    votes: Tensor,
    scored: Tensor,
    generation: Tensor | None,
) -> Tensor:
    """(1 − α − β) × the emotion loss + α × contrast + β × generation, as one mean over the `scored` turns."""
    per_turn = emotion_loss(config, logits[scored], labels[scored], votes[scored])
    loss = (1 - config.contrast_weight - config.generation_weight) * per_turn.sum() / max(1, len(per_turn))
    if config.contrast_weight:
        agreed = labels != NO_LABEL
        contrast = contrastive_loss(states[agreed], labels[agreed], config.contrast_temperature)
        loss = loss + config.contrast_weight * contrast
    return loss if generation is None else loss + config.generation_weight * generation


def _one_hot(config: ErcConfig, labels: Tensor) -> Tensor:
    return (labels[:, None] == torch.arange(config.head_size, device=labels.device)).float()
