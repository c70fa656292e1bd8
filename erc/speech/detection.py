"""Where someone speaks, and on which channel: Silero VAD over audio that arrives in pieces."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from erc.model.audio_decoding_erc import install_extra, require
from erc.model.audio_erc import SAMPLE_RATE
from erc.speech.channels import is_echo
from erc.speech.segments import MAX_SEGMENT_SECONDS, PAUSE_SECONDS, Segment

FRAME = 512  # Silero scores 32 ms at a time

_CONTEXT = 64  # and sees the last 4 ms of the frame before
_ONSET, _OFFSET = 0.5, 0.35  # the probabilities at which speech starts and stops
_PAUSE = round(PAUSE_SECONDS * SAMPLE_RATE / FRAME)
_MARGIN, _SHORTEST = 6, 4  # in frames: 0.2 s are kept on each side of speech that lasts at least 0.1 s
# Noise gates leave digital silence between words, after which Silero misses whole sentences. Noise at
# -70 dB fills it.
_DITHER = np.random.default_rng(0).normal(0, 3e-4, (61, _CONTEXT + FRAME)).astype(np.float32)


@dataclass(frozen=True)
class Utterance:
    """A segment with its samples, and for each `FRAME` of them whether it is speech."""

    segment: Segment
    samples: np.ndarray
    voiced: np.ndarray

    def clip(self, part: Segment) -> np.ndarray:
        """The samples of a part of the segment."""
        first, stop = (round((time - self.segment.start) * SAMPLE_RATE) for time in (part.start, part.end))
        return self.samples[first:stop]


@dataclass
class _Channel:
    memory: list[np.ndarray]  # Silero's
    first: int | None = None  # the open segment's first frame of speech
    last: int = -1  # the latest frame of speech
    taken: int = 0  # earlier frames belong to closed segments


class VoiceDetector:
    """Cuts 16 kHz audio into utterances. It keeps only the audio of those that have not ended."""

    def __init__(self, channels: int, longest: float = MAX_SEGMENT_SECONDS) -> None:
        """Speech that lasts `longest` seconds is split at its quietest moment."""
        self.session, self.longest = _session(), int(longest * SAMPLE_RATE / FRAME) - 2 * _MARGIN
        self.channels = [_Channel([np.zeros((1, 1, 128), np.float32)] * 2) for _ in range(channels)]
        self.pending = np.zeros((channels, _CONTEXT), np.float32)
        self.frames = self.samples = self.echoes = 0
        # The frames from `self.origin` on. Each has, by channel, its samples, level and whether it is speech.
        self.origin = 0
        self.kept: list[tuple[np.ndarray, np.ndarray, list[bool]]] = []

    def feed(self, samples: np.ndarray) -> list[Utterance]:
        """Take samples of shape (n, channels). Returns the utterances that they end."""
        self.samples += len(samples)
        return self._advance(samples.T)

    def close(self) -> list[Utterance]:
        """The utterances that are still open."""
        ended = self._advance(self.pending[:, -1:].repeat(-self.samples % FRAME, axis=1))
        still_open = sorted((own.first, n) for n, own in enumerate(self.channels) if own.first is not None)
        return ended + [utterance for _, index in still_open for utterance in self._end(index)]

    def ending(self) -> Utterance | None:
        """The utterance that ends next, unless its speaker goes on. All its samples are already here."""
        lasts = [(own.last, index) for index, own in enumerate(self.channels) if own.first is not None]
        if not lasts:
            return None
        last, index = min(lasts)
        first, stop = self.channels[index].first or 0, last + 1 + _MARGIN
        return (
            self._utterance(index, first, stop)
            if first + _SHORTEST + _MARGIN <= stop <= self.frames
            else None
        )

    def _advance(self, samples: np.ndarray) -> list[Utterance]:
        block = np.concatenate([self.pending, samples], axis=1, dtype=np.float32)
        count = (block.shape[1] - _CONTEXT) // FRAME
        self.pending = block[:, count * FRAME :]
        if not count:
            return []
        frames = np.lib.stride_tricks.sliding_window_view(block, _CONTEXT + FRAME, axis=1)[:, ::FRAME]
        levels, probabilities = frames.std(axis=2), self._probabilities(frames)
        ended = []
        for number, scores in enumerate(zip(*probabilities, strict=True)):
            voiced = [
                score >= (_OFFSET if own.last == self.frames - 1 >= 0 else _ONSET)
                for score, own in zip(scores, self.channels, strict=True)
            ]
            self.kept.append((frames[:, number, _CONTEXT:], levels[:, number], voiced))
            self.frames += 1
            for index, is_speech in enumerate(voiced):
                ended += self._step(index, is_speech)
        needed = min(self.frames if own.first is None else own.first for own in self.channels) - _MARGIN
        if needed > self.origin:
            self.kept, self.origin = self.kept[needed - self.origin :], needed
        return ended

    def _probabilities(self, frames: np.ndarray) -> list[list[float]]:
        """By channel, each frame's probability of speech."""
        dither = _DITHER[(self.frames + np.arange(frames.shape[1])) % len(_DITHER)]
        probabilities = []
        for own, heard in zip(
            self.channels, frames - frames.mean(axis=2, keepdims=True) + dither, strict=True
        ):
            inputs = {"input": heard, "h": own.memory[0], "c": own.memory[1]}
            scores, *own.memory = self.session.run(["speech_probs", "hn", "cn"], inputs)
            probabilities.append(scores.ravel().tolist())
        return probabilities

    def _step(self, index: int, is_speech: bool) -> list[Utterance]:
        own, frame = self.channels[index], self.frames - 1
        if is_speech:
            own.first, own.last = frame if own.first is None else own.first, frame
        if own.first is None:
            return []
        if frame - own.last >= _PAUSE:
            return self._end(index)
        if not is_speech or frame - own.first < self.longest:
            return []
        middle = max(own.first + self.longest // 2, frame - self.longest // 2)
        recent = self.kept[middle - self.origin :]
        loudness = np.convolve(
            [level[index] * (0.1 + voiced[index]) for _, level, voiced in recent], np.ones(7), "valid"
        )
        cut = middle + 3 + int(loudness.argmin())
        ended = self._cut(index, own.first, cut)
        own.first = cut
        return ended

    def _end(self, index: int) -> list[Utterance]:
        own = self.channels[index]
        first, own.first = own.first or 0, None
        if own.last + 1 - first < _SHORTEST:
            return []
        return self._cut(index, first, min(own.last + 1 + _MARGIN, self.frames))

    def _cut(self, index: int, first: int, stop: int) -> list[Utterance]:
        utterance = self._utterance(index, first, stop)
        self.channels[index].taken = stop
        self.echoes += utterance is None
        return [utterance] if utterance else []

    def _utterance(self, index: int, first: int, stop: int) -> Utterance | None:
        """The utterance whose speech starts at frame `first`, unless it is another channel's echo."""
        first = max(first - _MARGIN, self.channels[index].taken)
        frames, levels, voiced = zip(*self.kept[first - self.origin : stop - self.origin], strict=True)
        if is_echo(np.stack(levels, axis=1), index):
            return None
        samples = np.concatenate([frame[index] for frame in frames])[: self.samples - first * FRAME]
        start, end = (n * 1000 // SAMPLE_RATE / 1000 for n in (first * FRAME, first * FRAME + len(samples)))
        return Utterance(Segment(start, end, index), samples - samples.mean(), np.array(voiced)[:, index])


@cache
def _session() -> Any:
    runtime = require("onnxruntime", install_extra("recordings", "onnxruntime"))
    # The package is not imported, because that sets torch to one thread for the whole process.
    package = (
        find_spec("silero_vad") or require("silero_vad", install_extra("recordings", "silero-vad")).__spec__
    )
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    model = Path(package.origin).parent / "data" / "silero_vad_16k_sequence.onnx"  # type: ignore[union-attr, arg-type]
    return runtime.InferenceSession(model.read_bytes(), options, providers=["CPUExecutionProvider"])
