"""One colour for each class, the same in the page and in plots."""

import colorsys
from collections.abc import Iterable
from itertools import chain, count

_FAMILIES = {
    "#a3adb8": ("neutral", "no emotion", "no_emotion", "none"),
    "#f2b431": ("joy", "joyful", "happy", "happiness"),
    "#dc4a41": ("anger", "angry", "mad"),
    "#3f7fd4": ("sad", "sadness"),
    "#8f63c9": ("fear", "fearful", "scared"),
    "#25b0b5": ("surprise", "surprised"),
    "#6f9a36": ("disgust", "disgusted"),
    "#ee7f2d": ("excited", "excitement", "powerful"),
    "#d9649f": ("frustrated", "frustration"),
    "#7fcba4": ("calm", "peaceful"),
    "#8d7360": ("other", "others", "non-neutral"),
}


def class_colours(classes: Iterable[str]) -> dict[str, str]:
    """Familiar emotions get their customary colours, and other classes what is left."""
    names = list(classes)
    free = dict(_FAMILIES)
    chosen = {}
    for name in names:
        if colour := next((colour for colour, family in free.items() if name.lower() in family), None):
            chosen[name] = colour
            del free[colour]
    spare = chain(sorted(free, key=lambda colour: "neutral" in free[colour]), map(_hue, count()))
    return {name: chosen.get(name) or next(spare) for name in names}


def _hue(index: int) -> str:
    """Steps of the golden ratio keep any number of hues apart."""
    channels = colorsys.hls_to_rgb(index * 0.618034 % 1, (0.38, 0.68)[index % 2], 0.55)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()
