"""Predicted distributions beside the annotators' votes, and their scores."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from erc.datasets_scripts.schema import all_turns
from erc.evaluate_metrics.scores import score
from erc.evaluation.intervals import Draws, bootstrap, intervals_of
from erc.evaluation.tasks import Task
from erc.files import atomic
from erc.model.turns_erc import Dialogue, Turn

_KEPT_FIELDS = ("speaker", "text", "labels", "majority", "audio")
_OF_DISTRIBUTIONS = ("aupr", "kl", "ece")


@dataclass
class Predictions:
    """A row for each turn of the `dialogues`, over the labels that the `task` reports."""

    dialogues: Sequence[Dialogue]
    task: Task
    probabilities: np.ndarray
    agreement: np.ndarray | None = None
    modalities: Sequence[str] = ()
    states: np.ndarray | None = None
    are_labels: bool = False  # each row is only a label, so scores of distributions do not apply

    def __post_init__(self) -> None:
        self.turns: list[Turn] = list(all_turns(self.dialogues))
        self.references = self.task.reported.majorities(self.turns)
        self.votes = self.task.reported.votes(self.turns)
        self.has_majority = np.array([turn["majority"] is not None for turn in self.turns])
        # Turns that nobody labelled were context, and count for nothing.
        self.scored = np.flatnonzero([bool(turn["labels"]) for turn in self.turns])

    def scores(self, rows: np.ndarray | None = None) -> dict[str, Any]:
        """Every score that applies to these rows, or to all scored ones."""
        task, rows = self.task, self.scored if rows is None else rows
        scores = score(
            self.probabilities[rows],
            self.references[rows],
            task.reported.names,
            votes=self.votes[rows],
            has_majority=self.has_majority[rows] if task.panel else None,
            agreement=self.agreement[rows] if task.panel and self.agreement is not None else None,
            four_way=task.four_way,
            ignore=task.ignored,
        )
        return {k: v for k, v in scores.items() if not (self.are_labels and k.startswith(_OF_DISTRIBUTIONS))}

    def report(self) -> dict[str, Any]:
        """`scores` with their numbers of turns and their intervals, and the same for each subset."""
        subsets = {name: self._report(rows, self.draws[name]) for name, rows in self._subsets.items() if name}
        return self._report(self.scored, self.draws[""]) | ({"subsets": subsets} if subsets else {})

    @cached_property
    def unit(self) -> str:
        """What the bootstrap resamples: the speakers of single clips, and otherwise whole dialogues."""
        are_single = len(self.turns) == len(self.dialogues) and any(turn["audio"] for turn in self.turns)
        speakers = {turn["speaker"] for turn in self.turns}
        return "speaker" if are_single and None not in speakers and len(speakers) > 1 else "dialogue"

    @cached_property
    def draws(self) -> dict[str, Draws]:
        """The scores of each bootstrap resample: under "" for all turns, and under each subset's name."""
        units = np.repeat(np.arange(len(self.dialogues)), [len(one["turns"]) for one in self.dialogues])
        if self.unit == "speaker":
            units = np.array([str(turn["speaker"]) for turn in self.turns])
        return {name: bootstrap(self.scores, rows, units[rows]) for name, rows in self._subsets.items()}

    def described(self) -> list[dict[str, Any]]:
        """Each turn with its place, its votes and its prediction."""
        import torch

        from erc.model.results_erc import describe

        turns = [
            {"dialogue_id": one["dialogue_id"], "turn": number} | {name: turn[name] for name in _KEPT_FIELDS}
            for one in self.dialogues
            for number, turn in enumerate(one["turns"], 1)
        ]
        agreement = None if self.agreement is None else torch.as_tensor(self.agreement)
        probabilities, labels = torch.as_tensor(self.probabilities), self.task.reported.names
        described = describe(turns, labels, self.modalities, probabilities, agreement)
        return [{name: value for name, value in turn.items() if name != "audio"} for turn in described]

    def write(self, path: Path) -> None:
        with atomic(path) as temporary, temporary.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(turn) + "\n" for turn in self.described())

    @cached_property
    def _subsets(self) -> dict[str, np.ndarray]:
        owners = [(one["subset"] or "").split("; ") for one in self.dialogues for _ in one["turns"]]
        names = sorted({name for row in self.scored for name in owners[row]} - {""})
        within = {name: np.array([row for row in self.scored if name in owners[row]]) for name in names}
        return {"": self.scored, **within}

    def _report(self, rows: np.ndarray, draws: Draws) -> dict[str, Any]:
        if not (scores := self.scores(rows)):
            return {}
        references = self.references[rows]
        counts = {
            "aupr": len(rows),
            "kl": int(self.votes[rows].any(1).sum()),
            "ece_votes": int(self.votes[rows].any(1).sum()),
            **dict.fromkeys(("wa_4", "ua_4"), int(np.isin(references, self.task.four_way or ()).sum())),
        }
        per_score = {
            name: counts.get("aupr" if name.startswith("aupr") else name, int((references >= 0).sum()))
            for name, value in scores.items()
            if isinstance(value, float)
        }
        extra = {"turns": len(rows), "turns_per_score": per_score, "resampled": self.unit}
        return scores | extra | {"intervals": intervals_of(draws)}
