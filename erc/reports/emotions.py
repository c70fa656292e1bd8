"""What is known of a class from its name alone: its other names, and whether it is negative."""

from collections.abc import Iterable

_SYNONYMS = {
    "neutral": ("no emotion", "no_emotion", "none"),
    "joy": ("joyful", "happy", "happiness"),
    "anger": ("angry", "mad"),
    "sadness": ("sad",),
    "fear": ("fearful", "scared", "afraid"),
    "surprise": ("surprised",),
    "disgust": ("disgusted",),
    "excitement": ("excited",),
    "frustration": ("frustrated",),
    "calm": ("peaceful",),
    "other": ("others", "non-neutral"),
}
_FAMILIES = {synonym: name for name, synonyms in _SYNONYMS.items() for synonym in synonyms}
_NEGATIVE = {
    *("anger", "disgust", "fear", "sadness", "frustration", "contempt", "negative", "unhappy", "upset"),
    *("annoyance", "annoyed", "irritation", "irritated", "anxiety", "anxious", "nervousness", "nervous"),
    *("disappointment", "disappointed", "dissatisfaction", "dissatisfied", "disapproval", "worried"),
    *("embarrassment", "grief", "guilt", "remorse", "shame", "distress", "distressed", "stress", "stressed"),
}


def family(label: str) -> str:
    """One name for all the spellings of an emotion: "anger" for "Angry" and for "mad"."""
    return _FAMILIES.get(label.lower(), label.lower())


def negative_labels(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(label for label in labels if family(label) in _NEGATIVE)


def calm_labels(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(label for label in labels if family(label) in ("neutral", "calm"))
