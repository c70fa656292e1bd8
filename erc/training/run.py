"""`erc.train`: a recipe on a corpus, fold by fold and seed by seed."""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

from erc import processes
from erc.datasets_scripts import Corpus
from erc.datasets_scripts.corpus import as_corpus
from erc.datasets_scripts.folds import Fold, make_folds, sample
from erc.datasets_scripts.groups import overlap
from erc.evaluation.held_out import SEEN_FILE, History, seen_digests
from erc.evaluation.tasks import training_task
from erc.files import atomic, check_not_an_input, write_json
from erc.hub.cards import write_card
from erc.model.audio_erc import read_clip
from erc.model.errors_erc import ErcError, located
from erc.model.turns_erc import check_turn, place
from erc.reports.plots import learning_curve_plot
from erc.reports.results import overlap_sentence
from erc.training.arguments import INCIDENTAL, refuse_overrides, run_arguments
from erc.training.callbacks import learning_curve
from erc.training.fitting import Job, fit
from erc.training.mixing import borrowed_dialogues
from erc.training.provenance import training_record
from erc.training.recipes import SETTING_NAMES, Settings
from erc.training.resolution import resolved_settings
from erc.training.run_folder import RunFolder
from erc.training.trainer import ErcTrainer


def train(
    corpus: Any,
    output_dir: str | Path,
    recipe: str = "default",
    *,
    model: str | Path | None = None,
    columns: Mapping[str, Any] | None = None,
    also: Sequence[Any] = (),
    folds: Sequence[int] | None = None,
    kfold: int | None = None,
    group_by: str | None = None,
    seeds: Sequence[int] = (0,),
    **options: Any,
) -> dict[str, Any]:
    """Train, score and save each fold. The same call resumes an interrupted run.

    Args:
        corpus: A table's path, the splits of `erc.load_corpus`, or the result of `erc.read_corpus`.
        output_dir: Gets a checkpoint folder for each fold and seed, and `results.json`.
        recipe: One of the recipes of `erc train`.
        model: A checkpoint to start from, or "starter".
        columns: Which column of a table's path holds which field, as for `erc.read_corpus`.
        also: Further corpora to train on, each in any form that `corpus` takes and with its own label set.
            The model reports the labels of `corpus`, and is validated and tested on that alone.
        folds: The folds to train (default: all).
        kfold: Pool all splits and divide them into this many folds.
        group_by: "speaker" or "dialogue": what `kfold`, or the split of a table's path, keeps on one side.
        seeds: Each fold is trained with each of these.
        options: The other flags of `erc train`, and those of `TrainingArguments`.

    Returns:
        The contents of `results.json`.
    """
    if isinstance(corpus, str | Path):
        check_not_an_input([Path(output_dir, "results.json")], [corpus])
    corpus = as_corpus(corpus, columns=columns, group_by=None if kfold else group_by)
    if group_by not in (None, corpus.group_by) and not kfold:
        raise ErcError("these splits are already drawn: pass group_by to erc.load_corpus, or add kfold")
    arguments = {name: value for name, value in options.items() if name not in SETTING_NAMES}
    changes = {name: value for name, value in options.items() if name in SETTING_NAMES}
    start_from, folder = None if model is None else str(model), RunFolder(Path(output_dir))
    refuse_overrides(arguments)
    processes.use_all_cores(run_arguments(folder.work, arguments).device.type)
    others = [as_corpus(other, split_seed=None) for other in also]
    settings = resolved_settings(corpus, recipe, changes, start_from, others)
    processes.say(f"Training {recipe} on the {' and '.join(settings.modality_names)} of {corpus.name}.")

    task = training_task(corpus, settings.classes, settings.raw_votes)
    wanted = folds or (None if kfold else corpus.conventions.default_folds.get(settings.classes or 0))
    divisions = make_folds(corpus, wanted, kfold, group_by or (None if corpus.drawn else corpus.group_by))
    if most := settings.max_train_dialogues:
        divisions = [replace(fold, train=sample(fold.train, most)) for fold in divisions]
    for fold in divisions if others else ():
        borrowed = borrowed_dialogues(corpus, others, task.learned, [*fold.validation, *fold.test])
        divisions[divisions.index(fold)] = replace(fold, train=[*fold.train, *borrowed])
    identity = _identity(corpus, recipe, start_from, settings, arguments)
    identity |= {"also": [other.digest for other in others] or None}
    identity |= {"kfold": kfold, "kfold_groups": kfold and [divisions[0].group_by, corpus.split_seed]}
    folder.check(identity)
    _check_turns(divisions, "audio" in settings.modality_names)
    jobs = [
        Job(settings, corpus, task, fold, seed, arguments, folder.work, start_from)
        for fold, seed in product(divisions, seeds)
    ]
    jobs = [job.only_scored() for job in jobs] if settings.drop_unscored else jobs
    metrics = {job.metric for job in jobs}
    built = [jobs[0].build()]  # an encoder that does not load must not leave a claimed folder behind
    processes.say(f"The step that is kept is the best on validation by {' or '.join(sorted(metrics))}.")
    if processes.is_main():
        folder.claim(identity, seeds[0])
    processes.wait()

    for job in jobs:
        path = folder.fold_path(job.fold.number, job.seed)
        with folder.working_on(path.name) if processes.is_main() else nullcontext():
            if any(processes.gather(path.exists())):
                processes.say(f"{path} is already trained.")
            else:
                shared = overlap(job.fold.train, job.fold.test, corpus.conventions)
                processes.say(f"Fold {job.fold.number}, seed {job.seed}. {overlap_sentence(shared)}")
                job = replace(job, work=folder.logs / path.name)
                trainer = fit(job, *(built.pop() if built else job.build()))
                _finish(
                    job,
                    trainer,
                    training_record(job, recipe, kfold, trainer, others) | {"overlap": shared},
                    path,
                )
            built.clear()
            processes.wait()
        results = processes.gather(folder.write_results() if processes.is_main() else {})[0]
    return results


