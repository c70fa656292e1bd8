"""Labels that are spread over columns: one for each rater, or one for each class."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from erc.inputs.cells import is_blank, parse_count, parse_labels, parses

_SEPARATORS = r"[\s_.:()\[\]-]*"
# Where several kinds stand side by side, the earliest holds the votes: `annotator_1` then holds a name.
_VOTES = [
    re.compile(pattern.replace(" ", _SEPARATORS), re.IGNORECASE)
    for pattern in (
        r" (?:rater|annotator) \d+ (?:label|emotion) ",
        r" (?:emotion|label|vote) (?:rater|annotator)? \d+ ",
        r" (?:rater|annotator)(?: \d+|[\s_.-][a-z]) ",
    )
]
_CLASS_PREFIX = re.compile(r"\s*(?:labels?|emotions?|class|is)(?:[\s_.:=-]+|(?=\d))(?=.)", re.IGNORECASE)
_EMOTIONS = (
    "admiration amusement anger angry annoyance anticipation anxiety approval calm caring confusion "
    "contempt curiosity desire disappointment disapproval disgust disgusted embarrassment excited excitement "
    "fear fearful frustrated frustration gratitude grief happiness happy joy love negative nervousness "
    "neutral optimism pessimism positive pride realization relief remorse sad sadness surprise surprised "
    "trust"
)


def label_columns(
    names: Sequence[Any], sample: Sequence[Mapping[str, Any]], named: Any, settled: bool
) -> dict[str, Any]:
    """The columns of `labels`, of raters' `votes` or of classes' `counts`.

    `named` is the column whose name says that it holds labels or, if `settled`, the list that the user gave.
    """
    if settled:
        if len(named or ()) < 2:
            return {"labels": named[0]} if named else {}
        return {"counts" if _are_classes(named, sample) else "votes": named}
    names = [name for name in names if isinstance(name, str) and len(name) < 100]
    single = {} if named is None else {"labels": named}
    votes = next(filter(None, ([name for name in names if kind.fullmatch(name)] for kind in _VOTES)), [])
    if votes and _are_classes(votes, sample):
        return single or {"counts": votes}
    if votes and (named is None or _share_labels(votes, named, sample)):
        return single | {"votes": votes}
    classes = [name for name in names if _CLASS_PREFIX.match(name) and not name.lower().startswith("is")]
    classes += [name for name in names if name not in classes and class_in(name) in _EMOTIONS.split()]
    return single or ({"counts": classes} if classes and _are_classes(classes, sample) else {})


def class_in(name: Any) -> str:
    """The class that a column such as `label_2`, `is_sad` or `joy` stands for."""
    prefix = _CLASS_PREFIX.match(name := str(name))
    return name[prefix.end() if prefix else 0 :].strip().lower()


def are_one_hot(cells: Sequence[Any]) -> bool:
    """Whether every cell is a list such as [0, 1, 0]. Raters who vote 0 or 1 would not always give one 1."""
    lists = (cell for cell in cells if isinstance(cell, list) or (isinstance(cell, str) and cell[:1] == "["))
    flags = [sorted(parse_labels(cell)) for cell in lists if parses(parse_labels, cell)]
    if len(flags) < 3 or len(flags) < sum(not is_blank(cell) for cell in cells):
        return False
    return len(flags[0]) > 1 and all(row == ["0"] * (len(flags[0]) - 1) + ["1"] for row in flags)


def _are_classes(names: Sequence[Any], sample: Sequence[Mapping[str, Any]]) -> bool:
    """Whether these are one-hot or multi-hot columns, and not raters who vote 0 or 1."""
    if len(names) < 2 or not all(parses(parse_count, row.get(name)) for row in sample for name in names):
        return False
    rows = [[parse_count(row.get(name)) for name in names] for row in sample]
    if max(map(max, rows), default=0) != 1 or any(
        re.search("(?i)rater|annotator|vote", str(n)) for n in names
    ):
        return False
    return (
        not all(class_in(name).isdecimal() for name in names)
        or max(map(sum, rows)) == 1
        or ("0" in map(class_in, names) and min(map(sum, rows)) < len(names) > max(map(sum, rows)))
    )


def _share_labels(votes: Sequence[Any], named: Any, sample: Sequence[Mapping[str, Any]]) -> bool:
    def labels(names: Sequence[Any]) -> set[str]:
        values = (row.get(name) for row in sample for name in names if not is_blank(row.get(name)))
        return {label for value in values if parses(parse_labels, value) for label in parse_labels(value)}

    voted, given = labels(votes), labels([named])
    return bool(voted & given) or not (voted and given)
