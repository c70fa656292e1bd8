"""Tables that give each rater a row, and the numbers that stand for "no label"."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from erc.inputs.notes import Notes
from erc.inputs.order import Marks
from erc.model.turns_erc import Dialogue, Turn

UNLABELLED = {"-1", "-100"}
POLARITIES = {"-1", "0", "1"}


def join_raters(dialogues: Sequence[tuple[Dialogue, list[Marks]]], notes: Notes) -> None:
    """Make one turn, with all their votes, of the rows that rate the same turn. `marks` shrink with them."""
    has = {
        field: any(getattr(mark, field) is not None for _, marks in dialogues for mark in marks)
        for field in ("rater", "turn", "item")
    }
    if not (any(has.values()) and any(turn["labels"] for one, _ in dialogues for turn in one["turns"])):
        return
    rows = sum(len(marks) for _, marks in dialogues)
    for by_item in (True, False) if has["rater"] else (True,):  # An `id` may be the turn's, or the rating's.
        repeats = [turn for one, marks in dialogues for turn in _repeats(one, marks, by_item)]
        # Without ids, a few short replies that are equal by chance are no evidence.
        is_sure = (
            has["turn"] or (by_item and has["item"]) or 2 * sum(map(_is_distinctive, repeats)) >= len(repeats)
        )
        if repeats and ((has["rater"] and is_sure) or 4 * len(repeats) >= rows):
            for dialogue, marks in dialogues:
                _join(dialogue, marks, by_item)
            what = "Rows that rate the same turn as an earlier row, joined to it as votes"
            notes.count(what, repeats[0]["row"], len(repeats))
            return


def clear_unlabelled(turns: Iterable[Turn], classes: Sequence[str] | None, notes: Notes) -> set[str]:
    """Remove the votes of -1 and -100, unless they are `classes` or -1 is on a scale. Returns the rest."""
    turns = [turn for turn in turns if turn["labels"]]
    labels = {label for turn in turns for label in turn["labels"]}
    marks = UNLABELLED - set(classes or ())
    is_scale = labels == POLARITIES or any(
        label[:1] == "-" and label[1:].isdecimal() for label in labels - marks
    )
    if labels.isdisjoint(marks) or (is_scale and not classes):
        return labels
    for turn in turns:
        if not marks.isdisjoint(votes := turn["labels"]):
            notes.count("Labels of -1 or -100, read as no label", turn["row"])
            turn["labels"] = [vote for vote in votes if vote not in marks] or None  # type: ignore[typeddict-item]
    return labels - marks


def _keys(dialogue: Dialogue, marks: list[Marks], by_item: bool) -> Iterable[tuple[Any, ...]]:
    """What the rows of one turn have in common. A rater's second "Okay." is the second turn that says so."""
    seen: Counter[Any] = Counter()
    for turn, mark in zip(dialogue["turns"], marks, strict=True):
        said = tuple(turn[name] for name in ("speaker", "audio", "channel", "start", "end"))
        words = " ".join(unicodedata.normalize("NFKC", turn["text"] or "").split())
        key = said, words, str(mark.turn), str(mark.item) if by_item else None
        if mark.rater is not None:
            seen[key, str(mark.rater)] += 1
        yield key, seen.get((key, str(mark.rater)))


def _repeats(dialogue: Dialogue, marks: list[Marks], by_item: bool) -> list[Turn]:
    firsts: dict[Any, Turn] = {}
    keyed = zip(_keys(dialogue, marks, by_item), dialogue["turns"], strict=True)
    return [turn for key, turn in keyed if firsts.setdefault(key, turn) is not turn]


def _is_distinctive(turn: Turn) -> bool:
    return bool(turn["audio"]) or len((turn["text"] or "").split()) > 3


def _join(dialogue: Dialogue, marks: list[Marks], by_item: bool) -> None:
    firsts: dict[Any, tuple[Any, Marks]] = {}
    for key, turn, mark in zip(_keys(dialogue, marks, by_item), dialogue["turns"], marks, strict=True):
        first, _ = firsts.setdefault(key, (turn, mark))
        if first is not turn:
            first["labels"] = [*(first["labels"] or ()), *(turn["labels"] or ())] or None
            if "columns" in turn:
                first.setdefault("more_rows", []).append({"row": turn["row"], "columns": turn["columns"]})
    dialogue["turns"] = [turn for turn, _ in firsts.values()]
    marks[:] = [mark for _, mark in firsts.values()]
