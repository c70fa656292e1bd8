import json
import math
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from erc.evaluate_metrics import METRICS, metric_path
from erc.evaluate_metrics.scores import score
from erc.evaluate_metrics.uncertainty import confidences, ece, kl, precision_recall
from erc.model.errors_erc import ErcError

CLASSES = ["neutral", "happy", "others", "sad", "angry"]
SEEDS = pytest.mark.parametrize("seed", range(12))


def sample(seed):
    """Odd seeds have many tied confidences; every third seed lacks one reference class."""
    rng = np.random.default_rng(seed)
    turns = int(rng.integers(30, 120))
    probabilities = rng.dirichlet(np.ones(5), turns)
    if seed % 2:
        probabilities = probabilities[rng.integers(0, 6, turns)]
    references = rng.integers(-1, 5 if seed % 3 else 4, turns)
    return probabilities, references, rng


def scored(probabilities, references):
    return references[references >= 0], probabilities[references >= 0].argmax(axis=1)


@SEEDS
def test_accuracies_match_scikit_learn(seed):
    probabilities, references, _ = sample(seed)
    four = np.array([4, 0, 1, 3])
    scores = score(probabilities, references, CLASSES, four_way=list(four))
    rows = np.isin(references, four)
    cases = {
        "": scored(probabilities, references),
        "_4": (references[rows], four[probabilities[rows][:, four].argmax(axis=1)]),
    }
    for suffix, (truth, guess) in cases.items():
        recall = metrics.recall_score(truth, guess, labels=np.unique(truth), average="macro")
        assert scores[f"wa{suffix}"] == pytest.approx(metrics.accuracy_score(truth, guess))
        assert scores[f"ua{suffix}"] == pytest.approx(recall)


@SEEDS
@pytest.mark.parametrize("ignore", [None, 0])
def test_f1_matches_scikit_learn(seed, ignore):
    probabilities, references, _ = sample(seed)
    scores = score(probabilities, references, CLASSES, ignore=ignore)
    truth, guess = scored(probabilities, references)
    seen = np.union1d(truth, guess)
    for average in ("weighted", "micro", "macro"):
        expected = metrics.f1_score(truth, guess, labels=seen[seen != ignore], average=average)
        assert scores[f"{average}_f1"] == pytest.approx(expected)
    per_class = dict(zip(np.array(CLASSES)[seen], metrics.f1_score(truth, guess, average=None), strict=True))
    assert scores["f1_per_class"] == pytest.approx(per_class)
    assert scores["confusion"] == metrics.confusion_matrix(truth, guess, labels=range(5)).tolist()


@SEEDS
def test_aupr_matches_scikit_learn(seed):
    probabilities, references, rng = sample(seed)
    positive, agreement = references >= 0, rng.random(len(references)).round(1)
    scores = score(probabilities, references, CLASSES, has_majority=positive, agreement=agreement)
    rankings = {
        "maxp": probabilities.max(1),
        "entropy": -stats.entropy(probabilities.T),
        "agreement": agreement,
    }
    for name, ranking in rankings.items():
        assert scores[f"aupr_{name}"] == pytest.approx(metrics.average_precision_score(positive, ranking))
    assert scores["aupr_chance"] == pytest.approx(positive.mean())
    precision, recall, _ = metrics.precision_recall_curve(positive, agreement)
    np.testing.assert_allclose(precision_recall(positive, agreement), [precision[-2::-1], recall[-2::-1]])


def test_reordered_classes_tie_in_entropy():
    rng = np.random.default_rng(0)
    row = rng.dirichlet(np.ones(7))
    assert len(set(confidences([rng.permutation(row) for _ in range(50)])["aupr_entropy"])) == 1


@SEEDS
def test_kl_matches_scipy(seed):
    probabilities, references, rng = sample(seed)
    votes = rng.poisson(0.4, probabilities.shape)
    voted = votes.any(axis=1)
    expected = stats.entropy(votes[voted], probabilities[voted], axis=1).mean()
    assert score(probabilities, references, CLASSES, votes=votes)["kl"] == pytest.approx(expected)


