"""Training on several corpora at once, each with its own label set.

A label that two corpora share, by name or as a synonym, is one output. Every other label gets an output of
its own while training lasts. A turn's softmax covers only the labels of its own corpus.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from erc.datasets_scripts import Corpus
from erc.evaluation.held_out import turn_digest
from erc.evaluation.tasks import Classes, classes_among
from erc.model.calibration_erc import Calibration
from erc.model.errors_erc import ErcError
from erc.model.modeling_erc import LABEL_LAYERS, ErcModel
from erc.model.turns_erc import Dialogue

OWN_CLASSES = "own_classes"  # the key that marks a dialogue from another corpus, and holds its label set


def borrowed_dialogues(
    main: Corpus, others: Sequence[Corpus], learned: Classes, held_out: Sequence[Dialogue]
) -> list[Dialogue]:
    """The training dialogues of the `others`, without any that is also among those `held_out`."""
    forbidden, dialogues = set(map(_contents, held_out)), []
    for other in others:
        material = main.conventions.material
        if material and other.conventions.material == material:
            raise ErcError(f"--also {other.name} would leak test data: it shares its lines with {main.name}")
        positions = classes_among(other, learned.names).positions
        names: dict[Any, Any] = {
            name: learned.names[at] if at >= 0 else f"also:{name}" for name, at in positions.items()
        }
        for one in training_part(other):
            turns = [
                turn
                | {
                    "labels": [names[vote] for vote in turn["labels"]],
                    "majority": names.get(turn["majority"]),
                }
                for turn in one["turns"]
            ]
            if _contents(one) not in forbidden:
                dialogues.append(one | {"turns": turns, OWN_CLASSES: tuple(names.values())})
    return dialogues


def training_part(corpus: Corpus) -> list[Dialogue]:
    """Its own training split, or all of it if it names none."""
    return corpus.split("train" if "train" in corpus.dialogues and "test" not in corpus.drawn else "all")


def with_borrowed(classes: Classes, dialogues: Sequence[Dialogue]) -> Classes:
    """`classes`, followed by those that only the borrowed ones among `dialogues` have."""
    borrowed = {name for one in dialogues for name in one.get(OWN_CLASSES, ())}
    names = (*classes.names, *sorted(borrowed - set(classes.names)))
    return Classes(names, classes.positions | {name: names.index(name) for name in borrowed})


def class_mask(dialogue: Dialogue, classes: Classes) -> Tensor:
    """[turns, classes]: true for the classes that this dialogue's annotators could choose from."""
    own = dialogue.get(OWN_CLASSES) or [name for name in classes.names if not name.startswith("also:")]
    return torch.tensor([name in own for name in classes.names]).expand(len(dialogue["turns"]), -1)


@contextmanager
def widened(model: ErcModel, classes: Classes) -> Iterator[None]:
    """Inside it, the model's head has an output for each of `classes`. The new ones are never reported."""
    config, size = model.config, model.config.head_size
    if not (added := len(classes.names) - size):
        yield
        return
    if config.dialogue_model == "seq2seq":
        raise ErcError(
            "the seq2seq dialogue model reads its own predictions, so --also needs the same labels"
        )
    before = config.vote_classes, config.class_map, model.calibration
    config.vote_classes = list(classes.names)
    config.class_map = [*(config.class_map or range(size)), *[-1] * added]
    model.calibration = Calibration(config).to(model.device)
    _resize_heads(model, len(classes.names))
    try:
        yield
    finally:
        config.vote_classes, config.class_map, model.calibration = before
        _resize_heads(model, size)


def _resize_heads(model: ErcModel, size: int) -> None:
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear) and f"{name}.".startswith(LABEL_LAYERS):
            layer.out_features = size
            for weight in layer.parameters():
                rows = torch.cat([weight.detach(), weight.new_zeros(size, *weight.shape[1:])])
                weight.grad, weight.data = None, rows[:size].clone()


def _contents(dialogue: Dialogue) -> tuple[str, ...]:
    return tuple(map(turn_digest, dialogue["turns"]))
