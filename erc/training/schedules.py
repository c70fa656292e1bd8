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
    turns = sum(stop - start for _, start, stop in segments.spans)
    batch = given.get("per_device_train_batch_size") or max(
        1, round(settings.batch_turns * len(segments) / turns / shares)
    )
    epoch_steps = math.ceil(len(segments) / (batch * shares))
    epochs = min(max(settings.training_turns / turns, settings.min_epochs), settings.max_epochs)
    steps = given.get("max_steps", -1)
    if steps <= 0:
        steps = math.ceil(given.get("num_train_epochs", epochs) * epoch_steps)
    between_evaluations = math.ceil(min(steps, max(epoch_steps, steps / EVALUATIONS)))
    only_the_best = {"save_strategy": "best", "save_only_model": True}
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
        **(only_the_best if given.get("save_strategy") == "no" else {}),
        "per_device_train_batch_size": batch,
        "max_steps": steps,
    }
