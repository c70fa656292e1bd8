"""Training examples: runs of consecutive turns, and their collation into the model's inputs."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from erc.evaluation.tasks import Classes
from erc.model.batching_erc import Part
from erc.model.conversation_erc import Conversation
from erc.model.errors_erc import ErcError
from erc.model.losses_erc import NO_LABEL
from erc.model.processing_erc import ErcProcessor
from erc.model.turns_erc import Dialogue, excerpt
from erc.training.features import FeatureStore
from erc.training.mixing import OWN_CLASSES, class_mask, with_borrowed


class Segments(torch.utils.data.Dataset):
    """The dialogues, cut into runs of at most `window` turns that have a label.

    With `subsequences`, each run is replaced by a random one from its dialogue. That draw depends only on
    the seed, the `epoch` and the index, so a resumed run meets the same examples.
    """

    def __init__(
        self, dialogues: Sequence[Dialogue], classes: Classes, window: int, subsequences: bool, seed: int
    ) -> None:
        self.dialogues, self.window, self.subsequences, self.seed = dialogues, window, subsequences, seed
        self.epoch, self.classes = 0, with_borrowed(classes, dialogues)
        self.spans = []
        for number, dialogue in enumerate(dialogues):
            votes = self.classes.votes(dialogue["turns"]).sum(1)
            runs = ((start, min(start + window, len(votes))) for start in range(0, len(votes), window))
            self.spans += [(number, start, stop) for start, stop in runs if votes[start:stop].any()]
        if not self.spans:
            raise ErcError("no training turn has a label")

    @property
    def own(self) -> list[Dialogue]:
        """The dialogues that are not borrowed from another corpus."""
        return [dialogue for dialogue in self.dialogues if OWN_CLASSES not in dialogue]

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: int) -> Part:
        number, start, stop = self.spans[index]
        dialogue, conversation = self.dialogues[number], Conversation()
        if self.subsequences:
            chance, turns = random.Random(f"{self.seed} {self.epoch} {index}"), len(dialogue["turns"])
            longest = min(self.window, turns)
            length = chance.choice([longest, chance.randint(math.ceil(longest / 2), longest)])
            start = chance.randint(0, turns - length)
            stop = start + length
        for turn in dialogue["turns"][:start]:  # speakers get the numbers that they will have in prediction
            conversation.speaker_number(turn["speaker"])
        return Part(number, dialogue, start, stop, conversation)


@dataclass
class Collator:
    """Modalities in `features` come from the cache, and the others from the processor.

    With `responses`, each turn also gets its next turn, for the generation loss.
    """

    processor: ErcProcessor
    classes: Classes
    features: dict[str, FeatureStore] = field(default_factory=dict)
    responses: bool = False
    is_mixed: bool = False  # of several corpora, so that each turn needs its own label set

    def inputs(self, parts: Sequence[Part]) -> dict[str, Tensor]:
        live = [name for name in ("text", "audio") if name not in self.features]
        inputs = dict(self.processor([p.dialogue for p in parts], [p.conversation for p in parts], live))
        for name, store in self.features.items():
            inputs[f"{name}_features"] = torch.cat([store.read(p.whole, p.start, p.stop) for p in parts])
        return inputs

    def __call__(self, parts: Sequence[Part]) -> dict[str, Tensor]:
        inputs = self.inputs(parts)
        turns = [turn for part in parts for turn in part.dialogue["turns"]]
        labels = torch.from_numpy(self.classes.majorities(turns))
        inputs["labels"] = labels.where(labels >= 0, NO_LABEL)
        inputs["votes"] = torch.from_numpy(self.classes.votes(turns))
        if self.is_mixed:
            inputs["class_mask"] = torch.cat([class_mask(part.dialogue, self.classes) for part in parts])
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
