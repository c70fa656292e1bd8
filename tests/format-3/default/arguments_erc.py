"""What a pipeline can be called with, and the shape of what it then returns."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .audio_decoding_erc import RECORDING_SUFFIXES, is_clip, require
from .errors_erc import ErcError
from .turns_erc import Dialogue, Turn

Predict = Callable[[Iterable[Dialogue]], Iterator[list[Turn]]]

TEXT_FILE_SUFFIXES = (
    ".txt",
    ".srt",
    ".vtt",
    ".csv",
    ".tsv",
    ".json",
    ".jsonl",
    ".ndjson",
    ".parquet",
    ".xlsx",
)
_NOT_SPOKEN = ("system", "developer", "tool", "function")  # the roles of messages that are not turns


def predict_any(inputs: Any, predict: Predict, reads_text: bool) -> Any:
    """Turn `inputs` into dialogues, `predict` them, and arrange the results as the pipeline documents."""
    if _is_file(inputs):
        return _predict_file(Path(inputs), predict, reads_text)
    if hasattr(inputs, "notna"):  # a DataFrame
        rows = inputs.astype(object).where(inputs.notna(), None).to_dict("records")
        return list(predict(rows)) if "turns" in inputs else _predict_rows(rows, predict)
    columns = getattr(inputs, "column_names", None) or ()
    if "dialogue_id" in columns and "turns" not in columns:  # a `datasets` table of turns
        return _predict_rows(list(inputs), predict)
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
    return _is_message(value) and (value.get("role") in _NOT_SPOKEN or value["content"] is None)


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


def _predict_file(path: Path, predict: Predict, reads_text: bool) -> list[Turn]:
    if path.suffix.lower() in RECORDING_SUFFIXES and not reads_text:
        return next(predict([{"turns": [{"audio": str(path)}]}]))
    package = require("erc", 'install it from its repository, or pass turns such as [{"audio": "clip.wav"}]')
    dialogues = package.read_conversations(path)
    pairs = zip(dialogues, predict(dialogues), strict=True)
    return [{"dialogue_id": dialogue["dialogue_id"], **turn} for dialogue, turns in pairs for turn in turns]


def _predict_rows(rows: list[Any], predict: Predict) -> list[Turn]:
    """Rows with the same `dialogue_id` form a conversation. The results keep the rows' order."""
    groups: dict[Any, list[int]] = {}
    for index, row in enumerate(rows):
        groups.setdefault(row.get("dialogue_id"), []).append(index)
    dialogues = [
        {"dialogue_id": name, "turns": [as_turn(rows[index]) for index in indices]}
        for name, indices in groups.items()
    ]
    results: dict[int, Turn] = {}
    for indices, turns in zip(groups.values(), predict(dialogues), strict=True):
        results.update(zip(indices, turns, strict=True))
    return [results[index] for index in range(len(rows))]
