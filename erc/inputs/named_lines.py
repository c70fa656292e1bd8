"""Plain transcripts: one `Name: text` line a turn, perhaps with times, perhaps wrapped."""

import re
from collections import Counter
from typing import Any, NamedTuple

from erc.inputs.rows import Rows
from erc.inputs.speaker_names import looks_like_name, split_name

_CLOCK = r"(?:\d{1,3}:)?\d{1,3}:\d\d(?:[.,]\d{1,6})?"
_TIMES = rf"(?P<start>{_CLOCK})(?: ?(?:-->|-|–) ?(?P<end>{_CLOCK}))?"
_TIME_FIRST = re.compile(rf"[\[(]?{_TIMES}(?:[\])] ?| |\t)(?:[-–] )?")
_TIME_AFTER_NAME = re.compile(rf"(?P<name>[^:]{{1,60}}?) ?[\[(]{_TIMES}[\])](?= ?:)")
# A chat export's "31/12/2026, 9:41 PM - " is a time of day, and not a position in a recording.
_SENT_AT = re.compile(
    r"\u200e?\[?\d{1,4}[-/.]\d\d?[-/.]\d{1,4},? \d\d?[:.]\d\d(?:[:.]\d\d)?(?:\s?[AaPp][Mm])?(?:\] | - | )"
)
_DIRECTION = re.compile(r"\[[^][]*\]|\([^()]*\)|[-=*_]{3,}")


class _Line(NamedTuple):
    row: int
    indent: int
    text: str  # without its times
    times: dict[str, str | None]


def parse_named_lines(text: str) -> tuple[Rows, list[str]]:
    """Each turn's line number and record, and notes on the lines that did not start a turn."""
    lines = [_line(row, line) for row, line in enumerate(text.split("\n"), 1) if line.strip()]
    names = _speakers(lines)
    if not names:
        rows = [(line.row, {"text": line.text, **line.times}) for line in lines]
        return rows, ["No `Name: text` lines were found, so each line is a turn by an unknown speaker."]
    turns: list[tuple[int, dict[str, Any]]] = []
    joined, skipped = [], []
    for line in lines:
        if line.row in names:
            turns.append((line.row, {"speaker": names[line.row], "text": [split_name(line.text)[1]]}))
            turns[-1][1].update(line.times)
        elif not turns or _DIRECTION.fullmatch(line.text):
            skipped.append(line.row)
        else:
            turns[-1][1]["text"].append(line.text)
            joined.append(line.row)
    fates = {"skipped as titles or directions": skipped, "joined to the turn above": joined}
    return turns, [
        f"{len(rows)} line(s) without a speaker were {fate}; the first is line {rows[0]}."
        for fate, rows in fates.items()
        if rows
    ]


def _line(row: int, line: str) -> _Line:
    text, times = line.strip(), None
    first = _TIME_FIRST.match(text)
    if sent := _SENT_AT.match(text):
        text = text[sent.end() :]
    elif first and (text[0] in "[(" or text.count(":") > 1):  # and not "10:30 is too late"
        text, times = text[first.end() :].lstrip(), first
    elif times := _TIME_AFTER_NAME.match(text):
        text = times["name"] + text[times.end() :]
    indent = len(line) - len(line.lstrip())
    return _Line(row, indent, text, {"start": times["start"], "end": times["end"]} if times else {})


def _speakers(lines: list[_Line]) -> dict[int, str]:
    """The speaker of each line that starts a turn. Empty for prose that merely has a colon or two."""
    named = [(line, name) for line in lines if (name := split_name(line.text)[0])]
    counts = Counter(name for _, name in named)
    margin = min((line.indent for line, _ in named), default=0)
    speakers = {
        line.row: name
        for line, name in named
        if counts[name] > 1 or (looks_like_name(name) and (line.indent == margin or name[0].isupper()))
    }
    if speakers and (lines[0].row in speakers or max(counts.values()) > 1 or 3 * len(speakers) >= len(lines)):
        return speakers
    return {}
