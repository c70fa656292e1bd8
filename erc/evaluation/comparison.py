"""Scoring checkpoints, their ensemble and files of predictions, all on the same turns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from erc.datasets_scripts import Corpus
from erc.evaluation.intervals import combined, intervals_of
from erc.evaluation.prediction_files import PredictionFile
from erc.evaluation.scoring import Predictions
from erc.evaluation.tasks import Task, scoring_task
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue

if TYPE_CHECKING:
    from erc.model.pipeline_erc import ErcPipeline


def predictions_of_model(
    pipeline: "ErcPipeline", corpus: Corpus, dialogues: Sequence[Dialogue], label_map: Mapping[str, str]
) -> Predictions:
    """Run the pipeline's model on `dialogues`, with its labels and the corpus's renamed by `label_map`."""
    from erc.evaluation.inference import run_model

    model, processor = pipeline.model, pipeline.processor
    if not any(map(corpus.has, model.config.modalities)):
        raise ErcError(f"the model reads {model.config.modalities[0]}, and the data has none")
    task = scoring_task(corpus, pipeline.labels, label_map)
    outputs = run_model(
        model,
        lambda parts: processor([part.dialogue for part in parts], [part.conversation for part in parts]),
        dialogues,
        pipeline.compute_dtype,
        processor.reads_audio,
    )
    found = outputs.predictions(task)
    return replace(found, probabilities=_renamed(found.probabilities, pipeline.labels, task, label_map))


def predictions_of_file(
    file: PredictionFile, corpus: Corpus, dialogues: Sequence[Dialogue], label_map: Mapping[str, str]
) -> Predictions:
    """A file of labels alone may never predict some class, which then counts as one of its labels."""
    own = {label_map.get(label, label) for label in file.labels}
    named = [label_map.get(name, name) for name in corpus.classes]
    unused = [name for name in named if name not in own] if file.are_labels and own <= set(named) else []
    task, rows = scoring_task(corpus, [*file.labels, *unused], label_map), file.rows_for(dialogues)
    probabilities = _renamed(file.probabilities[rows], file.labels, task, label_map)
    agreement = None if file.agreement is None else file.agreement[rows]
    return Predictions(dialogues, task, probabilities, agreement, are_labels=file.are_labels)


def ensemble_of(members: Sequence[Predictions]) -> Predictions:
    """The mean of the members' probabilities, and of the agreement of those that predict it."""
    names = members[0].task.reported.names
    if any(set(member.task.reported.names) != set(names) for member in members):
        raise ErcError("the members of an ensemble need the same labels; --label_map can rename them")
    aligned = [
        one.probabilities[:, [one.task.reported.names.index(name) for name in names]] for one in members
    ]
    agreements = [member.agreement for member in members if member.agreement is not None]
    return replace(
        members[0],
        probabilities=np.mean(aligned, 0),
        agreement=np.mean(agreements, 0) if agreements else None,
        modalities=sorted({name for member in members for name in member.modalities}),
    )


def compared(systems: Mapping[str, Predictions]) -> dict[str, dict[str, Any]]:
    """Each system's report on the turns that all can score. The later ones' differ from the first's by
    `difference`, which has a paired interval."""
    first, *others = systems.values()
    same = np.all([(other.references >= 0) == (first.references >= 0) for other in (first, *others)], 0)
    for system in systems.values():
        system.scored = system.scored[same[system.scored]]
    reports = {name: system.report() for name, system in systems.items()}
    base = next(iter(reports.values()))
    if not base:
        raise ErcError("none of these turns has a label")
    for name, system in list(systems.items())[1:]:
        shared = [key for key in base["turns_per_score"] if key in reports[name]]
        reports[name]["difference"] = {key: reports[name][key] - base[key] for key in shared} | {
            "intervals": intervals_of(combined([system.draws[""], first.draws[""]], [1, -1]))
        }
    return reports


def _renamed(
    probabilities: np.ndarray, labels: Sequence[str], task: Task, label_map: Mapping[str, str]
) -> np.ndarray:
    """Add up the labels that share a new name. The share of those that are left out goes to the rest."""
    merge = np.array(
        [[label_map.get(label, label) == name for name in task.reported.names] for label in labels]
    )
    merged = probabilities @ merge.astype(probabilities.dtype) + np.finfo(np.float32).tiny
    return merged / merged.sum(1, keepdims=True)
