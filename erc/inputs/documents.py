"""A file that is being read: its content in the forms that formats ask for, and the user's options."""

import io
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from erc.inputs.columns import Chosen
from erc.inputs.notes import Notes
from erc.inputs.text_files import check_size, decoding, list_items, parse_json, reading
from erc.model.errors_erc import ErcError
from erc.model.limits_erc import MAX_FILE_ROWS, MAX_JSON_BYTES, MAX_TEXT_FILE_BYTES

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
HEAD_CHARACTERS = 1 << 16
LARGE_LIST_BYTES = 1 << 24
_LIST = re.compile(r"\[\s*[\[{]")
_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*[\[{"\]])')


@dataclass
class Document:
    source: str  # its name in messages
    content: Path | bytes
    folder: Path | None  # where its audio paths start, or None if it may not name other files
    encoding: str = "utf-8"
    chosen: Chosen = field(default_factory=dict)
    notes: Notes = field(default_factory=Notes)

    @classmethod
    def at(cls, path: Path | str, encoding: str, chosen: Chosen, untrusted: bool = False) -> "Document":
        """The file at `path`, or standard input for "-". What can be read only once is held in memory."""
        source, content = "stdin" if path == "-" else str(path), Path(path)
        folder = None if untrusted else content.parent.resolve()
        if path != "-" and content.is_file():
            return cls(source, content, folder, encoding, chosen)
        with reading(source):
            if path == "-":
                data = sys.stdin.buffer.read(MAX_TEXT_FILE_BYTES + 1)
            else:
                with content.open("rb") as file:
                    data = file.read(MAX_TEXT_FILE_BYTES + 1)
        return cls(source, data, folder, encoding, chosen)

    @property
    def suffix(self) -> str:
        return Path(self.source).suffix.lower()

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size

    @property
    def path(self) -> Path:
        if isinstance(self.content, bytes):
            raise ErcError(f"{self.source}: only text is read from here; give this file by its path")
        return self.content

    @cached_property
    def mark(self) -> bytes:
        """The first bytes, which tell a binary format."""
        with reading(self.source), self._open() as file:
            return file.read(1024)

    @cached_property
    def members(self) -> list[str]:
        """The names inside it, if it is a zip archive, as Office files are."""
        if self.mark.startswith(b"PK\x03\x04"):
            with self._open() as file, suppress(zipfile.BadZipFile, ValueError, NotImplementedError, OSError):
                return zipfile.ZipFile(file).namelist()
        return []

    @cached_property
    def head(self) -> list[str]:
        """The first lines that are not blank, stripped."""
        with self._text() as file:
            text = file.read(HEAD_CHARACTERS)
        if "\0" in text:
            raise ErcError(
                f"{self.source}: holds NUL bytes, so it is not text; if it is UTF-16, add --encoding utf-16"
            )
        return [line.strip() for line in text.split("\n") if line.strip()]

    def lines(self) -> Iterator[str]:
        """Every line, ending in LF. They are read as they are asked for."""
        if self._is_too_long:
            raise ErcError(f"{self.source}: is over the limit of {MAX_FILE_ROWS:,} rows; split the file")
        with self._text() as file:
            yield from file

    def filled_lines(self) -> Iterator[tuple[int, str]]:
        return ((row, line.rstrip("\n")) for row, line in enumerate(self.lines(), 1) if not line.isspace())

    @cached_property
    def is_json(self) -> bool:
        return bool(self.head) and (self.suffix in JSON_SUFFIXES or bool(_JSON.match("".join(self.head[:2]))))

    @property
    def is_sequence(self) -> bool:
        """Whether it is read a value at a time: JSON Lines are, and so is a large list of objects."""
        is_large_list = self.size > LARGE_LIST_BYTES and bool(_LIST.match("".join(self.head[:2])))
        return self.is_json_lines or is_large_list

    @cached_property
    def first_value(self) -> Any:
        """The JSON document, or the first value of a sequence."""
        if self.is_sequence:
            return next(self.values())[1]
        if self.size > MAX_JSON_BYTES:
            raise ErcError(
                f"{self.source}: a JSON document that is not a list may have {MAX_JSON_BYTES:,} bytes; "
                "save it as JSON Lines"
            )
        with self._text() as file:
            text = file.read()
        return parse_json(text, self.source)

    def values(self) -> Iterator[tuple[int, Any]]:
        """The JSON document, or each value of a sequence, with its row."""
        if not self.is_sequence:
            return iter([(1, self.first_value)])
        if not self.is_json_lines:
            return enumerate(self._items(), 1)
        return ((row, parse_json(line, f"{self.source}, row {row}")) for row, line in self.filled_lines())

    def _items(self) -> Iterator[Any]:
        with self._text() as file:
            yield from list_items(file)

    @cached_property
    def is_json_lines(self) -> bool:
        """The suffix does not tell: `datasets` and pandas write JSON Lines to files named .json."""
        with self._text() as file:
            lines = (line.strip() for line in iter(partial(file.readline, MAX_JSON_BYTES), ""))
            first, second = islice(chain(filter(None, lines), ("", "")), 2)
        return first[:1] + first[-1:] in ("{}", "[]") and second.startswith(("{", "["))

    @cached_property
    def _is_too_long(self) -> bool:
        if not MAX_FILE_ROWS < self.size <= MAX_TEXT_FILE_BYTES:
            return False
        with reading(self.source), self._open() as file:
            breaks = sum(block.count(b"\n") for block in iter(partial(file.read, 1 << 20), b""))
        return breaks > MAX_FILE_ROWS + 1

    def _open(self) -> BinaryIO:
        return io.BytesIO(self.content) if isinstance(self.content, bytes) else self.content.open("rb")

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        with reading(self.source), decoding(self.encoding), self._open() as raw:
            check_size(self.size)
            with io.TextIOWrapper(raw, self.encoding) as file:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                yield file
