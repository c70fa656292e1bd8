"""Rows of cells as aligned text or as a Markdown table. The first row is the header."""

from collections.abc import Sequence

from rich.cells import cell_len

from erc.reports.text import markdown_text, printable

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
