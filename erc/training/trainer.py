"""The `Trainer` subclass: scheduled sampling, selection on validation and safe resumption."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import Trainer, TrainingArguments

from erc import processes
from erc.evaluation.scoring import Outputs, predict
from erc.hub.pretrained import quietly
from erc.model.errors_erc import ErcError
from erc.model.losses_erc import targets_for
from erc.model.modeling_erc import ErcModel
from erc.training.examples import Collator, Segments
from erc.training.recipes import Settings
from erc.training.schedules import forcing_ratio

ENCODER_RATES = {"lora": 2e-4, "full": 3e-5}
_STAGING = "unfinished"
_OUTPUTS = ("validation.logits", "validation.states")


class ErcTrainer(Trainer):
    """Its checkpoints hold only the weights being trained, appear whole, and replace one another.

    `train()` resumes from the one in `args.output_dir`, and ends with the best weights on `eval_dataset`,
    which is a list of dialogue numbers.
    """

    def __init__(
        self,
        model: ErcModel,
        args: TrainingArguments,
        settings: Settings,
        train_dataset: Segments,
        eval_dataset: Sequence[int],
        data_collator: Collator,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, args, data_collator, train_dataset, eval_dataset, **kwargs)
        self.settings = settings
        self.loss_is_scaled_for_ga = True
        self.best_weights: dict[str, Tensor] = {}  # and, under `_OUTPUTS`, what they gave on validation
        self._latest_outputs: dict[str, Tensor] = {}
        self._saving = False

    def train(self, resume_from_checkpoint: str | None = None, **kwargs: Any) -> Any:
        if resume_from_checkpoint is None and (saved := self._checkpoints()):
            resume_from_checkpoint = str(saved[-1])
            processes.say(f"Resuming from step {saved[-1].name.removeprefix('checkpoint-')}.")
        output = super().train(resume_from_checkpoint, **kwargs)
        self.model.load_state_dict(self.best_weights, strict=False)
        return output

    def compute_loss(
        self,
        model: nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        """This batch's part of the mean over the scored turns of all processes and accumulation steps."""
        ratio = forcing_ratio(self.settings, self.state.global_step / max(1, self.state.max_steps - 1))
        if "response_ids" in inputs and self.settings.generation_share < 1:
            inputs = inputs | _sampled_responses(inputs, self.settings.generation_share)
        output = model(**inputs, teacher_forcing=ratio)
        loss = output.loss
        if not loss.isfinite():
            raise ErcError(
                f"the loss is {loss.item()} at step {self.state.global_step + 1}: "
                "lower --learning_rate or --encoder_learning_rate, in a new output folder"
            )
        if num_items_in_batch is not None:  # gradients are averaged over processes, hence their number
            loss = loss * self._scored_turns(inputs) * self.args.world_size / max(1, num_items_in_batch)
        return (loss, output) if return_outputs else loss

    def _scored_turns(self, inputs: dict[str, Any]) -> int:
        return int(targets_for(self.model.config, inputs["labels"], inputs["votes"]).any(-1).sum())

    def _get_num_items_in_batch(self, batch_samples: list[dict[str, Any]], device: torch.device) -> int:
        return sum(processes.gather(sum(map(self._scored_turns, batch_samples))))

    def _get_train_sampler(self, train_dataset: Any = None) -> torch.utils.data.Sampler:
        return torch.utils.data.SequentialSampler(self.train_dataset)  # `Segments` shuffles

    def floating_point_ops(self, inputs: dict[str, Any]) -> int:
        return 0

    def create_optimizer(self, model: nn.Module | None = None) -> torch.optim.Optimizer:
        """Pretrained weights get their own learning rate, and only matrices decay."""
        if self.optimizer is None:
            groups: dict[tuple[float, float], list[nn.Parameter]] = {}
            for name, parameter in self._trained().items():
                rate = self.args.learning_rate
                if ".backbone." in name:
                    rate = (
                        self.settings.encoder_learning_rate
                        or ENCODER_RATES[self.settings.tuning(name.split(".")[0])]
                    )
                groups.setdefault((rate, self.args.weight_decay * (parameter.ndim > 1)), []).append(parameter)
            kind, options = self.get_optimizer_cls_and_kwargs(self.args, self.model)
            self.optimizer: torch.optim.Optimizer | None = kind(
                [
                    {"params": group, "lr": rate, "weight_decay": decay}
                    for (rate, decay), group in groups.items()
                ],
                **options,
            )
        return self.optimizer

    def evaluate(
        self,
        eval_dataset: Sequence[int] | None = None,
        ignore_keys: Any = None,
        metric_key_prefix: str = "eval",
    ) -> dict[str, float]:
        """Score whole dialogues, with the model's own predictions fed back."""
        outputs = predict(self.model, self.data_collator, eval_dataset or self.eval_dataset, self.args.bf16)
        self._latest_outputs = dict(zip(_OUTPUTS, (outputs.logits, outputs.states), strict=True))
        scores = outputs.scores()
        metrics = {
            f"{metric_key_prefix}_{name}": value for name, value in scores.items() if isinstance(value, float)
        }
        self.log(metrics)
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def validation_outputs(self) -> Outputs:
        """Those of the weights that `train()` ended with."""
        if _OUTPUTS[0] not in self.best_weights:  # evaluation was turned off
            return predict(self.model, self.data_collator, self.eval_dataset, self.args.bf16)
        logits, states = (self.best_weights[name] for name in _OUTPUTS)
        return Outputs(self.model, self.data_collator.dialogues, self.eval_dataset, logits, states)

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        """The examples are one long pass to the Trainer, so its count of epochs is scaled to the real one."""
        passed = self.state.epoch
        self.state.epoch = passed and passed * len(self.train_dataset) / len(self.train_dataset.slots)
        super().log(logs, start_time)
        self.state.epoch = passed

    def _determine_best_metric(self, metrics: dict[str, float], trial: Any) -> bool:
        is_best = super()._determine_best_metric(metrics, trial)
        if is_best:
            self.best_weights = self._snapshot() | self._latest_outputs
        return is_best

    def _trained(self) -> dict[str, nn.Parameter]:
        return {
            name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad
        }

    def _snapshot(self) -> dict[str, Tensor]:
        return {
            name: weight.detach().to("cpu", copy=True).contiguous()
            for name, weight in self._trained().items()
        }

    def _checkpoints(self) -> list[Path]:
        folders = Path(self.args.output_dir).glob("checkpoint-*")
        return sorted(folders, key=lambda folder: int(folder.name.removeprefix("checkpoint-")))

    def _get_output_dir(self, trial: Any) -> str:
        return str(Path(self.args.output_dir, _STAGING if self._saving else ""))

    def _save_checkpoint(self, model: nn.Module, trial: Any) -> None:
        name, folder = f"checkpoint-{self.state.global_step}", Path(self.args.output_dir)
        self._saving = True
        try:
            super()._save_checkpoint(model, trial)
        finally:
            self._saving = False
        processes.wait()
        if self.args.should_save:
            older = self._checkpoints()
            if folder / name not in older:
                (folder / _STAGING / name).rename(folder / name)
            for stale in {*older, folder / _STAGING} - {folder / name}:
                shutil.rmtree(stale)
        processes.wait()

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        if not self.args.should_save:
            return
        folder = Path(output_dir or self.args.output_dir)
        folder.mkdir(parents=True, exist_ok=True)
        if _internal_call:
            save_file(self._snapshot(), folder / "current.safetensors")
            save_file(self.best_weights, folder / "best.safetensors")
        else:
            with quietly():
                self.model.save_pretrained(folder)
            self.data_collator.processor.save_pretrained(folder)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: nn.Module | None = None) -> None:
        self.model.load_state_dict(
            load_file(Path(resume_from_checkpoint, "current.safetensors")), strict=False
        )
        best = load_file(Path(resume_from_checkpoint, "best.safetensors"))
        self.best_weights = {name: weight.clone() for name, weight in best.items()}


def _sampled_responses(inputs: dict[str, Tensor], share: float) -> dict[str, Tensor]:
    ids, lengths = inputs["response_ids"], inputs["response_lengths"]
    kept = torch.rand(len(lengths), device=lengths.device) < share
    return {"response_ids": ids[kept.repeat_interleave(lengths)], "response_lengths": lengths * kept}
