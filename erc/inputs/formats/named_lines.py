"""Plain transcripts, Google Meet's among them: a `Name: text` line a turn, perhaps timed, perhaps wrapped."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from erc.inputs.cells import without_direction_marks
from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter, is_prose
from erc.inputs.formats.speaker_names import looks_like_name, split_name
from erc.inputs.rows import Entry

_CLOCK = r"(?:\d{1,3}:)?\d{1,3}:\d\d(?:[.,]\d{1,6})?"
_TIMES = rf"(?P<start>{_CLOCK})(?: ?(?:-->|-|–) ?(?P<end>{_CLOCK}))?"
_TIME_ALONE = re.compile(rf"(?:#+ )?[\[(*]{{0,2}}{_TIMES}[\])*]{{0,2}}")
_TIME_FIRST = re.compile(rf"[\[(]?{_TIMES}(?:[\])] ?| |\t)(?:[-–] )?")
_TIME_AFTER_NAME = re.compile(rf"(?P<name>[^:]{{1,60}}?) ?[\[(]{_TIMES}[\])](?= ?:)")
# A chat's "31/12/2026, 21:41" or "9:41 PM" is a time of day, and not a position in a recording.
_DATE, _HOUR, _HALF = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:,? |T)",
    r"\d\d?[:.]\d\d(?:[:.]\d\d)?",
    r"\s?[AaPp]\.?\s?[Mm]\b\.?",
)
_OF_DAY = rf"(?:{_DATE}{_HOUR}(?:{_HALF}|Z)?|{_HOUR}{_HALF})"
_SENT_FIRST = re.compile(rf"[\[(]?{_OF_DAY}(?:[\])] ?| - |\s)")
_SENT_AFTER_NAME = re.compile(rf"(?P<name>[^:]{{1,60}}?) ?[\[(]{_OF_DAY}[\])](?= ?:)")
_BULLET = re.compile(r"(?:[-–—*•·>]{1,2}|\d{1,5}[.)]?)\s+")
_DIRECTION = re.compile(r"\[[^][]*\]|\([^()]*\)|[-=*_]{3,}")
_MEET_FOOTER = re.compile(
    rf"(?:#+ )?(?:Transcription|Meeting) ended after {_CLOCK}|\*?This editable transcript was computer"
)


class _Line(NamedTuple):
    row: int
    indent: int
    text: str  # without its times
    times: dict[str, str | None]


def _read(document: Document) -> Iterator[Entry]:
    lines, notes = list(_lines(document)), document.notes
    names = _speakers(lines)
    if not names:
        notes.say("No `Name: text` lines were found, so each line is a turn by an unknown speaker")
        yield from (Entry(line.row, {"text": line.text, **line.times}) for line in lines)
        return
    turns: list[Entry] = []
    for line in lines:
        if line.row in names:
            turns.append(
                Entry(line.row, {"speaker": names[line.row], "text": [_named(line)[1]], **line.times})
            )
        elif not turns or _DIRECTION.fullmatch(line.text):
            notes.count("Lines without a speaker, skipped as titles or directions", line.row)
        else:
            turns[-1].fields["text"].append(line.text)
            notes.count("Lines without a speaker, joined to the turn above", line.row)
    yield from turns


def _lines(document: Document) -> Iterator[_Line]:
    """A time on a line of its own, as Meet writes one every few minutes, is the start of the next line."""
    filled = list(document.filled_lines())
    stamps = [row for row, line in filled if _TIME_ALONE.fullmatch(line.strip())]
    is_stamped = len(stamps) > 1 or any(line.strip("#*[] ") == "00:00:00" for _, line in filled[:30])
    times: dict[str, str | None] = {}
    for row, text in filled:
        stamp = _TIME_ALONE.fullmatch(text.strip()) if is_stamped or text.count(":") == 2 else None
        if stamp:
            times = stamp.groupdict()
        elif _MEET_FOOTER.match(text.strip()) or (
            is_stamped and row < stamps[0] and _is_title(filled, stamps[0])
        ):
            document.notes.count("Lines without a speaker, skipped as titles or directions", row)
        else:
            line = _line(row, text)
            yield line._replace(times=line.times or times)
            times = {}


def _is_title(filled: list[tuple[int, str]], first_stamp: int) -> bool:
    """Whether the first time is the very beginning, so that nothing before it was spoken."""
    return any(row == first_stamp and not re.search("[1-9]", line) for row, line in filled[:30])


def _line(row: int, line: str) -> _Line:
    text, times = without_direction_marks(line).strip(), None
    first = _TIME_FIRST.match(text)
    if (sent := _SENT_FIRST.match(text)) and split_name(text[sent.end() :].lstrip())[0]:
        text = text[sent.end() :].lstrip()
    elif first and (text[0] in "[(" or text.count(":") > 1):  # and not "10:30 is too late"
        text, times = text[first.end() :].lstrip(), first
    elif after := _SENT_AFTER_NAME.match(text) or (times := _TIME_AFTER_NAME.match(text)):
        text = after["name"] + text[after.end() :]
    indent = len(line) - len(line.lstrip())
    return _Line(row, indent, text, {"start": times["start"], "end": times["end"]} if times else {})


def _named(line: _Line) -> tuple[str | None, str]:
    bullet = _BULLET.match(line.text)
    name, text = split_name(line.text[bullet.end() :] if bullet else line.text)
    return (name, text) if name else split_name(line.text)


def _speakers(lines: list[_Line]) -> dict[int, str]:
    """The speaker of each line that starts a turn. Empty for prose that merely has a colon or two."""
    named = [(line, name) for line in lines if (name := _named(line)[0])]
    if named and not _BULLET.match(named[0][0].text):  # Then a list is part of what somebody said.
        plain = {name for line, name in named if not _BULLET.match(line.text)}
        named = [(line, name) for line, name in named if name in plain]
    counts = Counter(name for _, name in named)
    margin = min((line.indent for line, _ in named), default=0)
    speakers = {
        line.row: name
        for line, name in named
        if counts[name] > 1 or (looks_like_name(name) and (line.indent == margin or name[0].isupper()))
    }
    take_turns = len(set(speakers.values())) > 1 and max(counts.values()) > 1
    return (
        speakers
        if speakers and (lines[0].row in speakers or take_turns or 3 * len(speakers) >= len(lines))
        else {}
    )


ADAPTERS = [
    Adapter(
        "a plain transcript", lambda d: is_prose(d) and bool(d.head), _read, announced=False, keeps_order=True
    )
]
