"""Bare recordings to turns: speech found, word error rate, speed and memory, beside faster-whisper.

    OMP_NUM_THREADS=1 python benchmarks/recordings.py --data_dir D

D holds stereo recordings, each with a reference table of the same name (`text`, `channel`, `start`, `end`).
faster-whisper runs the same checkpoint in int8, with its voice detector and greedy decoding, channel by
channel. Each system runs in a fresh process with as many threads as torch takes, and caches no transcript.
Its time leaves out imports and loading, which are shown apart. `--only` also offers:

    extras    what it adds to tell the voices of the mixed channels apart, and to encode the tone
    hour      the time and memory of `erc predict` on the recordings, repeated for an hour in mono
"""

import argparse
import csv
import itertools
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import soundfile
from harness import add_device_flag, device, fresh, gigabytes, peak_gigabytes, seconds

from erc.inputs import DEFAULT_ASR_MODEL, read_conversations
from erc.model.audio_erc import SAMPLE_RATE, clip_seconds, read_clip

Turns = list[dict[str, Any]]
Reader = Callable[[Path], Turns]


def ours(asr_model: str) -> Reader:
    from erc.speech.whisper import load_whisper

    load_whisper(asr_model, device())
    return lambda path: read_conversations(path, asr_model=asr_model, device=device(), cache=False)[0][
        "turns"
    ]


def peer(converted: str, threads: int) -> Reader:
    sys.modules["transformers"] = sys.modules["torch"] = None  # CTranslate2 needs them only to convert
    from faster_whisper import WhisperModel, decode_audio

    model = WhisperModel(converted, device().partition(":")[0], compute_type="int8", cpu_threads=threads)
    return lambda path: [
        {"text": segment.text, "channel": channel, "start": segment.start, "end": segment.end + 1e-3}
        for channel, samples in enumerate(decode_audio(str(path), split_stereo=True))
        for segment in model.transcribe(samples, beam_size=1, vad_filter=True)[0]
    ]


def convert(asr_model: str, folder: str) -> int:
    """Write the checkpoint as faster-whisper reads it. Returns the number of threads that torch takes."""
    import torch
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(asr_model, copy_files=["tokenizer.json"]).convert(
        folder, quantization="int8", force=True
    )
    return torch.get_num_threads()


def timed(load: Callable[[], Reader], paths: list[Path]) -> tuple[list[Turns], float, float, float]:
    """The turns, the seconds of loading and of reading, and the peak memory."""
    began = time.perf_counter()
    read, loaded = load(), time.perf_counter()
    calls = [read(path) for path in paths]
    return calls, loaded - began, time.perf_counter() - loaded, peak_gigabytes()


def extras(paths: list[Path], calls: list[Turns]) -> dict[str, float]:
    """The seconds of each. The tone's are the starter's on the turns' audio alone."""
    import erc
    from erc.speech.detection import VoiceDetector
    from erc.speech.speakers import diarize
    from erc.speech.voiceprints import voiceprints

    pipeline, found = erc.load(device=device()), []
    for path in paths:
        detector = VoiceDetector(1)
        found.append(detector.feed(read_clip({"audio": path})[:, None]) + detector.close())
    heard = [[turn | {"text": None} for turn in turns] for turns in calls]
    pipeline(heard[0][:1])
    return {
        "speakers": seconds(lambda: [diarize(list(map(voiceprints, one))) for one in found]),
        "tone": seconds(lambda: pipeline(heard)),
    }


def hour(paths: list[Path], asr_model: str, minutes: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        with soundfile.SoundFile(recording := f"{folder}/hour.wav", "w", SAMPLE_RATE, 1) as file:
            for path in itertools.takewhile(
                lambda _: file.frames < 60 * minutes * SAMPLE_RATE, itertools.cycle(paths)
            ):
                file.write(read_clip({"audio": path}))
        command = [
            str(Path(sys.executable).with_name("erc")),
            "predict",
            recording,
            "--no_cache",
            "--asr_model",
            asr_model,
        ]
        command += ["--device", device(), "--report", f"{folder}/hour.html"]
        taken = seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))
    peak = gigabytes(resource.getrusage(resource.RUSAGE_CHILDREN))
    return f"{minutes} minutes: {taken:.0f} s, peak {peak:.2f} GB"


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
    parser.add_argument("--calls", type=int, help="how many of the recordings to take (default: all)")
    parser.add_argument(
        "--only", nargs="+", choices=["erc", "peer", "extras", "hour"], default=["erc", "peer"]
    )
    parser.add_argument("--minutes", type=int, default=60, help="the length of the recording for `hour`")
    add_device_flag(parser)
    args = parser.parse_args()
    paths = sorted(args.data_dir.glob("*.wav"))[: args.calls]
    if not paths:
        parser.error(f"{args.data_dir} holds no wav files")
    if "hour" in args.only:
        print(hour(paths, args.asr_model, args.minutes))
    results, added = {}, {}
    if {"erc", "extras"} & set(args.only):
        results["erc"] = fresh(timed, partial(ours, args.asr_model), paths)
    if "extras" in args.only:
        added = fresh(extras, paths, results["erc"][0])
    if "peer" in args.only:
        with tempfile.TemporaryDirectory() as folder:
            threads = fresh(convert, args.asr_model, folder)
            results["faster-whisper"] = fresh(timed, partial(peer, folder, threads), paths)

    from transformers import WhisperTokenizer  # only now, as a child's peak memory starts from its parent's

    normalise = WhisperTokenizer.from_pretrained(args.asr_model).normalize
    references = [read_reference(path.with_suffix(".csv")) for path in paths]
    print(f"{len(paths)} recordings, {sum(clip_seconds({'audio': path}) for path in paths):.0f} s")
    for name, (calls, loading, reading, peak) in results.items():
        print(f"{name}: {score(calls, references, normalise)}")
        print(f"{name}: {reading:.1f} s after {loading:.1f} s of loading, peak {peak:.2f} GB")
    if len(results) == 2:
        print(f"erc is {results['faster-whisper'][2] / results['erc'][2]:.2f}x as fast")
    for name, taken in added.items():
        print(f"{name}: {taken:.1f} s more ({taken / results['erc'][2]:.0%})")


if __name__ == "__main__":
    main()
