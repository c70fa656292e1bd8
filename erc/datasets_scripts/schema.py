"""What every reader is given, and the pieces that it builds its corpus from."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue, Turn, new_turn


@dataclass(frozen=True)
class Request:
    """Where a corpus lies, and the options that it is read with."""

    path: Path
    sessions: Sequence[int] | None = None
    encoding: str = "utf-8"
    split_seed: int | None = 0
    group_by: str | None = None
    classes: Sequence[str] | None = None
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Conventions:
    """How the literature trains and scores on a corpus, where that differs from the usual."""

    tasks: Mapping[int, tuple[str, ...]] = field(default_factory=dict)  # sets of labels, by their number
    default_tasks: Mapping[str, int] = field(default_factory=dict)  # by recipe; "default" serves the others
    default_folds: Mapping[int, list[int]] = field(default_factory=dict)  # by task, if it does not run all
    four_way: tuple[str, ...] = ()  # the classes of the 4-way accuracies
    left_out_of_f1: str | None = None  # the headline score is then micro-F1 without this class
    modalities: tuple[str, ...] = ()  # what to train on, if not all that the corpus holds
    has_sessions: bool = False  # the splits are sessions, and each is the test data of one fold
    material: str | None = None  # a source whose lines other corpora have too
    person: Callable[[Dialogue, Turn], str] = field(default=lambda _, turn: str(turn["speaker"]))


def new_dialogue(
    dialogue_id: str, source: Path | str, turns: list[Turn], subset: str | None = None
) -> Dialogue:
    return {"dialogue_id": dialogue_id, "source": str(source), "subset": subset, "turns": turns}


def corpus_turn(turn: Turn) -> Turn:
    """A turn of a user's file, with the fields that every corpus has."""
    return new_turn(turn["row"], **turn | {"labels": turn["labels"] or []})


def all_turns(*splits: Iterable[Dialogue]) -> Iterator[Turn]:
    return (turn for split in splits for dialogue in split for turn in dialogue["turns"])


def known_label(label: str, classes: Sequence[str]) -> str:
    """`label` in lower case, which must be one of `classes`."""
    if label.lower() not in classes:
        raise ErcError(f"unknown label {label!r}; the classes are {', '.join(map(repr, classes))}")
    return label.lower()


def single_label(label: str, classes: Sequence[str]) -> Turn:
    """The label fields of a turn in a corpus with one label a turn, or none where `label` is empty."""
    if not label:
        return {}
    label = known_label(label, classes)
    return {"labels": [label], "majority": label}


def counted(notes: dict[str, int]) -> tuple[str, ...]:
    """One line for each flaw that occurred."""
    return tuple(f"{flaw}: {count:,}" for flaw, count in notes.items() if count)
