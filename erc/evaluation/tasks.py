"""Which classes a model learns and reports, and what each turn's votes mean for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from erc.datasets_scripts import Corpus
from erc.datasets_scripts.schema import Conventions
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue, Turn
from erc.model.votes_erc import Panel

_SYNONYMS = [
    ("happy", "happiness", "joy", "joyful", "excited"),
    ("sad", "sadness"),
    ("angry", "anger", "mad"),
    ("fearful", "fear", "scared"),
    ("surprised", "surprise"),
    ("disgusted", "disgust"),
]


@dataclass(frozen=True)
class Classes:
    """Some `names`, and the position among them of each class of a corpus (-1: left out)."""

    names: tuple[str, ...]
    positions: dict[str, int]

    def majorities(self, turns: Sequence[Turn]) -> np.ndarray:
        """Classes are merged after voting, so merging never makes a majority. -1 where there is none."""
        return np.array([self.positions.get(turn["majority"] or "", -1) for turn in turns], dtype=np.int64)

    def votes(self, turns: Sequence[Turn]) -> np.ndarray:
        counts = np.zeros((len(turns), len(self.names) + 1), dtype=np.float32)
        for row, turn in zip(counts, turns, strict=True):
            for vote in turn["labels"] or ():
                row[self.positions[vote]] += 1
        return counts[:, :-1]

    def only_scored(self, dialogues: Sequence[Dialogue]) -> list[Dialogue]:
        """The dialogues without the turns whose majority is none of these classes."""
        kept = (
            {**one, "turns": [turn for turn in one["turns"] if self.majorities([turn])[0] >= 0]}
            for one in dialogues
        )
        return [dialogue for dialogue in kept if dialogue["turns"]]

    def renamings(self) -> list[str]:
        """Each class of the corpus that counts under another name or not at all, as `--label_map` has it."""
        found = {name: self.names[index] if index >= 0 else "" for name, index in self.positions.items()}
        return [f"{name}={other}" for name, other in found.items() if name != other]


@dataclass(frozen=True)
class Task:
    learned: Classes
    reported: Classes
    panel: Panel | None
    conventions: Conventions = field(default_factory=Conventions)

    @property
    def four_way(self) -> list[int] | None:
        four = self.conventions.four_way
        return [0, 1, 2, 3] if four and self.reported.names[:4] == four else None

    @property
    def ignored(self) -> int | None:
        """The class that the F1 averages leave out."""
        position = self.reported.positions.get(self.conventions.left_out_of_f1 or "", -1)
        return position if position >= 0 else None

    def config_fields(self) -> dict[str, Any]:
        merged = self.learned != self.reported
        return {
            "id2label": dict(enumerate(self.reported.names)),
            "label2id": {name: index for index, name in enumerate(self.reported.names)},
            "vote_classes": list(self.learned.names),
            "class_map": [self.reported.positions[name] for name in self.learned.names] if merged else None,
            "panel_size": self.panel.size if self.panel else None,
            "panel_min_votes": self.panel.min_votes if self.panel else 1,
        }


def training_task(corpus: Corpus, classes: int | None, raw_votes: bool) -> Task:
    """The corpus's own classes, or its standard task with this number of `classes`."""
    if classes is not None and classes not in corpus.conventions.tasks:
        raise ErcError(f"--classes chooses a task of IEMOCAP, and the corpus is {corpus.name}")
    if len(corpus.classes) < 2:
        raise ErcError(f"training needs at least two classes, and the data has {len(corpus.classes)}")
    reported = classes_among(corpus, corpus.classes if classes is None else corpus.conventions.tasks[classes])
    learned = classes_among(corpus, corpus.classes) if raw_votes else reported
    return Task(learned, reported, corpus.panel, corpus.conventions)


def scoring_task(corpus: Corpus, labels: Sequence[str], label_map: Mapping[str, str] | None = None) -> Task:
    """Score a model with these `labels`, after `label_map` has renamed both them and the data's classes.

    An empty new name leaves a class out. Any other class of the data must be among the model's.
    """
    label_map = label_map or {}
    names = tuple(dict.fromkeys(filter(None, (label_map.get(label, label) for label in labels))))
    reported = classes_among(corpus, names, label_map)
    lacking = [name for name, at in reported.positions.items() if at < 0 and label_map.get(name) != ""]
    if lacking and tuple(labels) not in corpus.conventions.tasks.values():
        raise ErcError(
            f"the model has no label for {', '.join(lacking)}; its labels are {', '.join(labels)}. Rename "
            f"either side with --label_map OLD=NEW, or leave a class unscored with --label_map {lacking[0]}="
        )
    return Task(reported, reported, corpus.panel, corpus.conventions)


def task_of_model(corpus: Corpus, labels: Sequence[str], vote_classes: Sequence[str] | None) -> Task:
    """The task that trains an existing head on `corpus`."""
    task = scoring_task(corpus, labels)
    return replace(task, learned=classes_among(corpus, tuple(vote_classes or labels)))


def classes_among(
    corpus: Corpus, names: tuple[str, ...], label_map: Mapping[str, str] | None = None
) -> Classes:
    """Where each class of the corpus stands among `names`, by itself or as a synonym."""

    def position(name: str) -> int:
        synonyms = next((group for group in _SYNONYMS if name in group), ())
        found = (names.index(other) for other in (name, *synonyms, "others") if name and other in names)
        return next(found, -1)

    return Classes(names, {name: position((label_map or {}).get(name, name)) for name in corpus.classes})
