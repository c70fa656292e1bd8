"""Transcripts with a heading above each turn, which names its speaker: Otter, Teams, Zoom and others."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice, pairwise

from erc.inputs.cells import without_direction_marks
from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter, is_prose
from erc.inputs.rows import Entry
from erc.inputs.speaker_names import ZOOM_REACTION, ZOOM_REPLY, looks_like_name, split_name

Line = tuple[int, str, re.Match[str] | None]  # its row, its text, and its parts if it is a heading

_NAME = r"(?P<name>[^\s:|][^:\n]{0,79}?)"
_CLOCK = r"(?:\d{1,3}:)?\d{1,3}:\d\d(?:[.,]\d{1,3})?"
_TIMES = rf"(?P<start>{_CLOCK})(?: ?[-–\t] ?(?P<end>{_CLOCK}))?"
_HALF = r"\s?[AaPp]\.?[Mm]\.?"
_OF_DAY = rf"{_CLOCK}(?:{_HALF})?"
_DATE = r"\d{1,4}[-/.]\d\d?(?:[-/.]\d{1,4})?,?"
_BREAK = "\n"  # in a heading of two lines
_SPELT_OUT = r"(?:\d{1,3} [^\W\d]{1,12} ?){1,3}"  # "0 minutes 3 seconds", for screen readers
# A heading without a `start` holds a time of day. `text` is what follows on the heading's own line.
_HEADINGS = {
    "a Zoom chat": (
        rf"(?:{_DATE} )?{_OF_DAY}\s+(?:From|Von|De)\s+{_NAME}"
        r"(?:\s+(?:to|To|an|An|à|para)\s+[^:]{1,80}|\s+a\s+[Tt]odos)?\s?:(?P<text>.*)"
    ),
    "Zoom's saved captions": rf"\[{_NAME}\]\s+{_OF_DAY}",
    "a transcript from Otter or Teams": rf"{_NAME}\s+{_TIMES}",
    "a transcript with a name and a time on each line": (
        rf"{_NAME}(?: {{2,9}}|\t){_TIMES}(?![:.,]?\d|{_HALF}\b)(?P<text>.+)"
    ),
    "a transcript with timed headings": rf"{_NAME}(?:\s?:?\s?[(\[]|\s[-–|•]\s|:\s){_TIMES}[)\]]?:?",
    "a transcript with times before the names": (
        rf"[(\[]?{_TIMES}[)\]]?(?!{_HALF}\b)\s+(?:[-–|]\s)?{_NAME}:?"
    ),
    "a copied chat": rf"{_NAME}(?:\s[—–-]\s(?:{_DATE}|\w+ at)\s|,?\s+\[?(?:{_DATE}\s)?){_OF_DAY}\]?",
    "a chat log": rf"\[(?:{_DATE}\s|(?={_CLOCK}{_HALF})){_OF_DAY}\]\s{_NAME}",
    "a transcript with times above the names": rf"[(\[]?{_TIMES}[)\]]?{_BREAK}{_NAME}",
    "a transcript with names above the times": rf"{_NAME}{_BREAK}(?:{_SPELT_OUT})?[(\[]?{_TIMES}[)\]]?",
    "a chat with names above the times": rf"{_NAME}{_BREAK}{_CLOCK}{_HALF}",
}
_NAME_ALONE = re.compile(r"(?:#{1,4} )?(?:\*\*)?(?P<name>[^\W\d][\w .,'’-]{0,58}\w|\w)(?:\*\*)?")
_TIMED = re.compile(rf"[(\[]?{_TIMES}[)\]]?\s+\S")
_OTTER_FOOTER = "Transcribed by https://otter.ai"
# What follows a name in Teams' notices, which have no full stop.
_NOTICE = re.compile(
    rf" (?:(?:joined|left) the meeting|{_SPELT_OUT}|[\w '’]{{0,30}}[Tt]ra\w?s[ck]ri[\w ]{{0,30}})"
)
_LONGEST_HEADING, _SAMPLED_LINES = 200, 400


def _heading(pattern: re.Pattern[str], line: str) -> re.Match[str] | None:
    """The line as a heading, unless it is a sentence that ends in a time, such as "See you at 10:30"."""
    if "text" not in pattern.groupindex and len(line) > _LONGEST_HEADING:
        return None
    heading = pattern.fullmatch(line)
    if not heading or "text" in pattern.groupindex or (line[0] == "[" and "start" not in pattern.groupindex):
        return heading
    name = heading["name"]
    is_set_off = line[heading.end("name") :].startswith(("  ", "\t", "\xa0 ", " \xa0"))
    return heading if is_set_off or _is_name(name) else None


def _is_name(name: str) -> bool:
    words = [word for word in re.split(r"[(|]| [-–] ", name)[0].split() if word[0].isalpha()]
    is_capitalised = not any(word.islower() for word in words[:1] + words[-1:])
    return looks_like_name(name) and is_capitalised and name[-1] not in "?!,.。？！"


def _marked(pattern: re.Pattern[str], filled: Iterable[tuple[int, str]]) -> list[Line]:
    """The two lines of a heading count as one. A name in lower case is one if it heads turns again."""
    rows = [(row, without_direction_marks(line).strip()) for row, line in filled]
    lines: list[Line] = []
    has_two_lines = _BREAK in pattern.pattern
    for row, line in rows:
        above = lines[-1] if has_two_lines and lines and not lines[-1][2] else None
        if above and (heading := _heading(pattern, f"{above[1]}\n{line}")):
            lines[-1] = above[0], heading.string, heading
        else:
            lines.append((row, line, None if has_two_lines else _heading(pattern, line)))
    doubtful = {
        index: heading
        for index, (_, line, known) in enumerate(lines)
        if not known and line.count(" ") < 3 and len(line) < 40 and (heading := pattern.fullmatch(line))
    }
    counts = Counter(heading["name"] for heading in doubtful.values())
    if max(counts.values(), default=0) > 1 and 4 * len(doubtful) > len(lines):
        for index, heading in doubtful.items():
            lines[index] = *lines[index][:2], heading
    return lines


def _named_only(filled: Iterable[tuple[int, str]]) -> list[Line]:
    """A heading that is only a name opens a paragraph, or is one of Markdown's."""
    lines: list[Line] = []
    for row, line in filled:
        heading = _NAME_ALONE.fullmatch(line := without_direction_marks(line).strip())
        opens = not lines or lines[-1][0] < row - 1
        is_heading = heading and _is_name(heading["name"]) and (opens or line[0] in "#*")
        is_answer = lines and lines[-1][2] and line[0] not in "#*" and lines[-1][1][0] in "#*"
        lines.append((row, line, heading if is_heading and not is_answer else None))
    return lines


