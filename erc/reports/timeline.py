"""The geometry of the page's timeline: a lane of stacked probabilities for each speaker."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

MAX_COLUMNS = 240  # Beyond this a column stands for several turns.
_MIN_COLUMNS = 8


@dataclass(frozen=True)
class Lane:
    paths: list[str]  # SVG, one for each layer
    stops: list[tuple[int, int, int]]  # each column that is drawn, its turn's number, and its strength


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

    def lane(self, indices: Iterable[int], values: np.ndarray, strengths: np.ndarray) -> Lane:
        """The layers of `values` [turns, layers], stacked upward, at the turns `indices`.

        A column shows its strongest turn, because a mean would flatten a short outburst.
        """
        shown: dict[int, int] = {}
        for index in indices:
            column = index // self.turns_per_column
            if strengths[index] >= strengths[shown.get(column, index)]:
                shown[column] = index
        bar = 0.9 if self.columns <= 80 else 1
        layers: list[list[str]] = [[] for _ in range(values.shape[1])]
        tops = (100 - 100 * values[list(shown.values())].cumsum(axis=1)).round().astype(int).tolist()
        for column, edges in zip(shown, tops, strict=True):
            for layer, bottom, top in zip(layers, [100, *edges], edges, strict=False):
                if top < bottom:
                    layer.append(f"M{column} {bottom}V{top}h{bar}V{bottom}z")
        stops = [(column, index + 1, round(100 * strengths[index])) for column, index in shown.items()]
        return Lane(["".join(layer) for layer in layers], stops)

    def ticks(self) -> list[tuple[float, int]]:
        """A few evenly spaced turns: how far across each starts, in percent, and its index."""
        columns = range(0, self.columns - self.columns // 8, -(-self.width // 5))
        return [(round(100 * column / self.width, 2), column * self.turns_per_column) for column in columns]
