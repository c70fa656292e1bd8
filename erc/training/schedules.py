"""How long training lasts, and how teacher forcing decays over it."""

import math
from collections.abc import Mapping
from typing import Any

from erc.training.examples import Segments
from erc.training.recipes import Settings

EVALUATIONS = 10  # in a run, unless that is more than one an epoch
LONGEST_GAP = 250  # steps between saves


def forcing_ratio(settings: Settings, progress: float) -> float:
    """ε of Eq. 3, from `forcing_start` at progress 0 to `forcing_end` at 1."""
    start, end = settings.forcing_start, settings.forcing_end
    if settings.sampling == "exponential":
        return start * (end / start) ** progress
    if settings.sampling == "inverse-sigmoid":
        progress = (1 + math.tanh(5 * (progress - 0.5)) / math.tanh(2.5)) / 2
    return start + (end - start) * progress


def schedule(
    settings: Settings, segments: Segments, given: Mapping[str, Any], processes: int
) -> dict[str, Any]:
    """`TrainingArguments` that follow the corpus's size, except for those that are `given`."""
    shares = processes * given.get("gradient_accumulation_steps", 1)
    segment_turns = segments.epoch_turns / len(segments.slots)
    batch = given.get("per_device_train_batch_size") or max(
        1, round(settings.batch_turns / segment_turns / shares)
    )
    epoch_steps = max(1, len(segments.slots) / (batch * shares))
    epochs = min(
        max(settings.training_turns / segments.epoch_turns, settings.min_epochs), settings.max_epochs
    )
    steps = given.get("max_steps", -1)
    if steps <= 0:
        steps = math.ceil(given.get("num_train_epochs", epochs) * epoch_steps)
    between_evaluations = math.ceil(min(steps, max(epoch_steps, steps / EVALUATIONS)))
    return {
        "learning_rate": settings.learning_rate,
        "weight_decay": settings.weight_decay,
        "max_grad_norm": settings.max_grad_norm,
        "warmup_steps": 0.1,
        "eval_strategy": "steps",
        "eval_steps": between_evaluations,
        "save_steps": min(between_evaluations, LONGEST_GAP),
        "logging_steps": min(between_evaluations, 50),
        **given,
        "per_device_train_batch_size": batch,
        "max_steps": steps,
        # The examples form one long pass, whose "epochs" the Trainer does not see.
        **{
            name: "steps"
            for name in ("eval_strategy", "save_strategy", "logging_strategy")
            if given.get(name) == "epoch"
        },
    }
