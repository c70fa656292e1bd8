import itertools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import dirichlet_multinomial
from tiny import dialogue, tiny_pipeline
from torch.distributions import Categorical, Dirichlet, kl_divergence
from torch.testing import assert_close

from erc.model import losses_erc as losses
from erc.model.calibration_erc import Calibration, majority_probability
from erc.model.configuration_erc import LOSSES, ErcConfig
from erc.model.votes_erc import Panel

LOGITS = torch.randn(4, 3, generator=torch.Generator().manual_seed(0)) * 2
VOTES = torch.tensor([[3.0, 0, 0], [1, 1, 1], [0, 3, 1], [0, 0, 1]])
LABELS = torch.tensor([0, 1, 1, 2])


def loss(name, logits=LOGITS):
    return losses.emotion_loss(ErcConfig(loss=name, num_labels=3), logits, LABELS, VOTES)


def test_hard_and_soft_match_torch_distributions():
    assert_close(loss("hard"), -Categorical(logits=LOGITS).log_prob(LABELS))
    assert_close(loss("soft"), kl_divergence(Categorical(VOTES), Categorical(logits=LOGITS)))


def test_dpn_kl_matches_torch_distributions():
    smoothed = torch.eye(3, dtype=torch.float64) * (1 - 3e-6) + 1e-6
    density = Dirichlet(LOGITS.double().exp()[:, None] + 1e-6).log_prob(smoothed)  # of a vote for each class
    expected = -(density * VOTES).sum(1) / VOTES.sum(1) + 20 * loss("soft")
    assert_close(loss("dpn-kl"), expected.float(), atol=1e-3, rtol=1e-5)


def test_the_dirichlet_multinomial_loss_matches_scipy():
    expected = -dirichlet_multinomial.logpmf(VOTES.numpy(), LOGITS.exp().numpy(), VOTES.sum(1).numpy())
    assert losses.dirichlet_multinomial_loss(LOGITS.exp(), VOTES).tolist() == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("scale", [1, 100])
def test_losses_are_stable_in_bfloat16(name, scale):
    logits = (LOGITS * scale).bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        values = loss(name, logits)
    values.sum().backward()
    assert values.isfinite().all() and logits.grad.isfinite().all()
    assert_close(values, loss(name, logits.float()))


def test_the_contrastive_loss_matches_its_definition():
    states = LOGITS.clone().requires_grad_()
    views = [state / state.norm() for state in [*states, *states.detach()]]
    labels, expected = LABELS.tolist() * 2, 0
    for i, view in enumerate(views):
        others = [a for a in range(8) if a != i]
        total = sum((view @ views[a] / 0.5).exp() for a in others)
        positives = [p for p in others if labels[p] == labels[i]]
        expected -= sum(((view @ views[p] / 0.5).exp() / total).log() for p in positives) / len(positives) / 8
    found = losses.contrastive_loss(states, LABELS, 0.5)
    assert_close(found, expected)
    assert_close(torch.autograd.grad(found, states), torch.autograd.grad(expected, states))


def test_cogbart_weighs_its_three_losses(encoders):
    pipe = tiny_pipeline(encoders, "cogbart", "bart", None, alpha=0.3, beta=0.2, tau=0.5)
    inputs, responses = pipe.processor(dialogue(4)), [[5, 2], [6, 7, 2], [2], []]
    ids, lengths = torch.tensor([5, 2, 6, 7, 2, 2]), torch.tensor([2, 3, 1, 0])
    output = pipe.model(**inputs, labels=LABELS, response_ids=ids, response_lengths=lengths)
    tokens = [part.tolist() for part in inputs["input_ids"].split(inputs["text_lengths"].tolist())]
    expected = (
        0.5 * torch.nn.functional.cross_entropy(output.logits, LABELS)
        + 0.3 * losses.contrastive_loss(output.states, LABELS, 0.5)
        + 0.2 * pipe.model.text(tokens, responses)[1]
    )
    assert_close(output.loss, expected)


def test_hard_training_passes_over_turns_without_a_majority(encoders):
    pipe = tiny_pipeline(encoders, "hard", audio=None)
    output = pipe.model(**pipe.processor(dialogue(4)), votes=VOTES)
    assert_close(
        output.loss, torch.nn.functional.cross_entropy(output.logits[[0, 2, 3]], torch.tensor([0, 1, 2]))
    )


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.floats(0.01, 50), min_size=2, max_size=4), st.integers(1, 6), st.integers(1, 4))
def test_agreement_is_the_sum_over_every_way_to_vote(alpha, size, min_votes):
    panel, expected = Panel(size, min_votes), 0
    for votes in itertools.combinations_with_replacement(range(len(alpha)), size):
        if panel.majority(votes) is not None:
            expected += dirichlet_multinomial.pmf([votes.count(k) for k in range(len(alpha))], alpha, size)
    assert majority_probability(torch.tensor([alpha]), panel).item() == pytest.approx(expected, abs=1e-5)


def test_three_independent_raters_agree_by_the_closed_form():
    p = LOGITS.softmax(-1)
    assert_close(
        majority_probability(p * 1e6, Panel(3)), 3 * (p**2).sum(1) - 2 * (p**3).sum(1), atol=1e-4, rtol=0
    )


def test_classes_are_merged_only_for_reporting():
    config = ErcConfig(num_labels=2, vote_classes=list("abcd"), class_map=[0, 1, 1, -1])
    probabilities, agreement = Calibration(config)(
        torch.tensor([[math.log(p) for p in (0.2, 0.1, 0.2, 0.5)]])
    )
    assert probabilities[0].tolist() == pytest.approx([0.4, 0.6])
    assert agreement is None
