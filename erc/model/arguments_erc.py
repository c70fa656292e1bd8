"""What a pipeline can be called with, and the shape of what it then returns."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .audio_decoding_erc import RECORDING_SUFFIXES, is_clip, open_audio, require
from .errors_erc import ErcError
from .table_rows_erc import PREDICTED, file_rows, merged, taken_names
from .turns_erc import Dialogue, Turn

Predict = Callable[[Iterable[Dialogue]], Iterator[list[Turn]]]

TEXT_FILE_SUFFIXES = (
    *(".txt", ".md", ".docx", ".srt", ".vtt", ".sbv"),
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx"),
)
_CLIP_SECONDS = 30  # to a model without a text encoder, a longer recording is a conversation
_NOT_SPOKEN = ("system", "developer", "tool", "function")  # the roles of messages that are not turns


def predict_any(
    inputs: Any, predict: Predict, reads_text: bool, columns: Mapping[str, Any] | None = None
) -> Any:
    """Turn `inputs` into dialogues, `predict` them, and arrange the results as the pipeline documents."""
    if _is_file(inputs):
        return _predict_file(Path(inputs), predict, reads_text, columns)
    if hasattr(inputs, "notna"):  # a DataFrame
        rows = inputs.astype(object).where(inputs.notna(), None).to_dict("records")
        return list(predict(rows)) if "turns" in inputs else _predict_rows(rows, predict, columns)
    names = getattr(inputs, "column_names", None) or ()
    if names and (columns or "dialogue_id" in names) and "turns" not in names:  # a `datasets` table of turns
        return _predict_rows(list(inputs), predict, columns)
    if columns:
        raise ErcError("`columns` names the columns of a file, a DataFrame or a `datasets` table")
    if isinstance(inputs, list | tuple) and not is_clip(inputs):
        if not all(map(_is_dialogue, inputs)):
            return next(predict([as_dialogue(inputs)]))
        return list(predict({"dialogue_id": n, **as_dialogue(one)} for n, one in enumerate(inputs, 1)))
    if isinstance(inputs, Iterable) and not (isinstance(inputs, str | Mapping) or is_clip(inputs)):
        return predict(map(as_dialogue, inputs))
    return next(predict([as_dialogue(inputs)]))


def as_dialogue(value: Any) -> Dialogue:
    """One conversation, from a dict with `turns` or `messages`, a list of turns, or a single turn."""
    if isinstance(value, Mapping) and _is_dialogue(value):
        dialogue, turns = dict(value), value.get("turns", value.get("messages"))
    else:
        dialogue, turns = {}, value if _is_dialogue(value) else [value]
    if isinstance(turns, str | Mapping) or not isinstance(turns, Iterable):
        raise ErcError('`turns` is a list, such as [{"speaker": "Ana", "text": "Hello"}]')
    return dialogue | {"turns": [as_turn(turn) for turn in turns if not _is_unspoken(turn)]}


def as_turn(value: Any) -> Any:
    """A turn, from a string, a clip or a chat message. Anything else is left for `check_turn` to judge."""
    if isinstance(value, str):
        return {"text": value}
    if is_clip(value) or isinstance(value, os.PathLike):
        return {"audio": value}
    if not _is_message(value):
        return value
    content = value["content"]
    if isinstance(content, list):  # parts, of which only the text is read
        content = "\n".join(part["text"] for part in content if isinstance(part, Mapping) and "text" in part)
    return {"speaker": value.get("name") or value.get("role"), **value, "text": content}


def _is_message(value: Any) -> bool:
    return isinstance(value, Mapping) and "content" in value and "text" not in value


def _is_unspoken(value: Any) -> bool:
    return (
        isinstance(value, Mapping)
        and "text" not in value
        and (
            ("content" in value and (value.get("role") in _NOT_SPOKEN or value["content"] is None))
            or ("tool_calls" in value and not value.get("content"))
        )
    )


def _is_dialogue(value: Any) -> bool:
    if isinstance(value, Mapping):
        return "turns" in value or "messages" in value
    return isinstance(value, list | tuple) and not is_clip(value)


def _is_file(value: Any) -> bool:
    """A string is a path if it ends as a readable file's name does, and exists or has no space in it."""
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    has_suffix = value.lower().endswith(TEXT_FILE_SUFFIXES + RECORDING_SUFFIXES)
    return has_suffix and (" " not in value or os.path.isfile(value))  # noqa: PTH113 (long names raise)


def _predict_file(path: Path, predict: Predict, reads_text: bool, columns: Any) -> list[Any]:
    if path.suffix.lower() in RECORDING_SUFFIXES and not reads_text:
        with open_audio(path) as source:
            is_short = source.frames <= _CLIP_SECONDS * source.rate
        if is_short or not find_spec("erc"):
            return next(predict([{"turns": [{"audio": str(path)}]}]))
    package = require("erc", 'install it from its repository, or pass turns such as [{"audio": "clip.wav"}]')
    dialogues = package.read_conversations(path, columns=columns, transcribe=reads_text)
    for note in dialogues[0]["notes"]:
        print("".join(c if c.isprintable() else ascii(c)[1:-1] for c in f"{path}: {note}"), file=sys.stderr)
    predicted = [one | {"turns": turns} for one, turns in zip(dialogues, predict(dialogues), strict=True)]
    taken = taken_names(file_rows(predicted, placed=False))
    return [merged(row, taken) for row in file_rows(predicted, placed=False)]


def _predict_rows(rows: list[Any], predict: Predict, columns: Mapping[str, Any] | None) -> list[Any]:
    """Rows with the same `dialogue_id` form a conversation. The results keep the rows' order and columns."""
    groups: dict[Any, list[tuple[int, Any]]] = {}
    for index, row in enumerate(rows):
        for field, name in (columns or {}).items():
            if name and not (isinstance(name, str) and name in row):
                raise ErcError(
                    f"there is no column {name!r} for {field}; they are {', '.join(map(str, row))}"
                )
        turn = as_turn(row | {field: row[name] if name else None for field, name in (columns or {}).items()})
        groups.setdefault(turn.get("dialogue_id"), []).append((index, turn))
    dialogues = [{"dialogue_id": name, "turns": [turn for _, turn in own]} for name, own in groups.items()]
    taken = {*PREDICTED, *(field for field, name in (columns or {}).items() if name != field)}
    results: dict[int, Any] = {}
    for own, turns in zip(groups.values(), predict(dialogues), strict=True):
        for (index, _), turn in zip(own, turns, strict=True):
            added = {name: value for name, value in turn.items() if name in taken or name not in rows[index]}
            results[index] = merged((rows[index], added), taken & rows[index].keys())
    return [results[index] for index in range(len(rows))]
