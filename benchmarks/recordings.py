"""Bare recordings to turns: speech found, word error rate, speed and memory, beside a plain baseline.

    python benchmarks/recordings.py --data_dir D

D holds recordings, each with a reference table of the same name (`text`, `channel`, `start`, `end`).
The baseline is Silero's stock loop, then the stock speech-recognition pipeline, segment by segment.
Each system runs in a fresh process, and its time includes imports and loading the models.
"""

import argparse
import csv
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import add_device_flag, device, fresh, peak_gigabytes

from erc.inputs import DEFAULT_ASR_MODEL, read_conversations
from erc.model.audio_decoding_erc import open_audio
from erc.model.audio_erc import SAMPLE_RATE, clip_seconds, read_clip

Turns = list[dict[str, Any]]
System = Callable[[list[Path], str], list[Turns]]


def ours(paths: list[Path], asr_model: str) -> list[Turns]:
    return [read_conversations(path, asr_model=asr_model, device=device())[0]["turns"] for path in paths]


def baseline(paths: list[Path], asr_model: str) -> list[Turns]:
    import torch
    from transformers import pipeline

    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)  # that import sets it to 1, which would flatter the comparison
    vad, recognise = (
        silero_vad.load_silero_vad(),
        pipeline("automatic-speech-recognition", asr_model, device=device()),
    )
    calls: list[Turns] = []
    for path in paths:
        calls.append([])
        with open_audio(path) as source:
            channels = source.channels
        for channel in range(channels):
            samples = read_clip({"audio": path, "channel": channel})
            for span in silero_vad.get_speech_timestamps(
                torch.from_numpy(samples),
                vad,
                max_speech_duration_s=28,
                min_silence_duration_ms=600,
                speech_pad_ms=200,
            ):
                clip = samples[span["start"] : span["end"]]
                text = recognise(clip, generate_kwargs={"language": "en", "num_beams": 1})["text"]
                times = {edge: span[edge] / SAMPLE_RATE for edge in ("start", "end")}
                calls[-1].append({"text": text, "channel": channel, **times})
    return calls


def timed(system: System, paths: list[Path], asr_model: str) -> tuple[list[Turns], float, float]:
    began = time.perf_counter()
    calls = system(paths, asr_model)
    return calls, time.perf_counter() - began, peak_gigabytes()


def read_reference(path: Path) -> Turns:
    """The segments that hold words, without marks such as [noise] and <unk>."""
    with path.open(encoding="utf-8", newline="") as file:
        turns: Turns = [
            {"channel": int(row["channel"]), "start": float(row["start"]), "end": float(row["end"])}
            | {"text": re.sub(r"\[.*?\]|<.*?>", "", row["text"]).strip()}
            for row in csv.DictReader(file)
        ]
    return [turn for turn in turns if turn["text"]]


def covered(turn: dict[str, Any], others: Turns) -> float:
    """The share of the turn's time that `others` cover on its channel."""
    overlaps = (
        max(0, min(turn["end"], other["end"]) - max(turn["start"], other["start"]))
        for other in others
        if (other["channel"] or 0) == (turn["channel"] or 0)
    )
    return sum(overlaps) / (turn["end"] - turn["start"])


def edit_distance(reference: list[str], hypothesis: list[str]) -> int:
    row = list(range(len(hypothesis) + 1))
    for i, expected in enumerate(reference):
        previous, row = row, [i + 1]
        for j, word in enumerate(hypothesis):
            row.append(min(previous[j] + (word != expected), previous[j + 1] + 1, row[j] + 1))
    return row[-1]


def score(calls: list[Turns], references: list[Turns], normalise: Callable[[str], str]) -> str:
    """A segment is found when turns cover half of it. Words are compared per channel of each call."""
    found, spurious, errors, words = [], 0, 0, 0
    for turns, reference in zip(calls, references, strict=True):
        found += [covered(turn, turns) >= 0.5 for turn in reference if len(turn["text"].split()) >= 3]
        spurious += sum(covered(turn, reference) == 0 for turn in turns)
        for channel in {turn["channel"] or 0 for turn in reference + turns}:
            expected, heard = (
                normalise(" ".join(t["text"] for t in side if (t["channel"] or 0) == channel)).split()
                for side in (reference, turns)
            )
            errors, words = errors + edit_distance(expected, heard), words + len(expected)
    return (
        f"found {sum(found)}/{len(found)} ({sum(found) / len(found):.1%}), "
        f"spurious turns {spurious}/{sum(map(len, calls))}, WER {errors}/{words} ({errors / words:.1%})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--asr_model", default=DEFAULT_ASR_MODEL)
    parser.add_argument("--no_baseline", action="store_true")
    add_device_flag(parser)
    args = parser.parse_args()
    paths = sorted(args.data_dir.glob("*.wav"))
    if not paths:
        parser.error(f"{args.data_dir} holds no wav files")
    references = [read_reference(path.with_suffix(".csv")) for path in paths]
    length = sum(clip_seconds({"audio": path}) for path in paths)

    results = {}
    for name, system in [("erc", ours), ("baseline", baseline)][: 1 if args.no_baseline else 2]:
        results[name] = fresh(timed, system, paths, args.asr_model)

    from transformers import WhisperTokenizer  # only now, as a child's peak memory starts from its parent's

    normalise = WhisperTokenizer.from_pretrained(args.asr_model).normalize
    print(f"{len(paths)} recordings, {length:.0f} s, {args.asr_model}")
    for name, (calls, seconds, gigabytes) in results.items():
        print(f"{name}: {score(calls, references, normalise)}")
        print(f"{name}: {seconds:.1f} s, real-time factor {seconds / length:.3f}, peak {gigabytes:.2f} GB")
    if "baseline" in results:
        print(f"erc is {results['baseline'][1] / results['erc'][1]:.1f}x as fast as the baseline")


if __name__ == "__main__":
    main()
