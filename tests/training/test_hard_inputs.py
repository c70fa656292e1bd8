"""Inputs that break similar tools: each gives a result or a clear message, in training and in prediction."""

import csv
import json

import numpy as np
import pytest
import soundfile
from corpus_fixtures import write_iemocap
from tiny import dialogue, saved_predictions, scores, tiny_pipeline, tone, train, train_flags, write_rows

import erc
from erc.cli import main
from erc.training import run


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for name, samples, rate in [
        ("short", tone(440, 0.005), 16_000),
        ("silent", np.zeros(4000), 16_000),
        ("nan", np.full(4000, np.nan), 16_000),
        ("five-minutes", tone(440, 300, 8000), 8000),
        ("22k", tone(440, 0.3, 22_050), 22_050),
        ("48k-stereo", np.stack([tone(440, 0.3, 48_000)] * 2, 1), 48_000),
    ]:
        soundfile.write(folder / f"{name}.wav", samples, rate, "FLOAT")
    (folder / "corrupt.wav").write_bytes(b"RIFF and then nothing")
    return folder


@pytest.fixture(
    scope="module",
    params=[("default", "roberta", "whisper"), ("dpn-kl", "bert", "wav2vec2")],
    ids=lambda p: p[0],
)
def pipe(request, encoders):
    return tiny_pipeline(encoders, *request.param)


@pytest.fixture(scope="module")
def checkpoint(encoders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    tiny_pipeline(encoders, "default").save_pretrained(folder)
    return str(folder)


def rows_of(table):
    return [{**row, "audio": table.parent / row["audio"]} for row in csv.DictReader(table.open())]


@pytest.mark.parametrize(
    ("recipe", "audio", "tuning"), [("default", "whisper", "lora"), ("dpn-kl", "wav2vec2", "frozen")]
)
def test_odd_but_valid_turns_train_and_predict(
    encoders, table, clips, tmp_path, monkeypatch, recipe, audio, tuning
):
    odd = [
        {"audio": clips / f"{name}.wav"} for name in ("short", "silent", "five-minutes", "22k", "48k-stereo")
    ]
    odd += [{"text": ""}, {"text": "the bus left again " * 1250}, {"text": "yes", "audio": ""}]
    odd += [{"text": "no", "speaker": f"speaker {number}"} for number in range(50)]
    rows = [row for row in rows_of(table) if row["split"] != "test"]
    for split in ("train", "test"):  # every test turn has a majority, and `sad` never occurs in training
        rows += [
            {"dialogue_id": f"odd {split}", "split": split, "labels": "happy;happy;angry", **turn}
            for turn in odd
        ]
        rows += [
            {
                "dialogue_id": f"alone {split}",
                "split": split,
                "text": "why",
                "labels": "sad;sad;sad" * (split == "test"),
            }
        ]
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    data = write_rows(tmp_path / "odd.csv", rows)
    results = train(
        encoders,
        data,
        tmp_path / "run",
        recipe,
        "bert",
        audio,
        audio_tuning=tuning,
        max_steps=1,
        batch_turns=400,
    )
    assert results["mean"]["aupr_chance"] == 1 and "aupr_maxp" not in results["mean"]
    predicted = erc.load(tmp_path / "run/fold-1", dtype="float32")(
        list(erc.load_corpus("table", data)["test"])
    )
    assert [len(turns) for turns in predicted] == [58, 1]
    assert [turn["modalities"] for turn in predicted[0][4:8]] == [["audio"], [], ["text"], ["text"]]
    np.testing.assert_allclose(
        scores(predicted[0] + predicted[1]),
        scores(saved_predictions(tmp_path / "run/fold-1")),
        atol=1e-4,
        equal_nan=False,
    )
    assert not list((tmp_path / "cwd").iterdir())


def test_the_end_of_a_very_long_turn_is_read(pipe):
    words, samples = "the bus left again " * 1250, tone(440, 45)
    for first, second in (
        ({"text": words + "great " * 50}, {"text": words + "awful " * 50}),
        (
            {"audio": (np.r_[samples, tone(200, 5)], 16_000)},
            {"audio": (np.r_[samples, tone(3000, 5)], 16_000)},
        ),
    ):
        one, other = pipe([{"turns": [first]}, {"turns": [second]}])
        assert np.abs(scores(one) - scores(other)).max() > 1e-6


def test_stereo_arrays_in_either_layout_equal_mono(pipe):
    mono = tone(440, 0.3)
    forms = [mono, np.stack([mono, mono]), np.stack([mono, mono], 1)]
    results = [
        scores(pipe({"turns": [{"audio": {"array": form, "sampling_rate": 16_000}}]})) for form in forms
    ]
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-6)
    with pytest.raises(erc.ErcError, match=r"turn 1.*rate"):
        pipe({"turns": [{"audio": mono}]})


