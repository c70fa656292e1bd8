"""Sound files, videos and arrays behind one interface, read in pieces from any position."""

import io
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from .errors_erc import ErcError, located

SOUND_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".au", ".sph")
CONTAINER_SUFFIXES = (".m4a", ".mp4", ".aac", ".mov", ".mkv", ".webm")
RECORDING_SUFFIXES = SOUND_SUFFIXES + CONTAINER_SUFFIXES
MAX_CHANNELS = 32
MIN_RATE, MAX_RATE = 1_000, 768_000

_PIECE_FRAMES = 1 << 18
# Lossy decoders need the sound just before a position to reproduce that position.
_PRE_ROLL_SECONDS = 0.5


class _Reader(Protocol):
    def __call__(self, first: int, /) -> Iterator[np.ndarray]: ...


@dataclass(frozen=True)
class Source:
    """`read(first)` yields float32 pieces of shape (frames, channels), from frame `first` to the end."""

    rate: int
    channels: int
    frames: int
    read: _Reader


def require(module: str, advice: str | None = None) -> ModuleType:
    """Import a library by name, which keeps it out of the imports that remote code is checked for."""
    try:
        return import_module(module)
    except ImportError as error:
        advice = advice or f"run `pip install {module}`"
        raise ErcError(f"this needs {module}, which is not installed: {advice}") from error


def install_extra(extra: str, library: str) -> str:
    return f'run `pip install ".[{extra}]"` in the erc checkout, or `pip install {library}`'


@contextmanager
def open_audio(audio: Any) -> Iterator[Source]:
    """Open a path or an array with its rate. An `ErcError` raised while it is open names the file."""
    if isinstance(audio, Mapping) and audio.get("array") is None and not audio.get("bytes"):
        audio = audio.get("path") or audio  # `datasets` audio that is not decoded
    with (
        located(os.fspath(audio) if isinstance(audio, str | os.PathLike) else "audio"),
        _open(audio) as source,
    ):
        if not MIN_RATE <= source.rate <= MAX_RATE:
            raise ErcError(f"the sampling rate is {source.rate} Hz; expected {MIN_RATE} to {MAX_RATE}")
        if source.channels > MAX_CHANNELS:
            raise ErcError(f"it has {source.channels} channels; at most {MAX_CHANNELS} are read")
        yield source


def is_clip(value: Any) -> bool:
    """Whether `value` is sound in memory: samples with their rate, or the audio of a `datasets` row."""
    if isinstance(value, Mapping):
        return "array" in value or "bytes" in value
    if isinstance(value, tuple | list):
        return (
            len(value) == 2 and isinstance(value[1], Real) and not isinstance(value[0], Real | str | Mapping)
        )
    return hasattr(value, "get_all_samples")


def _open(audio: Any) -> AbstractContextManager[Source]:
    if isinstance(audio, Mapping) and audio.get("bytes"):
        return _open_sound_file(io.BytesIO(audio["bytes"]))
    if not isinstance(audio, str | os.PathLike):
        return nullcontext(_array_source(audio))
    path = Path(audio)
    if path.suffix.lower() == ".raw":
        raise ErcError("raw samples have no sampling rate; convert the file to wav")
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on names that are too long)
        raise ErcError("no such audio file")
    return _open_container(path) if path.suffix.lower() in CONTAINER_SUFFIXES else _open_sound_file(path)


@contextmanager
def _open_sound_file(path: Path | io.BytesIO) -> Iterator[Source]:
    soundfile = require("soundfile")
    try:
        with soundfile.SoundFile(path) as file:
            yield Source(file.samplerate, file.channels, file.frames, partial(_read_sound_file, file))
    except soundfile.LibsndfileError as error:
        raise ErcError(f"the file is corrupt or is not audio ({error.error_string.rstrip('.')})") from error


def _read_sound_file(file: Any, first: int) -> Iterator[np.ndarray]:
    pre_roll = min(first, int(_PRE_ROLL_SECONDS * file.samplerate)) if file.format == "MP3" else 0
    file.seek(first - pre_roll)
    while len(piece := file.read(pre_roll + _PIECE_FRAMES, dtype="float32", always_2d=True)):
        yield piece[pre_roll:]
        pre_roll = 0


