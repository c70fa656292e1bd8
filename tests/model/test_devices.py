"""The branches for a GPU, run on the CPU by tensors that claim to be on another device."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from tiny import dialogue, scores, tiny_pipeline
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from erc.training.recipes import Settings
from erc.training.tuning import tuning

ELSEWHERE, HOST = torch.device("xpu"), torch.device("cpu")
WAITS = {"item", "tolist", "nonzero", "unique", "equal", "__bool__", "__int__", "__float__", "__index__"}
SYSTEMS = [
    ("default", "roberta", "whisper"),
    ("dpn-kl", "bert", "wav2vec2"),
    ("default", "modernbert", "wav2vec2-layer-norm"),
    ("default", "deberta-v3", "wavlm"),
    ("default", "qwen", "hubert"),
    ("cogbart", "bart", None),
]


def is_away(value):
    return isinstance(value, torch.Tensor) and vars(value).get("away", False)


class OtherDevice(TorchFunctionMode):
    """Refuses to mix devices, and counts the calls that would make the host wait for the device."""

    def __init__(self, model):
        super().__init__()
        self.waits = []
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.away = True

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, leaves = function.__name__, tree_leaves((args, kwargs))
        if name == "__get__" and function.__self__ is torch.Tensor.device:
            return ELSEWHERE if is_away(args[0]) else HOST
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        away = any(map(is_away, tensors))
        target = (
            HOST if name == "cpu" else next((leaf for leaf in leaves if isinstance(leaf, torch.device)), None)
        )
        if (kwargs or {}).get("device") == "cpu":
            target = HOST
        is_masked = name in ("__getitem__", "__setitem__") and any(
            is_away(index) and index.dtype == torch.bool for index in tree_leaves(args[1])
        )
        if away and (name in WAITS or target == HOST or is_masked):
            self.waits.append(name)
        assert not (away and name in ("numpy", "__array__", "double")), name
        if away and name not in ("__getitem__", "__setitem__", "to", "copy_"):
            assert all(is_away(tensor) or tensor.ndim == 0 or not tensor.numel() for tensor in tensors), (
                f"{name} mixes devices"
            )

        args, kwargs = tree_map(
            lambda leaf: HOST if isinstance(leaf, torch.device) else leaf, (args, kwargs or {})
        )
        result = function(*args, **kwargs)
        if target is not None and any(result is tensor for tensor in tensors):
            result = result.clone()
        for leaf in tree_leaves(result):
            if isinstance(leaf, torch.Tensor):
                leaf.away = away if target is None else target != HOST
        return result


def test_the_pretend_device_refuses_mixed_tensors_and_counts_waits():
    layer = torch.nn.Linear(2, 2)
    with OtherDevice(layer) as device:
        with pytest.raises(AssertionError, match="mixes devices"):
            layer(torch.ones(2))
        layer(torch.ones(2, device=layer.weight.device)).tolist()
    assert device.waits == ["tolist"]


@pytest.mark.parametrize("system", SYSTEMS, ids=lambda system: system[1])
def test_forty_turns_equal_the_cpus_with_at_most_ten_waits(encoders, system):
    pipe, turns = tiny_pipeline(encoders, *system), dialogue(40)
    expected = pipe(turns)
    with OtherDevice(pipe.model) as device:
        assert pipe.model.device == ELSEWHERE
        found, waits = pipe(turns), list(device.waits)
        streamed = list(map(pipe.stream().push, turns["turns"][:8]))
    assert 0 < len(waits) <= 10, waits
    np.testing.assert_allclose(scores(found), scores(expected), atol=1e-4)
    np.testing.assert_allclose(scores(streamed), scores(expected[:8]), atol=1e-4)


def test_training_gives_the_cpus_gradients_and_none_for_frozen_convolutions(encoders):
    pipe, gradients, needed = tiny_pipeline(encoders, "soft"), [], []
    inputs = {**pipe.processor(dialogue(6)), "labels": torch.arange(6) % 3}
    other = deepcopy(pipe.model)
    last = other.audio.backbone.feature_extractor.conv_layers[-1]
    last.register_forward_hook(lambda layer, _, frames: needed.append(frames.requires_grad))
    for model, place in ((pipe.model, torch.enable_grad), (other, lambda: OtherDevice(other))):
        with tuning(model.train(), Settings(text_tuning="full", audio_tuning="full")):
            torch.manual_seed(0)
            with place():
                loss = model(**inputs).loss
            gradients.append(
                torch.autograd.grad(loss, model.audio.backbone.feature_projection.projection.weight)
            )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
    assert needed == [False]
