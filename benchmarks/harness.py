"""What the benchmarks share: fresh processes, timing, memory, real inputs and the report's form."""

import argparse
import csv
import itertools
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

BERT, ROBERTA = "google-bert/bert-base-uncased", "FacebookAI/roberta-base"
WAV2VEC2, BART = "facebook/wav2vec2-base-960h", "facebook/bart-base"


@dataclass
class Cost:
    seconds: float
    peak: float  # GB, of the whole process
    growth: float  # GB, since the work was set up
    rate: float = 0  # operations a second, in matrix products

    def per(self, count: int) -> "Cost":
        return replace(self, seconds=self.seconds / count)


def gigabytes(usage: resource.struct_rusage) -> float:
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def peak_gigabytes() -> float:
    return gigabytes(resource.getrusage(resource.RUSAGE_SELF))


def add_device_flag(parser: argparse.ArgumentParser) -> None:
    def choose(name: str) -> None:
        os.environ["ERC_BENCHMARK_DEVICE"] = name  # which fresh processes inherit

    parser.add_argument("--device", type=choose, help="where erc and the baselines run (default: cpu)")


def device() -> str:
    return os.environ.get("ERC_BENCHMARK_DEVICE", "cpu")


def seconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    if device() != "cpu":
        import torch

        torch.accelerator.synchronize()
    return time.perf_counter() - began


def measure(
    work: Callable[[], Any], warm_up: Callable[[], Any] | None = None, repeats: int = 1, ours: bool = False
) -> Cost:
    """The median time of `work`. If it is `ours`, its first run also counts operations."""
    before = peak_gigabytes()
    if warm_up:
        warm_up()
    with _counting() if ours else nullcontext([]) as operations:
        times = [seconds(work)]
    times += [seconds(work) for _ in range(repeats - 1)]
    median = statistics.median(times)
    return Cost(median, peak_gigabytes(), peak_gigabytes() - before, sum(operations) / median)


@contextmanager
def _counting() -> Iterator[list[int]]:
    """The operations of linear layers, convolutions and encoders' attention, with their backward pass."""
    import torch

    from erc.model import attention_erc as attention
    from erc.model import waveforms_erc as waveforms

    def convolution(layer: Any, frames: Any, activation: Any, stock: Any = waveforms.convolution) -> Any:
        output = stock(layer, frames, activation)
        inputs = layer.in_channels // layer.groups * layer.kernel_size[0]
        operations.append(2 * output.numel() * inputs * (1 + output.requires_grad))
        return output

    def attend(block: Any, query: Any, *others: Any, stock: Any = attention._Block.attend) -> Any:
        operations.append(4 * query.numel() * (block.stop - block.first) * (1 + 2 * query.requires_grad))
        return stock(block, query, *others)

    def count(layer: Any, inputs: Any, output: Any) -> None:
        if isinstance(layer, torch.nn.Linear):
            backward = inputs[0].requires_grad + layer.weight.requires_grad if output.requires_grad else 0
            operations.append(2 * output.numel() * layer.in_features * (1 + backward))

    operations: list[int] = []
    with (
        torch.nn.modules.module.register_module_forward_hook(count),
        patch.object(waveforms, "convolution", convolution),
        patch.object(attention._Block, "attend", attend),
    ):
        yield operations


def _matrix_rate() -> float:
    import torch

    from erc.model.kernels_erc import Linear, prepared
    from erc.model.precision_erc import autocast, resolve_dtype

    place, size = torch.device(device()), 2048 if device() == "cpu" else 8192
    rows, layer = torch.randn(size, size, device=place), Linear(size, size, device=place)
    with prepared(layer), autocast(place, resolve_dtype("auto", place)):
        return 2 * size**3 / min(seconds(lambda: layer(rows)) for _ in range(10))


@cache
def matrix_peak() -> float:
    """Operations a second in the best of ten large matrix products, in the type that erc would choose."""
    peak = fresh(_matrix_rate)
    print(f"The matrix peak is {peak / 1e9:.0f} GFLOP/s.")
    return peak


def fresh(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a new process. The caller must stay small: a child inherits its peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def compare(title: str, ours: Cost, **baselines: Cost) -> None:
    lines = [title]
    for name, cost in {"erc": ours, **baselines}.items():
        line = f"  {name:<16}{cost.seconds:9.4f} s  peak {cost.peak:.2f} GB (+{cost.growth:.2f})"
        if cost is not ours:
            line += f"  erc is {cost.seconds / ours.seconds:.2f}x as fast"
        elif cost.rate:
            line += f"  {cost.rate / matrix_peak():.0%} of the matrix peak"
        lines.append(line)
    print(*lines, sep="\n", flush=True)


def run(description: str | None, benchmarks: Mapping[str, Callable[[Path], None]]) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data_dir", type=Path, required=True, help="holds meld/ and ravdess/turns.csv")
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    add_device_flag(parser)
    args = parser.parse_args()
    for name in args.only:
        benchmarks[name](args.data_dir)


def meld_dialogues(data: Path) -> list[dict[str, Any]]:
    """The test split, which no setting was tuned on."""
    from erc.datasets_scripts.corpus import read_corpus

    return read_corpus("meld", data / "meld").split("test")


def conversation(data: Path, turns: int, audio: bool = True) -> dict[str, Any]:
    """MELD's lines, each with a RAVDESS clip: no public corpus here has both."""
    from erc.inputs import read_conversations

    every = [turn for dialogue in meld_dialogues(data) for turn in dialogue["turns"]]
    lines = (every[number * 61 % len(every)] for number in range(turns))  # a few are as long as all
    table = read_conversations(data.resolve() / "ravdess/turns.csv")
    clips = itertools.cycle(dialogue["turns"][0]["audio"] for dialogue in table[::7])
    return {
        "turns": [
            {name: line[name] for name in ("speaker", "text", "majority")}
            | {"audio": next(clips) if audio else None}
            for line in lines
        ]
    }


@contextmanager
def training_table(dialogues: Iterable[list[dict[str, Any]]]) -> Iterator[Any]:
    """A corpus that trains on `dialogues`, and validates and tests on one turn. Its cache starts empty."""
    from erc.datasets_scripts import read_corpus

    with tempfile.TemporaryDirectory() as folder:
        os.environ["ERC_CACHE"], path = f"{folder}/cache", Path(folder, "turns.csv")
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = csv.writer(file)
            rows.writerow(["dialogue_id", "split", "speaker", "text", "audio", "labels"])
            for number, turns in enumerate(dialogues):
                fields = [[t["speaker"], t["text"], t["audio"], t["majority"]] for t in turns]
                rows.writerows([number, "train", *row] for row in fields)
            rows.writerows([split, split, *fields[0]] for split in ("validation", "test"))
        yield read_corpus("table", path)


def untrained_pipeline(recipe: str, dtype: str = "auto", **changes: Any) -> Any:
    """Real encoders under a dialogue model whose values do not affect its speed."""
    from erc.evaluation.tasks import Classes, Task
    from erc.model.pipeline_erc import ErcPipeline
    from erc.model.votes_erc import Panel
    from erc.training.assembly import assembled
    from erc.training.recipes import recipe_settings

    classes = Classes(tuple("abcde"), {})
    encoder = {} if recipe == "default" else {"audio_encoder": WAV2VEC2}
    settings = recipe_settings(recipe, **{"modalities": "both", **encoder, **changes})
    model, processor = assembled(settings, Task(classes, classes, Panel(3)), settings.window)
    return ErcPipeline(model=model, processor=processor, dtype=dtype, device=device())
