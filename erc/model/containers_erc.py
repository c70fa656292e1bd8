"""Compressed sound and video, through PyAV: every audio track, on the timeline that a player shows."""

import io
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from .errors_erc import ErcError
from .limits_erc import MAX_CHANNELS, MAX_RATE, MAX_RECORDING_SECONDS, MIN_RATE

Media = str | bytes  # an absolute path, or a file's content

# Only formats that hold their own sound. A playlist or a script could name any other file or address.
_DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,eac3,flac,flv,g722,gsm,loas,matroska,mov,mp3,mpeg,mpegts,"
    "nistsphere,ogg,voc,w64,wav,wv"
)
_BARE_STREAMS = ("aac", "ac3", "amr", "eac3", "mp3")  # their length is often estimated from the bit rate
_PIECE_FRAMES = 1 << 15
_PRE_ROLL_SECONDS = 0.5  # lossy decoders need the sound just before a position to reproduce that position
_JITTER_SECONDS = 0.05  # a smaller step in the timestamps is rounding
_PADDING_SECONDS = 0.13  # an encoder fills up its last frame
_SHORTFALL_SECONDS = 0.5
_PLACE_SECONDS = 3


class _Place(NamedTuple):
    """All that is needed to take up decoding at a packet, on the same timeline."""

    start: float  # in seconds
    origin: float  # the timestamp of second 0, as it has been corrected so far
    end: float = 0
    lag: float = 0  # how much later than `start` the timestamp says
    packet: int = 0  # its number
    pts: float = math.nan
    byte: float = -1


@dataclass(frozen=True)
class Track:
    index: int
    layout: str
    channels: int
    frames: int
    unit: float  # of its timestamps, in seconds
    places: np.ndarray  # a `_Place` every few seconds, so that a clip does not decode all that precedes it


@dataclass(frozen=True)
class Layout:
    """What decoding a whole file found."""

    rate: int
    tracks: tuple[Track, ...]
    notes: tuple[str, ...]
    promised: float | None  # the seconds that the header states, if fewer decode


def survey(av: ModuleType, media: Media, endless: bool, seekable: bool) -> Layout:
    """Decode every track once. If it is `endless`, a WAV file is read past the length in its header."""
    with _opened(av, media, endless) as container:
        streams = [s for s in container.streams.audio if s.codec_context is not None and s.channels]
        if not streams:
            raise ErcError("the file has no readable audio track")
        rate, unreadable = max(s.rate for s in streams), len(container.streams.audio) - len(streams)
        if not MIN_RATE <= rate <= MAX_RATE or sum(s.channels for s in streams) > MAX_CHANNELS:
            tracks = [Track(s.index, s.layout.name, s.channels, 0, 0, np.empty(0)) for s in streams]
            return Layout(rate, tuple(tracks), (), None)  # which the caller refuses
        stated = None if endless else _stated_seconds(container, streams[0], media)
        shapes = [(stream.index, stream.layout.name, stream.channels) for stream in streams]
    tracks, flaws = [], Counter[str]()
    for index, layout, channels in shapes:
        own, packet, end = Counter[str](), 0, 0.0
        with _opened(av, media, endless) as container:
            stream, places = container.streams[index], [_Place(0, _origin(container))]
            unit = float(stream.time_base)
            for place, _ in _timed_frames(av, container.demux(stream), unit, places[0], own):
                if seekable and place.packet > packet and place.start > places[-1].start + _PLACE_SECONDS:
                    places.append(place)
                packet, end = place.packet, place.end
                if end > MAX_RECORDING_SECONDS:
                    raise ErcError(f"it lasts over the limit of {MAX_RECORDING_SECONDS // 3600} hours")
        if own["damaged"] and not end and len(shapes) == 1:
            raise ErcError("the file is corrupt or is not audio (none of it decodes)")
        if stated and 0 < end - stated < _PADDING_SECONDS:
            end = stated
        tracks.append(Track(index, layout, channels, round(end * rate), unit, np.array(places)))
        flaws += own
    counted = {
        "Audio tracks skipped, because their codec is unknown": unreadable,
        "Audio tracks, whose channels are numbered one after another": len(tracks) * (len(tracks) > 1),
        "Gaps in the timestamps, read as silence": flaws["gaps"],
        "Packets of sound that do not decode, skipped": flaws["damaged"],
    }
    short = stated is not None and stated - max(track.frames for track in tracks) / rate > _SHORTFALL_SECONDS
    notes = tuple(f"{flaw}: {count:,}" for flaw, count in counted.items() if count)
    return Layout(rate, tuple(tracks), notes, stated if short else None)


def read_tracks(
    av: ModuleType, media: Media, endless: bool, layout: Layout, first: int
) -> Iterator[np.ndarray]:
    """Pieces of shape (frames, channels of all tracks). A track that ends early goes on as silence."""
    frames = max(track.frames for track in layout.tracks)
    sizes = [min(_PIECE_FRAMES, frames - position) for position in range(first, frames, _PIECE_FRAMES)]
    tracks = [
        _in_sizes(_samples(av, media, endless, track, layout.rate, first), sizes, track.channels)
        for track in layout.tracks
    ]
    for pieces in zip(*tracks, strict=True):
        yield pieces[0] if len(pieces) == 1 else np.hstack(pieces)


