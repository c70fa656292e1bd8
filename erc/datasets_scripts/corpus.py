"""Reading any corpus by name."""

import hashlib
import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from erc.datasets_scripts.schema import Contents, Request, turns_of
from erc.inputs.cells import parse_labels
from erc.model.errors_erc import ErcError
from erc.model.votes_erc import Panel

if TYPE_CHECKING:
    from datasets import DatasetDict

CORPORA = ("iemocap", "emotionlines", "meld", "emorynlp", "dailydialog", "table")


@dataclass(frozen=True)
class Corpus:
    """A corpus's splits, one row per dialogue, and what training and model cards need to know about it."""

    name: str
    splits: "DatasetDict"
    classes: tuple[str, ...]  # As voted, unmerged.
    panel: Panel | None  # None where each turn has one label.
    has_text: bool
    has_audio: bool
    notes: tuple[str, ...]
    credit: str
    licence: str
    digest: str  # Of the rows. It stays the same when the corpus is moved.


def read_contents(
    name: str,
    data_dir: Path | str,
    *,
    sessions: Sequence[int] | None = None,
    encoding: str = "utf-8",
    split_seed: int = 0,
    classes: Sequence[str] | None = None,
) -> Contents:
    """Parse a corpus into plain Python. `sessions` are IEMOCAP's; `split_seed` and `classes` a table's."""
    if name not in CORPORA:
        raise ErcError(f"unknown corpus {name!r}; choose from {', '.join(CORPORA)}")
    if classes and name != "table":
        raise ErcError(f"--labels is for --corpus table; {name} has its own classes")
    path = Path(data_dir).expanduser()
    if not path.exists():
        raise ErcError(f"{path}: no such file or folder; check --data_dir")
    allowed = tuple(dict.fromkeys(label for value in classes or () for label in parse_labels(value)))
    reader = import_module(f"erc.datasets_scripts.{'table_corpus' if name == 'table' else name}")
    contents: Contents = reader.read(Request(path, sessions, encoding, split_seed, allowed or None))
    for split, dialogues in contents.splits.items():
        if not dialogues:
            raise ErcError(f"{path}: the {split} split holds no dialogues")
    return contents


def read_corpus(name: str, data_dir: Path | str, **options: Any) -> Corpus:
    """Read a corpus, with the options of `read_contents`, into memory-mapped `datasets` splits."""
    contents = read_contents(name, data_dir, **options)

    from datasets import DatasetDict

    from erc.datasets_scripts.arrow import to_dataset

    return Corpus(
        name=contents.name,
        splits=DatasetDict({split: to_dataset(split, rows) for split, rows in contents.splits.items()}),
        classes=contents.classes,
        panel=contents.panel,
        has_text=any(turn["text"] for turn in turns_of(*contents.splits.values())),
        has_audio=any(turn["audio"] for turn in turns_of(*contents.splits.values())),
        notes=contents.notes,
        credit=contents.credit,
        licence=contents.licence,
        digest=_digest(contents),
    )


def load_corpus(name: str, data_dir: Path | str, **options: Any) -> "DatasetDict":
    """A corpus's splits, one row per dialogue, with all votes. Flaws are counted on standard error."""
    corpus = read_corpus(name, data_dir, **options)
    print_notes(corpus.notes)
    return corpus.splits


def print_notes(notes: Iterable[str]) -> None:
    from erc.reports.text import printable

    for note in notes:
        print(printable(note), file=sys.stderr)


def _digest(contents: Contents) -> str:
    digest = hashlib.sha256(repr((contents.classes, contents.panel)).encode())
    for split, dialogues in contents.splits.items():
        for dialogue in dialogues:
            turns = [
                {**turn, "audio": _clip_identity(turn["audio"]), "row": None} for turn in dialogue["turns"]
            ]
            digest.update(json.dumps([split, dialogue["dialogue_id"], dialogue["subset"], turns]).encode())
    return digest.hexdigest()[:32]


def _clip_identity(audio: str | None) -> tuple[str, int | None] | None:
    if audio is None:
        return None
    path = Path(audio)
    try:
        return path.name, path.stat().st_size
    except OSError:
        return path.name, None