def test_ten_thousand_turns_train_and_predict(encoders, tmp_path):
    turns = dialogue(10_000, audio=False)["turns"]
    rows = [
        {"dialogue_id": "long", "split": "train", "labels": "ab"[n % 2], **turn}
        for n, turn in enumerate(turns)
    ]
    rows += [
        {**rows[n], "dialogue_id": split, "split": split} for split in ("validation", "test") for n in (0, 1)
    ]
    train(encoders, write_rows(tmp_path / "long.csv", rows), tmp_path / "run", audio=None)
    pipe = erc.load(tmp_path / "run/fold-1", dtype="float32")
    predicted = scores(pipe({"turns": turns}))
    assert predicted.shape == (10_000, 2) and np.isfinite(predicted).all()
    np.testing.assert_allclose(predicted[:100], scores(pipe({"turns": turns[:100]})), atol=1e-5)


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ({"audio": "nan.wav"}, "NaN"),
        ({"audio": "corrupt.wav"}, "corrupt.wav"),
        ({"audio": "missing.wav"}, "missing.wav"),
        ({"audio": "22k.wav", "start": 0, "end": 9}, "end"),
        ({"audio": "22k.wav", "start": 0.2, "end": 0.1}, "before"),
        ({"text": "no " * 70_000}, "limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_turn_is_named_before_any_training(
    encoders, table, clips, checkpoint, tmp_path, capsys, monkeypatch, turn, cause
):
    rows = rows_of(table)
    rows[40] |= {name: clips / value if name == "audio" else value for name, value in turn.items()}
    data = write_rows(tmp_path / "bad.csv", rows)
    monkeypatch.setattr(run, "fit", None)
    for arguments in (
        ["train", *train_flags(encoders, data, tmp_path / "run")],
        ["predict", str(data), "--model", checkpoint],
    ):
        assert main(arguments) == 1
        message = capsys.readouterr().err.splitlines()[-1]
        assert "bad.csv, row 42" in message and cause in message
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corpus": "meld"}, "expected"),
        ({"labels": ["happy", "angry"]}, "neutral"),
        ({"folds": 2}, "only fold is 1"),
        ({"classes": 4}, "IEMOCAP"),
        ({"beta": 0.1}, "BART"),
        ({"alpha": 0.6, "beta": 0.5}, "less than 1"),
        ({"window": 0}, "at least 1"),
        ({"dialogue_heads": 5}, "divide"),
        ({"metric_for_best_model": "luck"}, "luck"),
        ({"push_to_hub": True}, "--hub_model_id"),
        ({"public": True}, "--push_to_hub"),
        ({"label_smoothing_factor": 0.1}, "--label_smoothing_factor is not supported"),
        ({"neftune_noise_alpha": 5}, "--neftune_noise_alpha is not supported"),
        ({"per_device_eval_batch_size": 2}, "is not supported"),
        ({"train_sampling_strategy": "group_by_length"}, "random or sequential"),
        ({"load_best_model_at_end": "false"}, "is not used"),
        ({"fp16": True}, "needs a GPU"),
        ({"kl_weight": 3}, "--kl_weight would have no effect"),
        ({"text_tuning": "full", "lora_rank": 4}, "--lora_rank would have no effect"),
        ({"text_tuning": "frozen", "encoder_learning_rate": 0.1}, "no encoder is tuned"),
        ({"audio": None, "audio_layers": 1}, "reads no audio"),
        ({"text": "bart", "text_context": 50}, "BART reads each turn alone"),
        ({"split_seed": 3}, "names its own splits"),
        ({"sessions": 1}, "has none"),
    ],
)
def test_bad_settings_get_one_message(encoders, table, tmp_path, capsys, options, message):
    assert main(["train", *train_flags(encoders, table, tmp_path / "run", **options)]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_an_absent_session_or_modality_is_named(encoders, tmp_path, capsys):
    data = write_iemocap(tmp_path, audio=False, sessions=(1, 2))
    for options, message in (({"audio": None, "folds": 5}, "no session5 dialogues"), ({}, "needs audio")):
        assert (
            main(["train", *train_flags(encoders, data, tmp_path / "run", corpus="iemocap", **options)]) == 1
        )
        assert message in capsys.readouterr().err


def test_thousands_of_files_and_one_bad_one(checkpoint, tmp_path, capsys):
    for number in range(2000):
        (tmp_path / f"{number:04}.txt").write_text("Ana: yes\nBen: no\n")
    (tmp_path / "1000.csv").write_text("text,audio\nyes,missing.wav\n")
    assert main(["predict", str(tmp_path), "--model", checkpoint, "--format", "jsonl"]) == 1
    output, errors = capsys.readouterr()
    assert len({json.loads(line)["source"] for line in output.splitlines()}) == 2000
    assert len(errors.splitlines()) == 1 and "1000.csv, row 2" in errors


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (7, "a turn is a dict"),
        ({"turns": "hello"}, "`turns` is a list"),
        ({"turns": [{"speaker": "Ana"}]}, "needs `text` or `audio`"),
    ],
)
def test_a_misshapen_call_says_what_is_expected(pipe, inputs, message):
    with pytest.raises(erc.ErcError, match=message):
        pipe(inputs)


def test_a_text_model_refuses_a_turn_that_it_cannot_read(encoders):
    with pytest.raises(erc.ErcError, match="turn 1: the turn has no text"):
        tiny_pipeline(encoders, "default", audio=None)({"turns": [{"audio": (tone(440), 16_000)}]})
