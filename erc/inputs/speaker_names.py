"""The name in `Name: text`, told apart from a colon in the middle of a sentence."""

import re

_COLOURS = r"(?:\x1b\[[\d;]{0,20}m){0,4}"  # a chat that was copied from a terminal
# Markdown's **Name:** and WhisperX's [NAME]: are names too. The colons of 10:30 and https:// are text.
_NAMED = re.compile(
    _COLOURS
    + r"(?P<bold>\*\*|__)?(?:\[(?P<bracketed>[^][:]{1,60})\]|(?P<name>[\w@+#][^][:：!?;\"<>*]{0,59}?))"
    + _COLOURS
    + r"(?:(?P=bold))?\s{0,8}(?:：|(?<!\d):(?!//)|:(?!\d|//))(?:(?P=bold))?(?P<text>.*)"
)


def split_name(line: str) -> tuple[str | None, str]:
    """What could be the line's speaker, if anything, and the rest of the line."""
    if named := _NAMED.match(line):
        return " ".join((named["name"] or named["bracketed"]).split()) or None, named["text"].strip()
    return None, line


def looks_like_name(name: str) -> bool:
    """True of "user", "Speaker 1" and "Ana de la Cruz (agent)", and false of "The reason is this"."""
    words = name.partition("(")[0].split()
    if len(words) <= 2:
        return "," not in name or name.istitle()
    return len(words) <= 5 and not words[0].islower() and not words[-1].islower()
