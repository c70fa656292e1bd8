"""The output formats. A writer is given each file's predicted dialogues as soon as they are ready."""

import csv
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TextIO

from erc.model.table_rows_erc import PREFIX, Row, file_rows, free_name, is_typed, merged, taken_names
from erc.model.turns_erc import Dialogue
from erc.reports.terminal import TableWriter
from erc.reports.text import CONTROLS, encodable, spreadsheet_text

_TURN_FIELDS = ["speaker", "text", "audio", "channel", "start", "end", "labels"]
_SPREAD = {"scores": "p_", "text_scores": "text_p_", "audio_scores": "audio_p_"}  # a column for each class


class Writer(Protocol):
    def write(self, *dialogues: Dialogue) -> None: ...

    def write_summaries(self, rows: Sequence[dict[str, Any]]) -> None: ...

    def close(self) -> None: ...


def json_line(turn: Mapping[str, Any], *, ascii_only: bool = False) -> str:
    """A turn as strict JSON, without a line break. Audio is kept only when it is a path."""
    line = json.dumps(_plain_turn(turn), ensure_ascii=ascii_only)
    return CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def unscored_as_empty(turn: dict[str, Any]) -> dict[str, Any]:
    """A turn without a label has equal scores only to keep their shape."""
    return turn | {"scores": None, "entropy": None} if turn.get("label", "") is None else turn


class TerminalWriter:
    """A table to read."""

    def __init__(self, stream: TextIO, classes: Sequence[str], heard: bool = False) -> None:
        self.table = TableWriter(stream, classes)

    def write(self, *dialogues: Dialogue) -> None:
        for dialogue in dialogues:
            self.table.write(dialogue)

    def write_summaries(self, rows: Sequence[dict[str, Any]]) -> None:
        self.table.write_summaries(rows)

    def close(self) -> None:
        pass


class JsonlWriter:
    """One line for each turn."""

    def __init__(self, stream: TextIO, classes: Sequence[str], heard: bool = False) -> None:
        self.stream = stream
        self.ascii_only = encodable("é語", stream) != "é語"

    def write(self, *dialogues: Dialogue) -> None:
        taken = taken_names(_rows(dialogues))
        self.write_summaries(merged(row, taken) for row in _rows(dialogues))

    def write_summaries(self, rows: Iterable[dict[str, Any]]) -> None:
        self.stream.writelines(json_line(row, ascii_only=self.ascii_only) + "\n" for row in rows)
        self.stream.flush()

    def close(self) -> None:
        pass


