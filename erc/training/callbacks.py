"""What a run adds to the Trainer: saves that can be resumed from, and plain progress."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from erc import processes
from erc.files import read_json
from erc.reports.results import SCORE_NAMES, figure


class KeepBestAndLatest(TrainerCallback):
    """Saves every evaluated step, since it may be the best, and deletes saves that are no longer needed."""

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        control.should_save = True

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        processes.wait()
        kept = {f"checkpoint-{step}" for step in (state.global_step, state.best_global_step)}
        for folder in Path(args.output_dir).glob("checkpoint-*") if args.should_save else ():
            if folder.name not in kept:
                shutil.rmtree(folder)


class Progress(TrainerCallback):
    """One bar, and one line for each evaluation."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.bar = processes.progress(None, "Training", "step", not args.disable_tqdm, state.max_steps)
        self.bar.update(state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.bar.update()

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        if "loss" in logs:
            self.bar.set_postfix(loss=f"{logs['loss']:.3f}")

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any = None, **kwargs: Any) -> None:
        keys = [
            key for key in dict.fromkeys((args.metric_for_best_model, "wa", "kl")) if f"eval_{key}" in metrics
        ]
        scores = ", ".join(f"{SCORE_NAMES[key]} {figure(key, metrics[f'eval_{key}'])}" for key in keys)
        processes.say(f"Step {state.global_step} of {state.max_steps}, on validation: {scores}")

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self.bar.close()


def last_whole_checkpoint(folder: Path) -> Path | None:
    """The latest save that can be resumed from. The Trainer writes its state after everything else."""
    steps = {}
    for state in folder.glob("checkpoint-*/trainer_state.json"):
        with suppress(ValueError):
            if state.with_name("optimizer.pt").exists():
                steps[read_json(state)["global_step"]] = state.parent
    return steps[max(steps)] if steps else None


def learning_curve(history: list[dict[str, Any]]) -> dict[str, list[dict[str, float]]]:
    """The Trainer's log as the training loss and the validation scores, by step."""
    training = [{"step": entry["step"], "loss": entry["loss"]} for entry in history if "loss" in entry]
    validation = [
        {
            "step": entry["step"],
            **{key: entry[f"eval_{key}"] for key in SCORE_NAMES if f"eval_{key}" in entry},
        }
        for entry in history
        if "eval_loss" in entry
    ]
    return {"training": training, "validation": validation}
