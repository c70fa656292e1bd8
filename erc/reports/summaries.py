"""A row for each dialogue or each speaker, ranked by how much it needs a person's attention."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Any

from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue, Turn
from erc.reports.captions import field, is_scored, labels_of, ranked
from erc.reports.emotions import family, negative_labels

Row = dict[str, Any]

UNITS = ("speaker", "dialogue")
_EDGE_TURNS = 3  # the most turns that count as the beginning, or as the end
_LISTED_SPEAKERS = 10


@dataclass(frozen=True)
class Watch:
    """Which labels call for attention, and from whom. Without a `speaker`, from anyone."""

    labels: tuple[str, ...]
    speaker: str | None = None

    @classmethod
    def among(cls, known: Sequence[str], labels: str | Iterable[str] | None, speaker: Any = None) -> "Watch":
        """The model's `known` labels that the user means by `labels`; by default, the negative ones."""
        chosen = []
        for name in [labels] if isinstance(labels, str) else labels or ():
            meant = [name] if name in known else [label for label in known if family(label) == family(name)]
            if known and not meant:
                raise ErcError(f"cannot watch {name!r}: the model's labels are {', '.join(known)}")
            chosen += meant
        return cls(
            tuple(dict.fromkeys(chosen)) or negative_labels(known), None if speaker is None else str(speaker)
        )

    def check_labels(self, known: Sequence[str]) -> None:
        if known and not self.labels:
            raise ErcError(
                f"none of the model's labels ({', '.join(known)}) is known to be negative: "
                "name the ones that call for a review with --watch (in Python, `watch`)"
            )

    def check_speaker(self, names: Iterable[str]) -> None:
        """Refuse a `speaker` who is none of `names`, the speakers of all the dialogues."""
        names = list(dict.fromkeys(names))
        if names and not any(map(self.follows, names)):
            listed = ", ".join([name for name in names if name][:_LISTED_SPEAKERS])
            found = f"the speakers include {listed}" if listed else "the turns name no speakers"
            raise ErcError(f"cannot watch the speaker {self.speaker!r}, who has no turn: {found}")

    def follows(self, speaker: str) -> bool:
        return self.speaker is None or speaker.casefold() == self.speaker.casefold()

    def counts(self, turn: Turn) -> bool:
        return bool(self.labels) and is_scored(turn) and self.follows(field(turn, "speaker"))

    def probability(self, scores: Mapping[str, float]) -> float:
        return min(sum(scores[label] for label in self.labels), 1.0)


def summarize(
    predictions: Any,
    per: str = "dialogue",
    watch: str | Iterable[str] | None = None,
    watch_speaker: str | None = None,
) -> list[Row]:
    """Summarise predicted conversations, those that most need a review first.

    Args:
        predictions: What a pipeline returned, or dialogues whose `turns` it predicted. Turns in one flat
            list, or in a DataFrame, are grouped by their `source` and `dialogue_id`.
        per: "dialogue" or "speaker".
        watch: The labels that call for a review. By default, the negative ones.
        watch_speaker: Count only this speaker's turns towards the review.

    Returns:
        A dict for each dialogue, or for each speaker in each dialogue. docs/output.md lists the fields.
    """
    if per not in UNITS:
        raise ErcError(f"`per` is {per!r}, and must be one of {', '.join(UNITS)}")
    dialogues = _dialogues(predictions)
    turns = [turn for dialogue in dialogues for turn in dialogue["turns"]]
    labels = labels_of(turns)
    for turn in turns:
        _check_predicted(turn, labels)
    watched = Watch.among(labels, watch, watch_speaker)
    watched.check_labels(labels)
    watched.check_speaker(field(turn, "speaker") for turn in turns)
    return by_review_score(row for dialogue in dialogues for row in summary_rows(dialogue, per, watched))


def summary_rows(dialogue: Dialogue, per: str, watch: Watch) -> list[Row]:
    """One row, or one for each speaker in order of appearance. A dialogue without turns has one too."""
    place = {name: dialogue.get(name) for name in ("source", "dialogue_id")}
    numbered = dict(enumerate(dialogue["turns"], 1))
    if per == "dialogue":
        return [place | _figures(numbered, watch)]
    speakers: dict[Any, dict[int, Turn]] = {}
    for number, turn in numbered.items():
        speakers.setdefault(turn.get("speaker"), {})[number] = turn
    return [
        place | {"speaker": name} | _figures(own, watch) for name, own in (speakers or {None: {}}).items()
    ]


