"""A turn's audio, from any supported source, as mono float32 samples at 16 kHz."""

import math
import os
import warnings
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from .audio_decoding_erc import Source, mix_down, open_audio, require
from .errors_erc import ErcError
from .limits_erc import MAX_TURN_SECONDS

SAMPLE_RATE = 16000

# Times are often rounded to a tenth of a second, and a lossy codec's header is off by a frame or two.
_SLACK_SECONDS = 0.1
# Float samples overshoot 1 a little. Far beyond that they are integer samples that were cast, not scaled.
_MAX_AMPLITUDE = 64


def read_clip(turn: Mapping[str, Any]) -> np.ndarray:
    """Read `turn["audio"]` from `start` to `end` (seconds): its `channel` (from 0), or the mean of all."""
    with open_audio(turn.get("audio")) as source:
        return cut_clip(source, turn)


def cut_clip(source: Source, turn: Mapping[str, Any]) -> np.ndarray:
    """`read_clip` from a source that is already open."""
    channel, first, last = frame_range(turn, source)
    if source.promised is not None and turn.get("end") is None:
        name = turn["audio"] if isinstance(turn.get("audio"), str | os.PathLike) else "audio"
        warnings.warn(f"{name}: {source.notes[0]}", stacklevel=2)
    pieces = read_pieces(source, first, last)
    mono = (mix_down(piece) if channel is None else piece[:, channel] for piece in pieces)
    samples = list(resampled(mono, source.rate))
    if not any(map(len, samples)):  # shorter than one sample at 16 kHz
        return np.zeros(1, np.float32)
    return np.concatenate(samples)


def clip_seconds(turn: Mapping[str, Any]) -> float:
    """The length of `read_clip(turn)`, with every check that does not need the samples."""
    with open_audio(turn.get("audio")) as source:
        _, first, last = frame_range(turn, source)
        return (last - first) / source.rate


def read_pieces(source: Source, first: int, last: int) -> Iterator[np.ndarray]:
    """Frames `first` to `last`, in checked pieces of shape (frames, channels)."""
    position = first
    for piece in source.read(first):
        piece = piece[: last - position]
        peak = np.abs(piece).max(initial=0)
        if not np.isfinite(peak):
            frame = position + np.isfinite(piece).all(axis=1).argmin()
            raise ErcError(f"it has NaN or infinite samples, the first at {frame / source.rate:.2f} s")
        if peak > _MAX_AMPLITUDE:
            raise ErcError(f"its float samples reach {peak:g}; scale them to lie between -1 and 1")
        position += len(piece)
        yield piece
        if position == last:
            return
    if last - position > _SLACK_SECONDS * source.rate:
        raise ErcError(
            f"the file is cut short: there is no sound after {position / source.rate:.2f} s, "
            f"but its header promises {source.frames / source.rate:.2f} s"
        )


def resampled(pieces: Iterator[np.ndarray], rate: int) -> Iterator[np.ndarray]:
    """Consecutive pieces, of shape (frames,) or (frames, channels), at `SAMPLE_RATE` and without seams."""
    if rate == SAMPLE_RATE:
        yield from pieces
        return
    stream = None
    for piece in pieces:
        stream = stream or require("soxr").ResampleStream(rate, SAMPLE_RATE, math.prod(piece.shape[1:]))
        yield stream.resample_chunk(np.ascontiguousarray(piece))
    if stream:
        yield stream.resample_chunk(np.ascontiguousarray(piece[:0]), last=True)


def frame_range(turn: Mapping[str, Any], source: Source) -> tuple[int | None, int, int]:
    """The turn's channel, first frame and last frame (exclusive)."""
    channel, start, end = turn.get("channel"), _seconds(turn, "start") or 0.0, _seconds(turn, "end")
    length = source.frames / source.rate
    if source.frames <= 0:
        raise ErcError("it holds no samples")
    if channel is not None and not (isinstance(channel, Integral) and 0 <= int(channel) < source.channels):
        valid = ", ".join(map(str, range(source.channels)))
        raise ErcError(f"it has no channel {channel!r} (channels count from 0, and it has: {valid})")
    if end is not None and end < start:
        raise ErcError(f"end ({end:g} s) is before start ({start:g} s)")
    if end is not None and end > length + _SLACK_SECONDS:
        raise ErcError(f"end ({end:g} s) is beyond the end of the audio ({length:.2f} s)")
    if start >= length:
        raise ErcError(f"start ({start:g} s) is beyond the end of the audio ({length:.2f} s)")
    first = min(round(start * source.rate), source.frames - 1)
    last = source.frames if end is None else min(max(round(end * source.rate), first + 1), source.frames)
    if last - first > MAX_TURN_SECONDS * source.rate:
        raise ErcError(
            f"the turn lasts {(last - first) / source.rate:.0f} s and the limit is {MAX_TURN_SECONDS} s; "
            "give it a start and an end"
        )
    return None if channel is None else int(channel), first, last


def _seconds(turn: Mapping[str, Any], field: str) -> float | None:
    value = turn.get(field)
    if value is not None and not (isinstance(value, Real) and 0 <= float(value) < math.inf):
        raise ErcError(f"{field} is {value!r}; expected a number of seconds, 0 or more")
    return None if value is None else float(value)
