"""What cheaper arithmetic does to real predictions, and whether int8 or torch.compile would pay.

The text model is the starter, on MELD's validation split. The speech model is the default recipe,
trained here on RAVDESS, on its test split.
"""

import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from harness import conversation, run, seconds, untrained_pipeline
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

import erc
from erc.evaluation.comparison import predictions_of_model
from erc.model.precision_erc import resolve_dtype

aten = torch.ops.aten


class EmulatedBfloat16(TorchDispatchMode):
    """As the hardware does it: factors in bfloat16, sums in float32, and the result rounded."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        products = (aten.mm, aten.addmm, aten.convolution, aten._scaled_dot_product_flash_attention_for_cpu)
        if func.overloadpacket not in products or args[0].dtype != torch.bfloat16:
            return func(*args, **(kwargs or {}))
        args, kwargs = torch.utils._pytree.tree_map_only(Tensor, Tensor.float, (args, kwargs or {}))
        result = func(*args, **kwargs)
        return result.bfloat16() if isinstance(result, Tensor) else (result[0].bfloat16(), *result[1:])


class Int8Linear(nn.Module):
    """A scale for each output and each row, so that turns stay independent. AVX2 allows 7-bit weights."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.scales, self.bias = layer.weight.abs().amax(1) / 63, layer.bias
        weight = (layer.weight / self.scales[:, None]).round()
        self.sums, self.zeros = weight.sum(1) * self.scales, torch.zeros(len(weight), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack(weight.to(torch.int8), None)

    def forward(self, rows: Tensor) -> Tensor:
        low = rows.amin(-1, keepdim=True)
        step = (rows.amax(-1, keepdim=True) - low) / 255
        whole = (rows - low).div_(step).round_().to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 0, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        product.mul_(step).addcmul_(low, self.sums)
        return product if self.bias is None else product.add_(self.bias)


@torch.no_grad()
def _to_int8(model: nn.Module) -> None:
    for name, layer in list(model.named_modules()):
        if isinstance(layer, nn.Linear) and ".backbone." in name:
            model.set_submodule(name, Int8Linear(layer))


def _report(checkpoint: Path | None, corpus: Any, split: str, metric: str) -> None:
    exact, emulated = None, resolve_dtype("auto", torch.device("cpu")) == torch.float32
    for kind in ("float32", "bfloat16", "int8"):
        pipe = erc.load(checkpoint, dtype="bfloat16" if kind == "bfloat16" else "float32", device="cpu")
        if kind == "int8":
            _to_int8(pipe.model)
        emulating, found = kind == "bfloat16" and emulated, []
        with EmulatedBfloat16() if emulating else nullcontext():
            elapsed = seconds(
                lambda p=pipe, found=found: found.append(
                    predictions_of_model(p, corpus, corpus.split(split), {})
                )
            )
        probabilities = torch.from_numpy(found[0].probabilities)
        exact = probabilities if exact is None else exact
        same = (probabilities.argmax(1) == exact.argmax(1)).sum()
        print(
            f"  {kind:<9}{'emulated' if emulating else f'{elapsed:.1f} s':>9}  {metric} "
            f"{100 * found[0].scores()[metric]:.2f}, {same} of {len(exact)} labels the same, "
            f"largest change {(probabilities - exact).abs().max():.3f}",
            flush=True,
        )


def text(data: Path) -> None:
    print("The starter model on MELD's validation split")
    _report(None, erc.read_corpus("meld", data / "meld"), "validation", "weighted_f1")


def speech(data: Path) -> None:
    corpus = erc.read_corpus("table", data / "ravdess")
    with tempfile.TemporaryDirectory() as output:
        erc.train(corpus, output, modalities="audio", disable_tqdm=True)
        print("The default recipe on RAVDESS's test split")
        _report(Path(output, "fold-1"), corpus, "test", "wa")


def compiled(data: Path) -> None:
    """The text encoder's feed-forward halves: its attention's shapes change with every batch."""
    pipe, dialogue = untrained_pipeline("default", modalities="text"), conversation(data, 100, audio=False)
    eager = min(seconds(lambda: pipe(dialogue)) for _ in range(3))
    for layer in pipe.model.text.backbone.encoder.layer:
        layer.feed_forward_chunk = torch.compile(layer.feed_forward_chunk, dynamic=True)
    first, *later = (seconds(lambda: pipe(dialogue)) for _ in range(4))
    print(f"100 text turns: {eager:.2f} s; compiled, {first:.1f} s at first, then {min(later):.2f} s")


if __name__ == "__main__":
    run(__doc__, {"text": text, "speech": speech, "compile": compiled})
