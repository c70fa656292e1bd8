"""Reading any corpus by name."""

import hashlib
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from erc.datasets_scripts.schema import Conventions, Request, all_turns
from erc.inputs.cells import parse_labels
from erc.inputs.columns import parse_columns
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue
from erc.model.votes_erc import Panel
from erc.reports.text import printable

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

# Each is a module of this package, with a `read` function and, if it needs them, its `CONVENTIONS`.
CORPORA = ("iemocap", "emotionlines", "meld", "emorynlp", "dailydialog", "cremad", "goemotions", "table")


@dataclass(frozen=True)
class Corpus:
    """A corpus's dialogues by split, and what training and model cards need to know about it."""

    name: str
    dialogues: dict[str, list[Dialogue]]
    classes: tuple[str, ...]  # as voted, unmerged
    credit: str
    licence: str
    panel: Panel | None = None  # None where each turn has one label
    notes: tuple[str, ...] = ()  # they count the flaws that the reader handled
    drawn: tuple[str, ...] = ()  # the splits that a table did not name itself
    split_seed: int | None = None
    group_by: str | None = None  # what the drawn splits keep together

    @property
    def conventions(self) -> Conventions:
        return conventions_of(self.name)

    @cached_property
    def splits(self) -> "DatasetDict":
        """The dialogues as memory-mapped `datasets` splits, whose description holds the other fields."""
        from datasets import DatasetDict

        from erc.datasets_scripts.arrow import to_dataset

        about = {name: getattr(self, name) for name in ("name", "classes", "credit", "licence", "drawn")}
        about |= {
            "panel": self.panel and asdict(self.panel),
            "split_seed": self.split_seed,
            "group_by": self.group_by,
        }
        return DatasetDict(
            {name: to_dataset(name, rows, json.dumps(about)) for name, rows in self.dialogues.items()}
        )

    @classmethod
    def from_splits(cls, splits: "Mapping[str, Dataset]") -> "Corpus":
        """The corpus of splits that `load_corpus` returned. They may have been filtered or edited since."""
        try:
            about = json.loads(next(iter(splits.values())).info.description)
        except (AttributeError, StopIteration, ValueError):
            raise ErcError("expected the splits that erc.load_corpus returns") from None
        about |= {name: tuple(about[name]) for name in ("classes", "drawn")}
        about["panel"] = about["panel"] and Panel(**about["panel"])
        return cls(dialogues={str(name): split.to_list() for name, split in splits.items()}, **about)

    def split(self, name: str) -> list[Dialogue]:
        """The dialogues of one split, or of "all"."""
        if name == "all":
            return [dialogue for dialogues in self.dialogues.values() for dialogue in dialogues]
        if not self.dialogues.get(name):
            present = ", ".join(split for split, dialogues in self.dialogues.items() if dialogues)
            raise ErcError(f"the data has no {name} dialogues; it has {present or 'none at all'}")
        return self.dialogues[name]

    def has(self, modality: str) -> bool:
        return any(turn.get(modality) for turn in all_turns(*self.dialogues.values()))

    @cached_property
    def digest(self) -> str:
        """Of the rows and their splits. It stays the same when the corpus is moved."""
        digest = hashlib.sha256(repr((self.classes, self.panel)).encode())
        for split, dialogues in self.dialogues.items():
            for dialogue in dialogues:
                digest.update(json.dumps([split, *_identity(dialogue)]).encode())
        return digest.hexdigest()[:32]

    @cached_property
    def unsplit_digest(self) -> str:
        """Of the rows alone, so that it is the same however the splits were drawn."""
        rows = sorted(json.dumps(_identity(dialogue)) for dialogue in self.split("all"))
        return hashlib.sha256("\n".join(rows).encode()).hexdigest()[:32]


def read_corpus(
    name: str,
    data_dir: Path | str,
    *,
    sessions: Sequence[int] | None = None,
    encoding: str = "utf-8",
    split_seed: int | None = 0,
    group_by: str | None = None,
    classes: Sequence[str] | None = None,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
) -> Corpus:
    """Read a corpus.

    Args:
        name: One of `CORPORA`; "table" is for your own data.
        data_dir: The corpus's folder, or a table.
        sessions: The sessions of IEMOCAP to read (default: those present).
        encoding: That of the text files.
        split_seed: Draws the splits that a table lacks. With None, none are drawn.
        group_by: "speaker" or "dialogue": what a drawn split keeps on one side. The default is the speaker
            if the table has audio and names recurring people.
        classes: A table's classes. Any other label is then an error.
        columns: Which of a table's columns holds which field, such as `{"text": "body"}`.

    Returns:
        A `Corpus`, for `erc.train`.
    """
    if name not in CORPORA:
        raise ErcError(f"unknown corpus {name!r}; choose from {', '.join(CORPORA)}")
    if classes and name != "table":
        raise ErcError(f"--labels is for --corpus table; {name} has its own classes")
    if columns and name != "table":
        raise ErcError(f"--column is for --corpus table; {name} has its own columns")
    path = Path(data_dir).expanduser()
    if not path.exists():
        raise ErcError(f"{path}: no such file or folder; check --data_dir")
    allowed = tuple(dict.fromkeys(label for value in classes or () for label in parse_labels(value)))
    corpus: Corpus = _reader(name).read(
        Request(path, sessions, encoding, split_seed, group_by, allowed or None, parse_columns(columns))
    )
    if sessions and not corpus.conventions.has_sessions:
        raise ErcError(f"--sessions chooses among a corpus's sessions, and {corpus.name} has none")
    for split, dialogues in corpus.dialogues.items():
        if not dialogues:
            raise ErcError(f"{path}: the {split} split holds no dialogues")
    return corpus if corpus.drawn else replace(corpus, split_seed=split_seed, group_by=group_by)


def load_corpus(name: str, data_dir: Path | str, **options: Any) -> "DatasetDict":
    """Read a corpus as `datasets` splits, with a row for each dialogue and all votes.

    The arguments are those of `read_corpus`. Flaws in the files are counted on standard error.
    """
    corpus = read_corpus(name, data_dir, **options)
    print_notes(corpus.notes)
    return corpus.splits


def as_corpus(data: Any, **options: Any) -> Corpus:
    """A corpus, from itself, from the splits of `load_corpus`, or from a table's path with its `options`."""
    if not isinstance(data, str | Path):
        if options.get("columns"):
            raise ErcError(
                "`columns` goes with a table's path; give it to erc.read_corpus or erc.load_corpus"
            )
        return data if isinstance(data, Corpus) else Corpus.from_splits(data)
    corpus = read_corpus("table", data, **options)
    print_notes(corpus.notes)
    return corpus


def conventions_of(name: str | None) -> Conventions:
    return getattr(_reader(name), "CONVENTIONS", Conventions()) if name in CORPORA else Conventions()


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(printable(note), file=sys.stderr)


def clip_identity(audio: str | None) -> tuple[str, int | None] | None:
    """What stays the same about an audio file when it is moved."""
    if audio is None:
        return None
    path = Path(audio)
    try:
        return path.name, path.stat().st_size
    except OSError:
        return path.name, None


def _reader(name: str | None) -> ModuleType:
    return import_module(f"erc.datasets_scripts.{name}")


def _identity(dialogue: Dialogue) -> list[Any]:
    turns = [{**turn, "audio": clip_identity(turn["audio"]), "row": None} for turn in dialogue["turns"]]
    return [dialogue["dialogue_id"], dialogue["subset"], turns]
