"""The `Trainer` for erc's models."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import EvalPrediction, Trainer, TrainerCallback, TrainingArguments
from transformers.trainer_utils import PredictionOutput

from erc import processes
from erc.datasets_scripts import Corpus
from erc.evaluation.inference import Outputs, run_model
from erc.evaluation.scoring import Predictions
from erc.evaluation.tasks import Classes, Task, task_of_model
from erc.hub.pretrained import quietly
from erc.model.errors_erc import ErcError
from erc.model.fusion_erc import Features
from erc.model.losses_erc import NO_LABEL, targets_for
from erc.model.modeling_erc import ErcModel
from erc.model.processing_erc import ErcProcessor
from erc.model.turns_erc import Dialogue
from erc.training.arguments import dtype_of, refuse_unsupported
from erc.training.examples import Collator, Segments
from erc.training.features import FeatureStore, even_sample
from erc.training.lora import merge_lora
from erc.training.mixing import widened
from erc.training.post_hoc import calibrate, selection_metric
from erc.training.recipes import Settings
from erc.training.schedules import forcing_ratio
from erc.training.tuning import is_frozen, tuning


class ErcTrainer(Trainer):
    """A `Trainer` whose datasets have a dialogue a row, as the splits of `erc.load_corpus` do.

    `train()` caches a frozen encoder's vectors, adds LoRA updates and merges them at its end, and then
    calibrates the model on `eval_dataset`. Its step checkpoints hold only the weights being trained.

    Args:
        model, args, train_dataset, eval_dataset, processing_class: As for any `Trainer`. One training
            example is a run of at most `model.config.window` turns.
        settings: How to train, such as `{"text_tuning": "full"}`, named as the flags of `erc train` are.
            The default is what `erc.new_model` was given, or else the default recipe.
        task: The classes and the panel. They are needed only if the datasets are plain lists.
        kwargs: Those of `Trainer`, such as `callbacks` and `compute_metrics`.
    """

    loss_is_scaled_for_ga = True
    model: Any
    optimizer: Any

    def __init__(
        self,
        model: ErcModel,
        args: TrainingArguments | None = None,
        data_collator: Any = None,
        train_dataset: Any = None,
        eval_dataset: Any = None,
        processing_class: ErcProcessor | None = None,
        *,
        settings: Settings | Mapping[str, Any] | None = None,
        task: Task | None = None,
        **kwargs: Any,
    ) -> None:
        processor, config = processing_class or model.processor, model.config
        if processor is None:
            raise ErcError("ErcTrainer needs the model's processor as `processing_class`")
        if not isinstance(settings, Settings):
            settings = replace(getattr(model, "settings", Settings()), **settings or {})
        if "audio" in config.modalities and settings.audio_tuning == "staged":
            raise ErcError("only erc.train runs the speech encoder's stage; choose another `audio_tuning`")
        args = args or TrainingArguments()
        refuse_unsupported(args)
        if args.n_gpu > 1:  # `DataParallel` would cut a packed batch in the wrong places
            args._n_gpu = 1
        model.processor, self.settings, self.given_task = processor, settings, task
        self.encoder_rates = dict.fromkeys(config.modalities, settings.encoder_learning_rate)
        self.validation: Predictions | None = None  # of the weights that `train()` ended with
        segments = None
        self.collator = Collator(processor, Classes((), {}), responses=config.generation_weight > 0)
        if train_dataset is not None:
            dialogues, task = self._read(train_dataset, model)
            segments = Segments(dialogues, task.learned, config.window, settings.subsequences, args.seed)
            self.collator.classes, self.collator.is_mixed = (
                segments.classes,
                len(segments.own) < len(dialogues),
            )
        super().__init__(
            model, args, data_collator or self.collator, segments, eval_dataset, processor, **kwargs
        )
        self.add_callback(_EpochNumber(segments))

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """As for any `Trainer`. Afterwards LoRA is merged, and the model is calibrated on `eval_dataset`."""
        if self.train_dataset is None:
            raise ErcError("training needs a `train_dataset`")
        settings, has_own_optimizer = self.settings, self.optimizer is not None
        if has_own_optimizer:  # which would not know of LoRA's new weights
            names = [name for name in ("text", "audio") if settings.tuning(name) == "lora"]
            settings = replace(settings, **cast(Any, {f"{name}_tuning": "full" for name in names}))
        self.model.float()
        self._prepare_features()
        with (
            widened(self.model, self.collator.classes),
            tuning(self.model, settings),
            self._as_a_plain_trainer(),
        ):
            output = super().train(*args, **kwargs)
        if not has_own_optimizer:
            self.optimizer, self.lr_scheduler = None, None
        if self.eval_dataset is not None:
            dialogues, task = self._read(self.eval_dataset, self.model)
            outputs = self._outputs(dialogues)
            metric = selection_metric(
                task, dialogues, self.model.config.loss, self.args.metric_for_best_model
            )
            calibrate(outputs, task, self.train_dataset.own, metric if settings.calibrate else None)
            self.validation = outputs.predictions(task)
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
        output = model(**inputs, teacher_forcing=ratio, return_dict=True)
        loss = output.loss
        if not loss.isfinite():
            raise ErcError(
                f"the loss is {loss.item()} at step {self.state.global_step + 1}: "
                "lower --learning_rate or --encoder_learning_rate, in a new output folder"
            )
        if num_items_in_batch is not None:  # gradients are averaged over processes, hence their number
            loss = loss * self._scored_turns(inputs) * self.args.world_size / max(1, num_items_in_batch)
        return (loss, output) if return_outputs else loss

    def get_batch_samples(
        self, epoch_iterator: Iterator[Any], num_batches: int, device: Any
    ) -> tuple[list[Any], int]:
        batches = list(islice(epoch_iterator, num_batches))
        return batches, sum(processes.gather(sum(map(self._scored_turns, batches))))

    def floating_point_ops(self, inputs: dict[str, Any]) -> int:
        return 0

    def create_optimizer(self, model: nn.Module | None = None) -> Any:
        """An encoder's weights have their rate in `encoder_rates`, if that is set. Only matrices decay."""
        if self.optimizer is None:
            groups: dict[tuple[float, float], list[nn.Parameter]] = {}
            for name, parameter in self._trained().items():
                own = self.encoder_rates[name.split(".")[0]] if ".backbone." in name else None
                rate = self.args.learning_rate if own is None else own
                groups.setdefault((rate, self.args.weight_decay * (parameter.ndim > 1)), []).append(parameter)
            kind, options = self.optimizer_cls_and_kwargs or self.get_optimizer_cls_and_kwargs(
                self.args, self.model
            )
            listed = [
                {"params": group, "lr": rate, "weight_decay": decay}
                for (rate, decay), group in groups.items()
            ]
            self.optimizer = kind(listed, **options)
        return self.optimizer

    def evaluate(
        self, eval_dataset: Any = None, ignore_keys: Any = None, metric_key_prefix: str = "eval"
    ) -> dict[str, float]:
        """Score whole dialogues. `eval_loss` is the KL divergence from the votes."""
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        metrics = self.predict(dataset, ignore_keys, metric_key_prefix).metrics
        self.log(metrics)
        self.control: Any = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

    def predict(self, test_dataset: Any, ignore_keys: Any = None, metric_key_prefix: str = "test") -> Any:
        """A `PredictionOutput` with each turn's probabilities and its label (-100 without a majority)."""
        found = self.predictions(test_dataset)
        labels = np.where(found.references < 0, NO_LABEL, found.references)
        scores = {name: value for name, value in found.scores().items() if isinstance(value, float)}
        scores |= {"loss": scores["kl"]} if "kl" in scores else {}
        if self.compute_metrics is not None:
            scores |= self.compute_metrics(EvalPrediction(found.probabilities, labels))
        metrics = {f"{metric_key_prefix}_{name}": value for name, value in scores.items()}
        return PredictionOutput(found.probabilities, labels, metrics)

    def predictions(self, dataset: Any) -> Predictions:
        """The model's predictions for a dataset, which can give their scores with intervals."""
        dialogues, task = self._read(dataset, self.model)
        return self._outputs(dialogues).predictions(task)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save a whole checkpoint, with its processor and its code."""
        if not self.args.should_save:
            return
        folder, model = Path(output_dir or self.args.output_dir), self.model
        folder.mkdir(parents=True, exist_ok=True)
        if self.is_in_train and _internal_call:
            weights = {name: weight.detach().cpu().contiguous() for name, weight in self._trained().items()}
            save_file(weights, folder / "model.safetensors")
            return
        if self.is_in_train:
            merge_lora(model := deepcopy(model))
        with quietly():
            model.save_pretrained(folder)

    def feature_store(self, modality: str) -> FeatureStore:
        """The cache of this frozen encoder's vectors, which training and scoring then read."""
        if modality not in self.collator.features:
            store = FeatureStore(modality, self.model, self.collator.processor, dtype_of(self.args))
            self.collator.features[modality] = store
        return self.collator.features[modality]

    def _prepare_features(self) -> None:
        """Cache the frozen encoders' vectors, and standardise an untrained model's by the training turns."""
        model, dialogues = self.model, self.train_dataset.dialogues
        is_untrained = vars(model).pop("settings", None) is not None
        for name in model.config.modalities:
            if is_frozen(model, self.settings, name):
                store, sample = self.feature_store(name), dialogues
            # Several layers' statistics differ widely in scale, so they are standardised in any recipe.
            elif is_untrained and (self.settings.standardise or (name == "audio" and model.audio.pooled)):
                store = FeatureStore(name, model, self.collator.processor, dtype_of(self.args))
                sample = even_sample(dialogues)
            else:
                continue
            store.add(sample)
            if is_untrained:
                cast(Features, model.fusion.features[name]).fit(map(store.read, sample))

    @contextmanager
    def _as_a_plain_trainer(self) -> Iterator[None]:
        """Keep `Trainer.train` from doing to this model what suits a language model, and tidy up after it."""
        processor, self.processing_class = (
            self.collator.processor,
            None,
        )  # it would rewrite the special tokens
        logger = logging.getLogger(Trainer.__module__)
        logger.addFilter(_is_not_about_frozen_weights)
        try:
            yield
        finally:
            logger.removeFilter(_is_not_about_frozen_weights)
            self.processing_class, self.model_wrapped, self.is_in_train = processor, self.model, False
            self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)
            vars(self.model).pop("forward", None)

    def _read(self, dataset: Any, model: ErcModel) -> tuple[Sequence[Dialogue], Task]:
        if self.given_task is not None:
            return dataset if isinstance(dataset, list) else list(dataset), self.given_task
        corpus = Corpus.from_splits({"data": dataset})
        return corpus.split("all"), task_of_model(corpus, model.config.labels, model.config.vote_classes)

    def _outputs(self, dialogues: Sequence[Dialogue]) -> Outputs:
        for store in self.collator.features.values():
            store.add(dialogues)
        decodes_audio = self.collator.processor.reads_audio and "audio" not in self.collator.features
        shown = not (self.is_in_train or self.args.disable_tqdm)
        return run_model(
            self.model, self.collator.inputs, dialogues, dtype_of(self.args), decodes_audio, shown
        )

    def _scored_turns(self, inputs: dict[str, Any]) -> int:
        return int(targets_for(self.model.config, inputs["labels"], inputs["votes"]).any(-1).sum())

    def _trained(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}


class _EpochNumber(TrainerCallback):
    def __init__(self, segments: Segments | None) -> None:
        self.segments = segments

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if self.segments is not None:
            self.segments.epoch = int(state.epoch or 0)


def _is_not_about_frozen_weights(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("There were missing keys")


def _sampled_responses(inputs: dict[str, Tensor], share: float) -> dict[str, Tensor]:
    ids, lengths = inputs["response_ids"], inputs["response_lengths"]
    kept = torch.rand(len(lengths), device=lengths.device) < share
    return {"response_ids": ids[kept.repeat_interleave(lengths)], "response_lengths": lengths * kept}
