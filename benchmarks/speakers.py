"""Who spoke in mono: the share of speech that goes to the right speaker, and how often their number is right.

    python benchmarks/speakers.py --data_dir D

D holds calls/ (stereo recordings, each with a reference table of the same name) and ravdess/turns.csv.
The voice network has heard none of these speakers. The constants of erc/speech/speakers.py were chosen on
what `--validation` measures (the first five calls and RAVDESS's first ten actors).
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
from recordings import read_reference
from scipy.optimize import linear_sum_assignment

from erc.inputs import read_conversations
from erc.model.audio_erc import SAMPLE_RATE, read_clip
from erc.model.waveforms_erc import SAMPLES_PER_FRAME, SILENCE
from erc.speech.detection import VoiceDetector
from erc.speech.live import LONGEST_SECONDS
from erc.speech.speakers import LiveSpeakers
from erc.speech.voiceprints import voiceprints

Spans = list[tuple[float, float, Any]]  # start, end and speaker
Recording = tuple[np.ndarray, Spans]

TURNS, GAPS = 16, (0.1, 0.5)


def mixed(path: Path) -> Recording:
    reference = read_reference(path.with_suffix(".csv"))
    return read_clip({"audio": path}), [(turn["start"], turn["end"], turn["channel"]) for turn in reference]


def hurried(path: Path, chance: np.random.Generator) -> Recording:
    """The call's turns, one quickly after another."""
    turns = read_reference(path.with_suffix(".csv"))
    return spliced([(read_clip(turn | {"audio": path}), turn["channel"]) for turn in turns], chance)


def spliced(turns: Sequence[tuple[np.ndarray, Any]], chance: np.random.Generator) -> Recording:
    parts, spans, time = [], [], 0.0
    for clip, speaker in turns:
        parts.append(np.pad(clip, (round(chance.uniform(*GAPS) * SAMPLE_RATE), 0)))
        time += len(parts[-1]) / SAMPLE_RATE
        spans.append((time - len(clip) / SAMPLE_RATE, time, speaker))
    return np.concatenate(parts), spans


@cache
def trimmed(path: Path) -> np.ndarray:
    """The clip from its first sound to its last."""
    clip = read_clip({"audio": path})
    power = torch.from_numpy(clip).unfold(0, SAMPLES_PER_FRAME, SAMPLES_PER_FRAME).var(1).numpy()
    first, last = np.flatnonzero(power > SILENCE * power.max())[[0, -1]]
    return clip[first * SAMPLES_PER_FRAME : (last + 1) * SAMPLES_PER_FRAME]


def clips_by_actor(table: Path, labels: Sequence[str] = ()) -> list[list[Path]]:
    clips = defaultdict(list)
    with table.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if not labels or row["labels"] in labels:
                clips[row["speaker"]].append(table.parent / row["audio"])
    return [clips[actor] for actor in sorted(clips)]


def acted(actors: list[list[Path]], count: int, chance: np.random.Generator, turns: int = TURNS) -> Recording:
    """Each turn has a random emotion. Everyone speaks, and nobody twice in a row unless alone."""
    cast = order = chance.choice(len(actors), count, replace=False).tolist()
    unused = {actor: chance.permutation(len(actors[actor])).tolist() * turns for actor in cast}
    while len(order) < turns:
        order = [*order, int(chance.choice([actor for actor in cast if actor != order[-1]] or cast))]
    return spliced([(trimmed(actors[actor][unused[actor].pop()]), actor) for actor in order], chance)


def right_seconds(found: Spans, reference: Spans) -> float:
    """Under the best pairing of the speakers. Speech that was missed is wrong."""
    rows, columns = (sorted({speaker for *_, speaker in spans}) for spans in (found, reference))
    shared = np.zeros((len(rows), len(columns)))
    for start, end, speaker in found:
        for first, last, true in reference:
            shared[rows.index(speaker), columns.index(true)] += max(0, min(end, last) - max(start, first))
    return float(shared[linear_sum_assignment(shared, maximize=True)].sum())


def from_file(samples: np.ndarray, count: int | None) -> Spans:
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(path := Path(folder, "mono.wav"), samples, SAMPLE_RATE, "FLOAT")
        (dialogue,) = read_conversations(path, num_speakers=count, transcribe=False)
    return [(turn["start"], turn["end"], turn["speaker"]) for turn in dialogue["turns"]]


def from_stream(samples: np.ndarray, count: int | None) -> Spans:
    detector, speakers = VoiceDetector(1, LONGEST_SECONDS), LiveSpeakers(count)
    utterances = detector.feed(samples[:, None]) + detector.close()
    return [(s.start, s.end, s.voice) for one in utterances for s in speakers.assign(voiceprints(one))]


def measure(recording: Recording) -> list[tuple[float, float, bool]]:
    """For each way: the seconds that are right, all seconds, and whether the number of speakers is right."""
    samples, reference = recording
    count, total = (
        len({speaker for *_, speaker in reference}),
        sum(end - start for start, end, _ in reference),
    )
    ways = [system(samples, told) for system in (from_file, from_stream) for told in (None, count)]
    return [(right_seconds(found, reference), total, len({s for *_, s in found}) == count) for found in ways]


def report(name: str, results: list[list[tuple[float, float, bool]]]) -> None:
    figures = [
        f"{right / total:.1%} ({counted:.0f}/{len(results)})" for right, total, counted in np.sum(results, 0)
    ]
    print(f"{name:<26}", " | ".join(figures), flush=True)


def run(data: Path, validation: bool, size: int) -> None:
    chance, half = np.random.default_rng(0), slice(10) if validation else slice(10, None)
    calls = sorted((data / "calls").glob("*.wav"))[: 5 if validation else None]
    report("calls", results := [measure(mixed(path)) for path in calls])
    if not validation:
        report("calls after the fifth", results[5:])
    report("calls with short gaps", [measure(hurried(path, chance)) for path in calls])
    actors, results = clips_by_actor(data / "ravdess/turns.csv")[half], []
    for count in range(1, 5):
        results += [measure(acted(actors, count, chance)) for _ in range(size)]
        report(f"{count} actor(s)", results[-size:])
    report("1 to 4 actors", results)
    moody = clips_by_actor(data / "ravdess/turns.csv", ["angry", "calm"])[half]
    report("one angry and calm actor", [measure(acted([clips], 1, chance)) for clips in moody])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data_dir", type=Path, required=True)
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--conversations", type=int, default=10, help="for each number of actors")
    args = parser.parse_args()
    print("Speech with the right speaker (recordings with the right number): file | told | live | live, told")
    run(args.data_dir, args.validation, args.conversations)


if __name__ == "__main__":
    main()
