"""The sheets of an Excel workbook, as rows of cells."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from erc.inputs.columns import header_score
from erc.inputs.grids import HEADER_ROWS, NO_HEADER, Grid, filled
from erc.inputs.text_files import open_zip, reading
from erc.model.errors_erc import ErcError

_EXCEL_ROWS = 1 << 20


def read_sheets(path: Path) -> dict[str, Grid]:
    """Each visible sheet that holds a table of turns, by name."""
    import openpyxl

    with reading(path), open_zip(path), path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions that it skips.
        try:
            values, formulas = (
                openpyxl.load_workbook(file, read_only=True, data_only=computed) for computed in (True, False)
            )
            sheets = {
                sheet.title: list(filled(_rows(sheet, formulas[sheet.title])))
                for sheet in values.worksheets
                if sheet.sheet_state == "visible"
            }
        except Exception as error:  # openpyxl lets through whatever a damaged part raises.
            raise ErcError(f"not a readable Excel workbook ({error})") from error
        scores = {
            name: max((header_score(cells) for _, cells in rows[:HEADER_ROWS]), default=0)
            for name, rows in sheets.items()
        }
        if not any(scores.values()):
            raise ErcError(f"{NO_HEADER} in any sheet")
    # Beside a real table, a sheet whose only known word is a title such as "Transcript" is a cover page.
    return {name: rows for name, rows in sheets.items() if scores[name] >= min(2, max(scores.values()))}


def _rows(values: Any, formulas: Any) -> Iterator[tuple[int, Sequence[Any]]]:
    """A formula gives the value that Excel stored for it. One that was never computed stays text."""
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # The stated size is often wrong.
    pairs = zip(values.iter_rows(), formulas.iter_rows(values_only=True), strict=True)
    for row, (computed, written) in enumerate(islice(pairs, _EXCEL_ROWS), 1):
        yield (
            row,
            [
                formula if cell.value is None and cell.data_type == "n" else cell.value
                for cell, formula in zip(computed, written, strict=True)
            ],
        )
