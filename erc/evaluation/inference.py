"""Running a model over labelled dialogues, which are shared among the processes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from erc import processes
from erc.datasets_scripts.schema import all_turns
from erc.evaluation.scoring import Predictions
from erc.evaluation.tasks import Task
from erc.model.batching_erc import Part, ahead, batches
from erc.model.kernels_erc import prepared
from erc.model.modeling_erc import ErcModel
from erc.model.precision_erc import autocast
from erc.model.turns_erc import Dialogue


@dataclass
class Outputs:
    """A model's logits and states before calibration, with a row for each turn of the `dialogues`."""

    model: ErcModel
    dialogues: Sequence[Dialogue]
    logits: Tensor
    states: Tensor

    def predictions(self, task: Task) -> Predictions:
        """Under the model's calibration as it is now. Each turn's agreement is that of its own panel."""
        varies = task.panel is not None and task.panel.varies
        sizes = [len(turn["labels"]) or 1 for turn in all_turns(self.dialogues)] if varies else None
        probabilities, agreement = self.model.calibration(self.logits.to(self.model.device), sizes)
        if self.model.config.panel_needs_audio and not all(
            turn["audio"] for turn in all_turns(self.dialogues)
        ):
            agreement = None
        return Predictions(
            self.dialogues,
            task,
            probabilities.cpu().numpy(),
            None if agreement is None else agreement.cpu().numpy(),
            self.model.config.modalities,
            self.states.numpy(),
        )


def run_model(
    model: ErcModel,
    prepare: Callable[[list[Part]], Mapping[str, Tensor]],
    dialogues: Sequence[Dialogue],
    dtype: torch.dtype,
    decodes_audio: bool,
    shows_progress: bool = True,
) -> Outputs:
    """Run the model as the pipeline does, on the inputs that `prepare` makes for each batch."""
    mine = processes.share(list(enumerate(dialogues)))
    results: dict[int, list[tuple[Tensor, ...]]] = {}
    bar = processes.progress(
        None, "Predicting", "turn", shows_progress, sum(len(d["turns"]) for _, d in mine)
    )
    with bar, prepared(model.eval()), autocast(model.device, dtype):
        for parts, inputs in ahead(prepare, batches(mine, model.config, decodes_audio)):
            output = model(**inputs, conversations=[part.conversation for part in parts], return_dict=True)
            counts = [part.stop - part.start for part in parts]
            logits, states = (rows.float().cpu().split(counts) for rows in (output.logits, output.states))
            for part, *rows in zip(parts, logits, states, strict=True):
                results.setdefault(part.number, []).append(tuple(rows))
            bar.update(sum(counts))
    results = {number: rows for shard in processes.gather(results) for number, rows in shard.items()}
    logits, states = zip(*(rows for number in sorted(results) for rows in results[number]), strict=True)
    return Outputs(model, dialogues, torch.cat(logits), torch.cat(states))