def _claims(pattern: re.Pattern[str], document: Document) -> bool:
    lines = _marked(pattern, enumerate(document.head[:_SAMPLED_LINES])) if is_prose(document) else []
    is_heading = [bool(heading) for *_, heading in lines]
    if "text" in pattern.groupindex and "start" not in pattern.groupindex:
        return any(is_heading[:5])
    if "text" in pattern.groupindex:
        return 2 * sum(is_heading) > len(lines) > 1 or sum(is_heading) > 10
    # Each is followed by words, and together they outnumber the lines that name their own speaker.
    headings = sum(this and not following for this, following in pairwise(is_heading))
    body = lines[is_heading.index(True) :] if headings else []
    if body and _BREAK in body[0][1]:  # In a list of times and words, some words look like names.
        lone = sum(bool(re.fullmatch(_OF_DAY, line)) for _, line, _ in lines)
        return headings > 1 and 4 * lone < headings >= _named(body) and 4 * headings > 3 * sum(is_heading)
    is_sure = headings > 1 or (headings and (is_heading[0] or "  " in body[0][1]))
    return bool(is_sure) and headings > _named(body) and 2 * headings > sum(is_heading)


def _claims_names(document: Document) -> bool:
    lines = _named_only(islice(document.filled_lines(), _SAMPLED_LINES)) if is_prose(document) else []
    names = [
        heading["name"]
        for (row, line, heading), (next_row, _, following) in pairwise(lines)
        if heading and not following and (next_row == row + 1 or line[0] in "#*")
    ]
    take_turns = 1 < len(set(names)) < len(names) or (names and lines[-1][1] == _OTTER_FOOTER)
    others = sum(bool(heading) for *_, heading in lines) - len(names)
    return bool(take_turns) and len(names) > max(_named(lines), 2 * others) and len(set(names)) <= 30


def _named(lines: list[Line]) -> int:
    """How many lines begin with a name or a time of their own, as those of a plain transcript do."""
    parts = ((line, *split_name(line)) for _, line, heading in lines if not heading)
    return sum(
        bool((name and text and looks_like_name(name)) or _TIMED.match(line)) for line, name, text in parts
    )


def _turns(lines: list[Line], document: Document) -> Iterator[Entry]:
    names = {heading["name"] for *_, heading in lines if heading}
    is_timed = any("start" in heading.re.groupindex for *_, heading in lines if heading)
    turns: list[Entry] = []
    for row, line, heading in lines:
        if heading:
            fields = {"text": None} | heading.groupdict()
            name, line = fields.pop("name"), (fields["text"] or "").strip()
            turns.append(
                Entry(row, fields | {"speaker": None if name == "Unknown Speaker" else name, "text": []})
            )
        if not turns or _is_notice(line, names):
            document.notes.count("Titles and notices, skipped", row)
        elif is_timed and re.fullmatch(_CLOCK, line):  # Otter, if it knows no speaker
            turns.append(Entry(row, {"speaker": None, "start": line, "text": []}))
        else:
            turns[-1].fields["text"].append(line)
    for turn in turns:
        if any(turn.fields["text"]):
            yield turn
        else:
            document.notes.count("Headings without words, skipped", turn.row)


def _is_notice(line: str, names: set[str]) -> bool:
    if line == _OTTER_FOOTER or ZOOM_REACTION.fullmatch(line) or ZOOM_REPLY.fullmatch(line):
        return True
    if len(line) > _LONGEST_HEADING:
        return False
    return line.endswith((" started transcription", " stopped transcription")) or any(
        line[: space.start()] in names and _NOTICE.fullmatch(line, space.start())
        for space in re.finditer(" ", line[:80])
    )


def _read(pattern: re.Pattern[str], document: Document) -> Iterator[Entry]:
    return _turns(_marked(pattern, document.filled_lines()), document)


ADAPTERS = [
    *(
        Adapter(name, partial(_claims, pattern), partial(_read, pattern), keeps_order=True)
        for name, pattern in zip(_HEADINGS, map(re.compile, _HEADINGS.values()), strict=True)
    ),
    Adapter(
        "a transcript with a name above each turn",
        _claims_names,
        lambda document: _turns(_named_only(document.filled_lines()), document),
    ),
]
