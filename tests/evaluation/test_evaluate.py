"""`erc evaluate`: which turns are scored, under which labels, and how sure the scores are."""

import csv
import io
import json
import random
import shutil

import numpy as np
import pytest
from tiny import LABELS, WORDS, saved_predictions, scores, train, write_rows

from erc.cli import main
from erc.evaluate_metrics.scores import score
from erc.evaluation import intervals
from erc.evaluation.prediction_files import read_predictions


def invented(path, dialogues, seed, labels=LABELS):
    chance = random.Random(seed)
    rows = [
        {
            "dialogue_id": n // 3,
            "speaker": "AB"[n % 2],
            "text": " ".join(chance.choices(WORDS, k=6)),
            "labels": labels[n % len(labels)],
        }
        for n in range(3 * dialogues)
    ]
    return write_rows(path, rows)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return invented(tmp_path_factory.mktemp("data") / "turns.csv", 30, 0)


@pytest.fixture(scope="module")
def run(encoders, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(encoders, data, folder, audio=None, split_seed=7, seeds=[0, 1])
    return folder


@pytest.fixture
def evaluate(capsys):
    def call(*flags, status=0):
        capsys.readouterr()
        assert main(["evaluate", "--dtype", "float32", "--json", *map(str, flags)]) == status
        output, call.errors = capsys.readouterr()
        return [json.loads(line) for line in output.splitlines()]

    return call


@pytest.mark.parametrize("removed", [(), ("seen.json", "predictions.jsonl"), ("seen.json", "split")])
def test_a_checkpoint_is_scored_on_its_own_test_data(run, data, evaluate, tmp_path, removed):
    """As it is saved, as it is on the Hub, and as an earlier release saved it."""
    fold = shutil.copytree(run / "fold-1", tmp_path / "fold", ignore=shutil.ignore_patterns(*removed))
    record = json.loads((fold / "training.json").read_text())
    (fold / "training.json").write_text(json.dumps({k: v for k, v in record.items() if k not in removed}))
    (found,) = evaluate("--model", fold, "--data_dir", data)
    assert found["turns"] == 9 and found["kl"] == pytest.approx(record["scores"]["kl"], abs=1e-5)


def test_a_new_table_is_scored_whole_and_a_grown_one_without_the_training_data(run, data, evaluate, tmp_path):
    other = invented(tmp_path / "other.csv", 10, 1)
    (found,) = evaluate("--model", run / "fold-1", "--data_dir", other)
    assert found["turns"] == found["turns_per_score"]["wa"] == 30
    rows = [
        *csv.DictReader(data.open()),
        *({**r, "dialogue_id": f"new {r['dialogue_id']}"} for r in csv.DictReader(other.open())),
    ]
    (found,) = evaluate("--model", run / "fold-1", "--data_dir", write_rows(tmp_path / "grown.csv", rows))
    assert found["turns"] == 39 and "trained on them: 27" in evaluate.errors
    evaluate("--model", run / "fold-1", "--data_dir", data, "--split", "all")
    assert "trained or validated on 27 of these 30" in evaluate.errors


def test_labels_that_a_model_lacks_need_a_map_which_is_printed(run, evaluate, tmp_path):
    flags = [
        "--model",
        run / "fold-1",
        "--data_dir",
        invented(tmp_path / "t.csv", 10, 2, ("upset", "joy", "bored")),
    ]
    evaluate(*flags, status=1)
    assert "no label for bored, upset" in evaluate.errors and "--label_map" in evaluate.errors
    (found,) = evaluate(*flags, "--label_map", "upset=angry", "bored=")
    assert found["turns_per_score"]["wa"] == 20 and "upset=angry bored= joy=happy" in evaluate.errors
    (merged,) = evaluate(*flags, "--label_map", "angry=upset", "neutral=upset", "bored=upset")
    assert [sum(row) for row in merged["confusion"]] == [20, 10]
    evaluate(*flags, "--label_map", "upset=angry", "bored=", "typo=angry", status=1)


def test_models_are_compared_on_the_same_turns_with_a_paired_interval(
    encoders, run, data, evaluate, tmp_path
):
    train(encoders, invented(tmp_path / "other.csv", 10, 3), tmp_path / "other", audio=None)
    stranger, own = evaluate("--model", tmp_path / "other/fold-1", run / "fold-1", "--data_dir", data)
    assert stranger["turns"] == own["turns"] == 9
    low, high = own["difference"]["intervals"]["kl"]
    assert (
        low <= own["difference"]["kl"] == pytest.approx(own["kl"] - stranger["kl"])
        and own["difference"]["kl"] <= high
    )
    _, twin = evaluate("--model", run / "fold-1", f"{run}/fold-1/", "--data_dir", data)
    assert twin["difference"]["intervals"]["kl"] == [0, 0] != twin["intervals"]["kl"]


def test_an_ensemble_is_the_mean_and_is_refused_on_training_data(run, data, evaluate, tmp_path):
    folds = [run / "fold-1", run / "fold-1-seed-1"]
    found = evaluate("--model", *folds, "--data_dir", data, "--ensemble", "--output_dir", tmp_path)
    assert [one["model"] for one in found] == ["ensemble", *map(str, folds)]
    expected = np.mean([scores(saved_predictions(fold)) for fold in folds], 0)
    np.testing.assert_allclose(scores(saved_predictions(tmp_path)), expected, atol=1e-4)
    evaluate("--model", *folds, "--data_dir", data, "--ensemble", "--split", "validation", status=1)
    assert "not scored on data that a member was trained on" in evaluate.errors


def test_each_of_k_folds_is_a_checkpoint_that_knows_its_test_data(encoders, data, evaluate, tmp_path):
    results = train(encoders, data, tmp_path, audio=None, kfold=3)
    assert [fold["turns"] for fold in results["folds"]] == [30, 30, 30]
    low, high = results["intervals"]["all"]["kl"]
    assert low < results["mean"]["kl"] < high
    (found,) = evaluate("--model", tmp_path / "fold-2", "--data_dir", data)
    assert found["kl"] == pytest.approx(results["folds"][1]["kl"], abs=1e-5)
    evaluate("--model", tmp_path / "fold-1", tmp_path / "fold-2", "--data_dir", data, "--ensemble", status=1)


def test_anyones_predictions_get_the_same_scores(run, data, evaluate, tmp_path):
    (expected,), saved = (
        evaluate("--model", run / "fold-1", "--data_dir", data),
        saved_predictions(run / "fold-1"),
    )
    rows = [
        {"dialogue_id": t["dialogue_id"], "turn": t["turn"], **{f"p_{k}": p for k, p in t["scores"].items()}}
        for t in saved
    ]
    for file in (run / "fold-1/predictions.jsonl", write_rows(tmp_path / "p.csv", rows[::-1])):
        (found,) = evaluate("--predictions", file, "--data_dir", data)
        assert (found["confusion"], found["kl"]) == (
            expected["confusion"],
            pytest.approx(expected["kl"], abs=1e-4),
        )
    titled = tmp_path / "titled.csv"
    titled.write_text(
        "My system\n\n" + (tmp_path / "p.csv").read_text().replace(",", ";").replace(".", ",") + " \n"
    )
    assert evaluate("--predictions", titled, "--data_dir", data)[0]["confusion"] == expected["confusion"]
    (found,) = evaluate(
        "--predictions", write_rows(tmp_path / "l.csv", [{"label": "Happy"}] * 90), "--data_dir", data
    )
    assert found["wa"] == pytest.approx(1 / 3) and "kl" not in found
    for broken, message in (
        (rows[1:], "no prediction for 1 of 9"),
        ([rows[0] | {"p_happy": 7}], "p.csv, row 2"),
    ):
        evaluate("--predictions", write_rows(tmp_path / "p.csv", broken), "--data_dir", data, status=1)
        assert message in evaluate.errors


def test_no_output_replaces_an_input(run, data, evaluate, tmp_path):
    path = shutil.copy(run / "fold-1/predictions.jsonl", tmp_path)
    for flags in (
        ["--data_dir", path],
        ["--data_dir", tmp_path],
        ["--data_dir", data, "--predictions", path],
    ):
        evaluate("--model", run / "fold-1", *flags, "--output_dir", tmp_path, status=1)
        assert "the input" in evaluate.errors
    assert saved_predictions(tmp_path) == saved_predictions(run / "fold-1")


def test_markdown_csv_and_latex(data, tmp_path, capsys):
    file, outputs = write_rows(tmp_path / "50%_a.csv", [{"label": LABELS[n % 3]} for n in range(90)]), {}
    for form in ("markdown", "csv", "latex"):
        assert main(["evaluate", "--predictions", str(file), "--data_dir", str(data), "--format", form]) == 0
        outputs[form] = capsys.readouterr().out
    assert r"| WA, % | 100.00 \[100.00, 100.00\] | 90 |" in outputs["markdown"]
    assert r"50\%\_a.csv & Turns \\" in outputs["latex"]
    row = next(csv.DictReader(io.StringIO(outputs["csv"])))
    assert (row["score"], float(row["value"]), row["turns"]) == ("wa", 1, "90")


def test_an_interval_has_the_width_that_its_units_give(monkeypatch):
    monkeypatch.setattr(intervals, "RESAMPLES", 1000)
    right = np.repeat(np.arange(100) % 2, 4)  # 400 turns, which are only 100 independent dialogues
    for units, count in ((np.arange(400) // 4, 100), (np.arange(400), 400)):
        draws = intervals.bootstrap(lambda rows: {"wa": float(right[rows].mean())}, np.arange(400), units)
        half = 1.96 * 0.5 / count**0.5
        assert intervals.intervals_of(draws)["wa"] == pytest.approx([0.5 - half, 0.5 + half], abs=0.15 * half)


def test_a_perfect_model_of_the_votes_is_calibrated_against_them():
    found = score([[0.6, 0.4]] * 4, [0] * 4, "ab", votes=[[3, 2]] * 4, has_majority=[True] * 4)
    assert (found["ece_votes"], found["ece"]) == pytest.approx((0, 0.4))


def test_a_table_that_lost_its_split_column_is_not_scored_on_training_data(
    encoders, data, evaluate, tmp_path
):
    names = ("train", "train", "train", "validation", "test")
    rows = [row | {"split": names[int(row["dialogue_id"]) % 5]} for row in csv.DictReader(data.open())]
    results = train(encoders, write_rows(tmp_path / "named.csv", rows), tmp_path / "run", audio=None)
    (found,) = evaluate("--model", tmp_path / "run/fold-1", "--data_dir", data)
    assert found["turns"] == 18 and found["kl"] == pytest.approx(results["mean"]["kl"], abs=1e-5)


def test_predictions_that_erc_wrote_beside_a_users_own_label_and_for_a_turn_it_declined(tmp_path):
    path = tmp_path / "predictions.csv"
    path.write_text("label,erc_label,modalities,p_a,p_b\nb,a,text,0.9,0.1\nb,,,,\n")
    found = read_predictions(path, "utf-8")
    assert found.probabilities.tolist() == [[0.9, 0.1], [0.5, 0.5]] and not found.are_labels
