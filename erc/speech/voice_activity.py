"""Where someone speaks, and on which channel: Silero VAD over a recording that is read in pieces."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch

from erc.model.audio_decoding_erc import Source, install_extra, require
from erc.model.audio_erc import SAMPLE_RATE, read_pieces, resampled

# Whisper hears 30 s at a time. Longer speech is split at its longest pause.
MAX_SEGMENT_SECONDS = 28.0

_FRAME, _CONTEXT = 512, 64  # Silero scores 32 ms at a time, and sees the last 4 ms of the frame before
_BLOCK = 512 * _FRAME
_SAME_SOUND = 0.95  # correlation of two channels' samples; lossy codecs keep copies from being equal
_SAME_RHYTHM = 0.9  # correlation of two channels' loudness over one segment


@dataclass(frozen=True, order=True)
class Segment:
    start: float
    end: float
    channel: int

    @property
    def seconds(self) -> float:
        return self.end - self.start


def distinct_channels(source: Source) -> list[int]:
    """The channels that are not a copy, at any volume, of an earlier one."""
    if source.channels == 1:
        return [0]
    products = np.zeros((source.channels, source.channels))
    for piece in read_pieces(source, 0, source.frames):
        products += piece.T @ piece
    norms = np.sqrt(products.diagonal())
    same = np.abs(products) > _SAME_SOUND * np.outer(norms, norms)
    return [channel for channel in range(source.channels) if not same[channel, :channel].any()]


def find_speech(source: Source, channels: list[int]) -> tuple[list[Segment], int]:
    """The speech on `channels` in order of time, and how many echoes of another channel were left out."""
    probabilities, loudness = _score_frames(source, channels)
    seconds = source.frames / source.rate
    segments, echoes = [], 0
    for index, channel in enumerate(channels):
        for span in _silero().get_speech_timestamps_from_probs(
            probabilities[index].tolist(),
            min_speech_duration_ms=100,
            max_speech_duration_s=MAX_SEGMENT_SECONDS,
            min_silence_duration_ms=600,
            speech_pad_ms=200,
            audio_length_samples=int(seconds * SAMPLE_RATE),
        ):
            if _is_echo(loudness[:, span["start"] // _FRAME : span["end"] // _FRAME], index):
                echoes += 1
            else:
                start, end = (span[edge] * 1000 // SAMPLE_RATE / 1000 for edge in ("start", "end"))
                segments.append(Segment(start, end, channel))
    return sorted(segments), echoes


def _is_echo(loudness: np.ndarray, index: int) -> bool:
    """Whether a louder channel rises and falls with this one: one voice, picked up by two microphones."""
    level, swing = loudness.mean(axis=1), loudness - loudness.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(swing, axis=1)
    return bool(((level > level[index]) & (swing @ swing[index] > _SAME_RHYTHM * norms * norms[index])).any())


def _score_frames(source: Source, channels: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's probability of speech and its RMS level, both of shape (channels, frames)."""
    session = _session()
    states = np.zeros((len(channels), 2, 1, 1, 128), np.float32)
    probabilities: list[list[np.ndarray]] = [[] for _ in channels]
    loudness = []
    for block in _blocks(source, channels):
        frames = np.lib.stride_tricks.sliding_window_view(block, _CONTEXT + _FRAME, axis=1)[:, ::_FRAME]
        loudness.append(frames.std(axis=2))
        for index, state in enumerate(states):
            inputs = {"input": np.ascontiguousarray(frames[index]), "h": state[0], "c": state[1]}
            scores, state[0], state[1] = session.run(["speech_probs", "hn", "cn"], inputs)
            probabilities[index].append(scores.ravel())
    return np.stack([np.concatenate(scores) for scores in probabilities]), np.concatenate(loudness, axis=1)


def _blocks(source: Source, channels: list[int]) -> Iterator[np.ndarray]:
    """Blocks of shape (channels, context + whole frames) at 16 kHz, the last one padded with silence."""
    pending, size = [np.zeros((_CONTEXT, len(channels)), np.float32)], 0
    pieces = (piece[:, channels] for piece in read_pieces(source, 0, source.frames))
    for piece in resampled(pieces, source.rate):
        pending.append(piece)
        size += len(piece)
        if size >= _BLOCK:
            samples, whole = np.concatenate(pending), size - size % _FRAME
            yield samples[: _CONTEXT + whole].T
            pending, size = [samples[whole:]], size - whole
    yield np.pad(np.concatenate(pending), ((0, _FRAME - size % _FRAME), (0, 0))).T


@cache
def _session() -> Any:
    require("onnxruntime", install_extra("recordings", "onnxruntime"))
    return _silero().load_silero_vad(sequence=True).session


@cache
def _silero() -> Any:
    threads = torch.get_num_threads()
    try:
        return require("silero_vad", install_extra("recordings", "silero-vad"))
    finally:
        torch.set_num_threads(threads)  # importing silero_vad sets it to 1 for the whole process
