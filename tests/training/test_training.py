"""Whole runs through `erc train`, on tiny encoders."""

import csv
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from corpus_fixtures import write_iemocap
from safetensors.torch import load_file
from tiny import saved_predictions, scores, tiny_settings, train, train_flags, write_rows

import erc
from erc.cli import main
from erc.datasets_scripts import read_corpus
from erc.datasets_scripts.folds import make_folds
from erc.evaluation.comparison import predictions_of_model
from erc.evaluation.tasks import training_task
from erc.model.encoder_bart_erc import BartEncoder
from erc.training import features, fitting
from erc.training.examples import Segments
from erc.training.recipes import Settings
from erc.training.schedules import schedule
from erc.training.tuning import tuning as tuned


@pytest.fixture(scope="module")
def iemocap(tmp_path_factory):
    return write_iemocap(tmp_path_factory.mktemp("iemocap"))


def assert_the_checkpoint_gives_the_saved_predictions(fold, dialogues):
    predicted = [turn for turns in erc.load(fold, dtype="float32")(list(dialogues)) for turn in turns]
    np.testing.assert_allclose(scores(predicted), scores(saved_predictions(fold)), atol=1e-4)


def test_five_folds_of_iemocap_with_audio(encoders, iemocap, tmp_path, capsys, monkeypatch):
    fitted, fit = [], fitting.fit
    monkeypatch.setattr(fitting, "fit", lambda job, *rest: fitted.append(job) or fit(job, *rest))
    results = train(
        encoders, iemocap, tmp_path / "a", "dpn-kl", corpus="iemocap", stage_epochs=1, max_steps=2
    )

    assert [fold["fold"] for fold in results["folds"]] == [1, 2, 3, 4, 5]
    assert results["labels"] == ["neutral", "happy", "sad", "angry", "others"]
    assert {"wa", "ua", "wa_4", "ua_4", "aupr_maxp", "aupr_entropy", "aupr_agreement", "kl", "ece"} <= set(
        results["std"]
    )
    assert results["mean"]["kl"] == pytest.approx(np.mean([fold["kl"] for fold in results["folds"]]))
    assert set(results["folds"][0]["subsets"]) == {"improvised", "scripted"}
    assert "±" in capsys.readouterr().out
    assert_the_checkpoint_gives_the_saved_predictions(
        tmp_path / "a/fold-3", erc.load_corpus("iemocap", iemocap)["session3"]
    )

    assert len(fitted) == 5  # one utterance-level stage a fold, which never meets the test session
    for stage in fitted:
        names = [one["dialogue_id"] for one in stage.fold.train + stage.fold.validation]
        assert 10 <= len(set(names)) <= 12 and not any(
            name.startswith(f"Ses0{stage.fold.number}") for name in names
        )
    name = "audio.backbone.encoder.layers.0.attention.q_proj.weight"
    first, second = (load_file(tmp_path / f"a/fold-{n}/model.safetensors")[name] for n in (1, 2))
    assert not torch.equal(first, second)

    monkeypatch.setattr(features.FeatureStore, "_encode", None)  # another recipe computes nothing again
    train(encoders, iemocap, tmp_path / "b", "hard", corpus="iemocap", stage_epochs=1, folds=2)
    assert len(fitted) == 5


@pytest.mark.parametrize(
    ("recipe", "text", "audio", "options", "labels"),
    [
        ("utterance", None, "wav2vec2", {}, 4),
        ("hard", "bert", None, {"classes": 4, "drop_unscored": True}, 4),
        ("cogbart", "bart", None, {}, 6),
        ("default", "roberta", "whisper", {}, 5),
    ],
)
def test_iemocaps_tasks(encoders, iemocap, tmp_path, capsys, recipe, text, audio, options, labels):
    results = train(encoders, iemocap, tmp_path, recipe, text, audio, corpus="iemocap", folds=5, **options)
    assert len(results["labels"]) == labels
    assert len(erc.load(tmp_path / "fold-5").model.config.vote_classes) == (
        10 if recipe == "default" else labels
    )
    assert (len(saved_predictions(tmp_path / "fold-5")) < 24) == ("drop_unscored" in options)
    capsys.readouterr()
    arguments = ["--model", str(tmp_path / "fold-5"), "--corpus", "iemocap", "--data_dir", str(iemocap)]
    assert main(["evaluate", *arguments, "--json", "--dtype", "float32"]) == 0
    evaluated = json.loads(capsys.readouterr().out)
    assert evaluated["confusion"] == results["folds"][0]["confusion"]
    assert evaluated["kl"] == pytest.approx(results["mean"]["kl"], abs=1e-4)


