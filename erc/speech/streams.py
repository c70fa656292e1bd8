"""Chunks of live audio, of any size and encoding, become 16 kHz samples."""

import io
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import soundfile
import soxr

from erc.model.audio_decoding_erc import open_audio
from erc.model.audio_erc import SAMPLE_RATE, read_pieces
from erc.model.errors_erc import ErcError
from erc.model.limits_erc import MAX_CHANNELS, MAX_RATE, MIN_RATE

# Raw samples, by ffmpeg's names for them.
ENCODINGS = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4", "u8": "u1", "mulaw": "u1", "alaw": "u1"}

_BLOCK_SECONDS = 0.02


class Blocks:
    """Regroups the chunks into blocks of one size, so that nothing after it can depend on their sizes."""

    def __init__(self, sampling_rate: int, channels: int, encoding: str) -> None:
        if not (isinstance(sampling_rate, int | np.integer) and MIN_RATE <= sampling_rate <= MAX_RATE):
            raise ErcError(f"sampling_rate is {sampling_rate!r}; expected {MIN_RATE} to {MAX_RATE} (in Hz)")
        if not (isinstance(channels, int | np.integer) and 1 <= channels <= MAX_CHANNELS):
            raise ErcError(f"channels is {channels!r}; expected a whole number from 1 to {MAX_CHANNELS}")
        if encoding not in ENCODINGS:
            raise ErcError(f"encoding is {encoding!r}; choose from {', '.join(ENCODINGS)}")
        self.rate, self.channels, self.encoding = int(sampling_rate), int(channels), encoding
        self.size = round(_BLOCK_SECONDS * self.rate) * self.channels
        self.resampler = soxr.ResampleStream(self.rate, SAMPLE_RATE, self.channels)
        self.spare_bytes, self.spare = b"", np.zeros(0, np.float32)
        self.is_transposed = False

    def feed(self, chunk: Any) -> Iterator[np.ndarray]:
        """Blocks of shape (n, channels). A chunk that is refused leaves everything as it was."""
        spare_bytes = self.spare_bytes
        if isinstance(chunk, bytes | bytearray | memoryview):
            chunk, spare_bytes = self._decoded(spare_bytes + bytes(chunk))
        samples = np.concatenate([self.spare, *self._floats(chunk)])
        whole = len(samples) - len(samples) % self.size
        self.spare_bytes, self.spare = spare_bytes, samples[whole:].copy()
        return (self._resampled(samples[first : first + self.size]) for first in range(0, whole, self.size))

    def close(self) -> np.ndarray:
        """The last block."""
        return self._resampled(self.spare[: len(self.spare) - len(self.spare) % self.channels], last=True)

    def _resampled(self, interleaved: np.ndarray, last: bool = False) -> np.ndarray:
        block = interleaved.reshape(-1, self.channels)
        return block if self.rate == SAMPLE_RATE else self.resampler.resample_chunk(block, last)

    def _decoded(self, raw: bytes) -> tuple[np.ndarray, bytes]:
        """The whole samples, and the bytes of an unfinished one."""
        kind = np.dtype(ENCODINGS[self.encoding])
        samples = np.frombuffer(raw, kind, len(raw) // kind.itemsize)
        rest = raw[samples.nbytes :]
        return _expansion(self.encoding)[samples] if self.encoding.endswith("law") else samples, rest

    def _floats(self, chunk: Any) -> list[np.ndarray]:
        """The samples, interleaved, scaled and checked as those of a file are."""
        try:
            samples = np.asarray(chunk)
        except (ValueError, TypeError, RuntimeError) as error:
            raise ErcError(f"the samples are not an array of numbers ({error})") from error
        if samples.size == 0:
            return []
        if samples.ndim not in (1, 2) or (samples.ndim == 2 and self.channels not in samples.shape):
            raise ErcError(
                f"expected bytes, or an array of shape (n, {self.channels}) for channels={self.channels}, "
                f"not {type(chunk).__name__} of shape {samples.shape}"
            )
        if samples.ndim == 2:
            if samples.shape[0] != samples.shape[1]:  # a square chunk lies as the one before it did
                self.is_transposed = samples.shape[1] != self.channels
            samples = samples.T if self.is_transposed else samples
        with open_audio((samples.ravel(), self.rate)) as source:
            return [piece.ravel() for piece in read_pieces(source, 0, source.frames)]


@cache
def _expansion(encoding: str) -> np.ndarray:
    """The sample that each byte stands for in G.711."""
    subtype = {"mulaw": "ULAW", "alaw": "ALAW"}[encoding]
    layout = {"format": "RAW", "subtype": subtype, "samplerate": 8000, "channels": 1}
    return soundfile.read(io.BytesIO(bytes(range(256))), dtype="float32", **layout)[0]
