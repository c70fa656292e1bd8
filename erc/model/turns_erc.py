"""What a dialogue and a turn must look like, and how to say where one came from."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypedDict

from .errors_erc import ErcError
from .limits_erc import MAX_TURN_CHARACTERS


class Turn(TypedDict, total=False):
    """One speaker's utterance. It needs `text` or `audio`, and any other field is passed through."""

    speaker: Any  # a name or a number
    text: str | None
    audio: Any  # a path, or samples with their rate
    channel: int | None
    start: float | None  # in seconds, within the audio
    end: float | None
    row: int  # where it stands in its file

    labels: list[str]  # every annotator's vote
    self_labels: list[str]  # the speaker's own
    majority: str | None

    # What a prediction adds:
    label: str | None  # None if the model could read nothing of the turn
    scores: dict[str, float]
    text_scores: dict[str, float]  # of the words and of the tone apart, from a model with late fusion
    audio_scores: dict[str, float]
    entropy: float
    agreement: float | None
    modalities: list[str]
    embedding: list[float]


Dialogue = dict[str, Any]  # its `turns`, and perhaps a `dialogue_id`, a `source` and `notes`


def new_turn(row: int, /, **fields: Any) -> Turn:
    """A turn from line or row `row` of its file. Fields that are not given are empty."""
    empty = dict.fromkeys(("speaker", "text", "audio", "channel", "start", "end"))
    turn: Any = {**empty, "labels": [], "self_labels": [], "majority": None, "row": row, **fields}
    return turn


def turns_of(dialogue: Any) -> Sequence[Turn]:
    turns = dialogue.get("turns") if isinstance(dialogue, Mapping) else None
    if not isinstance(turns, Sequence) or isinstance(turns, str):
        raise ErcError('a dialogue is a dict such as {"turns": [{"speaker": "Ana", "text": "Hello"}]}')
    return turns


def check_turn(turn: Any) -> None:
    if not isinstance(turn, Mapping):
        raise ErcError(f"a turn is a dict with `text` or `audio`, not a {type(turn).__name__}")
    text = turn.get("text")
    if text is None and turn.get("audio") is None:
        raise ErcError("the turn needs `text` or `audio`")
    if not isinstance(turn.get("speaker"), Hashable):
        raise ErcError(f"`speaker` must be a name or a number, not a {type(turn['speaker']).__name__}")
    if text is None:
        return
    if not isinstance(text, str):
        raise ErcError(f"`text` must be a string or None, not a {type(text).__name__}")
    if len(text) > MAX_TURN_CHARACTERS:
        raise ErcError(f"the text has {len(text):,} characters, and the limit is {MAX_TURN_CHARACTERS:,}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ErcError(f"character {error.start + 1} of the text is half of a surrogate pair") from None


def modalities_of(turn: Turn) -> list[str]:
    """What the turn holds. Blank text is no text."""
    has = {"text": bool((turn.get("text") or "").strip()), "audio": turn.get("audio") is not None}
    return [name for name in has if has[name]]


def place(dialogue: Dialogue, turn: Any, index: int) -> str:
    """Such as "calls.csv, row 7" or "dialogue 2, turn 5", for messages."""
    source = dialogue.get("source")
    if source and isinstance(turn, Mapping) and turn.get("row") is not None:
        return f"{source}, row {turn['row']}"
    name = dialogue.get("dialogue_id")
    parts = [
        source,
        None if name is None else f"dialogue {name}",
        f"turn {dialogue.get('offset', 0) + index + 1}",
    ]
    return ", ".join(str(part) for part in parts if part)


def excerpt(dialogue: Dialogue, start: int, stop: int) -> Dialogue:
    """Some consecutive turns, which keep their numbers in messages."""
    return {**dialogue, "turns": dialogue["turns"][start:stop], "offset": dialogue.get("offset", 0) + start}
