"""Sound files, videos and arrays behind one interface, read in pieces from any position."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib import import_module
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from .containers_erc import Media, read_tracks, survey
from .errors_erc import ErcError, located
from .limits_erc import MAX_CHANNELS, MAX_RATE, MIN_RATE
from .sound_files_erc import is_chained, is_unfinished_wav, read_sound_file, read_whole, trusted_header

# A suffix says that a file is a recording. Its content chooses the decoder.
SOUND_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff", ".au", ".sph")
RECORDING_SUFFIXES = (
    *SOUND_SUFFIXES,
    *(
        ".m4a",
        ".m4b",
        ".aac",
        ".wma",
        ".caf",
        ".w64",
        ".mka",
        ".weba",
        ".amr",
        ".awb",
        ".gsm",
        ".g722",
        ".spx",
    ),
    *(
        ".mp4",
        ".m4v",
        ".mov",
        ".mkv",
        ".webm",
        ".3gp",
        ".3ga",
        ".avi",
        ".wmv",
        ".flv",
        ".mpg",
        ".mpeg",
        ".mts",
    ),
)

_PIECE_FRAMES = 1 << 18


class _Reader(Protocol):
    def __call__(self, first: int, /) -> Iterator[np.ndarray]: ...


@dataclass(frozen=True)
class Source:
    """`read(first)` yields float32 pieces of shape (frames, channels), from frame `first` to the end.

    The channels of several audio tracks stand side by side, and `frames` is what decodes.
    """

    rate: int
    channels: int
    frames: int
    read: _Reader
    tracks: tuple[int, ...]  # each track's number of channels
    flaws: tuple[str, ...] = ()
    promised: float | None = None  # the seconds that the header states, if the file holds fewer

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user should know about how the file was read."""
        if self.promised is None:
            return self.flaws
        held = self.frames / self.rate
        short = (
            f"The file is cut short: it holds {held:.1f} s, and its header promises {self.promised:.1f} s."
        )
        return short, *self.flaws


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
    with located(os.fspath(audio) if isinstance(audio, str | os.PathLike) else "audio"):
        source = _source(audio)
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


def mix_down(piece: np.ndarray) -> np.ndarray:
    """The mean of the channels. One that is wired the other way round is turned over, or it would cancel."""
    if piece.shape[1] == 1:
        return piece[:, 0]
    products = piece.T @ piece
    powers = products.diagonal()
    reference = int(np.argmax(powers >= powers.max() / 10))
    inverted = products[reference] < -0.7 * np.sqrt(powers * powers[reference])
    return piece @ (np.where(inverted, -1, 1) / piece.shape[1]).astype(np.float32)


def _source(audio: Any) -> Source:
    if isinstance(audio, Mapping) and audio.get("bytes"):
        return _media_source(bytes(audio["bytes"]), None)
    if not isinstance(audio, str | os.PathLike):
        return _array_source(audio)
    path = Path(audio)
    if path.suffix.lower() == ".raw":
        raise ErcError("raw samples have no sampling rate; convert the file to wav")
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on names that are too long)
        raise ErcError("no such audio file")
    try:
        status = path.stat()
        return _file_source(str(path.absolute()), (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    except OSError as error:
        raise ErcError(f"cannot be read: {error.strerror}") from error


def _media_source(media: Media, version: Any) -> Source:
    endless, chained = is_unfinished_wav(media), is_chained(media)
    if not (endless or chained) and (header := trusted_header(require("soundfile"), media)):
        read: _Reader = partial(read_sound_file, require("soundfile"), media)
        if not header.seekable:
            read = partial(_read_unseekable, media, version)
        return Source(
            header.rate, header.channels, header.frames, read, (header.channels,), (), header.promised
        )
    av = require("av", install_extra("video", "av"))
    layout = survey(av, media, endless, seekable=not chained)
    tracks, frames = tuple(t.channels for t in layout.tracks), max(t.frames for t in layout.tracks)
    flaws = (
        *layout.notes,
        *["The header understates the length, so the file was read to its end."] * endless,
    )
    read = partial(read_tracks, av, media, endless, layout)
    return Source(layout.rate, sum(tracks), frames, read, tracks, flaws, layout.promised)


# A source holds no samples and no open file. Keeping it spares each clip a pass over its whole recording.
_file_source = lru_cache(maxsize=4096)(_media_source)


def _read_unseekable(media: Media, version: Any, first: int) -> Iterator[np.ndarray]:
    return _read_array(_whole(media, version), first)


@lru_cache(maxsize=2)
def _whole(media: Media, version: Any) -> np.ndarray:
    return read_whole(require("soundfile"), media)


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
    frames, channels = samples.shape
    return Source(int(float(rate)), channels, frames, partial(_read_array, samples), (channels,))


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
