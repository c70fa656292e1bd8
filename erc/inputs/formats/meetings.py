"""Transcripts with a name and a time as a heading above each turn: Otter, Teams, Zoom and others."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from erc.inputs.cells import without_direction_marks
from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter, is_prose
from erc.inputs.formats.speaker_names import looks_like_name, split_name
from erc.inputs.rows import Entry

_NAME = r"(?P<name>[^\s:][^:]{0,79}?)"
_CLOCK = r"(?:\d{1,3}:)?\d{1,3}:\d\d(?:\.\d{1,3})?"
_START = rf"(?P<start>{_CLOCK})"
_OF_DAY = rf"{_CLOCK}(?:\s?[AaPp][Mm])?"
_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4},?"
# A heading without a `start` holds a time of day. `text` is what follows on the heading's own line.
_HEADINGS = {
    "a Zoom chat": (
        rf"(?:{_DATE} )?{_OF_DAY}\s+(?:From|Von|De)\s+{_NAME}"
        r"(?:\s+(?:to|To|an|An|à|para)\s+[^:]{1,80}|\s+a\s+[Tt]odos)?\s?:(?P<text>.*)"
    ),
    "Zoom's saved captions": rf"\[{_NAME}\]\s+{_OF_DAY}",
    "a transcript from Otter or Teams": rf"{_NAME}\s+{_START}",
    "a transcript with timed headings": rf"{_NAME}(?:\s?:?\s?[(\[]|\s[-–|•]\s|:\s){_START}[)\]]?:?",
    "a transcript with times before the names": rf"[(\[]?{_START}[)\]]?\s+(?:[-–]\s)?{_NAME}:?",
    "a copied chat": rf"{_NAME}(?:\s[—–-]\s(?:{_DATE}|\w+ at)\s|,?\s+\[?(?:{_DATE}\s)?){_OF_DAY}\]?",
    "a chat log": rf"\[{_DATE}\s{_OF_DAY}\]\s{_NAME}",
}
_FOOTER = re.compile(r"Transcribed by https://otter\.ai|.{1,80} (?:started|stopped) transcription")
_LONGEST_HEADING = 200


def _heading(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    """The line as a heading, unless it is a sentence that ends in a time, such as "See you at 10:30"."""
    if "text" not in pattern.groupindex and len(line) > _LONGEST_HEADING:
        return None
    heading = pattern.fullmatch(line)
    if not heading or "text" in pattern.groupindex or (line[0] == "[" and "start" not in pattern.groupindex):
        return heading
    name = heading["name"]
    is_set_off = line[heading.end("name") :].startswith(("  ", "\t", "\xa0 ", " \xa0"))
    words = [word for word in re.split(r"[(|]| [-–] ", name)[0].split() if word[0].isalpha()]
    is_name = (
        looks_like_name(name)
        and not any(word.islower() for word in words[:1] + words[-1:])
        and name[-1] not in "?!,"
    )
    return heading if is_set_off or (is_name and not name.endswith(".")) else None


def _claims(pattern: re.Pattern[str], document: Document) -> bool:
    lines = [without_direction_marks(line) for line in document.head[:400]] if is_prose(document) else []
    is_heading = [bool(_heading(pattern, line)) for line in lines]
    if "text" in pattern.groupindex:
        return any(is_heading[:5])
    # Each is followed by words, and together they outnumber the lines that name their own speaker.
    headings = sum(this and not following for this, following in pairwise(is_heading))
    body = lines[is_heading.index(True) :] if headings else []
    named = sum(
        bool(name and text and looks_like_name(name))
        for name, text in map(split_name, body)
        if not _heading(pattern, f"{name}: {text}")
    )
    is_sure = headings > 1 or (headings and (is_heading[0] or "  " in body[0]))
    return bool(is_sure) and headings >= named and 2 * headings > sum(is_heading)


def _read(pattern: re.Pattern[str], document: Document) -> Iterator[Entry]:
    turns: list[Entry] = []
    for row, line in document.filled_lines():
        line = without_direction_marks(line).strip()
        if heading := _heading(pattern, line):
            found = heading.groupdict()
            name = None if found["name"] == "Unknown Speaker" else found["name"]
            turns.append(
                Entry(row, {"speaker": name, "start": found.get("start"), "text": [found.get("text")]})
            )
        elif not turns or _FOOTER.fullmatch(line):
            document.notes.count("Titles and notices, skipped", row)
        elif "start" in pattern.groupindex and re.fullmatch(_CLOCK, line):  # Otter, if it knows no speaker
            turns.append(Entry(row, {"speaker": None, "start": line, "text": []}))
        else:
            turns[-1].fields["text"].append(line)
    for turn in turns:
        if any(turn.fields["text"]):
            yield turn
        else:
            document.notes.count("Headings without words, skipped", turn.row)


ADAPTERS = [
    Adapter(
        name, partial(_claims, re.compile(heading)), partial(_read, re.compile(heading)), keeps_order=True
    )
    for name, heading in _HEADINGS.items()
]
