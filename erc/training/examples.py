"""Training examples: runs of consecutive turns, and their collation into the model's inputs."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from erc.evaluation.dialogues import Dialogues
from erc.model.batching_erc import Part
from erc.model.conversation_erc import Conversation
from erc.model.errors_erc import ErcError
from erc.model.losses_erc import NO_LABEL
from erc.model.processing_erc import ErcProcessor
from erc.model.turns_erc import excerpt
from erc.training.features import FeatureStore


class Segments(torch.utils.data.Dataset):
    """`size` runs of at most `window` turns: epoch after epoch over the dialogues, each epoch shuffled.

    An item depends only on the seed and its index. So a resumed run, and one that is spread over
    more processes, meet exactly the same batches.
    """

    def __init__(
        self, dialogues: Dialogues, numbers: Sequence[int], window: int, subsequences: bool, seed: int
    ) -> None:
        self.dialogues, self.window, self.subsequences, self.seed = dialogues, window, subsequences, seed
        self.slots = []
        for number, dialogue in dialogues.numbered(numbers):
            labelled = dialogues.task.learned.votes(dialogue["turns"]).sum(1)
            starts = range(0, len(labelled), window)
            self.slots += [(number, start) for start in starts if labelled[start : start + window].any()]
        if not self.slots:
            raise ErcError("no training turn has a label")
        self.size = len(self.slots)
        self.epoch_turns = sum(min(window, dialogues.lengths[number] - start) for number, start in self.slots)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> Part:
        number, start, stop = self.span(index)
        dialogue, conversation = self.dialogues[number], Conversation()
        for turn in dialogue["turns"][:start]:  # speakers get the numbers that they will have in prediction
            conversation.speaker_number(turn["speaker"])
        return Part(number, dialogue, start, stop, conversation)

    def span(self, index: int) -> tuple[int, int, int]:
        epoch, position = divmod(index, len(self.slots))
        number, start = self.slots[_order(len(self.slots), self.seed, epoch)[position]]
        turns = self.dialogues.lengths[number]
        if not self.subsequences:
            return number, start, min(start + self.window, turns)
        chance, longest = random.Random(f"{self.seed} {index}"), min(self.window, turns)
        length = chance.choice([longest, chance.randint(math.ceil(longest / 2), longest)])
        start = chance.randint(0, turns - length)
        return number, start, start + length

    def longest(self) -> int:
        """The most turns that any example has: the model is never run on more."""
        return max(stop - start for _, start, stop in map(self.span, range(self.size)))


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


@dataclass
class Collator:
    """Modalities in `features` come from the cache, and the others from the processor."""

    dialogues: Dialogues
    processor: ErcProcessor
    features: dict[str, FeatureStore] = field(default_factory=dict)
    responses: bool = False

    def inputs(self, parts: Sequence[Part]) -> dict[str, Tensor]:
        live = [name for name in ("text", "audio") if name not in self.features]
        inputs = dict(self.processor([p.dialogue for p in parts], [p.conversation for p in parts], live))
        for name, store in self.features.items():
            inputs[f"{name}_features"] = torch.cat([store.read(p.number, p.start, p.stop) for p in parts])
        return inputs

    def __call__(self, parts: Sequence[Part]) -> dict[str, Tensor]:
        inputs = self.inputs(parts)
        turns = [turn for part in parts for turn in part.dialogue["turns"]]
        classes = self.dialogues.task.learned
        labels = torch.from_numpy(classes.majorities(turns))
        inputs["labels"] = labels.where(labels >= 0, NO_LABEL)
        inputs["votes"] = torch.from_numpy(classes.votes(turns))
        if self.responses:
            following = [excerpt(part.whole, part.start + 1, part.stop + 1) for part in parts]
            encoded = self.processor(following, [part.conversation for part in parts], ["text"])
            lengths = encoded["text_lengths"].split(encoded["turn_counts"].tolist())
            inputs["response_ids"] = encoded["input_ids"]
            inputs["response_lengths"] = torch.cat(  # nothing follows a dialogue's last turn
                [
                    torch.nn.functional.pad(n, (0, p.stop - p.start - len(n)))
                    for n, p in zip(lengths, parts, strict=True)
                ]
            )
        return inputs
