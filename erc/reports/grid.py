"""Rows of cells as aligned text, Markdown, CSV or LaTeX. The first row is the header."""

import csv
import io
import re
from collections.abc import Sequence

from rich.cells import cell_len

from erc.reports.text import latex_text, markdown_text, printable, spreadsheet_text

Rows = Sequence[Sequence[str]]


def padded(text: str, width: int, *, right: bool = False) -> str:
    """Fill `text` to `width` terminal cells, of which some characters take two."""
    fill = " " * (width - cell_len(text))
    return fill + text if right else text + fill


def text_grid(rows: Rows) -> str:
    """Names on the left, figures aligned right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(padded(cell, widths[index], right=index > 0) for index, cell in enumerate(row)).rstrip()
        for row in cells
    )


def markdown_grid(rows: Rows) -> str:
    lines = ["| " + " | ".join(map(markdown_text, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def csv_grid(rows: Rows) -> str:
    text = io.StringIO()
    cells = (
        [cell if re.fullmatch(r"-?[\d.]+", cell) else spreadsheet_text(cell) for cell in row] for row in rows
    )
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue().rstrip("\n")


def latex_grid(rows: Rows) -> str:
    """A `tabular` for the booktabs package."""
    header, *body = (" & ".join(map(latex_text, row)) + r" \\" for row in rows)
    opening = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])
