"""Users' text, made safe to show. Each destination has its own characters that would act instead of print."""

import re
from typing import TextIO

_SPACES = re.compile(r"\r\n|[\t\n\r\u2028\u2029]")
# Control codes, the overrides that reorder a line, and halves of surrogate pairs, which no encoding accepts.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$!#]|(?<!\w)_+|_+(?!\w)")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


def printable(text: object) -> str:
    """One line that a terminal only prints: breaks become spaces, and control codes are spelt out."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], _SPACES.sub(" ", str(text)))


def printable_lines(text: str) -> str:
    """`printable` for text that keeps its line breaks."""
    return "\n".join(printable(line) for line in re.split(r"\r?\n", text))


def encodable(text: str, stream: TextIO) -> str:
    """`text` with escapes for the characters that the stream's encoding lacks."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text if text.isascii() else text.encode(encoding, "backslashreplace").decode(encoding)


def spreadsheet_text(text: str) -> str:
    """A cell that a spreadsheet will not run as a formula."""
    text = printable_lines(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def markdown_text(text: object) -> str:
    """Text that Markdown shows as written, in a paragraph or a table cell."""
    return _MARKDOWN.sub(lambda match: "".join(f"\\{mark}" for mark in match[0]), printable(text))


def latex_text(text: object) -> str:
    """Text that LaTeX sets as written."""
    return printable(text).translate(_LATEX)


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
