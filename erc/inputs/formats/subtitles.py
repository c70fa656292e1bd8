"""SRT, WebVTT, SBV and Teams' timed text: a turn for each cue, or for each voice in it."""

import html
import re
import reprlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter
from erc.inputs.grids import HEADER_ROWS
from erc.inputs.rows import Entry
from erc.inputs.speaker_names import looks_like_name, recurring_names, split_name
from erc.model.errors_erc import ErcError

# Loose on purpose: a mistyped time must be reported, not taken for a line of the cue above.
_TIMING = re.compile(r"(-?\d{1,9}:[\w:.,]{1,20})\s{0,8}(?:-{1,3}|–|—) ?>\s{0,8}(\S*)")
_SBV_TIMING = re.compile(r"^(\d+:\d\d:\d\d\.\d{3}),(\d+:\d\d:\d\d\.\d{3})$")
_TEAMS_TIME = re.compile(r"\d+:\d+:\d+\.\d+")
_UNPADDED = re.compile(r"\d+:\d+:\d+\.(?:0|[1-9]0|[1-9]\d\d)")
_WEBEX_ID = re.compile(r'\d+ "([^"<>]{1,200})" \(\d+\)')

_NOT_A_CUE = re.compile(r"WEBVTT|(?:NOTE|STYLE|REGION)(?:\s|$)")
_VOICE = re.compile(r"<v(?:\.[^\s<>]{0,200})?\s([^<>]{0,200})>")
_STYLING = re.compile(
    r"</?(?:[ibucv]|ruby)(?:\.[^\s<>]{0,200})?>|</?(?:font|lang)\b[^<>]{0,200}>|<rt>[^<]*</rt>"
    r"|<\d[\d:.]{4,20}>|\{\\[^{}]{0,200}\}",
    re.IGNORECASE,
)
_NEW_VOICE = re.compile(r"(?:[-–—](?![-\d])|>>)\s*")  # "- Hello." and ">> Hello." mark a change of speaker
_WORD_TIME = re.compile(r"<\d[\d:.]{4,20}><c>")


@dataclass
class _Cue:
    row: int
    start: str
    end: str
    speaker: str | None = None  # where its id names one
    lines: list[str] = field(default_factory=list)


def _claims(document: Document) -> bool:
    head = document.head[:HEADER_ROWS]
    if document.suffix in (".csv", ".tsv") or not head or document.is_json:
        return False
    is_timed = any(_TIMING.match(line) or _SBV_TIMING.match(line) for line in head)
    return is_timed or document.suffix in (".srt", ".vtt") or head[0].startswith("WEBVTT")


def _read(document: Document) -> Iterator[Entry]:
    has_header = document.head[0].startswith("WEBVTT")
    webvtt = has_header or document.suffix == ".vtt"
    lines = [_SBV_TIMING.sub(r"\1 --> \2", line.strip()) for line in document.lines()]
    cues = _cues(lines, document, webvtt)
    if any(map(_WORD_TIME.search, lines)):
        _drop_rolled_lines(cues)
    _pad_milliseconds(cues)
    if not webvtt and _have_name_lines(cues):
        for cue in cues:
            cue.speaker = cue.lines.pop(0) if len(cue.lines) > 1 else None
    plain = [_without_dash(_STYLING.sub("", line).strip()) for cue in cues for line in cue.lines]
    names, named = recurring_names(plain, len(cues)), False
    for cue in cues:
        voices = _voices(cue, names, webvtt)
        document.notes.count("Cues without words of their own, skipped", cue.row, not voices)
        for speaker, words in voices:
            named |= bool(speaker)
            yield Entry(cue.row, {"speaker": speaker, "text": words, "start": cue.start, "end": cue.end})
    if not named:
        document.notes.say("The subtitles name no speakers, so the speakers are unknown")


def _have_name_lines(cues: list[_Cue]) -> bool:
    """Whether each cue's first line is its speaker, as in the transcripts that Teams saved as text."""
    if not all(cue.lines and _TEAMS_TIME.fullmatch(cue.start) for cue in cues):
        return False
    firsts = [cue.lines[0] for cue in cues if len(cue.lines) > 1]
    is_unpadded = any(re.search(r":\d[:.]", cue.start) for cue in cues)
    are_names = all(len(line) <= 80 and line[-1] not in "?!,:" and ": " not in line for line in firsts)
    recur = len(set(firsts)) < len(firsts) and all(map(looks_like_name, firsts))
    are_full = len(firsts) == len(cues) > 1 and all(line.istitle() and line[-1].isalnum() for line in firsts)
    return 2 * len(firsts) > len(cues) and are_names and (is_unpadded or recur or are_full)


