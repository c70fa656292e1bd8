"""The name in `Name: text`, told apart from a colon in the middle of a sentence."""

import re
from collections import Counter
from collections.abc import Sequence

from erc.inputs.cells import without_direction_marks

_COLOURS = r"(?:\x1b\[[\d;]{0,20}m){0,4}"  # a chat that was copied from a terminal
# Markdown's **Name:** and WhisperX's [NAME]: are names too. The colons of 10:30 and https:// are text.
_NAMED = re.compile(
    _COLOURS
    + r"(?P<bold>\*\*|__)?(?:\[(?P<bracketed>[^][:]{1,60})\]|(?P<name>[\w@+#][^][:：!?;\"<>*]{0,59}?))"
    + _COLOURS
    + r"(?:(?P=bold))?\s{0,8}(?:：|(?<!\d):(?!//)|:(?!\d|//))(?:(?P=bold))?(?P<text>.*)"
)

# What stands before a colon in a heading or an aside, and is never a person.
_HEADINGS = re.compile(
    r"notes?|n\.?b\.?|p\.?p?\.?s\.?|date|time|title|topic|duration|location|attendees|participants|"
    r"agenda|summary|keywords|language|file|exported|created|recorded|"
    r"warning|tip|edit|update|example|to ?do",
    re.IGNORECASE,
)
# Zoom's chat repeats the beginning of someone else's message in these.
ZOOM_REACTION = re.compile(
    r'(?:Reacted to|Removed an? \S{1,12} reaction from) ["“].{0,60}["”](?: with \S{1,12})?'
)
ZOOM_REPLY = re.compile(r'Replying to ["“].{0,60}["”]:?')


def split_name(line: str) -> tuple[str | None, str]:
    """What could be the line's speaker, if anything, and the rest of the line."""
    line = line if line.isascii() else without_direction_marks(line)
    if (named := _NAMED.match(line)) and not _HEADINGS.fullmatch((named["name"] or "").strip()):
        return " ".join((named["name"] or named["bracketed"]).split()) or None, named["text"].strip()
    return None, line


def looks_like_name(name: str) -> bool:
    """True of "user", "Speaker 1" and "Ana de la Cruz (agent)", and false of "The reason is this"."""
    words = re.split(r"[(|]| [-–] ", name)[0].split()
    if len(words) <= 2:
        return "," not in name or name.istitle()
    return len(words) <= 5 and not words[0].islower() and not words[-1].islower()


def named_turns(text: str) -> list[tuple[str, str]]:
    """The turns of a text that begins with a name, and in which several people speak. Or else none."""
    parts = [(line, *split_name(line)) for line in filter(None, map(str.strip, text.splitlines()))]
    names = {name for _, name, _ in parts if name and looks_like_name(name)}
    turns: list[tuple[str, list[str]]] = []
    for line, name, rest in parts if len(names) > 1 and parts[0][1] in names else ():
        if name in names:
            turns.append((str(name), []))
        turns[-1][1].append(rest if name in names else line)
    return [(name, " ".join(lines).strip()) for name, lines in turns]


def recurring_names(lines: Sequence[str], units: int | None = None) -> set[str]:
    """The `Name:` prefixes of captions that are speakers: in capitals, repeated, or where most have one."""
    counts = Counter(name for line in lines if (name := split_name(line)[0]))
    units = len(lines) if units is None else units
    if counts.total() >= units > 1 and any(map(looks_like_name, counts)):  # as in Zoom, whose names are free
        return set(counts)
    likely = Counter({name: count for name, count in counts.items() if looks_like_name(name) or count > 2})
    usual = 2 * likely.total() > units
    return {name for name, count in likely.items() if usual or count > 1 or name.isupper()}
