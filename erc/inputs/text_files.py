"""Finding and opening text files and archives, within the limits."""

import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, TextIO

from erc.model.errors_erc import ErcError, located
from erc.model.limits_erc import MAX_JSON_BYTES, MAX_TEXT_FILE_BYTES

MAX_FOLDER_DEPTH = 4
# Text packs about 3 to 1 and a sheet of repeated rows 30 to 1. Small archives may pack as well as they like.
MAX_PACKING_RATIO = 100
SMALL_ARCHIVE_BYTES = 16 << 20
_BLOCK_CHARACTERS = 1 << 20
_SPACE, _AFTER_ITEM = re.compile(r"\s*"), re.compile(r"\s*([,\]])")


def check_size(size: int) -> None:
    if size > MAX_TEXT_FILE_BYTES:
        raise ErcError(f"holds {size:,} bytes, over the limit of {MAX_TEXT_FILE_BYTES:,}; split the file")


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Name `path` in every error raised inside, and word the usual failures for users."""
    with located(str(path)):
        try:
            yield
        except OSError as error:
            raise ErcError(f"cannot be read: {error.strerror or error}") from error


@contextmanager
def decoding(encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise ErcError(
            f"not {encoding.upper()} text ({getattr(error, 'reason', error)}). Save it as UTF-8, or name its "
            "encoding with --encoding, such as --encoding cp1252 or --encoding utf-16"
        ) from error
    except LookupError as error:
        raise ErcError(f"--encoding {encoding!r} is not a known text encoding") from error


def decode(data: bytes, encoding: str) -> str:
    """`data` as text, without a byte-order mark, and with every line ending in LF."""
    with decoding(encoding):
        return data.decode(encoding).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path | str, encoding: str = "utf-8") -> str:
    with reading(path), Path(path).open("rb") as file:
        check_size(os.fstat(file.fileno()).st_size)
        return decode(file.read(), encoding)


def parse_json(text: str, source: Path | str) -> Any:
    try:
        return json.loads(text)
    except RecursionError as error:
        raise ErcError(f"{source}: the JSON is nested too deeply") from error
    except ValueError as error:
        raise ErcError(f"{source}: not valid JSON: {error}") from error


def list_items(file: TextIO) -> Iterator[Any]:
    """The objects of a JSON list, each parsed as it is asked for."""
    decoder, text, position = json.JSONDecoder(), file.read(_BLOCK_CHARACTERS).lstrip()[1:], 0
    for number in count(1):
        while True:
            try:
                item, end = decoder.raw_decode(text, _SPACE.match(text, position).end())  # type: ignore[union-attr]
                if after := _AFTER_ITEM.match(text, end):
                    break
                cause = "Expecting ',' delimiter"
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", str(error))
            text, position = text[position:], 0
            if len(text) > MAX_JSON_BYTES or not (more := file.read(max(len(text), _BLOCK_CHARACTERS))):
                raise ErcError(f"item {number:,} is not valid JSON, or is too large: {cause}")
            text += more
        yield item
        position = after.end()
        if after[1] == "]":
            if (text[position:] + file.read(_BLOCK_CHARACTERS)).strip():
                raise ErcError("not valid JSON: something follows the end of the list")
            return


@contextmanager
def open_zip(path: Path, inner: io.BytesIO | None = None) -> Iterator[zipfile.ZipFile]:
    """Open the archive `path`, or the archive `inner` from inside it, if it unpacks within the limits."""
    try:
        with zipfile.ZipFile(inner or path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            check_size(size)
            if size > max(SMALL_ARCHIVE_BYTES, MAX_PACKING_RATIO * path.stat().st_size):
                raise ErcError(f"unpacks to {size:,} bytes, over {MAX_PACKING_RATIO} times its size")
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ErcError(f"damaged, locked with a password, or not a {path.suffix} file ({error})") from error


def is_litter(name: str) -> bool:
    """Whether this is a hidden file, or one of those that macOS and Office leave beside real ones."""
    return name.startswith((".", "~$", "__MACOSX"))


def levels(root: Path) -> Iterator[list[Path]]:
    """The entries of `root`, then those of its folders, and so on. A file is its own only level."""
    if not root.is_dir():
        yield [root]
        return
    folders = [root]
    for _ in range(MAX_FOLDER_DEPTH):
        readable = (folder for folder in folders if os.access(folder, os.R_OK | os.X_OK))
        entries = sorted(path for folder in readable for path in folder.iterdir() if not is_litter(path.name))
        yield entries
        folders = [path for path in entries if path.is_dir()]
