"""Each prepared matrix product gives what the plain one gives."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from erc import kernels


@pytest.mark.parametrize("instructions", [kernels._INSTRUCTIONS, "DEFAULT"])
@pytest.mark.parametrize("fits_half", [True, False])
@pytest.mark.parametrize(("inputs", "outputs", "bias"), [(24, 7, True), (515, 513, True), (512, 512, False)])
def test_prepared_products_equal_torchs(monkeypatch, instructions, fits_half, inputs, outputs, bias):
    monkeypatch.setattr(kernels, "_INSTRUCTIONS", instructions)
    torch.manual_seed(inputs)
    layer = nn.Linear(inputs, outputs, bias)
    if fits_half:
        kernels.round_to_half(layer.weight)
    kernels.prepare(layer)
    for shape in ((1,), (3, 5), (kernels.FEW_ROWS,), (2, 1)):
        rows = torch.randn(*shape, inputs + 1)[..., 1:]
        with torch.no_grad():
            assert_close(layer(rows), nn.functional.linear(rows, layer.weight, layer.bias), atol=1e-5, rtol=0)


def test_a_one_off_call_keeps_no_copy_of_a_large_weight(monkeypatch):
    monkeypatch.setattr(kernels, "_INSTRUCTIONS", "DEFAULT")
    layer = nn.Linear(512, 512).requires_grad_(False)
    kernels.prepare(layer)
    with torch.no_grad():
        with kernels.one_off():
            layer(torch.ones(512))
        assert not kernels._prepared[layer][1]
        layer(torch.ones(512))
        assert kernels._prepared[layer][1]
