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
_STREAM_STARTS = (b"OggS\0\2", b"fLaC\0\0\0\x22", b"fLaC\x80\0\0\x22")
_CHUNK_ID = re.compile(rb"[A-Za-z_][\w ]{3}")
_TAGS = (b"ID3", b"id3", b"TAG", b"LIST", b"APET")
_OVERSTATED = re.compile(r"(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)")
_UNKNOWN_SIZE = 0x7FFF0000  # a recorder that writes to a pipe states this many bytes or more
_CLIP_SECONDS = 5  # which is not decoded twice to look for gaps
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
        end = 12
        while _CHUNK_ID.match(data[end : end + 4]) and data[end : end + 4] != b"RIFF":  # or files were joined
            size = int.from_bytes(data[end + 4 : end + 8], "little")
            if data[end : end + 4] == b"data" and not size:
                return True
            end += 8 + size
            end += size % 2 and data[end : end + 1] == b"\0"
        rest = data[end : end + 1024]
        return len(rest) == 1024 and not rest.lstrip(b"\0").startswith(_TAGS)


def is_chained(media: Media) -> bool:
    """Whether it holds several streams one after another, of which libsndfile would read one."""
    with _content(media) as data:
        return any(data[:4] == start[:4] and data.find(start, 1) > 0 for start in _STREAM_STARTS)


def trusted_header(soundfile: ModuleType, media: Media) -> Header | None:
    """The file's header, if libsndfile reads all of its sound. It misjudges the length of MP3, for one."""
    with _content(media) as data:
        if not data[:4].startswith(_MARKS):
            return None
    try:
        with _opened(soundfile, media) as file:
            if file.frames <= 0 or file.subtype.startswith("MPEG"):
                return None
            if file.format == "OGG" and file.frames > _CLIP_SECONDS * file.samplerate:
                # libsndfile would close a gap in the timestamps, and so shift all that follows.
                pieces = iter(lambda: len(file.read(_PIECE_FRAMES, dtype="float32")), 0)
                if file.frames - sum(pieces) > file.samplerate / 10:
                    return None
            elif file.format in ("FLAC", "OGG"):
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
