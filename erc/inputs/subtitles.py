"""SRT and WebVTT: a turn for each cue, or for each voice in it."""

import html
import re
import reprlib
from collections import Counter
from dataclasses import dataclass, field

from erc.inputs.rows import Rows
from erc.inputs.speaker_names import looks_like_name, split_name
from erc.model.errors_erc import ErcError

# Loose on purpose: a mistyped time must be reported, not taken for a line of the cue above.
TIMING = re.compile(r"(-?\d{1,9}:[\w:.,]{1,20}) {0,8}(?:-{1,3}|–|—) ?> {0,8}(\S*)")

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
    lines: list[str] = field(default_factory=list)


def parse_subtitles(text: str, source: str) -> tuple[Rows, list[str]]:
    """Each turn's line number and record, and notes."""
    webvtt = text.lstrip().startswith("WEBVTT") or source.lower().endswith(".vtt")
    cues = _cues([line.strip() for line in text.split("\n")], source, webvtt)
    if _WORD_TIME.search(text):
        _drop_rolled_lines(cues)
    names = _names(cues)
    rows = [
        (cue.row, {"speaker": speaker, "text": words, "start": cue.start, "end": cue.end})
        for cue in cues
        for speaker, words in _voices(cue, names, webvtt)
    ]
    notes = []
    if empty := len(cues) - len({row for row, _ in rows}):
        notes.append(f"{empty} cue(s) without words of their own were skipped.")
    if not any(record["speaker"] for _, record in rows):
        notes.append("The subtitles name no speakers, so the speakers are unknown.")
    return rows, notes


def _cues(lines: list[str], source: str, webvtt: bool) -> list[_Cue]:
    cues: list[_Cue] = []
    filled = [(row, line) for row, line in enumerate(lines, 1) if line]
    in_comment = False
    for index, (row, line) in enumerate(filled):
        starts_block = index == 0 or filled[index - 1][0] < row - 1
        before_timing = index + 1 < len(filled) and bool(TIMING.match(filled[index + 1][1]))
        in_comment = webvtt and bool(_NOT_A_CUE.match(line)) if starts_block else in_comment
        awaits_text = bool(cues) and not cues[-1].lines
        if timing := TIMING.match(line):
            cues.append(_Cue(row, timing[1], timing[2]))
            in_comment = False
        elif in_comment:
            continue
        elif before_timing and (
            line.isdigit() or (webvtt and starts_block and filled[index + 1][0] == row + 1)
        ):
            continue  # the next cue's number or name
        elif not cues or (starts_block and not awaits_text and (line.isdigit() or _is_broken_timing(line))):
            raise ErcError(
                f"{source}, row {row}: expected a cue's times, such as 00:01:23,500 --> 00:01:25,000, "
                f"at or after {reprlib.repr(line)}"
            )
        else:
            cues[-1].lines.append(line)
    return cues


def _is_broken_timing(line: str) -> bool:
    return "-->" in line or bool(re.match(r"\d+:\d+[:.]\d", line))


def _drop_rolled_lines(cues: list[_Cue]) -> None:
    """YouTube's automatic captions scroll: each cue begins with the last line of the cue before."""
    last = None
    for cue in cues:
        if cue.lines and cue.lines[0] == last:
            del cue.lines[0]
        last = _STYLING.sub("", cue.lines[-1]) if cue.lines else last


def _without_dash(line: str) -> str:
    return line[dash.end() :] if (dash := _NEW_VOICE.match(line)) else line


def _names(cues: list[_Cue]) -> set[str]:
    """The `Name:` prefixes that are speakers: in capitals, repeated, or where most cues have one."""
    lines = (_without_dash(_STYLING.sub("", line).strip()) for cue in cues for line in cue.lines)
    counts = Counter(name for line in lines if (name := split_name(line)[0]) and looks_like_name(name))
    usual = 2 * counts.total() > len(cues)
    return {name for name, count in counts.items() if usual or count > 1 or name.isupper()}


def _voices(cue: _Cue, names: set[str], webvtt: bool) -> list[tuple[str | None, list[str]]]:
    """The speakers of one cue, each with their lines."""
    voices: list[tuple[str | None, list[str]]] = []
    unescape = html.unescape if webvtt else str
    parts = [None, *_VOICE.split("\n".join(cue.lines))]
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
