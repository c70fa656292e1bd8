"""What the terminal table and the page both say about predicted turns."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from erc.model.turns_erc import Dialogue, Turn

_READ = {
    ("text",): "the words, not the tone of voice",
    ("audio",): "the voice, without a transcript",
    ("audio", "text"): "the words and the voice",
    (): "only the turns before",
}
AGREEMENT_MEANING = "the chance that a panel of annotators would reach a majority"
UNSCORED_MEANING = "it is blank, or in a language that the model cannot read"


def is_scored(turn: Mapping[str, Any]) -> bool:
    """A turn of which the model could read nothing has no label, and its scores mean nothing."""
    return turn["label"] is not None


def labels_of(turns: Iterable[Turn]) -> list[str]:
    """The model's labels, if it scored any of these turns."""
    return next((list(turn["scores"]) for turn in turns if is_scored(turn)), [])


def what_was_read(turns: Sequence[Turn]) -> str:
    """One sentence on the inputs behind the predictions; none for no scored turns."""
    counts = Counter(_READ[tuple(sorted(turn["modalities"]))] for turn in turns if is_scored(turn))
    if len(counts) <= 1:
        return "".join(f"The model read {inputs}." for inputs in counts)
    parts = (f"{inputs} ({counted(count, 'turn')})" for inputs, count in counts.most_common())
    return f"The model read {'; '.join(parts)}."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clock(seconds: float) -> str:
    """1:23, or 1:02:03 from the first hour."""
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def field(record: Mapping[str, Any], name: str) -> str:
    """An optional field as text. A speaker or an id may be the number 0."""
    return "" if record.get(name) is None else str(record[name])


def title(dialogue: Dialogue) -> str:
    """The source, and the dialogue's id unless it only repeats the file's name."""
    source, name = field(dialogue, "source"), field(dialogue, "dialogue_id")
    file_name = source.replace("\\", "/").rpartition("/")[2]
    if name in ("", source, file_name, file_name.rpartition(".")[0]):
        return source or "Conversation"
    return f"{source}, dialogue {name}" if source else f"Dialogue {name}"


def ranked(scores: Mapping[str, float]) -> list[tuple[str, float]]:
    """The classes and their probabilities, most probable first."""
    return sorted(scores.items(), key=lambda item: -item[1])


def place(start: float | None, number: int) -> str:
    """A turn's time or, without one, its number."""
    return f"#{number}" if start is None else clock(start)


def listed(names: Sequence[str]) -> str:
    """Such as "anger, fear or sadness"."""
    return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