def by_review_score(rows: Iterable[Row]) -> list[Row]:
    """The highest score first and those without one last. A dialogue's speakers stay together."""

    def dialogue_of(numbered: tuple[int, Row]) -> Any:
        index, row = numbered
        return (row["source"], row["dialogue_id"]) if "speaker" in row else index

    groups = [[row for _, row in group] for _, group in groupby(enumerate(rows), dialogue_of)]
    return [row for group in sorted(groups, key=lambda group: min(map(rank, group))) for row in group]


def rank(row: Row) -> float:
    """The key that sorts the most urgent row first."""
    return 1 if row["review_score"] is None else -row["review_score"]


def review_score(probabilities: Sequence[float]) -> float:
    """The worst turn's probability of a watched label, which no number of calm turns can dilute."""
    return max(probabilities)


def mean_scores(turns: Sequence[Turn]) -> dict[str, float]:
    return {label: fmean(turn["scores"][label] for turn in turns) for label in labels_of(turns)}


def _figures(turns: Mapping[int, Turn], watch: Watch) -> Row:
    scores = mean_scores([turn for turn in turns.values() if is_scored(turn)])
    watched = {
        number: watch.probability(turn["scores"]) for number, turn in turns.items() if watch.counts(turn)
    }
    number = max(watched, key=watched.__getitem__, default=0)
    worst: Mapping[str, Any] = turns.get(number, {})
    row = {
        "review_score": review_score(list(watched.values())) if watched else None,
        "turns": len(turns),
        "unscored_turns": sum(not is_scored(turn) for turn in turns.values()),
        "label": ranked(scores)[0][0] if scores else None,
        "scores": scores,
        "worst_turn": number or None,
        **{f"worst_{name}": worst.get(name) for name in ("start", "end", "speaker", "text")},
        "worst_label": max(watch.labels, key=worst["scores"].get) if worst else None,
        "worst_probability": watched.get(number),
    }
    own = [turns[number] for number in watched]
    edge = min(_EDGE_TURNS, -(-len(own) // 3))
    for name, part in {"opening": own[:edge], "closing": own[-edge:]}.items():
        mean = mean_scores(part)
        row[f"{name}_label"] = ranked(mean)[0][0] if part else None
        row[f"{name}_probability"] = watch.probability(mean) if part else None
    return row


def _dialogues(predictions: Any) -> list[Dialogue]:
    if hasattr(predictions, "notna"):  # a DataFrame
        predictions = predictions.astype(object).where(predictions.notna(), None).to_dict("records")
    items = [predictions] if isinstance(predictions, Mapping | str) else predictions
    dialogues: list[Dialogue] = []
    grouped: dict[tuple[Any, Any], list[Any]] = {}
    for number, item in enumerate(items, 1):
        if isinstance(item, list | tuple):
            dialogues.append({"dialogue_id": number, "turns": item})
        elif not isinstance(item, Mapping):
            raise ErcError(f"expected a pipeline's predictions, not a {type(item).__name__}")
        elif isinstance(item.get("turns"), list | tuple):
            dialogues.append({"dialogue_id": number, **item})
        else:
            # Beside a table's own column of the same name, a result's field is called erc_NAME.
            item = {**item, **{key[4:]: value for key, value in item.items() if str(key).startswith("erc_")}}
            source, name = key = item.get("source"), item.get("dialogue_id")
            if key not in grouped:
                dialogues.append(
                    {"source": source, "dialogue_id": name, "turns": grouped.setdefault(key, [])}
                )
            grouped[key].append(item)
    for rows in grouped.values():
        rows[:] = _as_spoken(rows)
    for dialogue in dialogues:
        if not all(
            isinstance(turn, Mapping) and "label" in turn and "scores" in turn for turn in dialogue["turns"]
        ):
            raise ErcError(
                "the turns have no `label` and `scores`: summarise what the pipeline returns for them"
            )
    return dialogues


def _as_spoken(rows: list[Any]) -> list[Any]:
    """A table's results keep its order, which may not be that of speaking, and its row for each rater."""
    if not all(isinstance(row.get("turn"), int) for row in rows):
        return rows
    distinct = {(row["turn"], field(row, "speaker"), field(row, "text")): row for row in rows}
    return sorted(distinct.values(), key=lambda row: row["turn"])


def _check_predicted(turn: Turn, labels: Sequence[str]) -> None:
    scores = turn["scores"]
    if is_scored(turn) and not (
        isinstance(scores, Mapping) and scores.keys() == set(labels) and abs(sum(scores.values()) - 1) < 0.02
    ):
        raise ErcError(
            "every turn's `scores` must give all the labels of one model their probabilities: "
            "predict without top_k and return_tensors"
        )