def test_a_fused_model_learns_what_neither_modality_shows(encoders, table, tmp_path):
    options = {
        "max_steps": 100,
        "learning_rate": 5e-3,
        "dialogue_layers": 1,
        "input_dropout": 0,
        "window": 4,
        "batch_turns": 64,
    }
    frozen = {"audio_tuning": "frozen"}
    accuracy = {
        name: train(
            encoders, table, tmp_path / name, "soft", text, audio, **options, **(frozen if audio else {})
        )["mean"]["wa"]
        for name, text, audio in [
            ("both", "bert", "wav2vec2"),
            ("text", "bert", None),
            ("audio", None, "wav2vec2"),
        ]
    }
    assert accuracy["both"] > 0.9
    assert max(accuracy["text"], accuracy["audio"]) < 0.72


@pytest.mark.parametrize(
    ("text", "audio", "tuning"),
    [
        ("roberta", "whisper", "lora"),
        ("distilbert", "wavlm", "lora"),
        ("bert", "hubert", "full"),
        *(
            (name, "whisper", "lora")
            for name in ("modernbert", "deberta-v3", "llama", "qwen", "gpt2", "mpnet")
        ),
        ("bart", "wav2vec2", "frozen"),
    ],
)
def test_each_way_of_tuning_ends_in_an_ordinary_checkpoint(encoders, table, tmp_path, text, audio, tuning):
    train(
        encoders, table, tmp_path, "default", text, audio, text_tuning=tuning, audio_tuning=tuning, alpha=0.1
    )
    assert_the_checkpoint_gives_the_saved_predictions(
        tmp_path / "fold-1", erc.load_corpus("table", table)["test"]
    )
    model = erc.load(tmp_path / "fold-1").model
    for name, encoder in ((text, model.text), (audio, model.audio)):
        before, after = (
            load_file(f"{encoders[name]}/model.safetensors"),
            encoder.backbone.base_model.state_dict(),
        )
        prefix = "encoder." * (name == "whisper")
        changed = any(
            not torch.equal(before[prefix + key], after[key]) for key in after if prefix + key in before
        )
        assert changed == (tuning != "frozen")
    assert model.calibration.log_scale != 0
    assert all(scaling.deviation.ne(1).any() for scaling in model.fusion.features.values())


def test_a_tuned_encoder_is_standardised_by_a_few_training_turns(encoders, table, tmp_path, monkeypatch):
    encoded, encode = [], features.FeatureStore._encode
    monkeypatch.setattr(features, "SHARD_TURNS", 1)
    monkeypatch.setattr(
        features.FeatureStore,
        "_encode",
        lambda *a: encoded.extend(int(d["dialogue_id"][1:]) for d in a[-1]) or encode(*a),
    )
    train(encoders, table, tmp_path / "plain", audio=None, **{"no-standardise": True})
    assert not encoded
    assert erc.load(tmp_path / "plain/fold-1").model.fusion.features["text"].deviation.eq(1).all()

    monkeypatch.setenv("ERC_CACHE", str(tmp_path / "cache"))
    train(encoders, table, tmp_path / "scaled", audio=None)
    trained = [int(one["dialogue_id"][1:]) for one in make_folds(read_corpus("table", table))[0].train]
    assert len(encoded) == features.SAMPLE_SHARDS and set(encoded) < set(trained)
    assert max(encoded) > np.median(trained) > min(encoded)


@pytest.mark.parametrize("kept", [False, True])
@pytest.mark.parametrize("name", ["roberta", "bart"])
def test_a_tuned_encoder_drops_nothing_unless_asked(encoders, table, name, kept):
    model, processor = erc.new_model(
        table, modalities="text", text_encoder=encoders[name], encoder_dropout=kept
    )
    inputs = processor({"turns": [{"text": "good"}, {"text": "bad"}]})
    with tuned(model.train(), model.settings):
        first, second = (model.encode_text(**inputs)[0] for _ in range(2))
    assert torch.equal(first, second) != kept


