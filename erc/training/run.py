"""`erc.train`: a recipe on a corpus, fold by fold and seed by seed."""

import json
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from itertools import product
from pathlib import Path
from typing import Any

from erc import processes
from erc.datasets_scripts import Corpus
from erc.evaluation.dialogues import Dialogues, make_folds
from erc.evaluation.scoring import predict
from erc.evaluation.tasks import training_task
from erc.files import atomic, write_json
from erc.hub.cards import write_card
from erc.training.assembly import modality_names
from erc.training.fitting import Job, fit, selection, training_arguments
from erc.training.post_hoc import calibrate, fit_calibration
from erc.training.provenance import training_record
from erc.training.recipes import SETTING_NAMES
from erc.training.resolution import check_generation, resolved_settings, without_context
from erc.training.run_folder import RunFolder
from erc.training.trainer import ErcTrainer

# Training arguments that do not change the result, and so may differ when a run is resumed.
_INCIDENTAL = (
    "logging_",
    "log_",
    "save_",
    "dataloader_",
    "ddp_",
    "disable_tqdm",
    "report_to",
    "run_name",
    "local_rank",
)


def train(
    corpus: Corpus,
    output_dir: str | Path,
    recipe: str = "default",
    *,
    model: str | Path | None = None,
    folds: Sequence[int] | None = None,
    seeds: Sequence[int] = (0,),
    **options: Any,
) -> dict[str, Any]:
    """Train, score and save each fold, and return the contents of `results.json`.

    `options` are fields of `Settings` and of `TrainingArguments`. `model` is a checkpoint to start from,
    or "starter". The same call resumes an interrupted run, and leaves finished folds as they are.
    """
    arguments = {name: value for name, value in options.items() if name not in SETTING_NAMES}
    changes = {name: value for name, value in options.items() if name in SETTING_NAMES}
    start_from = None if model is None else str(model)
    folder = RunFolder(Path(output_dir))
    training_arguments(folder.work, arguments)
    settings = resolved_settings(corpus, recipe, changes, start_from)
    processes.say(f"Training {recipe} on the {' and '.join(modality_names(settings))} of {corpus.name}.")

    dialogues = Dialogues(
        corpus, training_task(corpus, settings.classes, settings.raw_votes), settings.drop_unscored
    )
    if max(dialogues.lengths) == 1 and start_from is None:
        settings = without_context(settings, changes)
    divisions = make_folds(dialogues, folds, settings.classes, settings.max_train_dialogues)
    decisive = {name: value for name, value in arguments.items() if not name.startswith(_INCIDENTAL)}
    identity = {"data": corpus.digest, "recipe": recipe, "model": start_from, **asdict(settings), **decisive}
    identity = json.loads(json.dumps(identity, default=str))
    folder.check(identity)
    dialogues.check(
        sorted({number for fold in divisions for number in fold.all}), "audio" in modality_names(settings)
    )
    jobs = [
        Job(settings, dialogues, fold, seed, arguments, folder.work, start_from)
        for fold, seed in product(divisions, seeds)
    ]
    built = [jobs[0].build()]  # an encoder that does not load must not leave a claimed folder behind
    check_generation(built[0][0], settings)
    for job in jobs:
        selection(job)
    if processes.is_main():
        folder.claim(identity, seeds[0])
    processes.wait()

    for job in jobs:
        path = folder.fold_path(job.fold.number, job.seed)
        with folder.working_on(path.name) if processes.is_main() else nullcontext():
            if any(processes.gather(path.exists())):
                processes.say(f"{path} is already trained.")
            else:
                processes.say(f"Fold {job.fold.number}, seed {job.seed}.")
                job = replace(job, work=folder.work / path.name)
                _finish(job, recipe, fit(job, *(built.pop() if built else job.build())), path)
            built.clear()
            processes.wait()
        results = processes.gather(folder.write_results() if processes.is_main() else {})[0]
    return results


def _finish(job: Job, recipe: str, trainer: ErcTrainer, path: Path) -> None:
    """Calibrate on validation, score on test, and save the whole checkpoint."""
    model, collator, bfloat16 = trainer.model, trainer.data_collator, trainer.args.bf16
    validation = trainer.validation_outputs()
    if job.settings.calibrate:
        args = trainer.args
        metric = args.metric_for_best_model.removeprefix("eval_")
        calibrate(validation, job.fold.train, metric, args.greater_is_better)
    else:
        fit_calibration(validation, temperature=False)
    test = predict(model, collator, job.fold.test, bfloat16)
    if not processes.is_main():
        return
    record = training_record(job, recipe, trainer) | {
        "scores": test.all_scores(),
        "validation": validation.scores(),
    }
    for abandoned in path.parent.glob(f".partial-*-{path.name}"):
        shutil.rmtree(abandoned)
    with atomic(path) as temporary:
        trainer.save_model(str(temporary))
        test.write_predictions(temporary / "predictions.jsonl")
        write_json(temporary / "training.json", record)
        write_card(temporary, record)
