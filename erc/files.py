"""Writing files and folders so that they appear whole or not at all, and never over an input."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

from erc.model.errors_erc import ErcError


@contextmanager
def atomic(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, to be made a file or a folder, and rename it to `path` on success."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        else:
            temporary.unlink(missing_ok=True)


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(value, indent=indent, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ErcError(f"{path} is not valid JSON: {error}") from error


def check_writable(path: Path) -> None:
    """Raise `ErcError` now, before any work, if a file could not be written to `path` afterwards."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir():
        raise ErcError(f"cannot write {path}: it is a folder")
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise ErcError(f"cannot write {path}: {error.strerror}") from error


def check_not_an_input(outputs: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    """Refuse an output that would replace an input, or be read as one from an input folder next time."""
    for output, given in product(outputs, map(Path, inputs)):
        if any(path.exists() and given.exists() and path.samefile(given) for path in (output, output.parent)):
            raise ErcError(
                f"{output} would be written over or into the input {given}: choose another --output_dir"
            )
