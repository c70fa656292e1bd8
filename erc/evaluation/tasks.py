"""Which classes a model learns and reports, and what each turn's votes mean for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Turn
from erc.model.votes_erc import Panel

if TYPE_CHECKING:
    from erc.datasets_scripts import Corpus

_FOUR = ("neutral", "happy", "sad", "angry")
IEMOCAP_LABELS = {
    4: _FOUR,
    5: (*_FOUR, "others"),
    6: ("neutral", "happy", "excited", "sad", "angry", "frustrated"),
}


@dataclass(frozen=True)
class Classes:
    """Some `names`, and the position among them of each class of a corpus (-1: left out)."""

    names: tuple[str, ...]
    positions: dict[str, int]

    def majorities(self, turns: Sequence[Turn]) -> np.ndarray:
        """Classes are merged after voting, so merging never makes a majority. -1 where there is none."""
        return np.array([self.positions.get(turn["majority"], -1) for turn in turns], dtype=np.int64)

    def votes(self, turns: Sequence[Turn]) -> np.ndarray:
        counts = np.zeros((len(turns), len(self.names) + 1), dtype=np.float32)
        for row, turn in zip(counts, turns, strict=True):
            for vote in turn["labels"] or ():
                row[self.positions[vote]] += 1
        return counts[:, :-1]


@dataclass(frozen=True)
class Task:
    corpus: str
    learned: Classes
    reported: Classes
    panel: Panel | None

    @property
    def four_way(self) -> list[int] | None:
        is_defined = self.corpus == "iemocap" and self.reported.names[:4] == _FOUR
        return [0, 1, 2, 3] if is_defined else None

    @property
    def ignored(self) -> int | None:
        """DailyDialog's F1 leaves out the neutral class."""
        return self.reported.positions["neutral"] if self.corpus == "dailydialog" else None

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


def training_task(corpus: "Corpus", classes: int | None, raw_votes: bool) -> Task:
    if classes is not None and corpus.name != "iemocap":
        raise ErcError(f"--classes chooses a task of IEMOCAP, and the corpus is {corpus.name}")
    if len(corpus.classes) < 2:
        raise ErcError(f"training needs at least two classes, and the data has {len(corpus.classes)}")
    reported = _classes(corpus, corpus.classes if classes is None else IEMOCAP_LABELS[classes])
    return Task(
        corpus.name, _classes(corpus, corpus.classes) if raw_votes else reported, reported, corpus.panel
    )


def scoring_task(corpus: "Corpus", labels: Sequence[str]) -> Task:
    """Score a model with these `labels` on the turns whose class it has, under this or another name."""
    reported = _classes(corpus, tuple(labels))
    if max(reported.positions.values(), default=-1) < 0:
        raise ErcError(
            f"the model's labels ({', '.join(labels)}) are none of the data's ({', '.join(corpus.classes)})"
        )
    return Task(corpus.name, reported, reported, corpus.panel)


_SYNONYMS = [
    ("happy", "happiness", "joy", "joyful", "excited"),
    ("sad", "sadness"),
    ("angry", "anger", "mad"),
    ("fearful", "fear", "scared"),
    ("surprised", "surprise"),
    ("disgusted", "disgust"),
]


def _classes(corpus: "Corpus", names: tuple[str, ...]) -> Classes:
    def position(name: str) -> int:
        synonyms = next((group for group in _SYNONYMS if name in group), ())
        return next((names.index(other) for other in (name, *synonyms, "others") if other in names), -1)

    return Classes(names, {name: position(name) for name in corpus.classes})
