"""Predicted turns as rows beside the user's own columns, which are never overwritten."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from .turns_erc import Dialogue

Row = tuple[Mapping[str, Any], dict[str, Any]]  # the user's columns, and erc's fields

PREFIX = "erc_"  # of a field whose name the user has taken
PREDICTED = (
    "label",
    "scores",
    "entropy",
    "agreement",
    "modalities",
    "text_scores",
    "audio_scores",
    "embedding",
)
_TYPED = ("start", "end", "channel", "labels", "turn")


def file_rows(dialogues: Sequence[Dialogue], placed: bool = True) -> Iterator[Row]:
    """One file's rows: a table's in its own order, and any other's, or `threaded` replies, as spoken.

    Each has its `dialogue_id`, the number of its `turn` and, if it is `placed`, its `source`.
    """
    sheets = {source: n for n, source in enumerate(dict.fromkeys(one.get("source") for one in dialogues))}
    places = [
        (dialogue, number, turn, copy)
        for dialogue in dialogues
        for number, turn in enumerate(dialogue["turns"], 1)
        for copy in (turn, *turn.get("more_rows", ()))
    ]
    if all("columns" in copy and "row" in copy and "threaded" not in one for one, *_, copy in places):
        places.sort(key=lambda place: (sheets[place[0].get("source")], place[3]["row"]))
    for dialogue, number, turn, copy in places:
        fields: dict[str, Any] = {"source": dialogue.get("source")} if placed else {}
        fields |= {"dialogue_id": dialogue.get("dialogue_id"), "turn": number} | turn | copy
        fields.pop("more_rows", None)
        yield fields.pop("columns", {}), fields


def taken_names(rows: Iterator[Row]) -> set[str]:
    """The fields that need another name, because the user's column of theirs holds something else."""
    taken: set[str] = set()
    for columns, fields in rows:
        for name in (columns.keys() & fields.keys()) - taken:
            if name in PREDICTED or not _spells(columns[name], fields[name]):
                taken.add(name)
    return taken


def free_name(name: str, columns: Collection[str]) -> str:
    while name in columns:
        name = PREFIX + name
    return name


def merged(row: Row, taken: Collection[str]) -> dict[str, Any]:
    """The user's columns, then erc's fields. Text that only spells a time or a list of votes becomes one."""
    columns, fields = row
    result = dict(columns)
    for name, value in fields.items():
        if name in taken:
            result[free_name(PREFIX + name, columns)] = value
        elif name not in columns or is_typed(name, columns[name]):
            result[name] = value
    return result


def is_typed(name: str, cell: Any) -> bool:
    return name in _TYPED and isinstance(cell, str)


def _spells(cell: Any, value: Any) -> bool:
    if isinstance(cell, list) and isinstance(value, list):
        return cell == value
    text = "" if cell is None or cell != cell or (isinstance(cell, list) and not cell) else str(cell).strip()
    if isinstance(value, int | float):
        return text.replace(".", "", 1).isdecimal() and float(text) == value
    return text == (";".join(value) if isinstance(value, list) else value or "")
