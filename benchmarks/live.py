"""Live audio: how long a turn's result takes, its word errors, and whether several calls keep up.

    python benchmarks/live.py --data_dir D

D holds stereo recordings, each with a reference table of the same name. They are fed to `erc.listen` with the
starter model, in chunks of 20 ms.

    one         Each call alone. The waits between chunks are not slept but added up, which is quicker.
    together    Four calls at once, each in a thread, at the pace of the clock.

A turn's delay runs from when the chunk that completes its pause is due until `feed` has returned the turn.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from harness import add_device_flag, device
from recordings import Turns, read_reference, score
from transformers import WhisperTokenizer

import erc
from erc.speech.options import DEFAULT_ASR_MODEL

CHUNK_SECONDS, TOGETHER = 0.02, 4


def call(live: Any, path: Path, sleeps: bool) -> tuple[Turns, list[float], float]:
    """The turns, their delays, and how far behind the call was when it ended."""
    samples, rate = soundfile.read(path, dtype="int16")
    size, began = round(CHUNK_SECONDS * rate), time.perf_counter()
    turns, delays = [], []
    for first in range(0, len(samples), size):
        wait = max(0, began + (first + size) / rate - time.perf_counter())
        if sleeps:
            time.sleep(wait)
        else:
            began -= wait
        ended = live.feed(samples[first : first + size])
        behind = time.perf_counter() - began - (first + size) / rate
        turns += ended
        delays += [behind] * len(ended)
    return turns + live.close(), delays, behind


def report(name: str, results: list[tuple[Turns, list[float], float]]) -> None:
    delays = [delay for _, own, _ in results for delay in own]
    median, p95, most = np.percentile(delays, [50, 95, 100])
    print(
        f"{name}: {len(delays)} turns, delay {median:.2f} s (median), {p95:.2f} s (p95), {most:.2f} s (most)"
    )
    print(
        f"{name}: at most {max(behind for *_, behind in results):.2f} s behind at the end of a call",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=["one", "together"], default=["one", "together"])
    parser.add_argument("--show", action="store_true", help="print the transcripts")
    add_device_flag(parser)
    args = parser.parse_args()
    paths, pipeline = sorted(args.data_dir.glob("*.wav")), erc.load(device=device())

    def listener(path: Path) -> Any:
        return erc.listen(pipeline, soundfile.info(path).samplerate, channels=2)

    if "one" in args.only:
        results = [call(listener(path), path, sleeps=False) for path in paths]
        report("one call", results)
        if args.show:
            print(*(" | ".join(turn["text"] for turn in turns) for turns, *_ in results), sep="\n")
        references = [read_reference(path.with_suffix(".csv")) for path in paths]
        normalise = WhisperTokenizer.from_pretrained(DEFAULT_ASR_MODEL).normalize
        print(score([turns for turns, *_ in results], references, normalise))
    if "together" in args.only:
        listeners, used = list(map(listener, paths[:TOGETHER])), time.process_time()
        with ThreadPoolExecutor(TOGETHER) as threads:
            results = list(threads.map(call, listeners, paths, [True] * TOGETHER))
        report(f"{TOGETHER} calls", results)
        print(f"{TOGETHER} calls: {time.process_time() - used:.0f} CPU-seconds")


if __name__ == "__main__":
    main()
