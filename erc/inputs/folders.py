"""Folders become the files in them that hold conversations."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from erc.inputs.conversations import RECORDING_SUFFIXES, SUFFIXES
from erc.inputs.tables import TABLE_SUFFIXES, read_table
from erc.inputs.text_files import is_litter
from erc.model.errors_erc import ErcError

_PAPERWORK = {"readme", "license", "licence", "notice", "copying"}


def find_files(paths: Iterable[str | Path], *, encoding: str = "utf-8") -> list[str]:
    """`paths`, with each folder replaced by the files under it, sorted. Other paths pass unchecked."""
    found = []
    for path in map(str, paths):
        found += _conversation_files(Path(path), encoding) if path != "-" and Path(path).is_dir() else [path]
    return found


def _conversation_files(folder: Path, encoding: str) -> list[str]:
    files = sorted(
        file
        for file in _walk(folder)
        if file.suffix.lower() in SUFFIXES and file.stem.lower() not in _PAPERWORK and file.is_file()
    )
    if not files:
        raise ErcError(f"{folder}: holds no conversations; the formats are {', '.join(SUFFIXES)}")
    if not any(file.suffix.lower() in RECORDING_SUFFIXES for file in files):
        return list(map(str, files))
    clips = set()
    for table in (file for file in files if file.suffix.lower() in TABLE_SUFFIXES):
        with suppress(ErcError):  # reported when the table's own turn comes
            clips |= {turn["audio"] for one in read_table(table, encoding=encoding) for turn in one["turns"]}
    listed = {os.path.realpath(clip) for clip in clips if clip}
    return [str(file) for file in files if os.path.realpath(file) not in listed]


def _walk(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise ErcError(f"{error.filename}: cannot be read: {error.strerror}") from error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not is_litter(name)]
        yield from (Path(parent, name) for name in names if not is_litter(name))
