"""Users' tables of turns: CSV, TSV, JSON, JSON Lines, Parquet and Excel."""

from pathlib import Path

from erc.inputs.cells import SPLIT_NAMES
from erc.inputs.grids import csv_grid, grid_records
from erc.inputs.parquet import parquet_records
from erc.inputs.rows import group_document, group_rows, name_dialogues
from erc.inputs.text_files import parse_json, read_text
from erc.inputs.workbooks import read_sheets
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")


def read_table(path: Path | str, *, encoding: str = "utf-8") -> list[Dialogue]:
    """The dialogues `{dialogue_id, source, split, turns}` of a table. Without ids, it is one dialogue."""
    return name_dialogues(table_dialogues(Path(path), encoding), path)


def dialogues_from_csv(text: str, source: Path | str, folder: Path | str) -> list[Dialogue]:
    """`read_table` for delimited text that is not in a file."""
    return name_dialogues(group_rows(grid_records(csv_grid(text, source), source), source, folder), source)


def table_dialogues(path: Path, encoding: str) -> list[Dialogue]:
    """`read_table`, except that `dialogue_id` is None where the table has none."""
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise ErcError(f"{path}: not a table; the formats are {', '.join(TABLE_SUFFIXES)}")
    if suffix == ".parquet":
        return group_rows(enumerate(parquet_records(path), 1), path, path.parent)
    if suffix == ".xlsx":
        return _workbook_dialogues(path)
    text = read_text(path, encoding)
    if suffix in (".csv", ".tsv"):
        return group_rows(grid_records(csv_grid(text, path), path), path, path.parent)
    if not _is_json_lines(text):
        return group_document(parse_json(text, path), path, path.parent)
    lines = ((row, line) for row, line in enumerate(text.split("\n"), 1) if line.strip())
    return group_rows(
        ((row, parse_json(line, f"{path}, row {row}")) for row, line in lines), path, path.parent
    )


def _is_json_lines(text: str) -> bool:
    """The suffix does not tell: `datasets` and pandas write JSON Lines to files named .json."""
    first, _, rest = text.strip().partition("\n")
    return first[:1] + first.rstrip()[-1:] in ("{}", "[]") and rest.lstrip().startswith(("{", "["))


def _workbook_dialogues(path: Path) -> list[Dialogue]:
    """Of several sheets, one named after a split holds that split, and any other names its conversation."""
    sheets = read_sheets(path)
    dialogues = []
    for name, grid in sheets.items():
        source = f"{path}, sheet {name!r}" if len(sheets) > 1 else str(path)
        for dialogue in group_rows(grid_records(grid, source), source, path.parent):
            if len(sheets) > 1 and name.lower() in SPLIT_NAMES:
                dialogue["split"] = dialogue["split"] or SPLIT_NAMES[name.lower()]
            elif len(sheets) > 1:
                dialogue["dialogue_id"] = dialogue["dialogue_id"] or name
            dialogues.append(dialogue)
    return dialogues
