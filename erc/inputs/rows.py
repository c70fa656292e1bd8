"""Entries, which every format yields, become dialogues of checked turns."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from erc.inputs import cells
from erc.inputs.cells import SPLIT_NAMES, is_blank
from erc.inputs.compact import Compactor
from erc.inputs.notes import Notes
from erc.inputs.order import Marks, in_spoken_order
from erc.inputs.raters import join_raters
from erc.model.errors_erc import ErcError
from erc.model.limits_erc import MAX_FILE_ROWS, MAX_TURN_SECONDS
from erc.model.turns_erc import Dialogue

_URL = re.compile(r"\s*[a-z][a-z\d+.-]+://", re.IGNORECASE)
_MARKED = frozenset(Marks._fields)


class Entry(NamedTuple):
    """One turn as its file has it."""

    row: int
    fields: dict[str, Any]  # by erc's names, and not parsed yet
    columns: dict[str, Any] | None = None  # all of a table's row, by the user's names
    nest: int = 0  # the number of its dialogue, in a file that nests the turns in dialogues


def group_entries(
    entries: Iterable[Entry],
    source: str,
    folder: Path | None,
    notes: Notes,
    *,
    keep_columns: bool = False,
    keep_order: bool = False,
) -> list[Dialogue]:
    """Dialogues `{dialogue_id, source, split, turns}`, in order of appearance, each in the order spoken.

    Without ids, `dialogue_id` is None. Audio paths are relative to `folder`, and not followed without one.
    """
    dialogues: dict[Any, Dialogue] = {}
    marks: dict[int, list[Marks]] = defaultdict(list)  # by the id of the dialogue
    last_split: dict[tuple[Any, ...], str] = {}
    compact = Compactor()
    for count, (row, fields, columns, nest) in enumerate(entries):
        where = fields.get("source", source)
        if count >= MAX_FILE_ROWS:
            raise ErcError(f"{source}: is over the limit of {MAX_FILE_ROWS:,} rows; split the file")
        try:
            turn = _turn(row, fields, folder, notes)
            name = _parsed(fields, "dialogue_id", cells.parse_string)
            if split := _parsed(fields, "split", _parse_split):
                last_split[name, nest] = split
        except ErcError as error:
            raise ErcError(f"{where}, row {row}: {error}") from None
        split = split or last_split.get((name, nest))
        key = (split, name, nest, where) if split or nest or where != source else name
        if (dialogue := dialogues.get(key)) is None:
            dialogue = {"dialogue_id": name, "source": where, "split": split, "turns": []}
            dialogue = dialogues[key] = compact.keys(dialogue)
            if keep_columns and "threaded" in fields:
                dialogue["threaded"] = True
        if keep_columns and columns is not None:
            turn["columns"] = compact.keys_and_values(columns)
        dialogue["turns"].append(compact.keys(turn))
        if not _MARKED.isdisjoint(fields):
            marks[id(dialogue)].append(Marks._make(map(fields.get, Marks._fields)))
    if not dialogues:
        raise ErcError("; ".join([f"{source}: holds no turns", *(n for n in notes if "skipped" in n)]))
    for key, dialogue in dialogues.items() if len(dialogues) > 1 else ():
        if isinstance(key, tuple) and key[2]:  # its number among the nested dialogues
            dialogue["dialogue_id"] = dialogue["dialogue_id"] or str(key[2])
    _check_ids(dialogues.values())
    for one in dialogues.values():
        _respell_speakers(one["turns"], notes)
    marked = [
        (one, own) for one in dialogues.values() if len(own := marks.get(id(one), [])) == len(one["turns"])
    ]
    join_raters(marked, notes)
    for one in () if keep_order else dialogues.values():
        one["turns"] = in_spoken_order(one["turns"], marks.pop(id(one), []), notes)
    return list(dialogues.values())


def name_dialogues(dialogues: list[Dialogue], source: Path | str) -> list[Dialogue]:
    """Name a dialogue that has no id after its file, and after its split if the file has several."""
    for one in dialogues:
        if not one["dialogue_id"]:
            one["dialogue_id"] = Path(source).stem + (f"-{one['split']}" if len(dialogues) > 1 else "")
    return dialogues


def _respell_speakers(turns: list[Any], notes: Notes) -> None:
    """Within a dialogue, "Ana", "ANA" and "Ana." are one person, who gets the commonest spelling."""
    names = Counter(turn["speaker"] for turn in turns if turn["speaker"])
    usual = {cells.plain_speaker(name): name for name, _ in reversed(names.most_common())}
    for turn in turns if len(usual) < len(names) else ():
        if turn["speaker"] and turn["speaker"] != (name := usual[cells.plain_speaker(turn["speaker"])]):
            notes.count("Speakers' names that differ only in case or form, read as one", turn["row"])
            turn["speaker"] = name


def _check_ids(dialogues: Iterable[Dialogue]) -> None:
    named = {one["source"] for one in dialogues if one["dialogue_id"] is not None}
    for one in dialogues:
        if one["dialogue_id"] is None and one["source"] in named:
            raise ErcError(
                f"{one['source']}, row {one['turns'][0]['row']}: has no dialogue_id, though other rows do; "
                "fill it in on every row"
            )


def _parsed(fields: dict[str, Any], field: str, parse: Callable[[Any], Any]) -> Any:
    if (value := fields.get(field)) is None or (not value.strip() if type(value) is str else is_blank(value)):
        return None
    try:
        return parse(value)
    except ErcError as error:
        raise ErcError(f"{field}: {error}") from None


def _parse_split(value: Any) -> str:
    name = cells.parse_keyword(value)
    return SPLIT_NAMES.get(name, name)


def _seconds(fields: dict[str, Any], field: str, milliseconds: str) -> float | None:
    if field in fields:
        return _parsed(fields, field, cells.parse_time)
    return _parsed(fields, milliseconds, lambda value: cells.parse_time(value) / 1000)


def _audio(row: int, fields: dict[str, Any], folder: Path | None, notes: Notes) -> str | None:
    if is_blank(value := fields.get("audio")):
        return None
    if folder is not None and not (isinstance(value, str) and _URL.match(value)):
        return _parsed(fields, "audio", lambda value: cells.parse_path(value, folder))
    cause = "this file may not name other files" if folder is None else "erc does not download it"
    if "text" not in fields:
        raise ErcError(f"its audio is not read, because {cause}")
    notes.count(f"Turns read without their audio, because {cause}", row)
    return None


def _turn(row: int, fields: dict[str, Any], folder: Path | None, notes: Notes) -> dict[str, Any]:
    audio = _audio(row, fields, folder, notes) if "audio" in fields else None
    if audio is None and "text" not in fields:
        raise ErcError("a turn needs `text` or `audio`, and this one has neither")
    start, end = _seconds(fields, "start", "start_ms"), _seconds(fields, "end", "end_ms")
    if start is not None and end is not None:
        if end < start:
            raise ErcError(f"end ({end:g} s) is before start ({start:g} s)")
        if end - start > MAX_TURN_SECONDS:
            raise ErcError(
                f"the turn lasts {end - start:g} s, over the limit of {MAX_TURN_SECONDS} s; "
                "if the times are milliseconds, add --column start_ms=NAME --column end_ms=NAME"
            )
    try:
        channel = _parsed(fields, "channel", cells.parse_channel)
    except ErcError:
        if audio:
            raise
        channel = None
    votes = "votes" in fields and _parsed(fields, "votes", _parse_votes)
    return {
        "speaker": _parsed(fields, "speaker", cells.parse_speaker),
        "text": (_parsed(fields, "text", cells.parse_text) or "") if "text" in fields else None,
        "audio": audio,
        "channel": channel,
        "start": start,
        "end": end,
        "labels": votes or _parsed(fields, "labels", cells.parse_labels) or None,
        "row": row,
    }


def _parse_votes(values: list[Any]) -> list[str]:
    return [vote for value in values for vote in cells.parse_labels(value)]
