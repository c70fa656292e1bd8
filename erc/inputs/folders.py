"""Folders become the files in them that hold conversations."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from erc.inputs.cells import listed
from erc.inputs.columns import parse_columns
from erc.inputs.conversations import SUFFIXES, open_document
from erc.inputs.formats import read_document
from erc.inputs.parquet import open_parquet
from erc.inputs.text_files import is_litter
from erc.model.audio_decoding_erc import RECORDING_SUFFIXES
from erc.model.errors_erc import ErcError

TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
BATCH_FOLDER = ".erc"  # which marks the --output_dir of `erc predict`

_PAPERWORK = {"readme", "license", "licence", "notice", "copying"}
_OWN_FIELDS = [
    {"entropy", "agreement", "modalities"},
    {"review_score", "turns"},
]  # of turns, and of summaries


def find_files(
    paths: Iterable[str | Path],
    *,
    encoding: str = "utf-8",
    columns: Any = None,
    excluded: Iterable[str | Path] = (),
    note: Callable[[str], object] = lambda _: None,
) -> list[str]:
    """`paths`, with each folder replaced by the files under it, sorted. Other paths pass unchecked.

    The files and folders in `excluded` are left out, and so is erc's own output. `note` is told what was.
    """
    found, avoided = [], {os.path.realpath(path) for path in excluded}
    for path in map(str, paths):
        if path == "-" or not os.path.isdir(path):  # noqa: PTH112 (long names raise)
            found.append(path)
            continue
        skipped: dict[str, list[str]] = defaultdict(list)
        files = sorted(_conversation_files(Path(path), avoided, skipped))
        clips = _clips(files, encoding, parse_columns(columns))
        for file in files:
            (
                skipped["clips that a table refers to"]
                if clips and os.path.realpath(file) in clips
                else found
            ).append(str(file))
        for kind, names in skipped.items():
            if names:
                examples = listed(sorted(os.path.relpath(name, path) for name in names), 3)
                note(f"{path}: Skipped {kind}: {len(names):,} ({examples})")
        if not files:
            raise ErcError(f"{path}: holds no conversations; the formats are {', '.join(SUFFIXES)}")
    return found


def batch_record(folder: Path, name: str) -> Path:
    """Where the --output_dir `folder` records that it holds the result of the input `name`."""
    return folder / BATCH_FOLDER / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}.jsonl"


def is_batch_output(path: str | Path) -> bool:
    """Whether `erc predict` wrote this file into an --output_dir."""
    file = Path(os.path.abspath(path))  # noqa: PTH100 (links keep their names)
    for folder in (folder for folder in file.parents if os.path.isdir(folder / BATCH_FOLDER)):  # noqa: PTH112
        name = os.path.splitext(file.relative_to(folder))[0]  # noqa: PTH122 (a name may end in anything)
        if batch_record(folder, name).exists():
            return True
    return False


def _conversation_files(root: Path, avoided: set[str], skipped: dict[str, list[str]]) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise ErcError(f"{error.filename}: cannot be read: {error.strerror}") from error

    for parent, folders, names in os.walk(root, onerror=refuse):
        entered = []
        for folder in (Path(parent, name) for name in sorted(folders) if not is_litter(name)):
            if os.path.realpath(folder) in avoided:
                skipped["erc's own output"].append(str(folder))
            elif folder.is_symlink():
                skipped["links to folders"].append(str(folder))
            else:
                entered.append(folder.name)
        folders[:] = entered
        for file in (Path(parent, name) for name in names if not is_litter(name)):
            if file.suffix.lower() not in SUFFIXES or file.stem.lower() in _PAPERWORK or not file.is_file():
                skipped["files of other kinds"].append(str(file))
            elif (
                (avoided and os.path.realpath(file) in avoided)
                or is_batch_output(file)
                or _has_predictions(file)
            ):
                skipped["erc's own output"].append(str(file))
            else:
                yield file


def _has_predictions(file: Path) -> bool:
    names: list[str] = []
    with suppress(OSError, ErcError):
        if file.suffix.lower() == ".parquet":
            with open_parquet(file) as table:
                names = table.schema_arrow.names
        elif file.suffix.lower() in TABLE_SUFFIXES:
            with file.open(encoding="latin-1") as content:
                line = content.readline(1 << 20)
            names = re.findall(r'"(\w+)": ', line) if line.startswith("{") else line.strip().split(",")
    return any(fields.issubset(names) for fields in _OWN_FIELDS)


def _clips(files: list[Path], encoding: str, chosen: Any) -> set[str]:
    """The recordings that the folder's tables name as their turns' audio."""
    clips: set[str] = set()
    if any(file.suffix.lower() in RECORDING_SUFFIXES for file in files):
        for table in (file for file in files if file.suffix.lower() in TABLE_SUFFIXES):
            with suppress(ErcError):  # reported when the table's own turn comes
                dialogues = read_document(open_document(table, encoding, chosen))
                clips |= {turn["audio"] for one in dialogues for turn in one["turns"] if turn["audio"]}
    return set(map(os.path.realpath, clips))
