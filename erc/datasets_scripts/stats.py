"""Counting a corpus."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.schema import all_turns
from erc.model.turns_erc import Dialogue


def corpus_stats(corpus: Corpus) -> dict[str, Any]:
    """Counts for the whole corpus, with the same counts for each split under "splits"."""
    everything = [dialogue for dialogues in corpus.dialogues.values() for dialogue in dialogues]
    return {
        "corpus": corpus.name,
        **_counts(everything, corpus.classes),
        "raters": corpus.panel.size if corpus.panel else 1,
        "splits": {split: _counts(rows, corpus.classes) for split, rows in corpus.dialogues.items()},
        "notes": list(corpus.notes),
    }


def _counts(dialogues: list[Dialogue], classes: Sequence[str]) -> dict[str, Any]:
    turns = list(all_turns(dialogues))
    votes = Counter(label for turn in turns for label in turn["labels"])
    majorities = Counter(turn["majority"] for turn in turns if turn["labels"])
    return {
        "dialogues": len(dialogues),
        "turns": len(turns),
        "votes": votes.total(),
        "no_majority": majorities[None],
        "unlabelled": len(turns) - majorities.total(),
        "with_text": sum(bool(turn["text"]) for turn in turns),
        "with_audio": sum(bool(turn["audio"]) for turn in turns),
        "classes": {name: majorities[name] for name in classes},
        "class_votes": {name: votes[name] for name in classes},
    }
