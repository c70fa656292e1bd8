"""A model's outputs on whole dialogues, and their scores."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from erc import processes
from erc.evaluate_metrics.scores import score
from erc.evaluation.dialogues import Dialogues
from erc.files import atomic
from erc.model.batching_erc import ahead, batches
from erc.model.kernels_erc import prepared
from erc.model.modeling_erc import ErcModel
from erc.model.pipeline_erc import describe
from erc.training.examples import Collator

_KEPT_FIELDS = ("speaker", "text", "labels", "majority")


@dataclass
class Outputs:
    """A row for each turn of the dialogues with these `numbers`."""

    model: ErcModel
    dialogues: Dialogues
    numbers: Sequence[int]
    logits: Tensor
    states: Tensor

    def __post_init__(self) -> None:
        self.turns = [
            {"dialogue_id": dialogue["dialogue_id"], "turn": index, "subset": dialogue["subset"]}
            | {name: turn[name] for name in (*_KEPT_FIELDS, "audio")}
            for _, dialogue in self.dialogues.numbered(self.numbers)
            for index, turn in enumerate(dialogue["turns"], 1)
        ]

    def calibrated(self) -> tuple[Tensor, Tensor | None]:
        probabilities, agreement = self.model.calibration(self.logits.to(self.model.device))
        return probabilities.cpu(), None if agreement is None else agreement.cpu()

    def scores(self, subset: str | None = None) -> dict[str, Any]:
        """Turns that nobody labelled were context, and count for nothing here."""
        task = self.dialogues.task
        kept = np.array([bool(turn["labels"]) and subset in (None, turn["subset"]) for turn in self.turns])
        turns = [turn for turn, keep in zip(self.turns, kept, strict=True) if keep]
        if not turns:
            return {}
        probabilities, agreement = self.calibrated()
        return score(
            probabilities.numpy()[kept],
            task.reported.majorities(turns),
            task.reported.names,
            votes=task.reported.votes(turns),
            has_majority=[turn["majority"] is not None for turn in turns] if task.panel else None,
            agreement=agreement.numpy()[kept] if task.panel and agreement is not None else None,
            four_way=task.four_way,
            ignore=task.ignored,
        )

    def all_scores(self) -> dict[str, Any]:
        """`scores`, with those of IEMOCAP's improvised and scripted dialogues under "subsets"."""
        subsets = {
            name: self.scores(name) for name in sorted({turn["subset"] for turn in self.turns} - {None})
        }
        return self.scores() | ({"subsets": subsets} if subsets else {})

    def predictions(self) -> list[dict[str, Any]]:
        described = describe(self.turns, *self.calibrated(), self.model.config)
        return [
            {key: value for key, value in turn.items() if key not in ("audio", "subset")}
            for turn in described
        ]

    def write_predictions(self, path: Path) -> None:
        with atomic(path) as temporary, temporary.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(turn) + "\n" for turn in self.predictions())


def predict(model: ErcModel, collator: Collator, numbers: Sequence[int], bfloat16: bool) -> Outputs:
    """Run the model as the pipeline does, with the dialogues shared among the processes."""
    dialogues, mine = collator.dialogues, processes.share(numbers)
    reads_audio = collator.processor.reads_audio and "audio" not in collator.features
    results: dict[int, list[tuple[Tensor, Tensor]]] = {}
    bar = processes.progress(None, "Predicting", "turn", total=sum(dialogues.lengths[n] for n in mine))
    with bar, prepared(model.eval()), torch.autocast(model.device.type, torch.bfloat16, enabled=bfloat16):
        for parts, inputs in ahead(
            collator.inputs, batches(dialogues.numbered(mine), model.config, reads_audio)
        ):
            inputs = {name: tensor.to(model.device) for name, tensor in inputs.items()}
            output = model(**inputs, conversations=[part.conversation for part in parts])
            counts = [part.stop - part.start for part in parts]
            for part, *rows in zip(
                parts, output.logits.cpu().split(counts), output.states.cpu().split(counts), strict=True
            ):
                results.setdefault(part.number, []).append(tuple(rows))
            bar.update(sum(counts))
    results = {number: rows for shard in processes.gather(results) for number, rows in shard.items()}
    logits, states = zip(*(rows for number in numbers for rows in results[number]), strict=True)
    return Outputs(model, dialogues, numbers, torch.cat(logits).float(), torch.cat(states).float())
