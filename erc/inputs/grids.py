"""Rows of cells under a header, from delimited text or a workbook, become records."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from erc.inputs.cells import is_blank
from erc.inputs.columns import CONTENT_FIELDS, header_score, match_columns, plain_name
from erc.model.errors_erc import ErcError
from erc.model.limits_erc import MAX_TURN_CHARACTERS

Grid = Iterable[tuple[int, Sequence[Any]]]  # Each row's number in the file, and its cells.

HEADER_ROWS = 30  # How far down the header may be, under titles and comments.
# The first is no delimiter at all: under a header of one cell, a comma is part of the text.
_DELIMITERS = "\x1f,;\t|"
_HEAD_CHARACTERS = 1 << 16
_TOTALS = ("total", "totals", "grandtotal", "sum")
NO_HEADER = "found no header row with a `text` or `audio` column"


def filled(grid: Grid) -> Iterator[tuple[int, Sequence[Any]]]:
    return ((row, cells) for row, cells in grid if not all(map(is_blank, cells)))


def grid_records(grid: Grid, source: Path | str) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows under the header, which is the earliest row that names the most fields."""
    rows = filled(grid)
    head = list(islice(rows, HEADER_ROWS))
    if not head:
        raise ErcError(f"{source}: holds no turns")
    position = max(range(len(head)), key=lambda index: header_score(head[index][1]))
    header_row, header = head[position]
    if not header_score(header):
        raise ErcError(f"{source}: {NO_HEADER}; the first row is {str(list(header))[:200]}")
    names = [name if isinstance(name, str) else "" for name in header]
    while is_blank(header[len(names) - 1]):
        names.pop()
    plain = [plain_name(name) for name in names]
    columns = match_columns(tuple(names))
    content = [columns[field] for field in CONTENT_FIELDS & columns.keys()]
    for name in columns.values():
        if plain_name(name) and plain.count(plain_name(name)) > 1:
            raise ErcError(
                f"{source}, row {header_row}: two columns are named {name!r}; rename or remove one"
            )
    for row, cells in chain(head[position + 1 :], rows):
        if not all(map(is_blank, cells[len(names) :])):
            raise ErcError(
                f"{source}, row {row}: has more cells than the header's {len(names)}; "
                "name every column, and put double quotes around a value that holds the delimiter"
            )
        record = dict(zip(names, cells, strict=False))
        repeats_header = len(names) > 1 and list(cells) == list(header)  # As where files were joined.
        is_total = plain_name(cells[0]) in _TOTALS and all(is_blank(record.get(name)) for name in content)
        if not (repeats_header or is_total):
            yield row, record


def csv_grid(text: str, source: Path | str) -> Grid:
    """Split `text` at whichever delimiter gives the best header."""
    # The csv module has only this process-wide setting, and its default is below the longest turn.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_TURN_CHARACTERS))
    head = [line for line in text[:_HEAD_CHARACTERS].split("\n") if line.strip(" \t,;")][:HEADER_ROWS]
    scores = {
        delimiter: max((header_score(_split_line(line, delimiter)) for line in head), default=0)
        for delimiter in _DELIMITERS
    }
    delimiter = max(scores, key=scores.__getitem__)
    if delimiter == "\t":
        with suppress(ErcError):
            return list(_csv_rows(text, source, delimiter=delimiter))
        # Spreadsheets quote tab-separated text, but many programs write its quotation marks as they are.
        return _csv_rows(text, source, delimiter=delimiter, quoting=csv.QUOTE_NONE)
    return _csv_rows(text, source, delimiter=delimiter)


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


def _csv_rows(text: str, source: Path | str, **dialect: Any) -> Grid:
    reader = csv.reader(io.StringIO(text), strict=True, skipinitialspace=True, **dialect)
    row = 1
    try:
        for cells in reader:
            yield row, cells
            row = reader.line_num + 1
    except csv.Error as error:
        cause = (
            f"a cell is over the limit of {MAX_TURN_CHARACTERS:,} characters, or its quotes are not closed"
            if "field limit" in str(error)
            else 'unbalanced quotes; put the whole cell in double quotes, and write a " inside it as ""'
        )
        raise ErcError(f"{source}, row {row}: {cause}") from error
