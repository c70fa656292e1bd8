"""JSON documents, and rows that hold a whole dialogue, become one record for each turn."""

import re
import reprlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from erc.inputs.cells import SPLIT_NAMES, is_blank, is_part, listed
from erc.inputs.columns import (
    TURN_LISTS,
    Chosen,
    Columns,
    fields_named,
    match_columns,
    no_content,
    plain_name,
)
from erc.inputs.notes import Notes
from erc.model.errors_erc import ErcError, located

Records = Iterable[tuple[int, Any]]  # Each with its line or row in the file.

_CONTAINERS = frozenset((list, dict))


class Flat(NamedTuple):
    row: int
    record: dict[str, Any]  # one turn
    nest: int = 0  # the number of the dialogue that it was nested in
    inherited: dict[str, Any] = {}  # that dialogue's id, split and audio
    around: dict[str, Any] = {}  # and all of that dialogue's own columns


class Split(NamedTuple):
    """A turn or a dialogue that a document lists under the name of a split."""

    name: str
    record: Any


def document_records(
    document: Any, source: Path | str, chosen: Chosen, notes: Notes, may_be_turn: bool = False
) -> list[Any]:
    """The turns or dialogues of a parsed JSON document, which `may_be_turn` itself if it is one of lines."""
    if not isinstance(document, dict):
        if isinstance(document, str) or not isinstance(document, Iterable):
            raise ErcError(
                f"{source}: expected a list of turns or of dialogues, not {reprlib.repr(document)}"
            )
        return list(document)
    names: Any = document.get("columns")  # as pandas writes with orient="split"
    rows: Any = document.get("data")
    is_grid = isinstance(names, list) and isinstance(rows, list)
    if is_grid and all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    lists = {key: value for key, value in document.items() if _is_records(value)}
    splits = {key: value for key, value in document.items() if str(key).lower() in SPLIT_NAMES}
    if splits and all(isinstance(value, list | dict) for value in splits.values()):
        notes.count("Lists beside the splits, skipped", number=len(lists.keys() - splits.keys()))
        parts = ((name, document_records(part, source, chosen, notes)) for name, part in splits.items())
        return [Split(name, record) for name, records in parts for record in records]
    if (key := _turn_list(document, chosen)) is not None:
        inner = document[key]
        are_dialogues = _is_records(inner) and all(
            isinstance(x, list) or _turn_list(x, chosen) for x in inner
        )
        return inner if are_dialogues else [document]
    objects = [value for value in document.values() if isinstance(value, dict)]
    if fields_named(document, chosen) & {"text", "audio"}:
        if len(objects) == len(document) > 0 and all(one.keys() == objects[0].keys() for one in objects):
            return [{name: column[row] for name, column in document.items()} for row in objects[0]]  # pandas'
        if not _has_records(document, depth=0 if may_be_turn else 3):
            return (
                [document] if may_be_turn or _is_whole_turn(document, chosen) else _refuse(document, source)
            )
    elif len(lists) == 1 and not (len(document) == 1 and re.search(r"\d", str(*lists))):
        return next(iter(lists.values()))
    elif lists and all(_holds_turns(items, chosen) for items in lists.values()):
        return [{"dialogue_id": key, "turns": turns} for key, turns in lists.items()]
    elif objects and len(objects) == len(document) and all(_turn_list(one, chosen) for one in objects):
        return [{"dialogue_id": key} | dialogue for key, dialogue in document.items()]
    elif len(objects) == len(document) > 0 and all(map(str.isdecimal, map(str, document))):  # pandas' "index"
        return objects
    elif len(usable := [items for items in lists.values() if _holds_turns(items, chosen)]) == 1:
        notes.count("Lists that hold no turns, skipped", number=len(lists) - 1)
        return usable[0]
    with located(str(source)):
        raise _unknown(document, lists, chosen)


def flatten(records: Records, source: Path | str, chosen: Chosen) -> Iterator[Flat]:
    nests = 0
    for row, record in records:
        if type(record) is dict and _CONTAINERS.isdisjoint(map(type, record.values())):  # the usual row
            yield Flat(row, record)
            continue
        split = {}
        if isinstance(record, Split):
            split, record = {"split": record.name}, record.record
        try:
            dialogue = _as_dialogue(record, chosen)
            if dialogue is None:
                yield Flat(row, _as_turn(record), 0, split)
                continue
            nests += 1
            turns, around = dialogue
            if not turns:
                raise ErcError(f"dialogue {nests} has no turns")
            inherited = split | {
                field: around[name] for field, name in inherited_columns(around, chosen).items()
            }
            yield from (Flat(row, _as_turn(turn), nests, inherited, around) for turn in turns)
        except ErcError as error:
            raise ErcError(f"{source}, row {row}: {error}") from None


def inherited_columns(around: dict[str, Any], chosen: Chosen) -> Columns:
    """Those of a dialogue's own columns that hold a field for all of its turns."""
    shared = ("dialogue_id", "split", "audio")
    names = [name for name in around if fields_named([name], chosen).intersection(shared)]
    columns = match_columns(names, [around], chosen) if names else {}
    own = {} if is_blank(around.get("id")) or "dialogue_id" in chosen else {"dialogue_id": "id"}
    return own | {field: columns[field] for field in shared if field in columns}