@contextmanager
def _opened(av: ModuleType, media: Media, endless: bool) -> Iterator[Any]:
    # An absolute path is never taken for a URL.
    options = {
        "protocol_whitelist": "file",
        "format_whitelist": _DEMUXERS,
        "ignore_length": str(int(endless)),
    }
    file = io.BytesIO(media) if isinstance(media, bytes) else media
    try:
        with av.open(file, "r", container_options=options, metadata_errors="replace") as container:
            yield container
    except av.FFmpegError as error:
        raise ErcError(f"the file is corrupt or is not audio ({error.strerror})") from error


def _stated_seconds(container: Any, stream: Any, media: Media) -> float | None:
    """The length that a header states, as opposed to one that FFmpeg estimates."""
    if stream.duration is None:
        alone = len(container.streams) == 1 and container.duration is not None
        return container.duration / 1e6 - _origin(container) if alone else None
    seconds = float(stream.duration * stream.time_base)
    size = len(media) if isinstance(media, bytes) else Path(media).stat().st_size
    if container.format.name in _BARE_STREAMS and seconds * (stream.bit_rate or 0) / 8 < 1.05 * size:
        return None
    return seconds if seconds < MAX_RECORDING_SECONDS else None


def _origin(container: Any) -> float:
    """The timestamp of second 0: where the picture or the sound begins, whichever is first."""
    streams = (s for s in container.streams if s.type in ("audio", "video") and s.start_time is not None)
    shown = (s for s in streams if not s.disposition & type(s.disposition).attached_pic)
    return min((float(stream.start_time * stream.time_base) for stream in shown), default=0.0)


def _timed_frames(
    av: ModuleType, packets: Iterator[Any], unit: float, place: _Place, flaws: Counter[str]
) -> Iterator[tuple[_Place, Any]]:
    """Each decoded frame with its place, from `place` on. No sound is dropped or laid over other sound."""
    origin, end = place.origin, None
    for number, packet, frame in _decoded(av, packets, flaws):
        start = stamp = (end or 0.0) if frame.pts is None else frame.pts * unit - origin
        if end is None:  # A decoder that has just started may cut its first frame short, or drop it.
            is_placed = place.packet and not number
            start = place.end - frame.samples / frame.rate if is_placed else stamp - place.lag
        elif stamp > end + _JITTER_SECONDS:
            flaws["gaps"] += 1
        else:
            if stamp < end - _JITTER_SECONDS:  # as where recordings were joined, or a clock ran slow
                origin, stamp = origin - (end - stamp), end
            start = end
        end = start + frame.samples / frame.rate
        yield _Place(start, origin, end, stamp - start, number, *_identity(packet)), frame


def _decoded(av: ModuleType, packets: Iterator[Any], flaws: Counter[str]) -> Iterator[tuple[int, Any, Any]]:
    try:
        for number, packet in enumerate(packets):
            try:
                yield from ((number, packet, frame) for frame in packet.decode())
            except av.FFmpegError:
                flaws["damaged"] += 1
    except av.FFmpegError:  # the container itself breaks off
        flaws["damaged"] += 1


def _identity(packet: Any) -> tuple[float, float]:
    return math.nan if packet.pts is None else packet.pts, packet.pos or -1


@contextmanager
def _packets_from(
    av: ModuleType, media: Media, endless: bool, index: int, place: _Place
) -> Iterator[Iterator[Any]]:
    """The track's packets from that of `place`. If its timestamp does not lead there, they are counted."""
    if place.packet and not math.isnan(place.pts):
        with _opened(av, media, endless) as container:
            stream, found = container.streams[index], None
            with suppress(av.FFmpegError):
                container.seek(int(place.pts - _PRE_ROLL_SECONDS / stream.time_base), stream=stream)
                packets = container.demux(stream)
                found = next((packet for packet in packets if (packet.pts or 0) >= place.pts), None)
            if found is not None and _identity(found) == (place.pts, place.byte):
                yield chain([found], packets)
                return
    with _opened(av, media, endless) as container:
        yield islice(container.demux(container.streams[index]), int(place.packet), None)


def _samples(
    av: ModuleType, media: Media, endless: bool, track: Track, rate: int, first: int
) -> Iterator[np.ndarray]:
    """The track from frame `first`, with silence wherever its timestamps leave room."""
    nearest = np.searchsorted(track.places[1:, 0], first / rate - _PRE_ROLL_SECONDS)
    place = _Place(*track.places[nearest].tolist())
    with _packets_from(av, media, endless, track.index, place) as packets:
        position, kind, converter = None, None, None
        for here, frame in _timed_frames(av, packets, track.unit, place, Counter()):
            if kind != (kind := (frame.rate, frame.layout.name, frame.format.name)):  # it may change midway
                converter = av.AudioResampler(format="flt", layout=track.layout, rate=rate)
            due = round(here.start * rate)
            if position is None or due > position + _JITTER_SECONDS * rate / 2:
                silence = due - max(first, position or 0)
                yield np.broadcast_to(np.float32(0), (max(silence, 0), track.channels))
                position = due
            for converted in converter.resample(frame) if converter else ():
                samples = converted.to_ndarray().reshape(converted.samples, -1)
                yield samples[max(0, first - position) :]
                position += len(samples)


def _in_sizes(parts: Iterator[np.ndarray], sizes: list[int], channels: int) -> Iterator[np.ndarray]:
    rest: Any = np.empty((0, channels), np.float32)
    for size in sizes:
        piece, filled = np.zeros((size, channels), np.float32), 0
        while filled < size and rest is not None:
            taken = min(size - filled, len(rest))
            piece[filled : filled + taken] = rest[:taken]
            filled += taken
            rest = rest[taken:] if taken < len(rest) else next(parts, None)
        yield piece
