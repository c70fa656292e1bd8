"""What a format is: a test that recognises it, and a reader."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from erc.inputs.columns import fields_named
from erc.inputs.documents import Document
from erc.inputs.notes import Notes
from erc.inputs.rows import Entry
from erc.model.errors_erc import ErcError

Fields = dict[str, Any]  # a turn, by erc's names
PROSE_SUFFIXES = (".txt", ".md", ".docx", "")  # the files that may hold any kind of transcript
_SAMPLED = 20  # The first conversations of a list may be empty, which tells no format.
_WRAPPERS = 6  # how deep in a response or an export its conversations may lie


@dataclass(frozen=True)
class Adapter:
    name: str  # which follows "Read as"
    claims: Callable[[Document], bool]
    read: Callable[[Document], Iterable[Entry]]
    announced: bool = True  # a table announces its columns instead
    keeps_order: bool = False  # for lines whose times may be times of day


def json_adapter(
    name: str, claims: Callable[[Any], Any], read: Callable[[Any, Notes], Iterable[Fields]]
) -> Adapter:
    """A format in which `claims` recognises one conversation's JSON, and `read` yields its turns.

    The conversation may be a whole file, or one of many in a list, in JSON Lines or in an envelope.
    """

    def entries(document: Document) -> Iterator[Entry]:
        nests, rows = count(1), count(1)
        values = document.values()
        if document.is_sequence and claims([document.first_value]):  # A line is a message.
            values = iter([(1, [value for _, value in values])])
        for line, value in values:
            if not (conversations := list(found(value, claims))):
                raise ErcError(f"{document.source}, row {line}: is not {name}, as the first row is")
            for conversation, nest in zip(conversations, nests, strict=False):
                turns = [
                    fields for fields in read(conversation, document.notes) if _has_words(fields, document)
                ]
                document.notes.count("Conversations without turns, skipped", number=not turns)
                yield from (Entry(next(rows), fields, None, nest) for fields in turns)

    def recognises(document: Document) -> bool:
        return is_found(document, claims) or bool(
            document.is_json and document.is_sequence and claims([document.first_value])
        )

    return Adapter(name, recognises, entries)


def is_found(document: Document, claims: Callable[[Any], Any]) -> bool:
    return document.is_json and next(found(document.first_value, claims), None) is not None


def found(value: Any, claims: Callable[[Any], Any], depth: int = _WRAPPERS) -> Iterator[Any]:
    if claims(value):
        yield value
    elif isinstance(value, list):
        yield from value if any(map(claims, value[:_SAMPLED])) else ()
    elif isinstance(value, dict) and depth and not _is_turn(value):
        for inner in value.values():
            if isinstance(inner, dict | list):
                yield from found(inner, claims, depth - 1)


def has(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in value for key in keys)


def first(value: Any, key: str | None = None) -> Any:
    """The first item of a list, or of the list under `key`. None if there is no such thing."""
    items = value if key is None else value.get(key) if isinstance(value, dict) else None
    return items[0] if isinstance(items, list) and items else None


def is_prose(document: Document) -> bool:
    return document.suffix in PROSE_SUFFIXES and not document.is_json


def _is_turn(value: dict[str, Any]) -> bool:
    return "text" in fields_named((key for key, item in value.items() if isinstance(item, str)), {})


def _has_words(fields: Fields, document: Document) -> bool:
    if not (has_words := bool(fields["text"] and str(fields["text"]).strip())):
        document.notes.count("Messages without words, such as attachments, skipped")
    return has_words
