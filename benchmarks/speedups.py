"""What each of erc's own kernels and layers gains over the stock one that it stands in for, on a CPU."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

from harness import Cost, compare, conversation, fresh, measure, run, untrained_pipeline
from training import epochs


def _stock_convolutions(extractor: Any, clips: list[Any], device: Any) -> Any:
    import torch

    frames = [extractor(clip[None])[0].T for clip in clips]
    return torch.cat(frames), list(map(len, frames))


def _stock_attention(block: Any, query: Any, key: Any, value: Any, scale: Any) -> Any:
    from torch.nn.functional import scaled_dot_product_attention

    key, value = (part[:, :, block.first : block.stop] for part in (key, value))
    return scaled_dot_product_attention(query, key, value, block.mask, scale=scale)


def _stock_lora(layer: Any, rows: Any) -> Any:
    return type(layer).__base__.forward(layer, rows)


# What to replace, to do without each speed-up.
STOCK = {
    "onednn": ("erc.model.kernels_erc.onednn_works", lambda dtype: False),
    "half": ("erc.model.kernels_erc.half_weights_work", lambda: False),
    "attention": ("erc.model.attention_erc._Block.attend", _stock_attention),
    "chunks": ("erc.model.encoder_speech_erc.convolve", _stock_convolutions),
    "lora": ("erc.training.lora._Layer.forward", _stock_lora),
}


def timed(data: Path, work: str, dtype: str, without: str | None) -> Cost:
    with ExitStack() as stack:
        if without:
            stack.enter_context(patch(*STOCK[without]))
        if work == "training":
            return epochs(data, "default", (5, 20))[1]
        recipe, modality, turns = ("dpn-kl", "audio", 8) if work == "wav2vec2" else ("default", "text", 60)
        pipe, dialogue = untrained_pipeline(recipe, dtype, modalities=modality), conversation(data, turns)

        def predict() -> Any:
            return list(map(pipe.stream().push, dialogue["turns"])) if work == "stream" else pipe(dialogue)

        return measure(predict, predict, repeats=3)


def _compare(data: Path, work: str, dtype: str, *speedups: str) -> None:
    others = {f"no {name}": fresh(timed, data, work, dtype, name) for name in speedups}
    compare(f"{work}, {dtype}", fresh(timed, data, work, dtype, None), **others)


def prediction(data: Path) -> None:
    _compare(data, "batch", "float32", "onednn")
    _compare(data, "stream", "auto", "onednn", "half")
    _compare(data, "wav2vec2", "auto", "onednn", "chunks")


def training(data: Path) -> None:
    _compare(data, "training", "auto", "attention", "lora")


def libraries(data: Path) -> None:
    """The metrics, which the bootstrap calls a thousand times, and the table of `erc predict`."""
    import io

    import numpy as np
    from rich.console import Console
    from rich.table import Table
    from sklearn import metrics

    from erc.evaluate_metrics.scores import score
    from erc.reports.terminal import TableWriter

    chance, names = np.random.default_rng(0), list("abcdefg")
    shares, labels = chance.dirichlet(np.ones(7), 2600), chance.integers(7, size=2600)

    def with_scikit_learn() -> None:
        best = shares.argmax(1)
        for metric in (metrics.accuracy_score, metrics.balanced_accuracy_score, metrics.confusion_matrix):
            metric(labels, best)
        for average in ("weighted", "micro", "macro", None):
            metrics.f1_score(labels, best, average=average)

    ours = measure(lambda: score(shares, labels, names), repeats=21)
    compare("The scores of 2,600 turns", ours, scikit_learn=measure(with_scikit_learn, repeats=21))

    lines = conversation(data, 600, audio=False)["turns"]
    turns = [
        line | {"scores": dict(zip(names, row, strict=True)), "modalities": ["text"]}
        for line, row in zip(lines, shares, strict=False)
    ]

    def with_rich() -> None:
        table = Table("#", "Speaker", "Text", "Emotion", box=None)
        for number, turn in enumerate(turns):
            table.add_row(str(number), turn["speaker"], turn["text"], "neutral 65% █████")
        Console(file=io.StringIO(), width=80, markup=False).print(table)

    ours = measure(lambda: TableWriter(io.StringIO(), names).write({"turns": turns}), repeats=3)
    compare("The table of 600 turns", ours, rich=measure(with_rich, repeats=3))


if __name__ == "__main__":
    run(__doc__, {"prediction": prediction, "training": training, "libraries": libraries})
