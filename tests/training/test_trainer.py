"""`ErcTrainer`, built as any `Trainer` is."""

import numpy as np
import pytest
import torch
from tiny import scores, tiny_settings, train
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback, TrainingArguments

import erc


@pytest.fixture(scope="module")
def splits(table):
    return erc.load_corpus("table", table)


def trainer_for(model, processor, splits, folder, arguments=None, **options):
    args = TrainingArguments(
        folder, **{"num_train_epochs": 2, "learning_rate": 0.01, "use_cpu": True, **(arguments or {})}
    )
    datasets = {"train_dataset": splits["train"], "eval_dataset": splits["validation"]}
    return erc.ErcTrainer(model=model, args=args, processing_class=processor, **datasets, **options)


def test_predict_gives_every_turn_as_the_saved_checkpoint_does(encoders, splits, tmp_path):
    model, processor = erc.new_model(splits, **tiny_settings(encoders, "default", "roberta"))
    epochs = {"eval_strategy": "epoch", "save_strategy": "epoch", "load_best_model_at_end": True}
    counted = {"compute_metrics": lambda found: {"turns": len(found.label_ids)}}
    trainer = trainer_for(
        model, processor, splits, tmp_path, epochs, callbacks=[EarlyStoppingCallback(3)], **counted
    )
    trainer.train()
    assert [entry["epoch"] for entry in trainer.state.log_history if "eval_wa" in entry] == [1, 2]
    output, turns = trainer.predict(splits["test"]), [t for one in splits["test"] for t in one["turns"]]
    assert output.label_ids.tolist() == [model.config.label2id.get(turn["majority"], -100) for turn in turns]
    assert output.metrics["test_turns"] == len(turns)
    trainer.save_model(tmp_path / "model")
    pipe = erc.load(tmp_path / "model", dtype="float32")
    np.testing.assert_allclose(
        output.predictions, np.concatenate(list(map(scores, pipe(splits["test"])))), atol=1e-4
    )
    assert pipe.model.config.text_config.pad_token_id == 1
    assert all(weight.requires_grad for weight in model.parameters())


def test_a_loaded_model_trains_twice_keeps_what_the_user_froze_and_saves_whole_midway(
    encoders, table, splits, tmp_path
):
    class SaveMidway(TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            trainer.save_model(tmp_path / "midway")

    train(encoders, table, tmp_path / "run")
    pipe = erc.load(tmp_path / "run/fold-1", dtype="float32")
    pipe.model.fusion.requires_grad_(False)
    before = {name: value.clone() for name, value in pipe.model.state_dict().items()}
    trainer = trainer_for(pipe.model, None, splits, tmp_path, {"max_steps": 2}, callbacks=[SaveMidway()])
    trainer.train()
    trainer.train()
    changed = {
        name.split(".")[0] for name, value in pipe.model.state_dict().items() if not value.equal(before[name])
    }
    assert changed == {"text", "dialogue", "calibration"}
    assert erc.load(tmp_path / "midway").model.dialogue.head.weight.equal(pipe.model.dialogue.head.weight)


def test_the_users_own_optimizer_trains_the_encoder(encoders, splits, tmp_path):
    model, processor = erc.new_model(splits, **tiny_settings(encoders, "default", audio=None))
    weight = model.text.backbone.encoder.layer[0].output.dense.weight
    before, optimizer = weight.clone(), torch.optim.SGD(model.parameters(), lr=0.5)
    trainer_for(model, processor, splits, tmp_path, optimizers=(optimizer, None)).train()
    assert not weight.equal(before)


def test_unsupported_arguments_and_unknown_labels_are_refused(encoders, splits, tmp_path):
    model, processor = erc.new_model(splits, **tiny_settings(encoders, "default", audio=None))
    with pytest.raises(erc.ErcError, match="label_smoothing_factor"):
        trainer_for(model, processor, splits, tmp_path, {"label_smoothing_factor": 0.1})
    model.config.id2label[0] = "cross"
    with pytest.raises(erc.ErcError, match="no label for angry"):
        trainer_for(model, processor, splits, tmp_path)


def test_train_takes_a_path_or_splits_that_were_filtered(encoders, table, splits, tmp_path):
    options = tiny_settings(encoders, "default", audio=None, max_steps=2)
    assert erc.train(table, tmp_path / "path", **options) == erc.train(splits, tmp_path / "splits", **options)
    fewer = splits.filter(lambda dialogue: dialogue["dialogue_id"] != "d4")
    turns = erc.train(fewer, tmp_path / "fewer", **options)["folds"][0]["turns"]
    assert (
        turns
        == sum(len(one["turns"]) for one in fewer["test"])
        < sum(len(one["turns"]) for one in splits["test"])
    )


def test_no_private_method_of_the_trainer_is_overridden():
    assert not [name for name in vars(erc.ErcTrainer) if name[0] == "_" != name[1] and hasattr(Trainer, name)]