def _unknown(document: dict[Any, Any], lists: dict[Any, Any], chosen: Chosen) -> ErcError:
    if not lists and _has_records(document, depth=3):
        return ErcError(
            f"is no format that erc knows. Its keys are {listed(document)}. Save the list of turns alone, "
            "and name the key of their words with --column text=NAME"
        )
    if not lists:
        return no_content(document, chosen, "keys")
    inner = "; ".join(
        f"the items of {key} have {listed(items[0])}"
        for key, items in list(lists.items())[:3]
        if isinstance(items[0], dict)
    )
    return ErcError(
        f"is no format that erc knows. Its keys are {listed(document)}, and "
        f"{inner or 'it holds lists of lists'}. "
        "Save the list of turns alone, and name the key of their words with --column text=NAME"
    )


def _has_records(value: dict[Any, Any], depth: int) -> bool:
    """Whether there is a list of objects inside, beside which `text` would be their summary and no turn."""
    return any(
        _has_records(item, depth - 1)
        if isinstance(item, dict) and depth
        else _is_records(item) and isinstance(item[0], dict) and not is_part(item[0])
        for item in value.values()
    )


def _is_whole_turn(document: dict[Any, Any], chosen: Chosen) -> bool:
    """False of what a service answers in place of a transcript, such as {"status": 404, "message": "No"}."""
    fields = fields_named((key for key, value in document.items() if value is not None), chosen)
    is_plain = bool(chosen) or "audio" in fields or isinstance(document.get("text"), str)
    return is_plain or fields >= {"text", "speaker"}


def _refuse(document: dict[Any, Any], source: Path | str) -> NoReturn:
    values = listed((f"{key}={reprlib.repr(value)}" for key, value in document.items()), 10)
    raise ErcError(f"{source}: is one object, and neither a conversation nor a turn with `text`: {values}")


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def _holds_turns(items: list[Any], chosen: Chosen) -> bool:
    first = items[0]
    if isinstance(first, list):
        return True
    return bool(fields_named(first, chosen) & {"text", "audio"} or _turn_list(first, chosen))


def turn_holders(record: dict[Any, Any], chosen: Chosen) -> list[Any]:
    """The keys that might hold a dialogue's turns, the likeliest first."""
    return _holders(tuple(record), tuple(chosen["text"]) if "text" in chosen else None)


@lru_cache(maxsize=256)
def _holders(names: tuple[Any, ...], text: tuple[str, ...] | None) -> list[Any]:
    lists = [name for alias in TURN_LISTS for name in names if plain_name(name) == alias]
    if text is not None:
        return [name for name in names if plain_name(name) in map(plain_name, text)] + lists
    return lists + [name for name in names if fields_named([name], {}) == {"text"}]


def _turn_list(record: Any, chosen: Chosen) -> Any:
    """The key under which `record` holds all the turns of a dialogue, or None if it is one turn."""
    for key in turn_holders(record, chosen) if isinstance(record, dict) else ():
        value = record[key]
        if "text" in chosen and isinstance(value, str) and fields_named([key], chosen) == {"text"}:
            return None
        is_list_name = plain_name(key) in TURN_LISTS
        if (
            isinstance(value, dict)
            and is_list_name
            and value
            and all(isinstance(v, list) for v in value.values())
        ):
            return key
        if not isinstance(value, list) or (
            plain_name(key) == "comments" and "text" in fields_named(record, chosen)
        ):
            continue
        # One speaker's message may come in parts.
        speakers = [record[name] for name in record if fields_named([name], chosen) == {"speaker"}]
        if is_list_name or (
            all(isinstance(item, str | None) for item in value)
            and value
            and all(isinstance(speaker, list) for speaker in speakers)
        ):
            return key
    return None


def _as_dialogue(record: Any, chosen: Chosen) -> tuple[list[Any], dict[str, Any]] | None:
    """If `record` is a whole dialogue, its turns and its other columns."""
    if isinstance(record, list):
        return record, {}
    if (key := _turn_list(record, chosen)) is None:
        return None
    turns = record[key]
    around = {name: value for name, value in record.items() if not isinstance(value, list) and name != key}
    if isinstance(turns, dict):
        return _side_by_side(turns, next(iter(turns))), around
    if _is_records(turns):
        return turns, around
    lists = {
        "text" if name == key and fields_named([key], chosen) != {"text"} else name: value
        for name, value in record.items()
        if isinstance(value, list)
        and (len(value) == len(turns) or fields_named([name], chosen) & {"speaker", "labels", "start", "end"})
    }
    return _side_by_side(lists, key if key in lists else "text"), around


def _side_by_side(lists: dict[Any, list[Any]], leading: Any) -> list[dict[Any, Any]]:
    for name, items in lists.items():
        if len(items) != len(lists[leading]):
            raise ErcError(
                f"has {len(lists[leading])} items in {leading} and {len(items)} in {name}; "
                "a dialogue's lists need one for each turn"
            )
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def _as_turn(record: Any) -> dict[str, Any]:
    if isinstance(record, dict):
        return record
    if isinstance(record, str):
        return {"text": record}
    raise ErcError(f'expected a turn such as {{"speaker": "Ana", "text": "Hi"}}, not {reprlib.repr(record)}')
