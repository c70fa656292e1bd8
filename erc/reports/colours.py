"""One colour for each class, the same in the page and in plots."""

import colorsys
from collections.abc import Iterable
from itertools import chain, count

from erc.reports.emotions import family

# A corpus's classes differ in lightness, so they stay apart in grey and for colour-blind readers.
_CUSTOMARY = {
    "neutral": "#b8bec6",
    "joy": "#ffda4b",
    "anger": "#a51a29",
    "sadness": "#2168ca",
    "fear": "#4c0e86",
    "surprise": "#189ba8",
    "disgust": "#8bb140",
    "excitement": "#f08c36",
    "frustration": "#d65da0",
    "calm": "#469b6e",
    "other": "#54402f",
}


def class_colours(classes: Iterable[str]) -> dict[str, str]:
    """Familiar emotions get their customary colours, and other classes what is left."""
    names, free, chosen = list(classes), dict(_CUSTOMARY), {}
    for name in names:
        emotion = "excitement" if name.lower() == "powerful" else family(name)  # EmoryNLP's word
        chosen[name] = free.pop(emotion, None)
    spare = chain(map(free.get, sorted(free, key="neutral".__eq__)), map(_hue, count()))
    return {name: chosen[name] or str(next(spare)) for name in names}


def _hue(index: int) -> str:
    """Steps of the golden ratio keep any number of hues apart."""
    channels = colorsys.hls_to_rgb(index * 0.618034 % 1, (0.38, 0.68)[index % 2], 0.55)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