def _identity(
    corpus: Corpus, recipe: str, start_from: str | None, settings: Settings, arguments: dict[str, Any]
) -> dict[str, Any]:
    """Everything that decides a run's results, as JSON would give it back."""
    unused = tuple(f"{name}_" for name in ("text", "audio") if name not in settings.modality_names)
    decisive = {
        name: value
        for name, value in (asdict(settings) | arguments).items()
        if not name.startswith(INCIDENTAL + unused)
    }
    return json.loads(
        json.dumps({"data": corpus.digest, "recipe": recipe, "model": start_from, **decisive}, default=str)
    )


def _check_turns(folds: Sequence[Fold], audio: bool) -> None:
    """Read every turn once, so that a bad one stops the run before any training."""
    dialogues = list({id(dialogue): dialogue for fold in folds for dialogue in fold.all}.values())
    for dialogue in processes.progress(dialogues, "Checking clips", "dialogue", shown=audio):
        for index, turn in enumerate(dialogue["turns"]):
            with located(place(dialogue, turn, index)):
                check_turn(turn)
                if audio and turn["audio"] is not None:
                    read_clip(turn)


def _finish(job: Job, trainer: ErcTrainer, record: dict[str, Any], path: Path) -> None:
    """Score on test, and save the whole checkpoint."""
    test, validation = trainer.predictions(job.fold.test), trainer.validation
    if not processes.is_main() or validation is None:
        return
    record |= {"scores": test.report(), "validation": validation.report()}
    curve = learning_curve(trainer.state.log_history)
    inherited = History.of(job.start_from).seen if job.start_from else frozenset()
    for abandoned in path.parent.glob(f".partial-*-{path.name}"):
        shutil.rmtree(abandoned)
    with atomic(path) as temporary:
        trainer.save_model(str(temporary))
        test.write(temporary / "predictions.jsonl")
        write_json(temporary / "training.json", record)
        write_json(temporary / "resamples.json", test.draws, indent=None)
        seen = seen_digests([*job.fold.train, *job.fold.validation]) | inherited
        write_json(temporary / SEEN_FILE, sorted(seen), indent=None)
        write_json(temporary / "learning-curve.json", curve)
        learning_curve_plot(
            curve, job.metric, record["settings"]["best_step"], temporary / "learning-curve.png"
        )
        write_card(temporary, record)
