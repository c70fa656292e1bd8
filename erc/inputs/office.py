"""The sheets of an Excel workbook as rows of cells, and a Word document as text."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from erc.inputs.grids import Row, filled
from erc.inputs.text_files import open_zip, reading
from erc.model.errors_erc import ErcError

WORKBOOK, WORD_TEXT = "xl/workbook.xml", "word/document.xml"  # the members that tell the two apart
_EXCEL_ROWS = 1 << 20
_WORD_MARKS = {"br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}


def read_sheets(path: Path) -> Iterator[tuple[str, bool, Iterator[Row]]]:
    """Each sheet's name, whether it is visible, and its rows that are not empty."""
    import openpyxl

    with reading(path), open_zip(path):
        file = path.open("rb")
    with file:
        with _as_workbook(path):
            values, formulas = (
                openpyxl.load_workbook(file, read_only=True, data_only=computed) for computed in (True, False)
            )
        for sheet in values.worksheets:
            rows = _rows(path, sheet, formulas[sheet.title])
            yield sheet.title, sheet.sheet_state == "visible", filled(rows)


def word_text(path: Path) -> str:
    """A line for each paragraph, and for each row of a table."""
    with reading(path), open_zip(path) as archive:
        try:
            return _text(ElementTree.fromstring(archive.read(WORD_TEXT)))
        except (ElementTree.ParseError, RecursionError) as error:
            raise ErcError(f"not a readable Word document ({error})") from error


def _text(element: ElementTree.Element) -> str:
    tag = element.tag.rpartition("}")[2]
    if tag in ("pPr", "drawing", "pict", "del"):  # styles, pictures and deleted words
        return ""
    parts = [_text(child) for child in element]
    if tag == "tr":
        return "\t".join(" ".join(cell.split()) for cell in parts).strip("\t") + "\n"
    return element.text or "" if tag == "t" else _WORD_MARKS.get(tag, "".join(parts)) + "\n" * (tag == "p")


@contextmanager
def _as_workbook(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions that it skips.
            yield
    except Exception as error:  # openpyxl lets through whatever a damaged part raises.
        raise ErcError(f"{path}: not a readable Excel workbook ({error})") from error


def _rows(path: Path, values: Any, formulas: Any) -> Iterator[Row]:
    """A formula gives the value that Excel stored for it. One that was never computed stays text."""
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # The stated size is often wrong.
    pairs = zip(values.iter_rows(), formulas.iter_rows(values_only=True), strict=True)
    rows, width = enumerate(islice(pairs, _EXCEL_ROWS), 1), 0
    while True:
        with _as_workbook(path):
            block = list(islice(rows, 1000))
        if not block:
            return
        for row, (computed, written) in block:
            cells = [
                formula if cell.value is None and cell.data_type == "n" else cell.value
                for cell, formula in zip(computed, written, strict=True)
            ]
            width = max(width, len(cells))  # A row's last empty cells are not stored.
            yield row, cells + [None] * (width - len(cells))
