"""The turns whose words and tone disagree, and those on which the model and the raters do."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from erc.reports.captions import is_scored, ranked
from erc.reports.emotions import family, negative_labels

_LEAST_GAP = 0.3


def words_and_tone_disagree(turn: Mapping[str, Any]) -> bool:
    """Whether only one of the two has a negative top label, and gives the negative labels clearly more.

    Other differences are too common to point out: most thanks are said in a level voice.
    """
    readings: list[Any] = [turn.get("text_scores"), turn.get("audio_scores")]
    if not all(readings):
        return False
    negative = negative_labels(turn["scores"])
    words, tone = (ranked(scores)[0][0] in negative for scores in readings)
    in_words, in_tone = (sum(scores[name] for name in negative) for scores in readings)
    return (words - tone) * (in_words - in_tone) >= _LEAST_GAP


def raters_disagree(turn: Mapping[str, Any]) -> bool | None:
    """Whether the model's label is none of those with the most votes.

    None where they cannot be compared: no votes, no prediction, or only labels that the model lacks.
    """
    if not turn.get("labels") or not is_scored(turn):
        return None
    votes = Counter(family(str(vote)) for vote in turn["labels"])
    leading = {name for name, count in votes.items() if count == max(votes.values())}
    if leading.isdisjoint(map(family, turn["scores"])):
        return None
    return family(turn["label"]) not in leading
