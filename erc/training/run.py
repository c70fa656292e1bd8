"""`erc.train`: a recipe on a corpus, fold by fold and seed by seed."""

import json
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from erc import __version__
from erc.datasets_scripts import Corpus
from erc.errors import ErcError
from erc.files import atomic, write_json
from erc.loading.checkpoints import load_parts
from erc.loading.sources import public_name
from erc.modeling_erc import ErcModel
from erc.training import processes
from erc.training.assembly import modality_names, shape_of
from erc.training.calibrate import calibrate
from erc.training.card import write_card
from erc.training.dialogues import Dialogues, make_folds
from erc.training.fitting import Job, fit, selection, training_arguments
from erc.training.recipes import IEMOCAP_CLASSES, SETTING_NAMES, SHAPE_NAMES, Settings, recipe_settings
from erc.training.run_folder import RunFolder
from erc.training.scoring import predict
from erc.training.tasks import training_task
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
_RECORDED = (
    "max_steps",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "world_size",
    "warmup_steps",
    "bf16",
    "metric_for_best_model",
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
    settings = _settings(corpus, recipe, changes, start_from)
    processes.say(f"Training {recipe} on the {' and '.join(modality_names(settings))} of {corpus.name}.")

    dialogues = Dialogues(
        corpus, training_task(corpus, settings.classes, settings.raw_votes), settings.drop_unscored
    )
    if max(dialogues.lengths) == 1 and start_from is None:
        settings = _without_context(settings, changes)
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
    _check_generation(built[0][0], settings)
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


def _settings(corpus: Corpus, recipe: str, changes: dict[str, Any], start_from: str | None) -> Settings:
    """The recipe, with what it leaves to the data or to the checkpoint filled in."""
    settings = recipe_settings(recipe, **changes)
    if start_from is not None:
        shape = shape_of(*load_parts(start_from))
        if fixed := [name for name in changes if name in SHAPE_NAMES and changes[name] != shape.get(name)]:
            raise ErcError(f"--{fixed[0]} cannot be changed, since --model {start_from} has fixed it")
        settings = replace(settings, **shape)
        if settings.audio_tuning == "staged":  # the checkpoint's speech encoder has had its stage
            settings = replace(settings, audio_tuning="frozen")
    if settings.modalities is None:
        held = [name for name in ("text", "audio") if getattr(corpus, f"has_{name}")]
        alone = {"utterance": held[-1:], "cogbart": ["text"]}.get(recipe, held)
        settings = replace(settings, modalities="both" if len(alone) == 2 else (alone or ["text"])[0])
    for name in modality_names(settings):
        if not getattr(corpus, f"has_{name}"):
            raise ErcError(f"the run needs {name}, and the data has none")
    if corpus.name == "iemocap" and settings.classes is None:
        settings = replace(settings, classes=IEMOCAP_CLASSES.get(recipe, 5))
    return settings


def _without_context(settings: Settings, changes: dict[str, Any]) -> Settings:
    """For data with one turn a dialogue. Context that training never sees must not be read later."""
    unused: dict[str, Any] = {"text_context": 0}
    if settings.dialogue_model == "relative":  # its blocks could only overfit
        unused["dialogue_layers"] = changes.get("dialogue_layers", 0)
    return replace(settings, **unused)


def _check_generation(model: ErcModel, settings: Settings) -> None:
    is_bart = getattr(model.config.text_config, "model_type", None) == "bart"
    if settings.beta and not (is_bart and settings.text_tuning != "frozen"):
        raise ErcError("the generation loss needs a BART text encoder that is being tuned; or pass --beta 0")


def _finish(job: Job, recipe: str, trainer: ErcTrainer, path: Path) -> None:
    """Calibrate on validation, score on test, and save the whole checkpoint."""
    model, collator, bfloat16 = trainer.model, trainer.data_collator, trainer.args.bf16
    validation = predict(model, collator, job.fold.validation, bfloat16)
    calibrate(validation, job.settings.calibrate)
    test = predict(model, collator, job.fold.test, bfloat16)
    if not processes.is_main():
        return
    record = _record(job, recipe, trainer) | {"scores": test.all_scores(), "validation": validation.scores()}
    for abandoned in path.parent.glob(f".partial-*-{path.name}"):
        shutil.rmtree(abandoned)
    with atomic(path) as temporary:
        trainer.save_model(str(temporary))
        test.write_predictions(temporary / "predictions.jsonl")
        write_json(temporary / "training.json", record)
        write_card(temporary, record)


def _record(job: Job, recipe: str, trainer: ErcTrainer) -> dict[str, Any]:
    """How the checkpoint was made, without any local path."""
    config, corpus = trainer.model.config, job.dialogues.corpus
    absent = tuple(f"{name}_" for name in ("text", "audio") if name not in config.modalities)
    settings = {
        name: value
        for name, value in asdict(job.settings).items()
        if not name.startswith(absent) and not name.endswith("_encoder")
    }
    numeric = {name: value for name, value in job.arguments.items() if isinstance(value, int | float)}
    return {
        "recipe": recipe,
        "corpus": {
            "name": corpus.name,
            "credit": corpus.credit,
            "licence": corpus.licence,
            "dialogues": {name: len(getattr(job.fold, name)) for name in ("train", "validation", "test")},
        },
        "fold": job.fold.number,
        "seed": job.seed,
        "labels": config.labels,
        "modalities": config.modalities,
        "encoders": {"text": config.text_encoder_id, "audio": config.audio_encoder_id},
        "causal": config.causal,
        "anonymous": job.settings.speaker_prefix != "name",
        "settings": {
            **settings,
            **numeric,
            **{name: getattr(trainer.args, name) for name in _RECORDED},
            "window": config.window,
            "best_step": trainer.state.best_global_step,
            "started_from": job.start_from and public_name(job.start_from),
        },
        "versions": {"erc": __version__, **{name: version(name) for name in ("torch", "transformers")}},
        "format_version": config.format_version,
    }
