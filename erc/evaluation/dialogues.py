"""A corpus as numbered dialogues, read from disk on demand, and their division into folds."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from datasets import concatenate_datasets

from erc.datasets_scripts import Corpus
from erc.evaluation.tasks import Task
from erc.model.audio_erc import read_clip
from erc.model.errors_erc import ErcError, located
from erc.model.turns_erc import Dialogue, check_turn, place
from erc.processes import progress

VALIDATION_SHARE = 0.1


class Dialogues:
    def __init__(self, corpus: Corpus, task: Task, drop_unscored: bool = False) -> None:
        self.corpus, self.task, self.drop_unscored = corpus, task, drop_unscored
        self.rows = concatenate_datasets(list(corpus.splits.values()))
        self._last: tuple[int, Dialogue] = (-1, {})  # a long dialogue is asked for again and again
        self.lengths = [len(self[number]["turns"]) for number in range(len(self.rows))]
        self.splits: dict[str, list[int]] = {}
        start = 0
        for name, split in corpus.splits.items():
            self.splits[str(name)] = [n for n in range(start, start + len(split)) if self.lengths[n]]
            start += len(split)

    def __getitem__(self, number: int) -> Dialogue:
        last_number, last = self._last
        if number == last_number:
            return last
        dialogue = self.rows[number]
        if self.drop_unscored:
            labels = self.task.reported.majorities(dialogue["turns"])
            dialogue["turns"] = [
                turn for turn, label in zip(dialogue["turns"], labels, strict=True) if label >= 0
            ]
        self._last = number, dialogue
        return dialogue

    def numbered(self, numbers: Sequence[int]) -> Iterator[tuple[int, Dialogue]]:
        return ((number, self[number]) for number in numbers)

    def split(self, name: str) -> list[int]:
        if not self.splits.get(name):
            present = ", ".join(split for split, numbers in self.splits.items() if numbers)
            raise ErcError(f"the data has no {name} dialogues; it has {present or 'none at all'}")
        return self.splits[name]

    def check(self, numbers: Sequence[int], audio: bool) -> None:
        """Read every turn once, so that a bad one stops the run before any training."""
        for number in progress(numbers, "Checking clips", "dialogue", shown=audio):
            dialogue = self[number]
            for index, turn in enumerate(dialogue["turns"]):
                with located(place(dialogue, turn, index)):
                    check_turn(turn)
                    if audio and turn["audio"] is not None:
                        read_clip(turn)


@dataclass(frozen=True)
class Fold:
    number: int
    train: list[int]
    validation: list[int]
    test: list[int]

    @property
    def all(self) -> list[int]:
        return sorted({*self.train, *self.validation, *self.test})


def make_folds(
    dialogues: Dialogues, wanted: Sequence[int] | None, classes: int | None, most_train: int | None
) -> list[Fold]:
    """IEMOCAP leaves one session out, and other corpora have one fold. No seed changes the division."""
    if dialogues.corpus.name == "iemocap":
        present = [int(name.removeprefix("session")) for name in dialogues.splits]
        folds = [_session_fold(dialogues, n) for n in wanted or ([5] if classes == 6 else present)]
    elif wanted and set(wanted) != {1}:
        raise ErcError(f"{dialogues.corpus.name} has fixed splits, so its only fold is 1")
    else:
        folds = [Fold(1, *(dialogues.split(name) for name in ("train", "validation", "test")))]
    if most_train is None:
        return folds
    return [Fold(fold.number, _sample(fold.train, most_train), fold.validation, fold.test) for fold in folds]


def _session_fold(dialogues: Dialogues, session: int) -> Fold:
    test = dialogues.split(f"session{session}")
    others = [numbers for name, numbers in dialogues.splits.items() if name != f"session{session}"]
    rest = [number for numbers in others for number in numbers]
    if len(rest) < 2:
        raise ErcError(f"testing on session {session} needs another session to train on")
    validation = _sample(rest, max(1, round(VALIDATION_SHARE * len(rest))))
    return Fold(session, sorted(set(rest) - set(validation)), validation, test)


def _sample(numbers: list[int], count: int) -> list[int]:
    return sorted(random.Random(0).sample(numbers, min(count, len(numbers))))
