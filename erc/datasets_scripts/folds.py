"""Dividing a corpus into folds, each with its training, validation and test dialogues."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.groups import grouped, held_out
from erc.datasets_scripts.split_files import SPLITS
from erc.datasets_scripts.splitting import HELD_OUT_SHARE
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue


@dataclass(frozen=True)
class Fold:
    number: int
    train: list[Dialogue]
    validation: list[Dialogue]
    test: list[Dialogue]
    group_by: str | None = None  # what k-fold kept together

    @property
    def all(self) -> list[Dialogue]:
        return [*self.train, *self.validation, *self.test]


def make_folds(
    corpus: Corpus, wanted: Sequence[int] | None = None, kfold: int | None = None, group_by: str | None = None
) -> list[Fold]:
    """The `wanted` folds, or all. The seed of training never changes them.

    With `kfold`, all splits are pooled and divided anew. Otherwise a corpus of sessions leaves one session
    out, and any other has one fold.
    """
    if kfold is not None:
        folds = _k_folds(corpus, kfold, group_by)
    elif corpus.conventions.has_sessions:
        present = [int(name.removeprefix("session")) for name in corpus.dialogues]
        folds = [_session_fold(corpus, number) for number in wanted or present]
    else:
        folds = [Fold(1, *map(corpus.split, SPLITS))]  # type: ignore[arg-type]
    if absent := set(wanted or ()) - {fold.number for fold in folds}:
        known = "fixed splits, so its only fold is 1" if kfold is None else f"folds 1 to {kfold}"
        raise ErcError(f"there is no fold {min(absent)}: {corpus.name} has {known}")
    return [fold for fold in folds if not wanted or fold.number in wanted]


def sample(dialogues: list[Dialogue], count: int) -> list[Dialogue]:
    """The same `count` dialogues every time, in their order."""
    chosen = random.Random(0).sample(range(len(dialogues)), min(count, len(dialogues)))
    return [dialogues[index] for index in sorted(chosen)]


def _session_fold(corpus: Corpus, session: int) -> Fold:
    test = corpus.split(f"session{session}")
    rest = _without(corpus.split("all"), test)
    if len(rest) < 2:
        raise ErcError(f"testing on session {session} needs another session to train on")
    validation = sample(rest, max(1, round(HELD_OUT_SHARE * len(rest))))
    return Fold(session, _without(rest, validation), validation, test)


def _k_folds(corpus: Corpus, count: int, group_by: str | None) -> list[Fold]:
    if count < 2:
        raise ErcError(f"--kfold is {count}, and must be at least 2")
    everything, needed = (
        corpus.split("all"),
        count if count > 2 else 4,
    )  # each fold also needs validation data
    labelled = [one for one in everything if any(turn["labels"] for turn in one["turns"])]
    groups, how, _ = grouped(labelled, corpus.conventions, group_by, needed, corpus.split_seed or 0)
    if len(groups) < needed:
        raise ErcError(f"--kfold {count} needs {needed} labelled dialogues, and there are {len(groups)}")
    parts: list[list[Dialogue]] = [[] for _ in range(count)]
    homes = {}
    for group in sorted(groups, key=len, reverse=True):  # each joins the part that is smallest so far
        homes[id(group)] = home = min(range(count), key=lambda number: len(parts[number]))
        parts[home] += group
    folds = []
    for number, test in enumerate(parts):
        others = [group for group in groups if homes[id(group)] != number]
        validation = held_out(others, max(1, round(HELD_OUT_SHARE * sum(map(len, others)))), spare=1)
        train = [dialogue for group in others for dialogue in group]
        in_order = (_without(everything, _without(everything, part)) for part in (train, validation, test))
        folds.append(Fold(number + 1, *in_order, group_by=how))  # type: ignore[misc,arg-type]
    return folds


def _without(dialogues: list[Dialogue], others: list[Dialogue]) -> list[Dialogue]:
    excluded = set(map(id, others))
    return [dialogue for dialogue in dialogues if id(dialogue) not in excluded]
