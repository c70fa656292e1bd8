"""Prediction through the pipeline, the stream and the command line, beside plain code and peers."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from harness import (
    ROBERTA,
    WAV2VEC2,
    Cost,
    compare,
    conversation,
    fresh,
    measure,
    peak_gigabytes,
    run,
    seconds,
    untrained_pipeline,
)

EXAMPLE = Path(__file__).parent.parent / "examples" / "conversation.txt"


def _system(recipe: str, **changes: Any) -> Any:
    from plain import PlainSystem

    return PlainSystem() if recipe == "plain" else untrained_pipeline(recipe, **changes)


def whole(data: Path, recipe: str, turns: int) -> Cost:
    system, dialogue = _system(recipe), conversation(data, turns + 2)
    return measure(
        lambda: system({"turns": dialogue["turns"][2:]}), lambda: system({"turns": dialogue["turns"][:2]})
    )


def clips(data: Path, name: str) -> Cost:
    """Twelve clips through wav2vec2-base, one at a time."""
    import torch
    from transformers import AutoModel, pipeline

    from erc.audio import read_clip

    turns = conversation(data, 13)["turns"]
    if name == "erc":
        pipe = untrained_pipeline("utterance", modalities="audio")
        systems = {name: lambda turn: pipe({"turns": [turn]})}
    elif name == "pipeline":
        pipe = pipeline("audio-classification", WAV2VEC2, device="cpu")
        systems = {name: lambda turn: pipe(read_clip(turn))}
    else:
        import onnxruntime

        with tempfile.TemporaryDirectory() as folder:
            path, model = f"{folder}/model.onnx", AutoModel.from_pretrained(WAV2VEC2)
            torch.onnx.export(
                model, torch.randn(1, 16_000), path, input_names=["x"], dynamic_axes={"x": [1]}, dynamo=False
            )
            session = onnxruntime.InferenceSession(path)
        systems = {name: lambda turn: session.run(None, {"x": read_clip(turn)[None]})}
    return measure(lambda: [systems[name](turn) for turn in turns[1:]], lambda: systems[name](turns[0]))


def live(data: Path, recipe: str) -> Cost:
    """The 95th percentile over turns 41 to 60."""
    import torch

    system, turns = _system(recipe), conversation(data, 60)["turns"]
    if recipe == "plain":  # what 40 turns leave behind, without the wait
        system.vectors, system.previous = torch.randn(1, 40, 256), torch.rand(1, 41, 5)
        turns = turns[39:]
    stream = system if recipe == "plain" else system.stream()
    times = [seconds(lambda turn=turn: stream.push(turn)) for turn in turns]
    return Cost(statistics.quantiles(times[-20:], n=20, method="inclusive")[-1], peak_gigabytes(), 0)


def long_stream(data: Path, turns: int) -> list[str]:
    """The same hundred turns, again and again."""
    stream, hundred = (
        _system("default", modalities="text").stream(),
        conversation(data, 100, audio=False)["turns"],
    )
    lines = []
    for done in range(100, turns + 1, 100):
        times = [seconds(lambda turn=turn: stream.push(turn)) for turn in hundred]
        if done in (200, turns):
            lines.append(
                f"  to turn {done}: median {statistics.median(times):.3f} s, peak {peak_gigabytes():.2f} GB"
            )
    return lines


def share_of_peak(data: Path) -> list[str]:
    """Operations in the linear layers alone, against the best large matrix product."""
    import torch

    from erc.kernels import Linear, has_fast_bfloat16

    dtype = torch.bfloat16 if has_fast_bfloat16(torch.device("cpu")) else torch.float32
    matrix = torch.randn(2048, 2048, dtype=dtype)
    peak = 2 * 2048**3 / min(seconds(lambda: matrix @ matrix) for _ in range(10))
    lines = [f"  matrix peak, {dtype}: {peak / 1e9:.0f} GFLOP/s"]
    for modality, turns in (("text", 300), ("audio", 40)):
        pipe, dialogue, operations = _system("default", modalities=modality), conversation(data, turns), []
        pipe({"turns": dialogue["turns"][:2]})
        for layer in pipe.model.modules():
            if isinstance(layer, Linear):
                layer.register_forward_hook(
                    lambda m, _, out, total=operations: total.append(2 * out.numel() * m.in_features)
                )
        elapsed = seconds(lambda pipe=pipe, dialogue=dialogue: pipe(dialogue))
        lines.append(
            f"  {modality}: {turns / elapsed:.0f} turns/s, {sum(operations) / elapsed / peak:.0%} of the peak"
        )
    return lines


def batch(data: Path) -> None:
    plain = fresh(whole, data, "plain", 20)
    small, large = (fresh(whole, data, "default", turns) for turns in (20, 200))
    compare("Audio + text, 20 turns, default recipe", small, plain=plain)
    compare("Audio + text, 20 turns, the paper's encoders", fresh(whole, data, "dpn-kl", 20), plain=plain)
    print(f"Ten times the turns: {large.seconds / small.seconds:.1f}x the time, peak {large.peak:.2f} GB")


def peers(data: Path) -> None:
    ours, stock, onnx = (fresh(clips, data, name) for name in ("erc", "pipeline", "onnx"))
    compare("Twelve clips, one at a time, wav2vec2-base", ours, stock_pipeline=stock, onnx_runtime=onnx)


def stream(data: Path) -> None:
    compare(
        "A live audio + text turn around turn 50, p95",
        fresh(live, data, "default"),
        plain=fresh(live, data, "plain"),
    )


def cold(_: Path) -> None:
    floor = "from transformers import AutoModel as M, AutoTokenizer as T\n"
    floor += f"for part in M, T: part.from_pretrained({ROBERTA!r}, local_files_only=True)"
    times = [
        min(
            seconds(lambda c=command: subprocess.run([sys.executable, *c], check=True, capture_output=True))
            for _ in range(2)
        )
        for command in (["-m", "erc.cli", "predict", str(EXAMPLE)], ["-c", floor])
    ]
    print(
        f"A cold erc predict: {times[0]:.2f} s, {times[0] / times[1]:.2f}x importing and loading the encoder"
    )


if __name__ == "__main__":
    run(
        __doc__,
        {
            "batch": batch,
            "peers": peers,
            "stream": stream,
            "long-stream": lambda data: print(
                "A long live conversation", *fresh(long_stream, data, 10_000), sep="\n"
            ),
            "peak": lambda data: print(
                "The default encoders in batches", *fresh(share_of_peak, data), sep="\n"
            ),
            "cold": cold,
        },
    )