def test_an_encoder_rate_of_zero_leaves_the_encoder_as_it_was(encoders, table, tmp_path):
    train(encoders, table, tmp_path, audio=None, text_tuning="full", encoder_learning_rate=0)
    name = "encoder.layer.0.output.dense.weight"
    after = load_file(tmp_path / "fold-1/model.safetensors")[f"text.backbone.{name}"]
    assert after.equal(load_file(f"{encoders['bert']}/model.safetensors")[name])


def test_the_default_dialogue_blocks_start_at_zero_and_learn_to_read_context(encoders, table, tmp_path):
    dialogues = [{"turns": [{"text": before}, {"text": "good"}]} for before in ("good", "bad")]
    for rate in (0, 0.01):
        train(encoders, table, tmp_path / str(rate), audio=None, text_context=0, learning_rate=rate)
        one, other = erc.load(tmp_path / f"{rate}/fold-1", dtype="float32")(dialogues)
        assert np.allclose(scores(one[1:]), scores(other[1:]), rtol=0, atol=1e-6) == (rate == 0)


@pytest.mark.parametrize(
    "ablation",
    [
        {"beta": 0},
        {"alpha": 0},
        {"speaker_prefix": "none"},
        {"dialogue_layers": 0},
        {"two_sided": True, "speaker_prefix": "name"},
    ],
)
def test_cogbarts_ablations_and_options_are_recorded(encoders, table, tmp_path, ablation):
    results = train(encoders, table, tmp_path, "cogbart", "bart", None, max_steps=2, **ablation)
    assert ablation.items() <= json.loads((tmp_path / "fold-1/training.json").read_text())["settings"].items()
    assert results["causal"] == results["anonymous"] == ("two_sided" not in ablation)
    assert ("Two-sided" in (tmp_path / "fold-1/README.md").read_text()) == ("two_sided" in ablation)


