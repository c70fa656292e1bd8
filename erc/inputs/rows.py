"""Parsed records, whether turns or whole dialogues, become dialogues of checked turns."""

import reprlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from erc.inputs import cells
from erc.inputs.cells import SPLIT_NAMES
from erc.inputs.columns import match_columns
from erc.model.errors_erc import ErcError, located
from erc.model.limits_erc import MAX_TURN_SECONDS
from erc.model.turns_erc import Dialogue, Turn, new_turn

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".mp4")
Rows = Iterable[tuple[int, Any]]  # Records, each with its line or row in the file.


def dialogues_from_records(records: Any, source: Path | str, folder: Path | str) -> list[Dialogue]:
    """Dialogues `{dialogue_id, source, split, turns}` from a list of turns or dialogues, or a single one.

    `source` names the input in messages, and audio paths are relative to `folder`. A turn's `row` is its
    position among all the turns, from 1.
    """
    return name_dialogues(group_document(records, source, folder), source)


def group_document(records: Any, source: Path | str, folder: Path | str) -> list[Dialogue]:
    """`group_rows` for a parsed JSON document, which has no rows of its own."""
    if isinstance(records, dict):
        records = _unwrap(records)
    elif isinstance(records, str) or not isinstance(records, Iterable):
        raise ErcError(f"{source}: expected a list of turns or of dialogues, not {reprlib.repr(records)}")
    return group_rows(enumerate(records, 1), source, folder, count_turns=True)


def group_rows(
    rows: Rows, source: Path | str, folder: Path | str, *, count_turns: bool = False
) -> list[Dialogue]:
    """Group rows by split and dialogue id, in order of appearance. Without ids, `dialogue_id` is None."""
    folder = Path(folder).resolve()
    dialogues: dict[tuple[str | None, str | None, int], Dialogue] = {}
    last_split: dict[tuple[str | None, int], str | None] = {}
    for count, (row, nest, record, shared) in enumerate(_flatten(rows, source), 1):
        row = count if count_turns else row
        with located(f"{source}, row {row}"):
            fields = shared | _fields(record)
            turn = _turn(row, fields, folder)
            name = _parsed(fields, "dialogue_id", cells.parse_string)
            split = _parsed(fields, "split", _parse_split) or last_split.get((name, nest))
        last_split[name, nest] = split
        empty = {"dialogue_id": name, "source": str(source), "split": split, "turns": []}
        dialogues.setdefault((split, name, nest), empty)["turns"].append(turn)
    if not dialogues:
        raise ErcError(f"{source}: holds no turns")
    if len(dialogues) > 1:
        for (_, name, nest), dialogue in dialogues.items():
            dialogue["dialogue_id"] = name or (str(nest) if nest else None)
    unnamed = [dialogue for dialogue in dialogues.values() if dialogue["dialogue_id"] is None]
    if 0 < len(unnamed) < len(dialogues):
        row = unnamed[0]["turns"][0]["row"]
        raise ErcError(
            f"{source}, row {row}: has no dialogue_id, though other rows do; fill it in on every row"
        )
    return list(dialogues.values())


def name_dialogues(dialogues: list[Dialogue], source: Path | str) -> list[Dialogue]:
    """Name a dialogue that has no id after its file."""
    return [{**one, "dialogue_id": one["dialogue_id"] or Path(source).stem} for one in dialogues]


def _unwrap(document: dict[Any, Any]) -> list[Any]:
    """The records of `{"dialogues": [...]}` or `{"id": [turns], ...}`. Any other object is a record."""
    if match_columns(tuple(document)).keys() & {"turns", "text", "audio"}:
        inner = document.get("conversations")
        return inner if isinstance(inner, list) and all(map(_as_dialogue, inner)) else [document]
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict | list)
    }
    if len(lists) == 1:
        return next(iter(lists.values()))
    return [{"dialogue_id": key, "turns": turns} for key, turns in lists.items()] or [document]


