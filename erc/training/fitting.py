"""Trains one model on one fold, as a recipe prescribes."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from transformers import PrinterCallback, ProgressCallback, set_seed

from erc import processes
from erc.datasets_scripts import Corpus
from erc.datasets_scripts.folds import Fold
from erc.datasets_scripts.schema import all_turns
from erc.evaluation.tasks import Task, training_task
from erc.model.modeling_erc import ErcModel
from erc.model.processing_erc import ErcProcessor
from erc.training import cache
from erc.training.arguments import dtype_of, run_arguments
from erc.training.assembly import assembled, continued
from erc.training.callbacks import KeepBestAndLatest, Progress, last_whole_checkpoint
from erc.training.examples import Segments
from erc.training.features import encoder_key
from erc.training.post_hoc import LOWER_IS_BETTER, selection_metric
from erc.training.recipes import RECIPES, Settings
from erc.training.schedules import schedule
from erc.training.trainer import ErcTrainer

ENCODER_RATES = {"lora": 2e-4, "full": 3e-5}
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
    corpus: Corpus
    task: Task
    fold: Fold
    seed: int
    arguments: Mapping[str, Any]  # of `TrainingArguments`, as the user gave them
    work: Path  # gets the step checkpoints and the loggers' files
    start_from: str | None = None

    def build(self) -> tuple[ErcModel, ErcProcessor]:
        set_seed(self.seed)
        longest = max(len(dialogue["turns"]) for dialogue in self.fold.train)
        if self.start_from is None:
            return assembled(self.settings, self.task, longest)
        return continued(self.start_from, self.settings, self.task, longest)

    @property
    def metric(self) -> str:
        """The validation score that picks the best step."""
        asked = self.arguments.get("metric_for_best_model")
        return selection_metric(self.task, self.fold.validation, self.settings.loss, asked, strict=True)

    def only_scored(self) -> "Job":
        """The same job without the turns that have no majority among the task's classes."""
        kept = self.task.reported.only_scored
        parts: Any = {name: kept(getattr(self.fold, name)) for name in ("train", "validation", "test")}
        return replace(self, fold=replace(self.fold, **parts))


def fit(job: Job, model: ErcModel, processor: ErcProcessor) -> ErcTrainer:
    """Leaves `model` calibrated, with the weights that were best on validation data."""
    settings, fold = job.settings, job.fold
    segments = Segments(fold.train, job.task.learned, model.config.window, False, job.seed)
    chosen = {"metric_for_best_model": job.metric, "greater_is_better": job.metric not in LOWER_IS_BETTER}
    plan = schedule(settings, segments, job.arguments, processes.count())
    args = run_arguments(job.work, {**plan, **chosen, "seed": job.seed})
    args.load_best_model_at_end = True  # set afterwards, so that saves need not fall on evaluations alone

    if "audio" in model.config.modalities and settings.audio_tuning == "staged":
        model.audio.load_state_dict(load_file(_tuned_speech_encoder(job, model, processor, dtype_of(args))))
        settings = replace(settings, audio_tuning="frozen")
    callbacks = [KeepBestAndLatest(), Progress()]
    trainer = ErcTrainer(
        model,
        args,
        None,
        fold.train,
        fold.validation,
        processor,
        settings=settings,
        task=job.task,
        callbacks=callbacks,
    )
    for stock in (PrinterCallback, ProgressCallback):
        trainer.remove_callback(stock)
    for name in model.config.modalities:
        if settings.tuning(name) == "frozen":  # in the corpus's own shards, which other folds then share
            for dialogues in job.corpus.dialogues.values():
                trainer.feature_store(name).add(dialogues, [] if settings.drop_unscored else fold.all)
        elif settings.encoder_learning_rate is None:
            trainer.encoder_rates[name] = ENCODER_RATES[settings.tuning(name)]

    if saved := last_whole_checkpoint(job.work):
        processes.say(f"Resuming from step {saved.name.removeprefix('checkpoint-')}.")
    set_seed(job.seed)  # whether or not the stage ran, or came from the cache
    trainer.train(saved and str(saved))
    return trainer


def _tuned_speech_encoder(job: Job, model: ErcModel, processor: ErcProcessor, dtype: Any) -> Path:
    """The paper's first stage, on this fold's training turns alone. Recipes share it through the cache."""
    corpus, fold, given = job.corpus, job.fold, job.settings
    settings = replace(
        RECIPES["utterance"],
        modalities="audio",
        audio_encoder=given.audio_encoder,
        audio_layers=given.audio_layers,
        audio_trim=given.audio_trim,
        min_epochs=given.stage_epochs,
        max_epochs=given.stage_epochs,
    )
    task = training_task(corpus, corpus.conventions.default_tasks.get("utterance"), raw_votes=False)
    arguments = {name: job.arguments[name] for name in _STAGE_ARGUMENTS if name in job.arguments}
    stage = Job(settings, corpus, task, fold, job.seed, arguments, job.work / "stage").only_scored()
    clips = [
        [[cache.clip_key(turn), turn["labels"]] for turn in all_turns(dialogues)]
        for dialogues in (stage.fold.train, stage.fold.validation)
    ]
    path = cache.entry(
        "encoders", encoder_key("audio", model, processor, dtype), clips, job.seed, asdict(settings)
    )
    if not all(processes.gather(cache.is_whole(path))):
        processes.say("Fine-tuning the speech encoder on single utterances.")
        tuned = fit(stage, *stage.build()).model.audio.state_dict()
        if processes.is_main():
            cache.store(path, tuned)
        processes.wait()
        if not path.exists():  # a process on another machine, with its own cache
            cache.store(path, tuned)
    return path
