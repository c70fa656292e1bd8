"""WhatsApp's "Export chat", in any locale. Only a dated line starts a message."""

import re
from collections.abc import Iterator

from erc.inputs.cells import without_direction_marks
from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter, is_prose
from erc.inputs.grids import HEADER_ROWS
from erc.inputs.rows import Entry
from erc.inputs.speaker_names import split_name

_MONTH = (
    r"(?i:jan|ene|gen|f[eé][bv]|m[aä]r|a[pbv]r|ma[yig]|mei|ju[nli]|giu|lug|aug|ago|aoû|se[pt]|o[ckut]t|nov|d[eéi][cz])"
    r"[^\W\d]{0,7}\.?"
)
_DATE = (
    r"(?:\d{1,4}[-/.年] ?\d\d?[-/.月] ?\d{1,4}[.日]?"
    rf"|(?:{_MONTH} \d\d?|\d\d?\.? (?:de )?{_MONTH})(?:,? (?:de )?\d{{4}})?(?=[, \]]))"
)
_TIME = r"\d\d?(?:[:.]\d\d| h \d\d)(?:[:.]\d\d)?"
_WORDS = r"[^\d\[\]:–-]{0,20}?"  # such as a comma, "klo", "오후", "p. m." or "in the evening"
_SENT = rf"(?:{_DATE}{_WORDS}{_TIME}{_WORDS}|{_TIME}{_WORDS}{_DATE})"
_STYLES = [
    re.compile(rf"\[{_SENT}\]\s*"),  # iPhone, and the web
    re.compile(rf"{_SENT}\s[-–]\s"),  # Android
    re.compile(rf"{_SENT}:\s"),  # older iPhones
]
# A colon between quotation marks is part of a notice, such as one of a group's new name.
_SENDER = re.compile(r"~?\s*((?:[^:\"“”„«]|[\"“„«][^:\"“”»]{1,20}[\"“”»]){1,60}?)\s?[:：](?:\s|$)(.*)")
_MAX_NAME_WORDS, _SAMPLED_LINES = 7, 400
_MARKS = dict.fromkeys([0x200E, 0x200F, 0x061C, 0xFEFF])
# An iPhone marks all that the app wrote itself with U+200E. Android has angle brackets, or fixed wording.
_WORDINGS = (
    "This message was deleted|You deleted this message|Missed voice call|Missed video call|null|"
    "Waiting for this message|image omitted|video omitted|audio omitted|sticker omitted|GIF omitted|"
    "Se eliminó este mensaje|Eliminaste este mensaje|Diese Nachricht wurde gelöscht|"
    "Du hast diese Nachricht gelöscht|Ce message a été supprimé|Vous avez supprimé ce message|"
    "Mensagem apagada|Questo messaggio è stato eliminato|Dit bericht is verwijderd"
)
_PLACEHOLDER = re.compile(
    rf"<(?![a-z/]+>)[^\W\d][^<>]{{1,60}}>|\S+\.\w{{3,4}} \([^()]{{3,30}}\)|(?:{_WORDINGS})\.?"
)
_EDITED = re.compile(r"\u200e<[^<>]{1,60}>$|<[^<>]{0,40}(?:edit|bearbeitet|modifi|bewerkt)[^<>]{0,30}>$")
_AFTER_CAPTION = re.compile(
    r"(?:(?<=: )[^:]{1,200}\.\w{3,4} (?:• \u200e[^\u200e]{1,20} )?)?\u200e[^\u200e]{1,80}$"
)
_EVENT = re.compile(r" (?:changed|added|removed|created group|joined using) ")


def _style(document: Document) -> re.Pattern[str] | None:
    """That of the first dated line, so that a chat which was pasted into a message starts none."""
    head = list(map(_plain, document.head[:_SAMPLED_LINES])) if is_prose(document) else []
    for index, line in enumerate(head[:HEADER_ROWS]):
        if style := next((style for style in _STYLES if style.match(line)), None):
            sent = sum(bool((date := style.match(line)) and _SENDER.match(line, date.end())) for line in head)
            return style if sent > sum(bool(split_name(title)[0]) for title in head[:index]) else None
    return None


def _without_the_apps_words(line: str) -> str:
    """An iPhone begins the line of an attachment with U+200E, and puts another after its caption."""
    line = _EDITED.sub("", line.rstrip()) if line.rstrip().endswith(">") else line.rstrip()
    if line.startswith("\u200e[") or (line.endswith(" omitted") and "\u200e" in line):
        return line[0] + _AFTER_CAPTION.sub("", line[1:], count=1) if len(line) < 2000 else line
    return line


def _plain(line: str) -> str:
    return without_direction_marks(line).translate(_MARKS).strip()


def _read(document: Document) -> Iterator[Entry]:
    style = _style(document) or _STYLES[0]
    messages: list[tuple[int, str | None, list[str]]] = []
    for row, line in document.filled_lines():
        plain = _plain(line := _without_the_apps_words(line))
        if not (date := style.match(plain)):
            document.notes.count(
                "Lines joined to the message above" if messages else "Lines before the first turn, skipped",
                row,
            )
            if messages:
                messages[-1][2].append(plain)
            continue
        sender = _SENDER.match(plain, date.end())
        if not sender or len(sender[1].split()) > _MAX_NAME_WORDS or _EVENT.search(sender[1]):
            messages.append((row, None, []))
        else:
            is_the_apps = f"{sender[1][-1]}: \u200e" in without_direction_marks(
                line
            ) or _PLACEHOLDER.fullmatch(sender[2].strip())
            messages.append((row, sender[1], [] if is_the_apps else [sender[2]]))
    for row, speaker, lines in messages:
        if speaker and any(lines):
            yield Entry(row, {"speaker": speaker, "text": lines})
        else:
            document.notes.count("Notices, deleted messages and media without a caption, skipped", row)


ADAPTERS = [Adapter("a dated chat, as WhatsApp exports it", lambda document: bool(_style(document)), _read)]
