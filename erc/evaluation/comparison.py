"""Scores a finished checkpoint on a corpus, and draws the papers' figures."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from erc import processes
from erc.datasets_scripts import Corpus
from erc.evaluation.dialogues import Dialogues
from erc.evaluation.scoring import Outputs, predict
from erc.evaluation.tasks import scoring_task
from erc.model.errors_erc import ErcError
from erc.model.pipeline_erc import ErcPipeline
from erc.training.examples import Collator


def evaluate(pipeline: ErcPipeline, corpus: Corpus, split: str, drop_unscored: bool = False) -> Outputs:
    """`split` is one of the corpus's, or "all"."""
    config = pipeline.model.config
    if not any(getattr(corpus, f"has_{name}") for name in config.modalities):
        raise ErcError(f"the model reads {config.modalities[0]}, and the data has none")
    task = scoring_task(corpus, config.labels)
    if unknown := [name for name, position in task.reported.positions.items() if position < 0]:
        processes.say(f"The model has no label for {', '.join(unknown)}: such turns are only context.")
    dialogues = Dialogues(corpus, task, drop_unscored)
    numbers = (
        [n for part in dialogues.splits.values() for n in part] if split == "all" else dialogues.split(split)
    )
    return predict(pipeline.model, Collator(dialogues, pipeline.processor), numbers, pipeline.bfloat16)


def draw_figures(
    systems: Mapping[str, Outputs], folder: Path, dialogue_id: str | None, tsne: bool
) -> list[Path]:
    """Precision-recall curves of all `systems`, and the other figures for the first."""
    from erc.reports import plots

    first = next(iter(systems.values()))
    task, paths = first.dialogues.task, []

    def path(name: str) -> Path:
        paths.append(folder / name)
        return paths[-1]

    plots.dialogue_plot(_dialogue_turns(first, dialogue_id), path("dialogue.png"))
    if "confusion" in (scores := first.scores()):
        plots.confusion_plot(scores["confusion"], task.reported.names, path("confusion.png"))
    if "aupr_maxp" in scores:
        plots.pr_curves(
            {name: _curve(outputs) for name, outputs in systems.items()}, path("precision-recall.png")
        )
    if tsne:
        plots.tsne_plot(
            first.states.numpy(), task.reported.majorities(first.turns), task.reported.names, path("tsne.png")
        )
    return paths


def _curve(outputs: Outputs) -> dict[str, np.ndarray]:
    voted = np.array([bool(turn["labels"]) for turn in outputs.turns])
    probabilities, agreement = outputs.calibrated()
    columns = {
        "probabilities": probabilities,
        "has_majority": [t["majority"] is not None for t in outputs.turns],
        "agreement": agreement,
    }
    return {name: np.asarray(values)[voted] for name, values in columns.items() if values is not None}


def _dialogue_turns(outputs: Outputs, dialogue_id: str | None) -> list[dict]:
    """One dialogue's predictions, with its votes under the model's labels."""
    dialogue_id = outputs.turns[0]["dialogue_id"] if dialogue_id is None else dialogue_id
    classes = outputs.dialogues.task.reported
    turns = [turn for turn in outputs.predictions() if turn["dialogue_id"] == dialogue_id]
    if not turns:
        raise ErcError(
            f"the split has no dialogue {dialogue_id!r}; its first is {outputs.turns[0]['dialogue_id']!r}"
        )
    for turn in turns:
        positions = [classes.positions[vote] for vote in turn["labels"] or ()]
        turn["labels"] = [classes.names[position] for position in positions if position >= 0]
    return turns
