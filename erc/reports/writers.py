"""The output formats. A writer is given each predicted dialogue as soon as it is ready."""

import csv
import json
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TextIO

from erc.model.turns_erc import Dialogue
from erc.reports.terminal import TableWriter
from erc.reports.text import CONTROLS, encodable, spreadsheet_text

_TURN_FIELDS = ["speaker", "text", "audio", "channel", "start", "end", "labels"]


class Writer(Protocol):
    def write(self, dialogue: Dialogue) -> None: ...


def json_line(turn: Mapping[str, Any], *, ascii_only: bool = False) -> str:
    """A turn as strict JSON, without a line break. Audio is kept only when it is a path."""
    line = json.dumps(_plain_turn(turn), ensure_ascii=ascii_only)
    return CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


class JsonlWriter:
    """One line for each turn."""

    def __init__(self, stream: TextIO, classes: Sequence[str]) -> None:
        self.stream = stream
        self.ascii_only = encodable("é語", stream) != "é語"

    def write(self, dialogue: Dialogue) -> None:
        self.stream.writelines(
            json_line(turn, ascii_only=self.ascii_only) + "\n" for turn in _placed(dialogue)
        )
        self.stream.flush()


class CsvWriter:
    """One row for each turn. The first dialogue fixes the columns; new fields go to `other_fields`."""

    def __init__(self, stream: TextIO, classes: Sequence[str]) -> None:
        self.stream = stream
        self.rows = csv.writer(stream, lineterminator="\n")
        self.classes = classes
        self.columns: list[str] = []

    def write(self, dialogue: Dialogue) -> None:
        turns = [_plain_turn(turn) for turn in _placed(dialogue)]
        for turn in turns:
            turn |= {f"p_{name}": p for name, p in turn.pop("scores").items()}
        if not self.columns:
            known = ["source", "dialogue_id", "turn", *_TURN_FIELDS, "label"]
            known += [*(f"p_{name}" for name in self.classes), "entropy", "agreement", "modalities"]
            self.columns = list(dict.fromkeys([*known, *(name for turn in turns for name in turn)]))
            self._write_row([*self.columns, "other_fields"])
        for turn in turns:
            cells = [turn.pop(name, None) for name in self.columns]
            self._write_row([*cells, turn or None])
        self.stream.flush()

    def _write_row(self, values: Sequence[Any]) -> None:
        self.rows.writerow(map(self._cell, values))

    def _cell(self, value: Any) -> Any:
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            value = ";".join(value)
        elif isinstance(value, list | dict):
            value = json.dumps(value, ensure_ascii=False)
        return encodable(spreadsheet_text(value), self.stream) if isinstance(value, str) else value


WRITERS: dict[str, Callable[[TextIO, Sequence[str]], Writer]] = {
    "table": TableWriter,
    "jsonl": JsonlWriter,
    "csv": CsvWriter,
}


def _placed(dialogue: Dialogue) -> Iterator[dict[str, Any]]:
    """Each turn with where it came from. A field of the same name that the user gave is kept instead."""
    for number, turn in enumerate(dialogue["turns"], 1):
        yield {
            "source": dialogue.get("source"),
            "dialogue_id": dialogue.get("dialogue_id"),
            "turn": number,
            **turn,
        }


def _plain_turn(turn: Mapping[str, Any]) -> dict[str, Any]:
    keeps_audio = isinstance(turn.get("audio"), str | os.PathLike)
    return _plain({name: value for name, value in turn.items() if name != "audio" or keeps_audio})


def _plain(value: Any) -> Any:
    """Whatever a user's field holds (NumPy values, dates, NaN), in JSON's types."""
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _plain(value.tolist()) if hasattr(value, "tolist") else str(value)
