"""The paper's dialogue model on ready features, beside a plain `nn.Transformer` of the same size."""

from pathlib import Path
from typing import Any

from harness import Cost, compare, device, fresh, measure, run

FORCING = 0.3


def _model(ours: bool, window: int) -> Any:
    from plain import CLASSES, PlainDialogueModel

    from erc.model.configuration_erc import ErcConfig
    from erc.model.dialogue_models_erc import Seq2Seq

    config = ErcConfig(num_labels=CLASSES, window=window)
    return (Seq2Seq(config) if ours else PlainDialogueModel()).to(device()), config


def _logits(model: Any, config: Any, vectors: Any, targets: Any, forcing: float) -> Any:
    import torch

    from erc.model.dialogue_windows_erc import run_windows

    count, turns = vectors.shape[:2]
    rows = [range(n * turns, (n + 1) * turns) for n in range(count)]
    forced, speakers = torch.rand(count * turns, device=device()) < forcing, [0] * (count * turns)
    return run_windows(
        model, config, vectors.flatten(0, 1), speakers, rows, None, forced, targets.flatten(0, 1)
    )[1]


def sampling_step(ours: bool, turns: int) -> Cost:
    import torch

    model, config = _model(ours, turns)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def step(turns: int = turns) -> None:
        vectors, targets = (
            torch.randn(16, turns, 256, device=device()),
            torch.randn(16, turns, 5, device=device()).softmax(-1),
        )
        logits = (
            _logits(model, config, vectors, targets, FORCING)
            if ours
            else model(vectors, targets, FORCING).flatten(0, 1)
        )
        torch.nn.functional.cross_entropy(logits, targets.flatten(0, 1)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return measure(step, lambda: step(4), repeats=7 if ours else 1, ours=ours)


def decoding(ours: bool) -> Cost:
    import torch

    from erc.model.kernels_erc import prepare

    model, config = _model(ours, 24)
    model.eval()
    if ours:
        prepare(model)  # as the pipeline does

    @torch.no_grad()
    def decode(count: int = 31) -> None:
        vectors = torch.randn(count, 70, 256, device=device())
        if ours:
            _logits(model, config, vectors, vectors.new_zeros(count, 70, 5), 0)
        else:
            for dialogue in vectors:
                model(dialogue[None])

    return measure(decode, lambda: decode(1), repeats=7 if ours else 1, ours=ours)


def sampling(_: Path) -> None:
    for turns in (50, 100):
        compare(
            f"Scheduled-sampling step, 16 x {turns} turns",
            fresh(sampling_step, True, turns),
            plain=fresh(sampling_step, False, turns),
        )


def decode(_: Path) -> None:
    compare("Decoding 31 dialogues of 70 turns", fresh(decoding, True), plain=fresh(decoding, False))


if __name__ == "__main__":
    run(__doc__, {"sampling": sampling, "decoding": decode})
