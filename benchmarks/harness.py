"""What the benchmarks share: fresh processes, timing, memory, real inputs and the report's form."""

import argparse
import itertools
import resource
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

BERT, ROBERTA = "google-bert/bert-base-uncased", "FacebookAI/roberta-base"
WAV2VEC2, BART = "facebook/wav2vec2-base-960h", "facebook/bart-base"


@dataclass
class Cost:
    seconds: float
    peak: float  # GB, of the whole process
    growth: float  # GB, since the work was set up


def peak_gigabytes() -> float:
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def seconds(work: Callable[[], Any]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def measure(work: Callable[[], Any], warm_up: Callable[[], Any] | None = None, repeats: int = 1) -> Cost:
    """The median time of `work`."""
    before = peak_gigabytes()
    if warm_up:
        warm_up()
    median = statistics.median(seconds(work) for _ in range(repeats))
    return Cost(median, peak_gigabytes(), peak_gigabytes() - before)


def fresh(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call `function` in a new process. The caller must stay small: a child inherits its peak memory."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def compare(title: str, ours: Cost, **baselines: Cost) -> None:
    print(title)
    for name, cost in {"erc": ours, **baselines}.items():
        ratio = "" if cost is ours else f"  erc is {cost.seconds / ours.seconds:.1f}x as fast"
        print(
            f"  {name:<16}{cost.seconds:9.3f} s  peak {cost.peak:.2f} GB (+{cost.growth:.2f}){ratio}",
            flush=True,
        )


def run(description: str | None, benchmarks: Mapping[str, Callable[[Path], None]]) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data_dir", type=Path, required=True, help="holds meld/ and ravdess/turns.csv")
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    args = parser.parse_args()
    for name in args.only:
        benchmarks[name](args.data_dir)


def meld_dialogues(data: Path) -> list[dict[str, Any]]:
    """The test split, which no setting was tuned on."""
    from erc.datasets_scripts.corpus import read_contents

    return read_contents("meld", data / "meld").splits["test"]


def conversation(data: Path, turns: int, audio: bool = True) -> dict[str, Any]:
    """MELD's lines, each with a RAVDESS clip: no public corpus here has both."""
    from erc.datasets_scripts import read_table

    lines = itertools.cycle(turn for dialogue in meld_dialogues(data) for turn in dialogue["turns"])
    clips = itertools.cycle(d["turns"][0]["audio"] for d in read_table(data / "ravdess/turns.csv")[::7])
    return {
        "turns": [
            {"speaker": line["speaker"], "text": line["text"], "audio": next(clips) if audio else None}
            for line in itertools.islice(lines, turns)
        ]
    }


def untrained_pipeline(recipe: str, **changes: Any) -> Any:
    """Real encoders under a dialogue model whose values do not affect its speed."""

    from erc.pipeline_erc import ErcPipeline
    from erc.training.assembly import new_model
    from erc.training.recipes import recipe_settings
    from erc.training.tasks import Classes, Task
    from erc.votes import Panel

    classes = Classes(tuple("abcde"), {})
    encoder = {} if recipe == "default" else {"audio_encoder": WAV2VEC2}
    settings = recipe_settings(recipe, **{"modalities": "both", **encoder, **changes})
    model, processor = new_model(settings, Task("table", classes, classes, Panel(3)))
    return ErcPipeline(model=model, processor=processor, device="cpu")
