"""Reading another system's predictions, so that they can be scored as erc's are."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from erc.inputs.cells import is_blank, parse_string
from erc.inputs.text_files import parse_json, read_text
from erc.model.errors_erc import ErcError, located
from erc.model.turns_erc import Dialogue

_HEADER = re.compile(r'(?i)(^|[,;\t|])[" ]*(p_\w|label[" ]*($|[,;\t|]))')
_EXPECTED = "expected `scores`, columns such as `p_joy`, or `label`"


@dataclass
class PredictionFile:
    path: Path
    labels: list[str]
    probabilities: np.ndarray
    agreement: np.ndarray | None
    places: dict[tuple[str, int], int] | None  # each row's number by its dialogue and turn, if it has them
    are_labels: bool

    def rows_for(self, dialogues: Sequence[Dialogue]) -> list[int]:
        """The row of each turn of `dialogues`: by `dialogue_id` and `turn`, or else in order."""
        wanted = [(one["dialogue_id"], n) for one in dialogues for n in range(1, len(one["turns"]) + 1)]
        if self.places is None:
            if len(wanted) != len(self.probabilities):
                raise ErcError(
                    f"{self.path}: has {len(self.probabilities):,} rows for {len(wanted):,} turns; "
                    "give a row for each turn in order, or add `dialogue_id` and `turn`"
                )
            return list(range(len(wanted)))
        if missing := [place for place in wanted if place not in self.places]:
            raise ErcError(
                f"{self.path}: has no prediction for {len(missing):,} of {len(wanted):,} turns, such as "
                f"turn {missing[0][1]} of dialogue {missing[0][0]!r}; check --split"
            )
        return [self.places[place] for place in wanted]


def read_predictions(path: Path, encoding: str) -> PredictionFile:
    """A JSON Lines, JSON or CSV file with a row for each turn, as `erc predict` writes."""
    distributions, agreements, are_labels = [], [], False
    places: dict[tuple[str, int], int] = {}
    turns_so_far: dict[str, int] = {}
    for row, record in _records(path, read_text(path, encoding)):
        with located(f"{path}, row {row}"):
            if not isinstance(record, dict):
                raise ErcError(_EXPECTED)
            record = {str(name).strip().lower(): value for name, value in record.items()}
            record |= {name[4:]: value for name, value in record.items() if name.startswith("erc_")}
            is_declined = (
                "modalities" in record and not record["modalities"] and is_blank(record.get("label"))
            )
            record = {name: value for name, value in record.items() if not is_blank(value)}
            distributions.append({} if is_declined else _distribution(record))
            are_labels |= not (is_declined or _scores(record))
            if "agreement" in record:
                agreements.append(_number("agreement", record["agreement"], 1))
            if "dialogue_id" in record:
                name = parse_string(record["dialogue_id"])
                turns_so_far[name] = turns_so_far.get(name, 0) + 1
                place = name, int(_number("turn", record.get("turn", turns_so_far[name]), 1e9))
                if places.setdefault(place, len(distributions) - 1) != len(distributions) - 1:
                    raise ErcError(f"turn {place[1]} of dialogue {name!r} occurs twice")
    if not any(distributions):
        raise ErcError(f"{path}: holds no predictions")
    labels = list(dict.fromkeys(name for scores in distributions for name in scores))
    rows = [scores or dict.fromkeys(labels, 1 / len(labels)) for scores in distributions]
    probabilities = np.array([[scores.get(name, 0.0) for name in labels] for scores in rows])
    agreement = np.array(agreements) if len(agreements) == len(distributions) else None
    return PredictionFile(path, labels, probabilities, agreement, places or None, are_labels)


def _scores(record: dict[str, Any]) -> Any:
    return record.get("scores") or {name[2:]: p for name, p in record.items() if name.startswith("p_")}


def _distribution(record: dict[str, Any]) -> dict[str, float]:
    scores = _scores(record)
    if not isinstance(scores, dict) or not (scores or "label" in record):
        raise ErcError(f"{_EXPECTED}, and found {', '.join(record) or 'nothing'}")
    scores = scores or {parse_string(record["label"]): 1}
    distribution = {name.strip().lower(): _number(name, p, 1) for name, p in scores.items()}
    if abs((total := sum(distribution.values())) - 1) > 0.02:
        raise ErcError(f"the probabilities add up to {total:g}, not to 1")
    return distribution


def _records(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    if text.lstrip().startswith("["):
        yield from enumerate(parse_json(text, path), 1)
    elif text.lstrip().startswith("{"):
        numbered = ((row, line) for row, line in enumerate(text.split("\n"), 1) if line.strip())
        yield from ((row, parse_json(line, f"{path}, row {row}")) for row, line in numbered)
    else:
        lines = text.split("\n")
        start = next((row for row, line in enumerate(lines) if _HEADER.search(line)), 0)  # past any title
        rows = csv.DictReader(lines[start:], delimiter=max(",;\t|", key=lines[start].count))
        filled = (record for record in rows if not all(map(is_blank, record.values())))
        yield from ((start + rows.line_num, record) for record in filled)


def _number(name: str, value: Any, most: float) -> float:
    try:
        number = float(str(value).replace(",", "."))
    except ValueError:
        number = -1.0
    if not 0 <= number <= most:
        raise ErcError(f"{name} is {value!r}; expected a number from 0 to {most:g}")
    return number
