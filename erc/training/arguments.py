"""Which `TrainingArguments` apply to erc's models, and their defaults in a run."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from transformers import TrainingArguments

from erc.model.errors_erc import ErcError
from erc.model.precision_erc import resolve_dtype

# These would crash or do nothing in any `ErcTrainer`. Each maps to what the user should know.
UNSUPPORTED = {
    "label_smoothing_factor": "train on the annotators' votes with the soft loss instead",
    "neftune_noise_alpha": "--input_dropout is the noise that erc offers",
    "push_to_hub": "push the finished model instead",
    "auto_find_batch_size": "set --batch_turns or --per_device_train_batch_size",
    "dataloader_persistent_workers": "each epoch's workers must learn its number",
    **dict.fromkeys(
        (
            *("per_device_eval_batch_size", "prediction_loss_only", "eval_accumulation_steps"),
            *("eval_use_gather_object", "include_for_metrics", "batch_eval_metrics", "bf16_full_eval"),
            *("fp16_full_eval", "eval_do_concat_batches", "label_names"),
        ),
        "erc scores whole dialogues in batches that it sizes itself",
    ),
    **dict.fromkeys(
        (
            *("use_liger_kernel", "liger_kernel_config", "use_cache", "length_column_name", "fsdp"),
            *("deepspeed", "parallelism_config", "optim_target_modules"),
        ),
        "it does not apply to erc's models",
    ),
}
# What a run does by itself. Any other value of these is refused.
SET_BY_THE_RUN = {
    **dict.fromkeys(("do_train", "do_eval", "do_predict", "load_best_model_at_end"), True),
    **dict.fromkeys(("remove_unused_columns", "save_only_model", "ignore_data_skip"), False),
    **dict.fromkeys(
        ("output_dir", "seed", "greater_is_better", "resume_from_checkpoint", "save_total_limit")
    ),
    **dict.fromkeys(("hub_private_repo", "hub_strategy", "hub_always_push", "hub_revision", "fsdp_config")),
    "average_tokens_across_devices": True,
    "include_num_input_tokens_seen": "no",
}
# These do not change the result, and so may differ when a run is resumed.
INCIDENTAL = (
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
ARGUMENT_NAMES = frozenset(field.name for field in fields(TrainingArguments))


def refuse_unsupported(args: TrainingArguments) -> None:
    defaults = {field.name: field.default for field in fields(TrainingArguments)}
    for name, advice in UNSUPPORTED.items():
        value = getattr(args, name)
        if value != defaults[name] and (value or defaults[name] is True):
            raise ErcError(f"--{name} is not supported: {advice}")
    if args.train_sampling_strategy not in ("random", "sequential"):
        raise ErcError(
            "--train_sampling_strategy must be random or sequential: batches have no padding to save"
        )


def run_arguments(folder: Path, given: Mapping[str, Any]) -> TrainingArguments:
    """Defaults that follow the hardware. Making them also joins the other processes, if there are any."""
    on_cpu = given.get("use_cpu", not torch.accelerator.is_available())
    device = torch.device("cpu") if on_cpu else torch.accelerator.current_accelerator() or torch.device("cpu")
    defaults = {
        "use_cpu": on_cpu,
        "bf16": resolve_dtype("auto", device) == torch.bfloat16 and not given.get("fp16"),
        "dataloader_pin_memory": device.type == "cuda",
        "logging_nan_inf_filter": False,
        "ddp_find_unused_parameters": True,
        "disable_tqdm": False,
    }
    if given.get("fp16") and device.type == "cpu":
        raise ErcError("--fp16 needs a GPU, which can scale its gradients; on a CPU use --bf16")
    try:
        args = TrainingArguments(**{**defaults, **given, "output_dir": str(folder)})
    except (TypeError, ValueError) as error:
        raise ErcError(f"bad training arguments: {error}") from error
    refuse_unsupported(args)
    return args


def refuse_overrides(given: Mapping[str, Any]) -> None:
    for name, value in SET_BY_THE_RUN.items():
        if given.get(name, value) != value:
            raise ErcError(
                f"--{name} is not used: a run seeds, saves, resumes, scores and publishes by erc's own flags"
            )


def dtype_of(args: TrainingArguments) -> torch.dtype:
    return torch.bfloat16 if args.bf16 else torch.float16 if args.fp16 else torch.float32