def _pad_milliseconds(cues: list[_Cue]) -> None:
    """Teams once padded no part of a time with zeros, so that its 0:0:7.80 is 7.080 s."""
    times = [time for cue in cues for time in (cue.start, cue.end)]
    has_other_lengths = any(time[-3:-2] != "." for time in times)
    if has_other_lengths and all(map(_UNPADDED.fullmatch, times)) and any(":0:" in time for time in times):
        for cue in cues:
            cue.start, cue.end = (re.sub(r"\.(?=\d\d$)", ".0", time) for time in (cue.start, cue.end))


def _cues(lines: list[str], document: Document, webvtt: bool) -> list[_Cue]:
    cues: list[_Cue] = []
    filled = [(row, line) for row, line in enumerate(lines, 1) if line]
    in_comment = numbered = False
    is_titled = document.suffix not in (".srt", ".vtt")
    for index, (row, line) in enumerate(filled):
        starts_block = index == 0 or filled[index - 1][0] < row - 1
        before_timing = index + 1 < len(filled) and bool(_TIMING.match(filled[index + 1][1]))
        in_comment = webvtt and bool(_NOT_A_CUE.match(line)) if starts_block else in_comment
        awaits_text = bool(cues) and not cues[-1].lines
        if timing := _TIMING.match(line):
            named = _WEBEX_ID.fullmatch(filled[index - 1][1]) if index else None
            cues.append(_Cue(row, timing[1], timing[2], named[1] if named else None))
            in_comment = False
        elif in_comment:
            continue
        elif before_timing and (
            (starts_block and webvtt and filled[index + 1][0] == row + 1)
            or (line.isdigit() and _is_number(starts_block, filled[index + 1][0] == row + 1, cues, numbered))
        ):
            numbered = True  # the next cue's number or name
        elif not cues and is_titled:
            document.notes.count("Lines before the first turn, skipped", row)
        elif not cues or (starts_block and not awaits_text and (line.isdigit() or _is_broken_timing(line))):
            raise ErcError(
                f"{document.source}, row {row}: expected a cue's times, such as "
                f"00:01:23,500 --> 00:01:25,000, at or after {reprlib.repr(line)}"
            )
        else:
            cues[-1].lines.append(line)
    return cues


def _is_number(starts_block: bool, touches: bool, cues: list[_Cue], numbered: bool) -> bool:
    """Whether digits before a cue's times number that cue, and do not end the one above."""
    return not cues or (numbered and (starts_block or touches)) or (starts_block and touches)


def _is_broken_timing(line: str) -> bool:
    return "-->" in line or bool(re.match(r"\d+:\d+[:.]\d", line))


def _drop_rolled_lines(cues: list[_Cue]) -> None:
    """YouTube's automatic captions scroll: each cue begins with the last line of the cue before."""
    last = None
    for cue in cues:
        cue.lines = [plain for line in cue.lines if (plain := _STYLING.sub("", line).strip())]
        if cue.lines and cue.lines[0] == last:
            del cue.lines[0]
        last = cue.lines[-1] if cue.lines else last


def _without_dash(line: str) -> str:
    return line[dash.end() :] if (dash := _NEW_VOICE.match(line)) else line


def _voices(cue: _Cue, names: set[str], webvtt: bool) -> list[tuple[str | None, list[str]]]:
    """The speakers of one cue, each with their lines."""
    voices: list[tuple[str | None, list[str]]] = []
    unescape = html.unescape if webvtt else str
    parts = [cue.speaker, *_VOICE.split("\n".join(cue.lines))]
    for tagged, words in zip(parts[::2], parts[1::2], strict=True):
        voices.append((tagged and unescape(tagged), []))
        for styled in (words or "").split("\n"):
            line = unescape(_STYLING.sub("", styled)).strip()
            if not tagged:
                name, rest = split_name(_without_dash(line))
                if name in names:
                    voices.append((name, []))
                    line = rest
                elif _NEW_VOICE.match(line):
                    voices.append((None, []))
                    line = _without_dash(line)
            voices[-1][1].append(line)
    return [(speaker, lines) for speaker, lines in voices if any(lines)]


ADAPTERS = [Adapter("subtitles", _claims, _read, announced=False)]