@SEEDS
def test_ece_matches_scipy_bins(seed):
    probabilities, references, _ = sample(seed)
    truth, guess = scored(probabilities, references)
    top = probabilities[references >= 0].max(axis=1)
    means, _, bins = stats.binned_statistic(top, [top, truth == guess], bins=15, range=(0, 1))
    expected = abs(means[0] - means[1])[bins - 1].mean()
    assert score(probabilities, references, CLASSES)["ece"] == pytest.approx(expected)


def test_certain_and_wrong_stays_finite():
    assert kl([[1, 0]], [[0, 3]])["kl"] == pytest.approx(-math.log(1e-12))
    assert ece([[1, 0], [0.5, 0.5]], [1, 0], bins=2)["ece"] == pytest.approx((1 + 0.5) / 2)


def test_what_does_not_apply_is_left_out():
    rows = [[0.6, 0.1, 0.1, 0.1, 0.1]] * 2
    assert score([], [], CLASSES) == {}
    assert score(rows, [-1, -1], CLASSES, votes=np.zeros((2, 5)), has_majority=[0, 0]) == {"aupr_chance": 0}
    scores = score(rows, [0, 0], CLASSES, has_majority=[1, 1], four_way=[1, 2, 3, 4], ignore=0)
    assert set(scores) == {"wa", "ua", "ece", "aupr_chance", "f1_per_class", "confusion"}


def test_scores_are_plain_json():
    probabilities, references, _ = sample(0)
    scores = score(probabilities.astype("float32"), references, CLASSES, has_majority=references >= 0)
    assert json.loads(json.dumps(scores, allow_nan=False)) == scores
    assert {type(value) for value in scores.values()} == {float, dict, list}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"probabilities": [[2.0, -3.0]]}, "softmax"),
        ({"probabilities": [[math.nan, 1]]}, "NaN"),
        ({"probabilities": [1]}, r"\(turns, classes\)"),
        ({"references": [0, 1]}, r"shape \(1,\)"),
        ({"references": [-100]}, "-100"),
        ({"classes": ["a"]}, "1 class names"),
        ({"four_way": [0, 1, 2, 3]}, "four different"),
        ({"ignore": 2}, "below 2"),
        ({"votes": [[-1, 2]]}, "negative"),
    ],
)
def test_bad_input_is_explained(changes, message):
    with pytest.raises(ErcError, match=message):
        score(**{"probabilities": [[0.5, 0.5]], "references": [0], "classes": ["a", "b"]} | changes)


def test_unknown_metric_lists_the_known_ones():
    with pytest.raises(ErcError, match="accuracy, aupr"):
        metric_path("auc")


def test_evaluate_modules_give_the_same_scores(tmp_path, monkeypatch):
    import evaluate

    monkeypatch.setattr(evaluate.config, "HF_MODULES_CACHE", tmp_path)
    probabilities, references, rng = sample(1)
    votes, agreement = rng.poisson(1, probabilities.shape), rng.random(len(references))
    inputs = {
        "accuracy": {"references": references, "four_way": [0, 1, 3, 4]},
        "aupr": {"references": references >= 0, "agreement": agreement},
        "ece": {"references": references},
        "f1": {"references": references, "classes": CLASSES, "ignore": 0},
        "kl": {"references": votes},
        "ece_votes": {"references": votes},
    }
    found = {}
    for name in METRICS:
        module = evaluate.load(metric_path(name), keep_in_memory=True, cache_dir=str(tmp_path))
        assert "references" in module.inputs_description
        found |= module.compute(predictions=probabilities, **inputs[name])
    options = {"votes": votes, "agreement": agreement, "four_way": [0, 1, 3, 4], "ignore": 0}
    assert found == score(probabilities, references, CLASSES, has_majority=references >= 0, **options)


def test_scoring_needs_no_heavy_library():
    code = (
        "import sys, erc.evaluate_metrics.scores, erc.reports.results;"
        "print({'torch', 'evaluate', 'matplotlib', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