class _GridWriter:
    """One row for each turn. The first file fixes the columns, and later ones' go to `other_fields`.

    If any file will be `heard`, there are columns for what recordings add.
    """

    keeps_cells = True  # or else text that only spells a time or a list of votes becomes one

    def __init__(self, stream: TextIO, classes: Sequence[str], heard: bool = False) -> None:
        self.stream, self.classes, self.heard = stream, classes, heard
        self.header: list[str] = []
        self.own: dict[str, int] = {}  # the place of each of the user's columns
        self.ours: dict[str, int] = {}  # and of each of erc's fields

    def write(self, *dialogues: Dialogue) -> None:
        taken = taken_names(_rows(dialogues)) | {
            n for c, _ in _rows(dialogues) for n in c if self._is_spread(n)
        }
        if not self.header:
            self._fix_columns(dialogues, taken)
        self._write_rows(self._cells(row, taken) for row in _rows(dialogues))

    def write_summaries(self, rows: Sequence[dict[str, Any]]) -> None:
        spread = [self._spread(row) for row in rows]
        self.header = list(dict.fromkeys(name for row in spread for name in row))
        self._write_rows([row.get(name) for name in self.header] for row in spread)

    def _write_rows(self, rows: Iterable[Sequence[Any]]) -> None:
        raise NotImplementedError

    def _is_spread(self, name: Any) -> bool:
        return "p_" in str(name) and any(
            name == start + label for start in _SPREAD.values() for label in self.classes
        )

    def _spread(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        spread: dict[str, Any] = {}
        for name, value in fields.items():
            if name in _SPREAD:
                spread |= {_SPREAD[name] + label: (value or {}).get(label) for label in self.classes}
            else:
                spread[name] = value
        return spread

    def _fix_columns(self, dialogues: Sequence[Dialogue], taken: set[str]) -> None:
        names = [
            "source",
            "dialogue_id",
            "turn",
            *_TURN_FIELDS,
            "label",
            "scores",
            "entropy",
            "agreement",
            "modalities",
        ]
        fields, columns = dict.fromkeys(names), dict[str, Any]()
        for own, ours in _rows(dialogues):
            columns |= own
            fields |= dict.fromkeys(ours)
        fields |= dict.fromkeys(["row", "language", "text_scores", "audio_scores"] if self.heard else [])
        self.header = list(columns)
        self.own = {name: index for index, name in enumerate(columns)}
        for name in self._spread(fields):
            if name not in columns or name in taken:
                self.header.append(free_name(PREFIX + name if name in taken else name, columns))
            self.ours[name] = len(self.header) - 1 if name not in columns or name in taken else self.own[name]
        self.header.append(free_name("other_fields", columns))

    def _cells(self, row: Row, taken: set[str]) -> list[Any]:
        columns, fields = row[0], self._spread(row[1])
        cells: list[Any] = [None] * len(self.header)
        others = {}
        for name, value in fields.items():
            if name in self.ours:
                cells[self.ours[name]] = value
            elif value is not None:
                others[free_name(name, columns)] = value
        for name, cell in columns.items():
            is_field = name in fields and name not in taken
            if name in self.own and (is_field or self.own[name] != self.ours.get(name)):
                if (
                    self.keeps_cells
                    or not (is_field and is_typed(name, cell))
                    or self.own[name] != self.ours.get(name)
                ):
                    cells[self.own[name]] = cell
            elif not is_field:
                others[name] = cell
        cells[-1] = _json_text(others) if others else None
        return cells


class CsvWriter(_GridWriter):
    started = False

    def close(self) -> None:
        pass

    def _write_rows(self, rows: Iterable[Sequence[Any]]) -> None:
        writer = csv.writer(self.stream, lineterminator="\n")
        if self.header and not self.started:
            writer.writerow(map(self._cell, self.header))
            self.started = True
        writer.writerows(map(self._cell, cells) for cells in rows)
        self.stream.flush()

    def _cell(self, value: Any) -> Any:
        value = _plain(value)
        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            value = ";".join(value)
        elif isinstance(value, list | dict):
            value = _json_text(value)
        if not isinstance(value, str) or value.removeprefix("-").replace(".", "", 1).isdecimal():
            return value
        return encodable(spreadsheet_text(value), self.stream)


class ParquetWriter(_GridWriter):
    """The columns of the CSV, with their types. They are known, and written, only after the last file."""

    keeps_cells = False

    def __init__(self, stream: TextIO, classes: Sequence[str], heard: bool = False) -> None:
        super().__init__(stream, classes, heard)
        self.rows: list[Sequence[Any]] = []

    def close(self) -> None:
        import pyarrow
        import pyarrow.parquet

        def typed(values: list[Any], name: str) -> Any:
            if all(value is None for value in values):  # so that the results of many files can be joined
                return pyarrow.nulls(len(values), pyarrow.scalar(_example(name)).type)
            try:
                array = pyarrow.array(values)
                if "struct<>" not in str(array.type):  # which Parquet cannot hold
                    return array
            except (pyarrow.ArrowException, OverflowError, UnicodeError):  # a column of mixed types
                pass
            texts = (
                value if value is None or isinstance(value, str) else _json_text(value) for value in values
            )
            return pyarrow.array([text and text.encode(errors="backslashreplace").decode() for text in texts])

        columns = {
            str(name): typed([row[n] for row in self.rows], name) for n, name in enumerate(self.header)
        }
        sink = pyarrow.BufferOutputStream()
        pyarrow.parquet.write_table(pyarrow.table(columns), sink)
        self.stream.buffer.write(sink.getvalue())
        self.stream.flush()

    def _write_rows(self, rows: Iterable[Sequence[Any]]) -> None:
        self.rows += rows


WRITERS: dict[str, Callable[..., Writer]] = {
    "table": TerminalWriter,
    "jsonl": JsonlWriter,
    "csv": CsvWriter,
    "parquet": ParquetWriter,
}


def _example(name: Any) -> Any:
    """A value of the type that this column has when it is not empty."""
    field = str(name).removeprefix(PREFIX).removeprefix("worst_")
    if field in ("labels", "modalities"):
        return [""]
    if field in ("channel", "turn", "row"):
        return 0
    is_real = field in ("start", "end", "entropy", "agreement", "review_score") or field.endswith(
        "probability"
    )
    return 0.0 if is_real or field.startswith(tuple(_SPREAD.values())) else ""


def _rows(dialogues: Sequence[Dialogue]) -> Iterator[Row]:
    for columns, fields in file_rows(dialogues):
        if not isinstance(fields.get("audio"), str | os.PathLike | None):
            fields["audio"] = None
        yield columns, unscored_as_empty(fields)


def _json_text(value: Any) -> str:
    return json.dumps(_plain(value), ensure_ascii=False)


def _plain_turn(turn: Mapping[str, Any]) -> dict[str, Any]:
    keeps_audio = isinstance(turn.get("audio"), str | os.PathLike) or "erc_audio" in turn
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
