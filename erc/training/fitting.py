"""Trains one model on one fold: frozen features, the utterance-level stage, then the Trainer."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, cast

import torch
from safetensors.torch import load_file
from transformers import TrainingArguments, set_seed

from erc import processes
from erc.evaluation.dialogues import Dialogues, Fold
from erc.evaluation.tasks import training_task
from erc.model.errors_erc import ErcError
from erc.model.fusion_erc import Features
from erc.model.kernels_erc import has_fast_bfloat16
from erc.model.modeling_erc import ErcModel
from erc.model.processing_erc import ErcProcessor
from erc.training import cache
from erc.training.assembly import choose_trained_weights, continued_model, new_model
from erc.training.examples import Collator, Segments
from erc.training.features import FeatureStore, encoder_key, spread_sample
from erc.training.lora import merge_lora
from erc.training.recipes import RECIPES, Settings
from erc.training.schedules import schedule
from erc.training.trainer import ErcTrainer

# What the utterance-level stage takes from the run's own arguments; its schedule is its own.
_STAGE_ARGUMENTS = (
    "use_cpu",
    "bf16",
    "fp16",
    "disable_tqdm",
    "save_steps",
    "dataloader_num_workers",
    "ddp_backend",
)


@dataclass(frozen=True)
class Job:
    settings: Settings
    dialogues: Dialogues
    fold: Fold
    seed: int
    arguments: Mapping[str, Any]  # of `TrainingArguments`, as the user gave them
    work: Path
    start_from: str | None = None

    def build(self) -> tuple[ErcModel, ErcProcessor]:
        set_seed(self.seed)
        if self.start_from is None:
            return new_model(self.settings, self.dialogues.task)
        return continued_model(self.start_from, self.settings, self.dialogues.task)


def training_arguments(folder: Path, given: Mapping[str, Any]) -> TrainingArguments:
    """Defaults that follow the hardware. Making them also joins the other processes, if there are any."""
    on_cpu = given.get("use_cpu", not torch.accelerator.is_available())
    device = torch.device("cpu") if on_cpu else torch.accelerator.current_accelerator() or torch.device("cpu")
    defaults = {
        "use_cpu": on_cpu,
        "bf16": has_fast_bfloat16(device) and not given.get("fp16"),
        "dataloader_pin_memory": device.type == "cuda",
        "logging_nan_inf_filter": False,
        "ddp_find_unused_parameters": True,
        "disable_tqdm": False,
    }
    fixed = {"output_dir": str(folder), "remove_unused_columns": False, "load_best_model_at_end": False}
    try:
        arguments = TrainingArguments(**{**defaults, **given, **fixed})
    except (TypeError, ValueError) as error:
        raise ErcError(f"bad training arguments: {error}") from error
    if arguments.n_gpu > 1:  # `DataParallel` would cut the unpadded batch in the wrong places
        arguments._n_gpu = 1
    return arguments


def fit(job: Job, model: ErcModel, processor: ErcProcessor) -> ErcTrainer:
    """Leaves `model` with the weights that were best on validation data."""
    settings, dialogues, fold = job.settings, job.dialogues, job.fold
    segments = Segments(dialogues, fold.train, settings.window, settings.subsequences, job.seed)
    given = {
        **selection(job),
        **schedule(settings, segments, job.arguments, processes.count()),
        "seed": job.seed,
    }
    args = training_arguments(job.work / "steps", given)
    segments.size = (
        args.max_steps * args.train_batch_size * args.gradient_accumulation_steps * args.world_size
    )
    model.config.window = segments.longest()
    model.to(args.device)

    collator = Collator(dialogues, processor, responses=settings.beta > 0)
    for name in model.config.modalities:
        if settings.tuning(name) == "staged":
            model.audio.load_state_dict(load_file(_tuned_speech_encoder(job, model, processor, args.bf16)))
        is_frozen = settings.tuning(name) in ("frozen", "staged")
        # Mixed layers differ widely in scale, so they are standardised in any recipe.
        standardise = job.start_from is None and (
            is_frozen or settings.standardise or (name == "audio" and settings.audio_mix)
        )
        if is_frozen:
            sample = fold.train
            store = FeatureStore(name, model, processor, dialogues, fold.all, args.bf16)
            collator.features[name] = store
        elif standardise:
            sample = spread_sample(dialogues, fold.train)
            store = FeatureStore(name, model, processor, dialogues, sample, args.bf16)
        if standardise:
            rows = (store.read(number, 0, dialogues.lengths[number]) for number in sample)
            cast(Features, model.fusion.features[name]).fit(rows)

    set_seed(job.seed)  # whether or not the stage ran, or came from the cache
    choose_trained_weights(model, settings)
    trainer = ErcTrainer(model, args, settings, segments, fold.validation, collator)
    with redirect_stdout(sys.stderr):
        trainer.train()
    merge_lora(model)
    model.__dict__.pop("forward", None)  # the autocast wrapper of accelerate
    return trainer


def selection(job: Job) -> dict[str, Any]:
    """The validation score that picks the best step: the corpus's headline, or KL where there are votes."""
    task = job.dialogues.task
    turns = [
        turn for _, dialogue in job.dialogues.numbered(job.fold.validation) for turn in dialogue["turns"]
    ]
    if not task.reported.votes(turns).any():
        raise ErcError("no validation turn has a label, so the best step cannot be chosen")
    metric = "micro_f1" if task.corpus == "dailydialog" else "weighted_f1"
    if (task.panel and job.settings.loss != "hard") or not set(task.reported.majorities(turns)) - {
        -1,
        task.ignored,
    }:
        metric = "kl"
    metric = job.arguments.get("metric_for_best_model", metric).removeprefix("eval_")
    usable = ["wa", "ua", "weighted_f1", "micro_f1", "macro_f1", "kl", "ece"]
    usable += ["wa_4", "ua_4"] if task.four_way else []
    usable += ["aupr_maxp", "aupr_entropy", "aupr_agreement"] if task.panel else []
    if metric not in usable:
        raise ErcError(f"--metric_for_best_model is {metric!r}; choose from {', '.join(usable)}")
    return {"metric_for_best_model": metric, "greater_is_better": metric not in ("kl", "ece")}


