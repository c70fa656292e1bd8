"""Several checkpoints as one model, whose probabilities are the mean of theirs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from itertools import tee
from statistics import fmean
from typing import Any

import torch

from erc.model.arguments_erc import predict_any
from erc.model.errors_erc import ErcError
from erc.model.pipeline_erc import ErcPipeline, Stream
from erc.model.results_erc import SCORE_FIELDS, describe, presented
from erc.model.turns_erc import Dialogue, Turn


class Ensemble:
    """It is called, and streams, as an `ErcPipeline` does. `embedding` joins those of the `members`."""

    def __init__(self, members: Sequence[ErcPipeline]) -> None:
        if not members:
            raise ErcError("an ensemble needs at least one checkpoint")
        self.members, self.labels = members, members[0].labels
        for number, member in enumerate(members, 1):
            if set(member.labels) != set(self.labels):
                raise ErcError(
                    f"the members of an ensemble need the same labels, but the first has "
                    f"{', '.join(self.labels)} and number {number} has {', '.join(member.labels)}"
                )
        self.reads = {name for member in members for name in member.model.config.modalities}

    def __call__(self, inputs: Any, columns: Mapping[str, Any] | None = None, **options: Any) -> Any:
        """Predict one conversation or a batch, with the inputs, options and results of `ErcPipeline`."""
        return predict_any(inputs, partial(self.predict_dialogues, **options), "text" in self.reads, columns)

    def predict_dialogues(
        self, dialogues: Iterable[Dialogue], batch_size: int | None = None, **options: Any
    ) -> Iterator[list[Turn]]:
        wants_states = options.get("output_hidden_states", False)
        results = [
            member.predict_dialogues(own, batch_size, output_hidden_states=wants_states)
            for member, own in zip(self.members, tee(dialogues, len(self.members)), strict=True)
        ]
        for versions in zip(*results, strict=True):
            yield [self.averaged(turn, **options) for turn in zip(*versions, strict=True)]

    def stream(self) -> "EnsembleStream":
        """A new live conversation."""
        return EnsembleStream(self, [member.stream() for member in self.members])

    def averaged(self, versions: Sequence[Turn], **options: Any) -> Turn:
        """One turn, from the prediction of each member that could read it."""
        answers: list[Any] = [turn for turn in versions if turn["label"] is not None] or list(versions)

        def mean(name: str) -> torch.Tensor:
            return torch.tensor([[[turn[name][label] for label in self.labels]] for turn in answers]).mean(0)

        reads = [name for turn in answers for name in turn["modalities"]]
        are_apart = all("text_scores" in turn for turn in answers)
        apart = {name: mean(f"{name}_scores") for name in ("text", "audio") if are_apart}
        own = {name: value for name, value in answers[0].items() if name not in SCORE_FIELDS}
        (result,) = describe([own], self.labels, reads, mean("scores"), apart=apart)
        agreements = [turn["agreement"] for turn in versions if turn["agreement"] is not None]
        result["agreement"] = fmean(agreements) if agreements else None
        if options.get("output_hidden_states"):
            result["embedding"] = [value for turn in versions for value in turn["embedding"]]
        return presented([result], **options)[0]


class EnsembleStream:
    def __init__(self, ensemble: Ensemble, streams: list[Stream]) -> None:
        self.ensemble, self.streams = ensemble, streams

    def push(self, turn: Any, **options: Any) -> Turn:
        """Predict the next turn. One that any member refuses leaves every member's conversation as it was."""
        continued, wants_states = list(map(copy, self.streams)), options.get("output_hidden_states", False)
        versions = [stream.push(turn, output_hidden_states=wants_states) for stream in continued]
        result, self.streams = self.ensemble.averaged(versions, **options), continued
        return result

    def release_cache(self) -> None:
        for stream in self.streams:
            stream.release_cache()