@contextmanager
def _open_container(path: Path) -> Iterator[Source]:
    av = require("av", install_extra("video", "av"))
    try:
        # An absolute path is never taken for a URL, and the whitelist stops a playlist from naming one.
        with av.open(
            str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="replace"
        ) as container:
            if not container.streams.audio or container.streams.audio[0].codec_context is None:
                raise ErcError("the file has no readable audio track")
            stream = container.streams.audio[0]
            frames = round(_stream_seconds(container, stream) * stream.rate)
            yield Source(stream.rate, stream.channels, frames, partial(_read_stream, av, container, stream))
    except av.FFmpegError as error:
        raise ErcError(f"the file is corrupt or is not audio ({error.strerror})") from error


def _stream_seconds(container: Any, stream: Any) -> float:
    if stream.duration is not None and container.format.name != "aac":
        return float(stream.duration * stream.time_base)
    # Matroska and bare AAC do not state a track's length. Packets give it without being decoded.
    ends = (packet.pts + (packet.duration or 0) for packet in container.demux(stream) if packet.pts)
    return float((max(ends, default=0) - (stream.start_time or 0)) * stream.time_base)


def _read_stream(av: ModuleType, container: Any, stream: Any, first: int) -> Iterator[np.ndarray]:
    rate, origin = stream.rate, stream.start_time or 0
    earliest = -_PRE_ROLL_SECONDS if container.format.name.startswith("mov") else 0  # mp4 primes before 0
    target = max(earliest, first / rate - _PRE_ROLL_SECONDS)
    container.seek(origin + int(target / stream.time_base), stream=stream)
    to_float = av.AudioResampler(format="flt", layout=stream.layout, rate=rate)
    skip = None
    for frame in container.decode(stream):
        if skip is None:
            skip = max(0, first - round(((frame.pts or 0) - origin) * stream.time_base * rate))
        for converted in to_float.resample(frame):
            piece = converted.to_ndarray().reshape(converted.samples, -1)
            yield piece[skip:]
            skip = max(0, skip - len(piece))


def _array_source(audio: Any) -> Source:
    array, rate = None, None
    if isinstance(audio, Mapping):
        array, rate = audio.get("array"), audio.get("sampling_rate")
    elif hasattr(audio, "get_all_samples"):  # the decoder that `datasets` gives for an audio column
        decoded = audio.get_all_samples()
        array, rate = decoded.data, decoded.sample_rate
    elif is_clip(audio):
        array, rate = audio
    if array is None or not isinstance(rate, Real):
        raise ErcError(
            'expected a path, or an array with its sampling rate: {"array": samples, "sampling_rate": 16000} '
            "or (samples, 16000)"
        )
    if not float(rate).is_integer():
        raise ErcError(f"the sampling rate is {rate}; expected a whole number of Hz")
    samples = _frames_by_channels(array)
    return Source(int(float(rate)), samples.shape[1], len(samples), partial(_read_array, samples))


def _frames_by_channels(array: Any) -> np.ndarray:
    try:
        samples = np.asarray(array)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ErcError(f"the samples are not an array of numbers ({error})") from error
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2):
        raise ErcError(
            "expected integer or float samples of shape (n,), (n, channels) or (channels, n), "
            f"not {samples.dtype} of shape {samples.shape}"
        )
    if samples.size == 0:
        return np.empty((0, 1), np.float32)
    if samples.dtype == np.int64:  # a Python list of integers, which says nothing of its sample width
        if not -32768 <= samples.min() <= samples.max() <= 32767:
            raise ErcError("int64 samples must be 16-bit values; pass int32 or float for wider ones")
        samples = samples.astype(np.int16)
    samples = np.atleast_2d(samples)
    return samples.T if samples.shape[0] < samples.shape[1] else samples


def _read_array(samples: np.ndarray, first: int) -> Iterator[np.ndarray]:
    for position in range(first, len(samples), _PIECE_FRAMES):
        piece = samples[position : position + _PIECE_FRAMES].astype(np.float32)
        if samples.dtype.kind != "f":
            piece = piece / 2 ** (8 * samples.itemsize - 1) - (samples.dtype.kind == "u")
        yield piece
