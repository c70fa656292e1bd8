"""Plain transcripts, Google Meet's among them: a `Name: text` line a turn, perhaps timed, perhaps wrapped."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from erc.inputs.cells import without_direction_marks
from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter, is_prose
from erc.inputs.rows import Entry
from erc.inputs.speaker_names import ZOOM_REACTION, ZOOM_REPLY, looks_like_name, split_name
from erc.model.errors_erc import ErcError

_CLOCK = r"(?:\d{1,3}:)?\d{1,3}:\d\d(?:[.,]\d{1,6})?"
_TIMES = rf"(?P<start>{_CLOCK})(?: ?(?:-->|-|–) ?(?P<end>{_CLOCK}))?"
_TIME_ALONE = re.compile(rf"(?:#+ )?[\[(*]{{0,2}}{_TIMES}[\])*]{{0,2}}(?: \{{#[\d:]+\}})?")
_TIME_FIRST = re.compile(rf"[\[(]?{_TIMES}(?:[\])] ?| |\t)(?:[-–|] )?")
_TIME_AFTER_NAME = re.compile(rf"(?P<name>[^:]{{1,60}}?) ?[\[(]{_TIMES}[\])](?= ?:)")
_TIME_AFTER_COLON = re.compile(rf"(?P<name>[^:]{{1,60}}:) ?[\[(]{_TIMES}[\])]")
# A chat's "31/12/2026, 21:41" or "9:41 PM" is a time of day, and not a position in a recording.
_DATE, _HOUR, _HALF = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(?:,? |T)",
    r"\d\d?[:.]\d\d(?:[:.]\d\d)?",
    r"\s?[AaPp]\.?\s?[Mm]\b\.?",
)
_OF_DAY = rf"(?:{_DATE}{_HOUR}(?:{_HALF}|Z)?|{_HOUR}{_HALF})"
_SENT_FIRST = re.compile(rf"[\[(]?{_OF_DAY}(?:[\])] ?| [-|] |\s)")
_SENT_AFTER_NAME = re.compile(rf"(?P<name>[^:]{{1,60}}?) ?[\[(]{_OF_DAY}[\])](?= ?:)")
_BULLET = re.compile(r"(?:[-–—*•·>]{1,2}|\d{1,5}[.)]?)\s+")
_DIRECTION = re.compile(r"\[[^][]*\]|\([^()]*\)|[-=*_]{3,}|\*\*\* .* \*\*\*")
_MEET_FOOTER = re.compile(
    rf"(?:#+ )?(?:Transcription|Meeting) ended after {_CLOCK}|\*?This editable transcript was computer"
)
_TRANSLATED_FOOTER = re.compile(r"[^:]{0,30}[Tt]ra\w?s[ck]ri[^:]{0,40} \d\d:\d\d:\d\d[^:]{0,20}")
# Other ways to name a speaker. They count where nearly every line has one, and the names recur.
_OTHER_NAMINGS = [
    re.compile(pattern)
    for pattern in (
        r"<[@+ ]?([^<>]{1,60})>\s(.*)",
        r"\[([^][]{1,60})\]\s(.*)",
        r"([^\t]{1,60})\t+([^\t]*)",
        r"(\w[^.!?]{0,59}?) [-–—] (.*)",
    )
]
# A time that no sentence leads up to, as "at" would.
_STAMP = re.compile(r"(?<!\b[a-z]{2} )(?<![a-z]{3} )(?<![\d:.])\d\d?:\d\d|[\[(]\d+\.\d+ ?[-,] ?\d+\.\d+[\])]")
_SKIPPED = "Lines without a speaker, skipped as titles or directions"
_ESCAPE = re.compile(r"\\([-!#*_.+()\[\]])")  # as Google Docs writes Markdown


class _Line(NamedTuple):
    row: int
    indent: int
    text: str  # without its times
    times: dict[str, str | None]


def _read(document: Document) -> Iterator[Entry]:
    lines, notes = list(_lines(document)), document.notes
    names = _speakers(lines)
    if 2 * len(names) < len(lines) and (renamed := _with_colons(lines)):
        lines, names = renamed, _speakers(renamed)
    _check_layout(lines, names, document)
    if not names:
        notes.say("No `Name: text` lines were found, so each line is a turn by an unknown speaker")
        yield from (Entry(line.row, {"text": line.text, **line.times}) for line in lines)
        return
    turns: list[Entry] = []
    for line in lines:
        if line.row in names and ZOOM_REACTION.fullmatch(_named(line)[1]):
            notes.count("Reactions, skipped", line.row)
        elif line.row in names:
            text = "" if ZOOM_REPLY.fullmatch(text := _named(line)[1]) else text
            turns.append(Entry(line.row, {"speaker": names[line.row], "text": [text], **line.times}))
        elif not turns or _DIRECTION.fullmatch(line.text):
            notes.count(_SKIPPED, line.row)
        else:
            turns[-1].fields["text"].append(line.text)
            notes.count("Lines without a speaker, joined to the turn above", line.row)
    yield from turns


def _lines(document: Document) -> Iterator[_Line]:
    """A time on a line of its own, as Meet writes one every few minutes, is the start of the next line."""
    filled = list(document.filled_lines())
    stamps = [row for row, line in filled if _TIME_ALONE.fullmatch(line.strip())]
    beginning = _beginning(filled, stamps)
    is_stamped = len(stamps) > 1 or bool(beginning)
    ends = (row for row, line in filled[-2:] if is_stamped and _TRANSLATED_FOOTER.fullmatch(line.strip()))
    end = next(ends, math.inf)
    times: dict[str, str | None] = {}
    for row, text in filled:
        stamp = _TIME_ALONE.fullmatch(text.strip()) if is_stamped or text.count(":") == 2 else None
        if stamp:
            times = stamp.groupdict()
        elif _MEET_FOOTER.match(text.strip()) or not beginning <= row < end:
            document.notes.count(_SKIPPED, row)
        else:
            line = _line(row, _ESCAPE.sub(r"\1", text) if document.suffix == ".md" else text)
            yield line._replace(times=line.times or times)
            times = {}


def _beginning(filled: list[tuple[int, str]], stamps: list[int]) -> int:
    """The row of the first time, if nothing before it was spoken: it is zero, or it follows the title."""
    index = next((index for index, (row, _) in enumerate(filled) if [row] == stamps[:1]), None)
    if index is None:
        return 0
    (row, line), above = filled[index], [line.strip() for _, line in filled[:index]]
    speakers = {split_name(line.strip())[0] for _, line in filled[index : index + 100]} - {None}
    is_zero = not re.search("[1-9]", line) and (len(stamps) > 1 or line.count(":") > 1)
    is_titled = "".join(above[-1:]).endswith("- Transcript")
    return row if (is_zero or is_titled) and speakers.isdisjoint(split_name(line)[0] for line in above) else 0


def _with_colons(lines: list[_Line]) -> list[_Line] | None:
    for naming in _OTHER_NAMINGS:
        named = {line.row: parts for line in lines if (parts := naming.fullmatch(line.text))}
        names = {parts[1] for parts in named.values()}
        are_names = all(split_name(f"{name}: ")[0] and looks_like_name(name) for name in names)
        is_sure = len(names) < len(named) or all(line.times for line in lines)
        if 2 * len(named) > len(lines) and len(names) > 1 and is_sure and are_names:
            return [
                line._replace(text=named[line.row].expand(r"\1: \2")) if line.row in named else line
                for line in lines
            ]
    return None


def _check_layout(lines: list[_Line], names: dict[int, str], document: Document) -> None:
    """Refuse a file whose turns are marked by times in some other way, which would be read as words."""
    odd = [
        line for line in lines if line.row not in names and not line.times and _STAMP.search(line.text[:80])
    ]
    if len(odd) > max(1, len(names)) and 4 * len(odd) > len(lines):
        raise ErcError(
            f"{document.source}, row {odd[0].row}: has times in a layout that erc does not know, as in "
            f"{odd[0].text[:80]!r}. Write each turn as `[00:01] Name: text`, or save the turns as a table"
        )


def _line(row: int, line: str) -> _Line:
    text, times = without_direction_marks(line).strip(), None
    first = _TIME_FIRST.match(text)
    indent = len(line) - len(line.lstrip())
    if sent := _SENT_FIRST.match(text):
        rest = text[sent.end() :].lstrip()
        if text[0] in "[(" or "\t" in rest or split_name(rest)[0]:
            return _Line(row, indent, rest, {"start": None})
    elif first and (text[0] in "[(" or text.count(":") > 1 or "\t" in text):  # and not "10:30 is too late"
        text, times = text[first.end() :].lstrip(), first
    elif after := _SENT_AFTER_NAME.match(text) or (
        times := _TIME_AFTER_NAME.match(text) or _TIME_AFTER_COLON.match(text)
    ):
        text = after["name"] + text[after.end() :]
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
        if counts[name] > 1
        or (
            looks_like_name(name)
            and (line.indent == margin or name[0].isupper())
            and not (line is named[0][0] and name in ("Subject", "Source"))  # a title, or else an interviewee
        )
    }
    if not speakers or 3 * len(speakers) >= len(lines):
        return speakers
    if len(set(speakers.values())) > 1:
        are_timed = all(line.times for line, _ in named)
        return speakers if lines[0].row in speakers or max(counts.values()) > 1 or are_timed else {}
    # One name among many lines is a monologue only if those lines were wrapped.
    wrapped = sum(
        line.indent > margin
        or (line.text[:1].islower() and len(above.text) > 25 and above.text[-1] not in ".?!")
        for above, line in pairwise(lines)
    )
    return speakers if 3 * wrapped > len(lines) or (lines[0].row in speakers and len(lines) < 6) else {}


ADAPTERS = [
    Adapter(
        "a plain transcript", lambda d: is_prose(d) and bool(d.head), _read, announced=False, keeps_order=True
    )
]
