"""The records that every reader produces, as plain Python."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from erc.model.errors_erc import ErcError
from erc.model.votes_erc import Panel

Turn = dict[str, Any]
Dialogue = dict[str, Any]


@dataclass(frozen=True)
class Request:
    """Where a corpus lies, and the options that it is read with."""

    path: Path
    sessions: Sequence[int] | None = None
    encoding: str = "utf-8"
    split_seed: int = 0
    classes: Sequence[str] | None = None


@dataclass(frozen=True)
class Contents:
    """What a reader found. `notes` count the flaws that it handled."""

    name: str
    splits: dict[str, list[Dialogue]]
    classes: tuple[str, ...]
    credit: str
    licence: str
    panel: Panel | None = None
    notes: tuple[str, ...] = ()


def new_turn(row: int, **fields: Any) -> Turn:
    """A turn from line or row `row` of its file. Fields that are not given are empty."""
    empty = dict.fromkeys(("speaker", "text", "audio", "channel", "start", "end"))
    return {**empty, "labels": [], "self_labels": [], "majority": None, "row": row, **fields}


def new_dialogue(
    dialogue_id: str, source: Path | str, turns: list[Turn], subset: str | None = None
) -> Dialogue:
    return {"dialogue_id": dialogue_id, "source": str(source), "subset": subset, "turns": turns}


def turns_of(*splits: Iterable[Dialogue]) -> Iterator[Turn]:
    return (turn for split in splits for dialogue in split for turn in dialogue["turns"])


def known_label(label: str, classes: Sequence[str]) -> str:
    """`label` in lower case, which must be one of `classes`."""
    if label.lower() not in classes:
        raise ErcError(f"unknown label {label!r}; the classes are {', '.join(map(repr, classes))}")
    return label.lower()


def single_label(label: str, classes: Sequence[str]) -> dict[str, Any]:
    """The label fields of a turn in a corpus with one label a turn, or none where `label` is empty."""
    if not label:
        return {}
    label = known_label(label, classes)
    return {"labels": [label], "majority": label}


def counted(notes: dict[str, int]) -> tuple[str, ...]:
    """One line for each flaw that occurred."""
    return tuple(f"{flaw}: {count:,}" for flaw, count in notes.items() if count)
