"""Choosing the dialogues to score on, so that no model is tested on what it was trained on."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from erc.datasets_scripts import Corpus
from erc.datasets_scripts.corpus import clip_identity, conventions_of
from erc.datasets_scripts.folds import make_folds
from erc.datasets_scripts.schema import all_turns
from erc.evaluation.tasks import training_task
from erc.files import read_json
from erc.hub.checkpoints import file_of
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue, Turn

SEEN_FILE = "seen.json"  # never uploaded, because a digest can confirm a guess at a private text


@dataclass(frozen=True)
class History:
    """What a checkpoint says of the data that it was trained and tested on."""

    name: str
    record: dict[str, Any] = field(default_factory=dict)  # its training.json
    seen: frozenset[str] = frozenset()  # the digests of its training and validation turns
    tested: dict[str, list[Any]] = field(default_factory=dict)  # its test dialogues' texts and votes, by id

    @classmethod
    def of(cls, checkpoint: str, revision: str | None = None) -> "History":
        record, seen, predictions = (
            file_of(checkpoint, name, revision) for name in ("training.json", SEEN_FILE, "predictions.jsonl")
        )
        stored = read_json(record) if record else {}
        tested = _tested(predictions) if predictions and "split" not in stored else {}
        return cls(checkpoint, stored, frozenset(read_json(seen) if seen else ()), tested)

    @property
    def corpus(self) -> str | None:
        return self.record.get("corpus", {}).get("name")

    def draw_of(self, corpus: Corpus) -> dict[str, Any] | None:
        """The options that split `corpus` for this checkpoint, if it was trained on these very rows."""
        split = self.record.get("split", {})
        if split.get("data") != corpus.unsplit_digest:
            return None
        return {name: split[name] for name in ("split_seed", "group_by")}

    def own_test(self, corpus: Corpus, read: Callable[..., Corpus]) -> set[str] | None:
        """The ids of its test dialogues, if it was trained on `corpus`."""
        kfold = self.record.get("split", {}).get("kfold")
        if draw := self.draw_of(corpus):
            redrawn = read(**draw)  # which differs if the table's own `split` column has changed
            if kfold or redrawn.digest == self.record["split"].get("splits"):
                return _ids(make_folds(redrawn, [self.record["fold"]], kfold, draw["group_by"])[0].test)
        if self.corpus == corpus.name != "table" and not kfold:
            return _ids(
                corpus.split(f"session{self.record['fold']}" if corpus.conventions.has_sessions else "test")
            )
        # Checkpoints of formats 1 and 2 record no split, but keep their test predictions.
        same = [d for d in corpus.split("all") if self.tested.get(d["dialogue_id"]) == _words(d["turns"])]
        return _ids(same) if 2 * len(same) > len(self.tested) else None

    def trained_on(self, corpus: Corpus, read: Callable[..., Corpus]) -> set[str]:
        """The ids of the dialogues that it may have been trained or validated on."""
        if (test := self.own_test(corpus, read)) is not None:
            return _ids(corpus.split("all")) - test
        if self.draw_of(corpus) and not self.seen:  # the same rows, and nothing says which were held out
            return _ids(corpus.split("all"))
        return _ids(
            one
            for one in (corpus.split("all") if self.seen else ())
            if 2 * sum(turn_digest(turn) in self.seen for turn in one["turns"]) > len(one["turns"])
        )

    def shares_material_with(self, corpus: Corpus) -> str | None:
        """The other corpus with the same lines that it was trained on, if there is one."""
        names = {self.corpus, *(other["name"] for other in self.record.get("also", ()))} - {corpus.name}
        material = corpus.conventions.material
        return next((name for name in names if material and conventions_of(name).material == material), None)


def seen_digests(dialogues: Iterable[Dialogue]) -> set[str]:
    return set(map(turn_digest, all_turns(dialogues)))


def turn_digest(turn: Turn) -> str:
    clip = clip_identity(turn["audio"]) and [clip_identity(turn["audio"]), turn["start"], turn["channel"]]
    return hashlib.sha256(json.dumps([turn["text"], clip]).encode()).hexdigest()[:12]


def choose_dialogues(
    histories: Sequence[History], read: Callable[..., Corpus], split: str | None, strict: bool, redraws: bool
) -> tuple[Corpus, list[Dialogue], str, list[str]]:
    """The corpus, the dialogues that all models are scored on, a name for those, and notes.

    Args:
        read: Reads the corpus, with `split_seed` and `group_by` in place of the user's if they are given.
        split: The split that the user asked for. By default it is the models' own test data, or else the
            data's named test split, or else the whole table.
        strict: Refuse data that a model was trained on, rather than note it.
        redraws: Split a table as it was split for the checkpoint that was trained on it.
    """
    corpus = read()
    if redraws and (draw := next(filter(None, (history.draw_of(corpus) for history in histories)), None)):
        corpus = read(**draw)
    trained = {history.name: history.trained_on(corpus, read) for history in histories}
    seen, notes = set().union(*trained.values()), []
    for history in histories:
        if other := history.shares_material_with(corpus):
            notes.append(f"{history.name} was trained on {other}, which shares lines with {corpus.name}.")
    if split is not None:
        dialogues, title = corpus.split(split), split
        for name, ids in trained.items():
            if count := len(ids & _ids(dialogues)):
                notes.append(
                    f"{name} was trained or validated on {count:,} of these {len(dialogues):,} dialogues."
                )
    else:
        dialogues, title = _default_dialogues(histories, corpus, read, seen)
    if strict and notes:
        raise ErcError(f"an ensemble is not scored on data that a member was trained on. {notes[0]}")
    if split is None and (left_out := len(_ids(dialogues) & seen)):
        dialogues = [one for one in dialogues if one["dialogue_id"] not in seen]
        notes.append(f"Dialogues left out because a model was trained on them: {left_out:,}")
    if all(
        one.corpus == corpus.name and one.record.get("settings", {}).get("drop_unscored") for one in histories
    ):
        task = training_task(corpus, histories[0].record["settings"]["classes"], raw_votes=False)
        dialogues = task.reported.only_scored(dialogues)  # as in the models' own training
    if not dialogues:
        raise ErcError(
            "every dialogue was in the training data of one of the models, so there is nothing to score them "
            "on together. Score each fold alone, or use other data"
        )
    return corpus, dialogues, title, notes


def _default_dialogues(
    histories: Sequence[History], corpus: Corpus, read: Callable[..., Corpus], seen: set[str]
) -> tuple[list[Dialogue], str]:
    tests = [history.own_test(corpus, read) for history in histories]
    if own := next((ids for ids in tests if ids is not None), None):
        return [one for one in corpus.split("all") if one["dialogue_id"] in own], "test"
    if corpus.conventions.has_sessions:
        raise ErcError(f"{histories[0].name} is not a fold of {corpus.name}: choose --split session5, or all")
    if "test" not in corpus.drawn:
        return corpus.split("test"), "test"
    for history in histories:
        if history.corpus == "table" and not ("split" in history.record or history.tested):
            raise ErcError(f"{history.name} does not record its training data: choose --split all, or test")
    return (corpus if seen else read(split_seed=None)).split("all"), "all"


def _ids(dialogues: Iterable[Dialogue]) -> set[str]:
    return {dialogue["dialogue_id"] for dialogue in dialogues}


def _words(turns: Iterable[Any]) -> list[Any]:
    return [[turn["speaker"], turn["text"], turn["labels"]] for turn in turns]


def _tested(path: Path) -> dict[str, list[Any]]:
    turns = map(json.loads, path.read_bytes().splitlines())
    return {name: _words(own) for name, own in groupby(turns, lambda turn: turn["dialogue_id"])}
