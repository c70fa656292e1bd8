"""The contents of a fold's `training.json`, from which its card is written."""

from collections.abc import Sequence
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from erc import __version__
from erc.datasets_scripts import Corpus
from erc.hub.pretrained import public_name
from erc.training.fitting import Job
from erc.training.mixing import training_part
from erc.training.trainer import ErcTrainer

_RECORDED = (
    "max_steps",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "world_size",
    "warmup_steps",
    "bf16",
    "fp16",
    "metric_for_best_model",
)


def training_record(
    job: Job, recipe: str, kfold: int | None, trainer: ErcTrainer, others: Sequence[Corpus]
) -> dict[str, Any]:
    """How the checkpoint was made, without any local path."""
    config, corpus = trainer.model.config, job.corpus
    absent = tuple(f"{name}_" for name in ("text", "audio") if name not in config.modalities)
    settings = {
        name: value
        for name, value in asdict(job.settings).items()
        if not name.startswith(absent) and not name.endswith("_encoder")
    }
    parts = {"train": trainer.train_dataset.own, "validation": job.fold.validation, "test": job.fold.test}
    numeric = {name: value for name, value in job.arguments.items() if isinstance(value, int | float)}
    return {
        "recipe": recipe,
        "corpus": {
            **_about(corpus),
            "dialogues": {name: len(part) for name, part in parts.items()},
        },
        "also": [_about(other) | {"dialogues": {"train": len(training_part(other))}} for other in others],
        "fold": job.fold.number,
        "seed": job.seed,
        "split": {
            "data": corpus.unsplit_digest,
            "splits": corpus.digest,
            "split_seed": corpus.split_seed,
            "group_by": job.fold.group_by or corpus.group_by,
            "kfold": kfold,
        },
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


def _about(corpus: Corpus) -> dict[str, Any]:
    return {"name": corpus.name, "credit": corpus.credit, "licence": corpus.licence}