def _tuned_speech_encoder(job: Job, model: ErcModel, processor: ErcProcessor, bfloat16: bool) -> Path:
    """The paper's first stage, on this fold's training turns alone. Recipes share it through the cache."""
    corpus, fold, given = job.dialogues.corpus, job.fold, job.settings
    settings = replace(
        RECIPES["utterance"],
        modalities="audio",
        audio_encoder=given.audio_encoder,
        audio_layers=given.audio_layers,
        audio_trim=given.audio_trim,
        min_epochs=given.stage_epochs,
        max_epochs=given.stage_epochs,
    )
    clips = [
        cache.clip_key(turn)
        for _, dialogue in Dialogues(corpus, job.dialogues.task).numbered(fold.all)
        for turn in dialogue["turns"]
    ]
    path = cache.entry(
        "encoders",
        encoder_key("audio", model, processor, bfloat16),
        [corpus.digest, clips, fold.train, fold.validation, job.seed, asdict(settings)],
    )
    if not all(processes.gather(cache.is_whole(path))):
        processes.say("Fine-tuning the speech encoder on single utterances.")
        task = training_task(corpus, 4 if corpus.name == "iemocap" else None, raw_votes=False)
        arguments = {name: job.arguments[name] for name in _STAGE_ARGUMENTS if name in job.arguments}
        stage = Job(
            settings,
            Dialogues(corpus, task, drop_unscored=True),
            fold,
            job.seed,
            arguments,
            job.work / "stage",
        )
        tuned = fit(stage, *stage.build()).model.audio.state_dict()
        if processes.is_main():
            cache.store(path, tuned)
        processes.wait()
        if not path.exists():  # a process on another machine, with its own cache
            cache.store(path, tuned)
    return path
