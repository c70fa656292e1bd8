"""A diarizer's result in NIST's RTTM format: `SPEAKER file channel start duration <NA> <NA> name ...`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from erc.model.errors_erc import ErcError, located
from erc.speech.segments import MAX_SEGMENT_SECONDS, PAUSE_SECONDS, Clips, Segment, split

MAX_RTTM_BYTES = 1 << 28

_SHORTEST_SECONDS = 0.1  # holds no word
_OVERHANG_SECONDS = 1.0  # diarizers round the last time up to their window
_FORM = "SPEAKER file channel start duration <NA> <NA> speaker <NA> <NA>"
# The format's other kinds of line, which say nothing about turns.
_OTHER_KINDS = (
    *("SPKR-INFO", "SEGMENT", "NOSCORE", "NO_RT_METADATA", "LEXEME", "NON-LEX", "NON-SPEECH", "FILLER"),
    *("EDIT", "IP", "SU", "CB", "A/P"),
)


class SpeakerSpan(NamedTuple):
    start: float
    end: float
    speaker: str


def spans_for(recording: Path, rttm: Path) -> list[SpeakerSpan]:
    """The recording's lines in order of time. A file about one recording is taken whatever it calls that."""
    if rttm.is_dir():
        rttm = rttm / f"{recording.stem}.rttm"
    recordings = read_rttm(rttm)
    name = name_in(recordings, recording)
    if name is None and len(recordings) > 1:
        raise ErcError(f"{rttm} has no lines for {recording.stem}; it has {', '.join(list(recordings)[:5])}")
    return sorted(recordings[name or next(iter(recordings))])


def segments_of(spans: list[SpeakerSpan], seconds: float, clips: Clips) -> list[Segment]:
    """The turns of a recording that lasts `seconds`. Voices are numbered as they first appear in `spans`.

    A speaker's spans are joined across a short pause in which nobody else starts to speak.
    """
    if (last := max(span.end for span in spans)) > seconds + _OVERHANG_SECONDS:
        raise ErcError(f"it lasts {seconds:.1f} s, but the RTTM file has speech until {last:.1f} s")
    voices = {name: number for number, name in enumerate(dict.fromkeys(span.speaker for span in spans))}
    joined: list[Segment] = []
    for start, end, speaker in spans:
        segment = Segment(round(start, 3), round(min(end, seconds), 3), 0, voices[speaker])
        if joined and joined[-1].voice == segment.voice and start - joined[-1].end < PAUSE_SECONDS:
            joined[-1] = replace(joined[-1], end=max(joined[-1].end, segment.end))
        else:
            joined.append(segment)
    segments = []
    for rest in joined:
        while rest.seconds > MAX_SEGMENT_SECONDS:
            first, rest = split(rest, MAX_SEGMENT_SECONDS / 2, MAX_SEGMENT_SECONDS - 1, clips)
            segments.append(first)
        segments += [rest] if rest.seconds >= _SHORTEST_SECONDS else []
    return sorted(segments)


def name_in(recordings: dict[str, list[SpeakerSpan]], recording: Path) -> str | None:
    """What an RTTM file calls the recording. Its fields cannot hold spaces."""
    names = (recording.stem, recording.name, recording.stem.replace(" ", "_"))
    return next((name for name in names if name in recordings), None)


def read_rttm(path: Path) -> dict[str, list[SpeakerSpan]]:
    """Each recording's spans, by the name that the file gives it."""
    with located(str(path)):
        if not path.is_file():
            raise ErcError("no such RTTM file")
        if path.stat().st_size > MAX_RTTM_BYTES:
            raise ErcError(f"it is larger than the limit of {MAX_RTTM_BYTES >> 20} MiB")
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise ErcError("it is not UTF-8 text; save it as UTF-8") from error
    recordings: dict[str, list[SpeakerSpan]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        fields = line.split()
        if fields and not fields[0].startswith((";", "#")) and fields[0].upper() not in _OTHER_KINDS:
            with located(f"{path}, line {number}"):
                span = _span(fields)
            recordings.setdefault(fields[1], []).append(span)
    if not recordings:
        raise ErcError(f"{path}: it has no lines of the form {_FORM}")
    return recordings


def _span(fields: list[str]) -> SpeakerSpan:
    if fields[0].upper() != "SPEAKER" or len(fields) < 8:
        raise ErcError(f"expected {_FORM}")
    try:
        start, seconds = float(fields[3]), float(fields[4])
    except ValueError:
        start = seconds = math.nan
    if not (0 <= start < math.inf and 0 <= seconds < math.inf):
        raise ErcError(
            f"the start and duration are {fields[3]} and {fields[4]}; expected seconds, such as 1.25"
        )
    name = fields[7:-2] if len(fields) > 10 else fields[7:8]  # people type names with spaces
    return SpeakerSpan(start, start + seconds, " ".join(name))
