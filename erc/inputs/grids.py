"""Rows of cells under a header, from delimited text or a workbook, become records."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, dropwhile, islice
from operator import not_
from pathlib import Path
from typing import Any

from erc.inputs.cells import is_blank
from erc.inputs.columns import (
    TURN_LISTS,
    Chosen,
    fields_named,
    header_score,
    is_field_name,
    no_content,
    plain_name,
)
from erc.inputs.notes import Notes
from erc.model.errors_erc import ErcError, located
from erc.model.limits_erc import MAX_TURN_CHARACTERS

Row = tuple[int, Sequence[Any]]  # Its number in the file, and its cells.
Grid = Iterable[Row]

HEADER_ROWS = 30  # How far down the header may be, under titles and comments.
# The first is no delimiter at all: under a header of one cell, a comma is part of the text.
_DELIMITERS = "\x1f,;\t|"
_TOTALS = ("total", "totals", "grandtotal", "sum")
_RULE = re.compile(r"[:\s]*---[-+:\s]*")
_SWALLOWED_ROW = re.compile(r"\n[^\t\n]+\t")


def filled(grid: Grid) -> Iterator[Row]:
    return ((row, cells) for row, cells in grid if not all(map(is_blank, cells)))


def find_header(head: Sequence[Row], chosen: Chosen) -> int | None:
    """The position of the first row that names the text or the audio, unless that is a title above it."""
    found = None
    for index, (_, cells) in enumerate(head):
        score, is_wider = header_score(cells, chosen), all(_width(cells) > _width(c) for _, c in head[:index])
        if score > 1 and (found is None or _width(cells) > _width(head[found][1])):
            return index
        if score and (is_wider or (found is None and index == 1 and _width(head[0][1]) == 1)):
            found = index
    if found is None and len(head) > 1:  # A row may hold a whole dialogue, as a printed list.
        pairs = zip(head[0][1], head[1][1], strict=False)
        return (
            0
            if any(plain_name(name) in TURN_LISTS and str(cell)[:1] == "[" for name, cell in pairs)
            else None
        )
    return found


def grid_records(
    grid: Grid, source: Path | str, chosen: Chosen, notes: Notes
) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows under the header, each with all of its columns."""
    rows = filled(grid)
    head = list(islice(rows, HEADER_ROWS))
    if not head:
        raise ErcError(f"{source}: holds no turns")
    if (position := find_header(head, chosen)) is None:
        with located(str(source)):
            raise no_content(max((cells for _, cells in head), key=_width), chosen)
    notes.count("Rows above the header, skipped", head[0][0], position)
    header_row, header = head[position]
    with located(f"{source}, row {header_row}"):
        names = _names(header, chosen)
    content = [index for index, name in enumerate(names) if header_score([name], chosen)]
    for row, cells in chain(head[position + 1 :], rows):
        if len(cells) != len(names) and not all(map(is_blank, cells[len(names) :])):
            raise ErcError(
                f"{source}, row {row}: has more cells than the header's {len(names)}; "
                "name every column, and put double quotes around a value that holds the delimiter"
            )
        first = cells[0]
        if len(names) > 1 and first == header[0] and list(cells[: len(names)]) == list(header[: len(names)]):
            notes.count("Rows that repeat the header, skipped", row)  # As where files were joined.
        elif _is_total(first) and all(is_blank(cells[index]) for index in content if index < len(cells)):
            notes.count("Rows of totals, skipped", row)
        elif len(cells) == 1 < len(names) and str(first).startswith("#"):
            notes.count("Comments, skipped", row)
        elif row == header_row + 1 and _RULE.fullmatch("".join(map(str, cells))):
            notes.count("Rules under the header, skipped", row)  # as in Markdown
        elif len(cells) < len(names):
            raise ErcError(
                f"{source}, row {row}: has {len(cells)} of the header's {len(names)} cells, so they cannot "
                "be told apart; keep a delimiter for each empty cell, and remove any footer"
            )
        elif (
            len(names) > 1
            and is_field_name(cells[1])
            and is_field_name(first)
            and header_score(cells, chosen) > 1
        ):
            raise ErcError(
                f"{source}, row {row}: is a second, different header; give each table its own file"
            )
        else:
            yield row, dict(zip(names, cells, strict=False))


def csv_grid(lines: Callable[[], Iterable[str]], source: Path | str, chosen: Chosen) -> Grid:
    """Split the `lines` at whichever delimiter gives the best header."""
    # The csv module has only this process-wide setting, and its default is below the longest turn.
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_TURN_CHARACTERS))
    head = [
        line[:MAX_TURN_CHARACTERS] for line in islice((x for x in lines() if x.strip(" \t\n,;")), HEADER_ROWS)
    ]
    delimiter = max(_DELIMITERS, key=lambda delimiter: _merit(head, delimiter, chosen))
    if delimiter == "\t" and not _is_quoted(lines, source):
        return _csv_rows(lines(), source, delimiter=delimiter, quoting=csv.QUOTE_NONE)
    return _csv_rows(lines(), source, delimiter=delimiter)


def _width(cells: Sequence[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _is_total(cell: Any) -> bool:
    return isinstance(cell, str) and cell[:1] in "TtGgSs" and plain_name(cell[:20]) in _TOTALS


def _names(header: Sequence[Any], chosen: Chosen) -> list[str]:
    """The columns' names. One that is not read may occur twice, and is then numbered as pandas does."""
    given = ["" if is_blank(cell) else str(cell) for cell in header]
    while not given[-1]:
        given.pop()
    names: dict[str, None] = {}
    plain = set()
    for index, name in enumerate(given):
        if plain_name(name) in plain and fields_named([name], chosen) - {"item", "timestamp"}:
            raise ErcError(f"two columns are named {name!r}; rename or remove one")
        plain.add(plain_name(name))
        while name in names:
            name = f"{name}.{index + 1}"
        names[name] = None
    return list(names)


def _merit(head: list[str], delimiter: str, chosen: Chosen) -> tuple[int, int]:
    rows = [(0, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))) for line in head]
    if (position := find_header(rows, chosen)) is None:  # the commonest delimiter, to list the columns
        return 0, sum(len(cells) for _, cells in rows[:3])
    return 1 + header_score(rows[position][1], chosen), _width(rows[position][1])


def _is_quoted(lines: Callable[[], Iterable[str]], source: Path | str) -> bool:
    """Spreadsheets quote tab-separated text, but many programs write its quotation marks as they are."""
    with suppress(ErcError):
        rows = _csv_rows(lines(), source, delimiter="\t")
        if not any("\n" in cell and _SWALLOWED_ROW.search(cell) for _, cells in rows for cell in cells):
            return True
        # Either a cell holds tabs and line breaks, or two stray quotation marks have swallowed whole rows.
        tabs = dropwhile(not_, (line.count("\t") for line in lines() if line.strip(" \n")))
        return len(set(tabs)) > 1
    return False


def _csv_rows(lines: Iterable[str], source: Path | str, **dialect: Any) -> Grid:
    reader = csv.reader(lines, strict=True, skipinitialspace=True, **dialect)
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
