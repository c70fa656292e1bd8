"""Prediction through the pipeline, the stream and the command line, beside plain code and peers."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

from harness import (
    ROBERTA,
    WAV2VEC2,
    Cost,
    compare,
    conversation,
    device,
    fresh,
    gigabytes,
    measure,
    meld_dialogues,
    peak_gigabytes,
    run,
    seconds,
    untrained_pipeline,
)

HERE = Path(__file__).parent
LARGER_SPEECH = {"audio_encoder": "openai/whisper-small", "audio_layers": 6}


def _system(recipe: str, **changes: Any) -> Any:
    from plain import PlainSystem

    return PlainSystem() if recipe == "plain" else untrained_pipeline(recipe, **changes)


def whole(data: Path, recipe: str, sizes: tuple[int, ...], changes: dict[str, Any]) -> list[Cost]:
    system, turns = _system(recipe, **changes), conversation(data, 42)["turns"]
    system({"turns": turns[:2]})
    counts = recipe != "plain" and "dtype" not in changes  # the peak is that of the default type

    def cost(size: int) -> Cost:
        repeats = 3 if size < 10 or (size < 1000 and recipe != "plain") else 1
        return measure(lambda: system({"turns": (turns[2:] * 100)[:size]}), None, repeats, counts)

    return [cost(size) for size in sizes]


def batch(data: Path) -> None:
    sizes = (4, 40)
    plain = fresh(whole, data, "plain", sizes, {})
    for name, (recipe, changes) in {
        "default recipe": ("default", {}),
        "default recipe, silence kept": ("default", {"audio_trim": False}),
        "default recipe, whisper-small": ("default", LARGER_SPEECH),
        "the paper's encoders": ("dpn-kl", {}),
        "the paper's encoders, float32": ("dpn-kl", {"dtype": "float32"}),
    }.items():
        for size, ours, theirs in zip(sizes, fresh(whole, data, recipe, sizes, changes), plain, strict=True):
            compare(f"Audio + text, {size} turns, {name}", ours, plain=theirs)


def scale(data: Path) -> None:
    costs = fresh(whole, data, "default", (40, 400, 4000), {})
    for size, (fewer, more) in zip((400, 4000), pairwise(costs), strict=True):
        compare(f"{size} turns take {more.seconds / fewer.seconds:.1f}x the time of {size // 10}", more)


def clips(data: Path, name: str) -> list[Cost]:
    """Twelve short clips through wav2vec2-base, one at a time; then the same joined into three."""
    import numpy as np
    import torch
    from transformers import AutoModel, pipeline

    from erc.model.audio_erc import SAMPLE_RATE, read_clip

    short = [read_clip(turn) for turn in conversation(data, 12)["turns"]]
    if name in ("auto", "float32"):
        pipe = untrained_pipeline("utterance", name, modalities="audio")
        systems = {name: lambda clip: pipe({"turns": [{"audio": (clip, SAMPLE_RATE)}]})}
    elif name == "pipeline":
        systems = {name: pipeline("audio-classification", WAV2VEC2, device=device())}
    else:
        import onnxruntime

        with tempfile.TemporaryDirectory() as folder:
            path, model = f"{folder}/model.onnx", AutoModel.from_pretrained(WAV2VEC2)
            torch.onnx.export(
                model, torch.randn(1, 16_000), path, input_names=["x"], dynamic_axes={"x": [1]}, dynamo=False
            )
            session = onnxruntime.InferenceSession(path)
        systems = {name: lambda clip: session.run(None, {"x": clip[None]})}
    systems[name](short[0])
    return [
        measure(lambda inputs=inputs: list(map(systems[name], inputs)), repeats=3, ours=name == "auto")
        for inputs in (short, [np.concatenate(short[n : n + 4]) for n in (0, 4, 8)])
    ]


def peers(data: Path) -> None:
    stock, onnx = (fresh(clips, data, name) for name in ("pipeline", "onnx"))
    for dtype in ("auto", "float32"):
        for size, ours in enumerate(fresh(clips, data, dtype)):
            title = f"{('12 clips of 4 s', '3 clips of 15 s')[size]}, one at a time, wav2vec2-base, {dtype}"
            compare(title, ours, stock_pipeline=stock[size], onnx_runtime=onnx[size])


def live(data: Path, recipe: str) -> list[Cost]:
    """The median, the 95th percentile and the longest, over turns 41 to 60 of three conversations."""
    import torch

    system, turns, times = _system(recipe), conversation(data, 180)["turns"], []
    for start in (0, 60, 120):
        if recipe == "plain":  # what 39 turns leave behind, without the wait
            system.vectors, system.previous = torch.randn(1, 39, 256), torch.rand(1, 40, 5)
        push, skipped = (system.push, 39) if recipe == "plain" else (system.stream().push, 0)
        times += [seconds(lambda t=turn, p=push: p(t)) for turn in turns[start + skipped : start + 60]][-20:]
    cuts = statistics.quantiles(times, n=20, method="inclusive")
    return [Cost(time, peak_gigabytes(), 0) for time in (cuts[9], cuts[18], max(times))]


def stream(data: Path) -> None:
    costs = (fresh(live, data, recipe) for recipe in ("default", "plain"))
    for name, ours, plain in zip(("median", "p95", "longest"), *costs, strict=True):
        compare(f"A live audio + text turn around turn 50, {name}", ours, plain=plain)


def long_stream(data: Path, turns: int) -> list[str]:
    """The same hundred lines, again and again. With one encoder layer, any growth would show sooner."""
    pipe, hundred = _system("default", modalities="text"), conversation(data, 100, audio=False)["turns"]
    del pipe.model.text.backbone.encoder.layer[1:]
    stream, lines = pipe.stream(), ["A long live conversation"]
    for done in range(100, turns + 1, 100):
        median = statistics.median(seconds(lambda turn=turn: stream.push(turn)) for turn in hundred)
        if done in (200, 1000, turns):
            lines.append(f"  to turn {done}: median {median:.4f} s, peak {peak_gigabytes():.2f} GB")
    return lines


def loaded(data: Path, folder: str, as_remote_code: bool) -> list[Cost]:
    """4 turns, 40 turns and the median live turn, of a saved checkpoint."""
    turns = conversation(data, 42)["turns"]
    if as_remote_code:
        from transformers import pipeline

        for name in [name for name in sys.modules if name.partition(".")[0] == "erc"]:
            sys.modules[name] = None  # so that only the checkpoint's own code can run
        pipe = pipeline("emotion-in-conversation", model=folder, trust_remote_code=True, device=device())
    else:
        import erc

        pipe = erc.load(folder, device=device())
    pipe({"turns": turns[:2]})
    costs = [measure(lambda size=size: pipe({"turns": turns[2 : 2 + size]}), repeats=5) for size in (4, 40)]
    push = pipe.stream().push
    return [*costs, Cost(statistics.median(seconds(lambda t=t: push(t)) for t in turns), peak_gigabytes(), 0)]


def save_default(folder: str) -> None:
    untrained_pipeline("default").save_pretrained(folder)


def checkpoint(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        fresh(save_default, folder)
        costs = (fresh(loaded, data, folder, as_remote_code) for as_remote_code in (False, True))
        for title, ours, remote in zip(("4 turns", "40 turns", "A live turn"), *costs, strict=True):
            compare(f"{title} through erc.load", ours, remote_code=remote)


def _command(*arguments: Any, repeats: int = 1) -> Cost:
    costs = []
    for _ in range(repeats):
        process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
        ends = []
        elapsed = seconds(lambda p=process, ends=ends: ends.extend(os.wait4(p.pid, 0)))
        if ends[1]:
            sys.exit(f"{arguments} failed")
        costs.append(Cost(elapsed, gigabytes(ends[2]), 0))
    return min(costs, key=lambda cost: cost.seconds)


def command_line(data: Path) -> None:
    floor = "from transformers import AutoModel as M, AutoTokenizer as T\n"
    floor += f"for part in M, T: part.from_pretrained({ROBERTA!r}, local_files_only=True)"
    ours = _command(
        "-m", "erc.cli", "predict", "--device", device(), HERE.parent / "examples/conversation.txt", repeats=3
    )
    compare("A cold erc predict of 8 turns", ours, import_and_load=_command("-c", floor, repeats=3))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dialogues.json")
        dialogues = [
            {"turns": [{"speaker": turn["speaker"], "text": turn["text"]} for turn in dialogue["turns"]]}
            for dialogue in fresh(meld_dialogues, data)[:60]
        ]
        path.write_text(json.dumps(dialogues))
        ours, plain = (
            _command("-m", "erc.cli", "predict", "--device", device(), path),
            _command(HERE / "plain.py", path),
        )
        compare("A cold erc predict of 60 text dialogues", ours, plain=plain)


if __name__ == "__main__":
    run(
        __doc__,
        {
            "batch": batch,
            "scale": scale,
            "peers": peers,
            "stream": stream,
            "checkpoint": checkpoint,
            "long-stream": lambda data: print(*fresh(long_stream, data, 10_000), sep="\n"),
            "command-line": command_line,
        },
    )
