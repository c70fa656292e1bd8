"""Speech for the tests: the example call's two synthetic voices, and the shared cases where they exist."""

import csv
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile

from erc.inputs import read_conversations
from erc.model.audio_erc import SAMPLE_RATE, read_clip

TINY = "openai/whisper-tiny"
ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/call.ogg"


@cache
def script():
    """The example call's turns, each with its samples as `clip`."""
    with EXAMPLE.with_suffix(".csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    turns = [
        row | {"channel": int(row["channel"])} | {e: float(row[e]) for e in ("start", "end")} for row in rows
    ]
    return [turn | {"clip": read_clip(turn | {"audio": EXAMPLE})} for turn in turns]


@cache
def stereo(end=6.2):
    """The agent (left) greets, and the customer (right) calls about a table."""
    return np.stack([read_clip({"audio": EXAMPLE, "channel": c, "end": end}) for c in (0, 1)], axis=1)


def spliced(numbers, gap):
    """Those turns of the script in mono, and the time at which each starts."""
    parts = [np.pad(script()[number]["clip"], (round(gap * SAMPLE_RATE), 0)) for number in numbers]
    return np.concatenate(parts), gap + np.cumsum([0, *map(len, parts[:-1])]) / SAMPLE_RATE


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.05, round(seconds * SAMPLE_RATE)).astype(np.float32)


def shared(name):
    path = ROOT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path


def read(path, samples=None, rate=SAMPLE_RATE, **options):
    """The turns and the notes of a recording, which is first written if `samples` are given."""
    if samples is not None:
        soundfile.write(path, samples, rate)
    [conversation] = read_conversations(path, **{"asr_model": TINY, "cache": False} | options)
    return conversation["turns"], " ".join(conversation["notes"])


def column(turns, name):
    return [turn[name] for turn in turns]
