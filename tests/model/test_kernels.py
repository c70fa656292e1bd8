"""Each fast product, convolution and attention gives what the plain one gives."""

from copy import deepcopy

import pytest
import torch
import transformers
from peft.tuners import lora
from tiny import TEXT_CONFIGS
from torch import nn
from torch.testing import assert_close

from erc.model import kernels_erc as kernels
from erc.model import waveforms_erc as waveforms
from erc.model.attention_erc import Layout
from erc.training.lora import add_lora, merge_lora


@pytest.mark.parametrize("has_onednn", [True, False])
@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize(("inputs", "outputs", "bias"), [(24, 7, True), (515, 513, True), (512, 512, False)])
def test_prepared_products_equal_torchs(monkeypatch, has_onednn, bfloat16, inputs, outputs, bias):
    if not has_onednn:
        monkeypatch.setattr(kernels, "onednn_works", lambda dtype: False)
    torch.manual_seed(inputs)
    layer = nn.Linear(inputs, outputs, bias)
    kernels.prepare(layer)
    for shape in ((1,), (3, 5), (48,), (256,), (2, 1)):
        rows = torch.randn(*shape, inputs + 1)[..., 1:]
        expected = nn.functional.linear(rows, layer.weight, layer.bias)
        with torch.no_grad(), torch.autocast("cpu", enabled=bfloat16):
            assert_close(layer(rows), expected, **tolerance(bfloat16))


@pytest.mark.parametrize("fault", [None, lambda rows, *others: rows * 0])
def test_a_missing_or_wrong_private_operator_is_not_used(monkeypatch, fault):
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", fault)
    assert not kernels.onednn_works.__wrapped__(torch.float32)


@pytest.mark.parametrize("works", [True, False])
def test_weights_that_fit_16_bits_give_the_same_products(monkeypatch, works):
    if not works:
        monkeypatch.setattr(torch.ops.quantized, "linear_prepack_fp16", None)
        monkeypatch.setattr(kernels, "half_weights_work", kernels.half_weights_work.__wrapped__)
    layer, rows = nn.Linear(512, 600).half().float(), torch.randn(2, 7, 513)[..., 1:]
    with kernels.prepared(layer):
        assert_close(layer(rows), nn.functional.linear(rows, layer.weight, layer.bias), **tolerance(False))


def tolerance(bfloat16):
    return {"atol": 0.04 if bfloat16 else 1e-5, "rtol": 0.02 if bfloat16 else 1e-4, "check_dtype": False}


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("activation", [nn.functional.gelu, torch.tanh])
@pytest.mark.parametrize(("size", "stride", "groups"), [(3, 1, 1), (3, 2, 1), (8, 1, 2)])
def test_prepared_convolutions_equal_torchs_and_follow_the_weights(
    bfloat16, activation, size, stride, groups
):
    torch.manual_seed(size)
    layer = nn.Conv1d(8, 12, size, stride, size // 2, groups=groups)
    kernels.prepare(layer)
    for length in (1, 16, 17, 131):
        frames = torch.randn(length, 8)
        with torch.no_grad():
            layer.weight.neg_()
            expected = activation(layer(frames.T).T)[:length]  # an even size gives one frame more
            with torch.autocast("cpu", enabled=bfloat16):
                found = waveforms.convolve_apart(layer, activation, frames.repeat(2, 1), [length] * 2)[0]
        assert_close(found, expected.repeat(2, 1), **tolerance(bfloat16))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize("turn_length", [1, 37, 1000])
def test_attention_in_blocks_equals_one_masked_call(dtype, trains, turn_length):
    torch.manual_seed(turn_length)
    steps = [torch.arange(length) // turn_length for length in (5, 30, 400, 1, 110)]
    mask = torch.block_diag(*(step[None] <= step[:, None] for step in steps))
    parts = [torch.randn(1, 2, len(mask), 8).to(dtype).requires_grad_(trains) for _ in range(3)]
    found = Layout([(step[None] <= step[:, None]).sum(1).numpy() for step in steps]).attend(*parts, 0.3)
    exact = (part.float() for part in parts)
    expected = nn.functional.scaled_dot_product_attention(*exact, mask, scale=0.3).transpose(1, 2)
    assert_close(found, expected, **tolerance(dtype == torch.bfloat16))
    if trains:
        gradients = (torch.autograd.grad(result.square().sum() / 4, parts) for result in (found, expected))
        assert_close(*gradients, **tolerance(dtype == torch.bfloat16))


@pytest.mark.parametrize("bfloat16", [False, True])
def test_lora_on_prepared_weights_equals_pefts_own_with_its_gradients(bfloat16):
    torch.manual_seed(0)
    ours = transformers.AutoModel.from_config(TEXT_CONFIGS["bert"]).eval()
    add_lora(ours, 4)
    for name, weight in ours.named_parameters():
        if "lora_B" in name:
            weight.data.normal_(0, 0.1)
    stock, tokens, direction = deepcopy(ours), torch.randint(32, (1, 9)), torch.randn(9, 24) / 20
    for module in stock.modules():
        if isinstance(module, lora.Linear):
            module.__class__ = lora.Linear
    kernels.prepare(ours)

    def states_and_gradients(model, autocast):
        with torch.autocast("cpu", enabled=autocast):
            states = model(tokens).last_hidden_state
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        return states, torch.autograd.grad((states * direction).sum(), trained)

    expected = states_and_gradients(stock, False)
    assert_close(states_and_gradients(ours, bfloat16), expected, **tolerance(bfloat16))
    merge_lora(ours)
    assert_close(ours(tokens).last_hidden_state, expected[0], atol=0.01, rtol=0)
