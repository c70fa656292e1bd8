"""The paper's decoder: its cache, and scheduled sampling in two passes."""

from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from erc.model.configuration_erc import ErcConfig
from erc.model.dialogue_blocks_erc import Block, causal_mask
from erc.model.dialogue_models_erc import Seq2Seq, Windows
from erc.model.fusion_erc import Fusion
from erc.training.recipes import Settings
from erc.training.schedules import forcing_ratio

CONFIG = ErcConfig(hidden_size=16, feedforward_size=24, dialogue_layers=2, dropout=0.0, num_labels=5)


def windows(forcing):
    torch.manual_seed(0)
    real = torch.arange(9) < torch.tensor([[9], [4], [7]])
    known = torch.rand(3, 9) < forcing
    return Windows(torch.randn(3, 9, 16), torch.zeros(3, 9), real, known, torch.randn(3, 9, 5).softmax(-1))


def step_by_step(model, batch):
    """Decode the whole prefix again at each turn, keeping the gradients of every step."""
    previous, logits = torch.zeros(3, 1, 5), []
    for turn in range(9):
        states = model.decode(model.encode(batch.vectors[:, : turn + 1]), previous)
        logits.append(model.head(states[:, -1]))
        fed = torch.where(
            batch.known[:, turn, None], batch.distributions[:, turn], logits[-1].softmax(-1).detach()
        )
        previous = torch.cat([previous, fed[:, None]], 1)
    return torch.stack(logits, 1)


@pytest.mark.parametrize("forcing", [0, 0.5, 0.9, 1])
def test_cached_decoding_equals_the_parallel_pass(forcing):
    batch, model = windows(forcing), Seq2Seq(CONFIG).eval()
    with torch.no_grad():
        cached = model(batch)[1]
    assert_close(cached[batch.real], model(batch)[1][batch.real])
    assert_close(cached[batch.real], step_by_step(model, batch)[batch.real])


@pytest.mark.parametrize("forcing", [0, 0.5, 1])
def test_two_pass_sampling_gives_the_gradients_of_the_loop(forcing):
    batch, model = windows(forcing), Seq2Seq(CONFIG).train()
    gradients = []
    for logits in (model(batch)[1], step_by_step(model, batch)):
        loss = nn.functional.cross_entropy(logits[batch.real], batch.distributions[batch.real])
        gradients.append(torch.autograd.grad(loss, list(model.parameters())))
    assert all(gradient.any() for gradient in gradients[0])
    assert_close(*gradients)


def test_a_block_is_torchs_decoder_layer():
    block, stock = Block(CONFIG, crossed=True), nn.TransformerDecoderLayer(16, 4, 24, 0.0, batch_first=True)
    for ours, theirs in ((block.attention, stock.self_attn), (block.cross, stock.multihead_attn)):
        theirs.in_proj_weight.data = torch.cat([ours.query.weight, ours.key_value.weight])
        theirs.in_proj_bias.data = torch.cat([ours.query.bias, ours.key_value.bias])
        theirs.out_proj = ours.out
    stock.linear1, stock.linear2 = block.up, block.down
    states, memory, mask = torch.randn(2, 5, 16), torch.randn(2, 5, 16), causal_mask(5, torch.device("cpu"))
    assert_close(block(states, mask, block.cross.memorise(memory)), stock(states, memory, ~mask, ~mask))


def test_fusion_is_the_papers_formula():
    fusion = Fusion(CONFIG, {"text": (1, 6), "audio": (1, 7)})
    text, audio = torch.randn(4, 6), torch.randn(4, 7)
    u, v, p = fusion.factors, fusion.shortcuts, fusion.product
    product = torch.tanh(text @ u["text"].weight.T) * torch.tanh(audio @ u["audio"].weight.T)
    expected = product @ p.weight.T + p.bias + text @ v["text"].weight.T + audio @ v["audio"].weight.T
    assert_close(fusion({"text": text[:, None], "audio": audio[:, None]}, torch.tensor([4])), expected)


def test_modality_dropout_never_removes_a_turns_only_input():
    torch.manual_seed(0)
    fusion = Fusion(ErcConfig(hidden_size=4, modality_dropout=0.5), {"text": (1, 6), "audio": (1, 6)})
    ones, counts = torch.ones(200, 1, 6), torch.ones(200, dtype=torch.long)
    assert len(fusion({"text": ones, "audio": ones}, counts).round(decimals=4).unique(dim=0)) == 2
    alone = {"text": ones, "audio": 0 * ones}
    assert_close(fusion(alone, counts), fusion.eval()(alone, counts))


@pytest.mark.parametrize(
    ("sampling", "quarter"), [("exponential", 0.255), ("linear", 0.565), ("inverse-sigmoid", 0.698)]
)
def test_forcing_decays_from_start_to_end(sampling, quarter):
    ratios = [forcing_ratio(Settings(sampling=sampling), step / 20) for step in range(21)]
    assert [ratios[0], ratios[5], ratios[-1]] == pytest.approx([0.75, quarter, 0.01], abs=1e-3)
    assert all(later < earlier for earlier, later in pairwise(ratios))
