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
    _compare(data, "stream", "auto", "onednn")
    _compare(data, "wav2vec2", "auto", "onednn", "chunks")


def training(data: Path) -> None:
    _compare(data, "training", "auto", "attention", "lora")


if __name__ == "__main__":
    run(__doc__, {"prediction": prediction, "training": training})