def _as_dialogue(record: Any) -> tuple[list[Any], dict[str, Any]] | None:
    """If `record` is a whole dialogue, its turns and the fields that they share."""
    if isinstance(record, list):
        return record, {}
    if not isinstance(record, dict):
        return None
    fields = _fields(record)
    if isinstance(fields.get("dialogue_id"), list):  # As in {"conversation": [turns]}.
        fields["turns"] = fields.pop("dialogue_id")
    if not isinstance(fields.get("turns"), list):
        return None
    shared = {field: fields[field] for field in ("dialogue_id", "split", "audio") if field in fields}
    return fields["turns"], {"dialogue_id": record.get("id")} | shared


def _flatten(rows: Rows, source: Path | str) -> Iterator[tuple[int, int, Any, dict[str, Any]]]:
    """Each turn's row, the number of the dialogue that it is nested in or 0, itself and what it inherits."""
    nests = 0
    for row, record in rows:
        if (dialogue := _as_dialogue(record)) is None:
            yield row, 0, record, {}
            continue
        nests += 1
        turns, shared = dialogue
        if not turns:
            raise ErcError(f"{source}: dialogue {nests} has no turns")
        yield from ((row, nests, turn, shared) for turn in turns)


def _fields(record: Any) -> dict[str, Any]:
    if isinstance(record, str):
        return {"text": record}
    if not isinstance(record, dict):
        raise ErcError(
            f'expected a turn such as {{"speaker": "Ana", "text": "Hi"}}, not {reprlib.repr(record)}'
        )
    columns = match_columns(tuple(record))
    fields = {field: record[name] for field, name in columns.items() if field != "votes"}
    if "votes" in columns:
        fields["votes"] = [record[name] for name in columns["votes"]]
    if cells.is_blank(fields.get("speaker")) and "role" in record:  # Only some chat messages have a name.
        fields["speaker"] = record["role"]
    if isinstance(file := fields.get("file"), str) and file.strip().lower().endswith(AUDIO_SUFFIXES):
        fields.setdefault("audio", file)
    return fields


def _parsed(fields: dict[str, Any], field: str, parse: Callable[[Any], Any]) -> Any:
    if cells.is_blank(fields.get(field)):
        return None
    with located(field):
        return parse(fields[field])


def _parse_split(value: Any) -> str:
    name = cells.parse_keyword(value)
    return SPLIT_NAMES.get(name, name)


def _seconds(fields: dict[str, Any], field: str) -> float | None:
    if field in fields:
        return _parsed(fields, field, cells.parse_time)
    return _parsed(fields, f"{field}_ms", lambda value: cells.parse_time(value) / 1000)


def _turn(row: int, fields: dict[str, Any], folder: Path) -> Turn:
    audio = _parsed(fields, "audio", lambda value: cells.parse_path(value, folder))
    if audio is None and "text" not in fields:
        raise ErcError("a turn needs `text` or `audio`, and this one has neither")
    start, end = _seconds(fields, "start"), _seconds(fields, "end")
    if start is not None and end is not None:
        if end < start:
            raise ErcError(f"end ({end:g} s) is before start ({start:g} s)")
        if end - start > MAX_TURN_SECONDS:
            raise ErcError(
                f"the turn lasts {end - start:g} s, over the limit of {MAX_TURN_SECONDS} s; "
                "if the times are milliseconds, name their columns start_ms and end_ms"
            )
    try:
        channel = _parsed(fields, "channel", cells.parse_channel)
    except ErcError:
        if audio:
            raise
        channel = None  # In a chat export, "channel" is where the message was posted.
    votes = [vote for value in fields.get("votes", ()) for vote in cells.parse_labels(value)]
    return new_turn(
        row,
        speaker=_parsed(fields, "speaker", cells.parse_speaker),
        text=(_parsed(fields, "text", cells.parse_text) or "") if "text" in fields else None,
        audio=audio,
        channel=channel,
        start=start,
        end=end,
        labels=votes or _parsed(fields, "labels", cells.parse_labels) or [],
    )
