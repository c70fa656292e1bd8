"""Rows of cells as aligned text, Markdown, CSV or LaTeX. The first row is the header."""

import csv
import io
import re
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from erc.reports.text import latex_text, markdown_text, printable, spreadsheet_text

Rows = Sequence[Sequence[str]]


def text_grid(rows: Rows) -> str:
    """Names on the left, figures aligned right."""
    table = Table(box=None, pad_edge=False, show_header=False)
    for index in range(len(rows[0])):
        table.add_column(justify="right" if index else "left")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    text = io.StringIO()
    Console(file=text, width=100_000, color_system=None, force_jupyter=False).print(table)  # never wrapped
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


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
