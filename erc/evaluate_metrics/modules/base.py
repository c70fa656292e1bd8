"""What the `evaluate` modules share."""

import inspect
from abc import ABC, abstractmethod
from typing import Any

import datasets
import evaluate

CLASS_INDEX = datasets.Value("int64")
ROW = datasets.List(datasets.Value("float64"))


class DistributionMetric(evaluate.Metric, ABC):
    """`predictions` are rows of probabilities. Abstract, or `evaluate.load` would pick this class."""

    references: Any = CLASS_INDEX

    def _info(self) -> evaluate.MetricInfo:
        description, _, inputs = inspect.cleandoc(self.__doc__ or "").partition("\n\n")
        return evaluate.MetricInfo(
            description=description,
            citation="",
            inputs_description=inputs,
            features=datasets.Features({"predictions": ROW, "references": self.references}),
        )

    @abstractmethod
    def _compute(self, predictions: list[list[float]], references: list[Any]) -> dict[str, Any]: ...
