"""The geometry of the page's timeline: a lane of stacked probabilities for each speaker."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

MAX_COLUMNS = 240  # Beyond this a column is the mean of several turns.
_MIN_COLUMNS = 8


@dataclass(frozen=True)
class Timeline:
    """Turns from left to right, on an SVG canvas that is `width` columns wide and 100 high."""

    turns: int

    @property
    def turns_per_column(self) -> int:
        return -(-self.turns // MAX_COLUMNS)

    @property
    def columns(self) -> int:
        return -(-self.turns // self.turns_per_column)

    @property
    def width(self) -> int:
        return max(self.columns, _MIN_COLUMNS)

    def paths(self, indices: Sequence[int], values: np.ndarray) -> list[str]:
        """One SVG path for each layer of `values` [turns, layers], stacked upward, at the turns `indices`."""
        by_column = defaultdict(list)
        for index in indices:
            by_column[index // self.turns_per_column].append(index)
        bar = 0.9 if self.columns <= 80 else 1
        layers: list[list[str]] = [[] for _ in range(values.shape[1])]
        for column, members in by_column.items():
            edges = (100 - 100 * values[members].mean(axis=0).cumsum()).round(1).tolist()
            for layer, bottom, top in zip(layers, [100, *edges], edges, strict=False):
                if top < bottom:
                    layer.append(f"M{column} {bottom:g}V{top:g}h{bar}V{bottom:g}z")
        return ["".join(layer) for layer in layers]

    def ticks(self) -> list[tuple[float, int]]:
        """A few evenly spaced turns: how far across each starts, in percent, and its index."""
        columns = range(0, self.columns - self.columns // 8, -(-self.width // 5))
        return [(round(100 * column / self.width, 2), column * self.turns_per_column) for column in columns]
