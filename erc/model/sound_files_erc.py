"""WAV, FLAC, Ogg and the like through libsndfile, which opens and seeks them faster than FFmpeg does."""

import io
import mmap
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from .containers_erc import Media
from .errors_erc import ErcError

_MARKS = (b"RIFF", b"RIFX", b"RF64", b"riff", b"fLaC", b"OggS", b"FORM", b".snd", b"dns.", b"NIST", b"caff")
_OGG_STREAM_START = b"OggS\0\2"
_TAGS = (b"ID3", b"id3", b"TAG", b"LIST", b"APET")
_OVERSTATED = re.compile(r"(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)")
_UNKNOWN_SIZE = 0x7FFF0000  # a recorder that writes to a pipe states this many bytes or more
_PIECE_FRAMES = 1 << 18


@dataclass(frozen=True)
class Header:
    rate: int
    channels: int
    frames: int
    seekable: bool  # telephone codecs, such as GSM and G.721, are not
    promised: float | None  # the seconds that it states, if the file holds fewer


def is_unfinished_wav(media: Media) -> bool:
    """Whether sound follows the end that the header states, as when a recorder was cut off."""
    with _content(media) as data:
        if data[:4] != b"RIFF" or data[8:12] != b"WAVE":
            return False
        end = 8 + int.from_bytes(data[4:8], "little")
        rest = data[end : end + 1024]
        return data[36:44] == b"data\0\0\0\0" or (
            len(rest) == 1024 and not rest.lstrip(b"\0").startswith(_TAGS)
        )


def is_chained_ogg(media: Media) -> bool:
    """Whether it holds several streams, of which libsndfile would read one."""
    with _content(media) as data:
        return data[:4] == b"OggS" and data.find(_OGG_STREAM_START, 1) > 0


def trusted_header(soundfile: ModuleType, media: Media) -> Header | None:
    """The file's header, if libsndfile reads all of its sound. It misjudges the length of MP3, for one."""
    with _content(media) as data:
        if not data[:4].startswith(_MARKS):
            return None
    try:
        with _opened(soundfile, media) as file:
            if file.frames <= 0 or file.subtype.startswith("MPEG"):
                return None
            if file.format in ("FLAC", "OGG"):
                file.seek(file.frames - 1)
                if not len(file.read(1)):
                    return None
            sizes = _OVERSTATED.search(file.extra_info)
            stated, held = map(int, sizes.groups()) if sizes else (0, 0)
            short = 0 < 1.01 * held < stated < _UNKNOWN_SIZE
            promised = file.frames / file.samplerate * stated / held if short else None
            return Header(file.samplerate, file.channels, file.frames, file.seekable(), promised)
    except ErcError:
        return None


def read_sound_file(soundfile: ModuleType, media: Media, first: int) -> Iterator[np.ndarray]:
    with _opened(soundfile, media) as file:
        file.seek(first)
        while len(piece := file.read(_PIECE_FRAMES, dtype="float32", always_2d=True)):
            yield piece


def read_whole(soundfile: ModuleType, media: Media) -> np.ndarray:
    with _opened(soundfile, media) as file:
        return file.read(file.frames, dtype="int16", always_2d=True)


@contextmanager
def _opened(soundfile: ModuleType, media: Media) -> Iterator[Any]:
    # A name is passed as bytes where it may be any bytes.
    name = io.BytesIO(media) if isinstance(media, bytes) else media if os.name == "nt" else os.fsencode(media)
    try:
        with soundfile.SoundFile(name) as file:
            yield file
    except soundfile.LibsndfileError as error:
        raise ErcError(f"the file is corrupt or is not audio ({error.error_string.rstrip('.')})") from error


@contextmanager
def _content(media: Media) -> Iterator[Any]:
    if isinstance(media, bytes) or not Path(media).stat().st_size:  # an empty file cannot be mapped
        yield media if isinstance(media, bytes) else b""
        return
    with Path(media).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data