def test_a_share_of_the_turns_keep_their_own_responses(encoders, table, tmp_path, monkeypatch):
    seen, forward = [], BartEncoder.forward

    def recording(encoder, tokens, responses=None):
        seen.extend(responses or [])
        return forward(encoder, tokens, responses)

    monkeypatch.setattr(BartEncoder, "forward", recording)
    for share in (1, 0.25):
        train(encoders, table, tmp_path / str(share), "cogbart", "bart", None, generation_share=share)
    every, sampled = seen[: len(seen) // 2], seen[len(seen) // 2 :]
    assert all(some in ([], whole) for whole, some in zip(every, sampled, strict=True))
    assert 0.1 < sum(map(bool, sampled)) / sum(map(bool, every)) < 0.4


@pytest.mark.parametrize("options", [{"eval_steps": 2}, {"eval_strategy": "no"}])
def test_the_validation_scores_are_those_of_the_saved_weights(encoders, table, tmp_path, options):
    results = train(encoders, table, tmp_path, audio=None, max_steps=7, learning_rate=0.05, **options)
    pipe = erc.load(tmp_path / "fold-1", dtype="float32")
    corpus = erc.read_corpus("table", table)
    again = predictions_of_model(pipe, corpus, corpus.split("validation"), {}).scores()
    assert results["folds"][0]["validation"]["kl"] == pytest.approx(again["kl"], abs=1e-5)


@pytest.mark.parametrize(("text", "tuning"), [("bert", "lora"), ("distilbert", "full")])
def test_training_in_bfloat16(encoders, table, tmp_path, text, tuning):
    assert (
        main(
            [
                "train",
                *train_flags(
                    encoders, table, tmp_path, "dpn-kl", text, audio_tuning="full", text_tuning=tuning
                ),
                "--bf16",
            ]
        )
        == 0
    )
    assert json.loads((tmp_path / "fold-1/training.json").read_text())["settings"]["bf16"]
    assert {w.dtype for w in load_file(tmp_path / "fold-1/model.safetensors").values()} == {torch.float32}


def test_seeds_give_a_deviation_and_can_be_separate_jobs(encoders, table, tmp_path):
    train(encoders, table, tmp_path, audio=None, seeds=[3, 4])
    results = train(encoders, table, tmp_path, audio=None, seeds=5)
    assert [fold["folder"] for fold in results["folds"]] == ["fold-1", "fold-1-seed-4", "fold-1-seed-5"]
    assert results["std"]["kl"] > 0


def test_the_best_step_on_validation_is_kept(encoders, table, tmp_path, monkeypatch):
    seen, evaluate = [], fitting.ErcTrainer.evaluate
    monkeypatch.setattr(
        fitting.ErcTrainer, "evaluate", lambda *a, **k: seen.append(evaluate(*a, **k)) or seen[-1]
    )
    results = train(
        encoders,
        table,
        tmp_path,
        "soft",
        audio=None,
        max_steps=13,
        eval_steps=2,
        learning_rate=0.3,
        lr_scheduler_type="constant",
    )
    divergences = [metrics["eval_kl"] for metrics in seen]
    assert len(divergences) == 7 and min(divergences) < divergences[-1]
    assert results["folds"][0]["validation"]["kl"] == pytest.approx(min(divergences), abs=1e-5)


def test_training_continues_from_a_checkpoint_with_new_labels(encoders, table, tmp_path, capsys):
    train(encoders, table, tmp_path / "old")
    rows = [
        {**row, "audio": table.parent / row["audio"], "labels": row["text"]}
        for row in csv.DictReader(table.open())
    ]
    arguments = [
        "train",
        "--data_dir",
        str(write_rows(tmp_path / "new.csv", rows)),
        "--model",
        str(tmp_path / "old/fold-1"),
    ]
    arguments += ["--output_dir", str(tmp_path / "new"), "--max_steps", "1", "--learning_rate", "0"]
    assert main([*arguments, "--hidden_size", "32"]) == 1
    assert "--hidden_size cannot be changed" in capsys.readouterr().err
    assert main(arguments) == 0
    old, new = (erc.load(tmp_path / name / "fold-1") for name in ("old", "new"))
    assert new.model.config.labels == ["bad", "good"]
    assert torch.equal(old.model.fusion.product.weight, new.model.fusion.product.weight)
    assert new({"turns": [{"text": "good"}]})[0]["agreement"] is None


def test_subsequences_depend_on_the_seed_and_the_epoch_and_schedules_on_the_corpus(table):
    corpus = read_corpus("table", table)
    dialogues, classes = corpus.split("train"), training_task(corpus, None, True).learned

    def spans(seed, epoch):
        segments = Segments(dialogues, classes, 6, True, seed)
        segments.epoch = epoch
        return [(part.start, part.stop) for part in map(segments.__getitem__, range(len(segments)))]

    assert spans(0, 1) != spans(0, 0) == spans(0, 0) != spans(1, 0)
    assert {stop - start for start, stop in spans(0, 0) + spans(0, 1)} == {3, 4, 5, 6}
    assert len({start for start, _ in spans(0, 0)}) > 3

    def epochs(copies):
        segments = Segments(dialogues * copies, classes, 32, False, 0)
        plan = schedule(Settings(), segments, {}, 1)
        return round(plan["max_steps"] / math.ceil(len(segments) / plan["per_device_train_batch_size"]))

    assert epochs(1) == 30 > epochs(50) > epochs(200) == 2


def continue_from(checkpoint, data, output, *flags):
    arguments = ["--data_dir", data, "--model", checkpoint, "--output_dir", output, "--max_steps", 2, *flags]
    assert main(["train", *map(str, arguments)]) == 0
    return erc.load(output / "fold-1", dtype="float32")


def test_continuing_on_short_chats_keeps_the_window(encoders, table, tmp_path):
    train(encoders, table, tmp_path / "old", audio=None)
    rows = [{"dialogue_id": n // 2, "text": "good", "labels": "ab"[n % 2]} for n in range(30)]
    new = continue_from(tmp_path / "old/fold-1", write_rows(tmp_path / "short.csv", rows), tmp_path / "new")
    assert new.model.config.window == erc.load(tmp_path / "old/fold-1").model.config.window > 2


@pytest.mark.parametrize("name", ["bert", "mpnet"])
def test_a_model_of_single_turns_gains_context_from_dialogues(encoders, table, tmp_path, name):
    rows = [{"text": row["text"], "labels": row["labels"]} for row in csv.DictReader(table.open())]
    train(encoders, write_rows(tmp_path / "single.csv", rows), tmp_path / "old", text=name, audio=None)
    pipe = continue_from(tmp_path / "old/fold-1", table, tmp_path / "new")
    assert pipe.model.config.text_context and pipe.model.config.dialogue_layers
    (first, after), (other, _), (alone,) = map(scores, pipe([["bad", "good"], ["bad", "no"], ["good"]]))
    assert np.abs(after - alone).max() > 1e-5 > np.abs(first - other).max()


@pytest.mark.draws
def test_a_run_keeps_its_logs_and_curves_and_prints_no_raw_dictionaries(
    encoders, table, tmp_path, capsys, monkeypatch
):
    def log_as_tensorboard_does(callback, args, *others, begin=fitting.Progress.on_train_begin, **kwargs):
        Path(args.output_dir, "runs").mkdir(parents=True)
        Path(args.output_dir, "runs/events").write_text("kept")
        begin(callback, args, *others, **kwargs)

    monkeypatch.setattr(fitting.Progress, "on_train_begin", log_as_tensorboard_does)
    results = train(encoders, table, tmp_path, audio=None, eval_steps=2, logging_steps=1)
    assert [path.name for path in (tmp_path / "logs/fold-1").rglob("*")] == ["runs", "events"]
    curve = json.loads((tmp_path / "fold-1/learning-curve.json").read_text())
    assert [[point["step"] for point in curve[part]] for part in ("training", "validation")] == [
        [1, 2, 3, 4],
        [2, 4],
    ]
    assert (tmp_path / "fold-1/learning-curve.png").read_bytes().startswith(b"\x89PNG")
    output, errors = capsys.readouterr()
    assert "{" not in output + errors and "By class" in output
    assert "2 of 2 test speakers" in errors and results["folds"][0]["overlap"]["shared_speakers"] == 2


@pytest.mark.parametrize("suffix", ["yaml", "json"])
def test_a_file_of_flags_gives_the_same_run_and_the_command_line_overrides_it(
    encoders, table, tmp_path, suffix
):
    expected = train(encoders, table, tmp_path / "flags", audio=None, seeds=[2], **{"no-calibrate": True})
    values = tiny_settings(encoders, "default", audio=None) | {
        "calibrate": False,
        "bf16": False,
        "use_cpu": True,
    }
    values |= {"data_dir": str(table), "seeds": [2], "max_steps": 99, "push_to_hub": False}
    path = tmp_path / f"flags.{suffix}"
    path.write_text(json.dumps(values) if suffix == "json" else yaml.safe_dump(values))
    assert (
        main(["train", "--config", str(path), "--max_steps", "4", "--output_dir", str(tmp_path / "file")])
        == 0
    )
    assert json.loads((tmp_path / "file/results.json").read_text()) == expected


def test_a_model_trained_on_single_turns_reads_no_context(encoders, table, tmp_path):
    rows = [{"text": row["text"], "labels": row["labels"]} for row in csv.DictReader(table.open())]
    train(encoders, write_rows(tmp_path / "single.csv", rows), tmp_path / "run", audio=None)
    pipe = erc.load(tmp_path / "run/fold-1", dtype="float32")
    after, alone = pipe([{"turns": [{"text": "bad"}, {"text": "good"}]}, {"turns": [{"text": "good"}]}])
    np.testing.assert_allclose(scores(after[1:]), scores(alone), atol=1e-5)


@pytest.mark.parametrize(("recipe", "text"), [("default", "roberta"), ("cogbart", "bart")])
def test_activation_checkpointing_and_workers_change_no_result(encoders, table, tmp_path, recipe, text):
    options = {"audio_tuning": "full", "encoder_dropout": True, "max_steps": 2}
    plain = train(encoders, table, tmp_path / "plain", recipe, text, **options)
    options |= {"activation_checkpointing": True, "dataloader_num_workers": 1}
    assert train(encoders, table, tmp_path / "other", recipe, text, **options)["mean"] == pytest.approx(
        plain["mean"], abs=1e-4
    )
