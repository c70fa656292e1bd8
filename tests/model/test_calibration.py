"""The calibration, fitted to logits whose true distributions are known."""

import pytest
import torch
from tiny import tiny_pipeline, write_rows

from erc.datasets_scripts import read_corpus
from erc.evaluation.inference import Outputs
from erc.evaluation.tasks import training_task
from erc.training.post_hoc import ADJUSTMENTS, _fit_calibration, calibrate


@pytest.fixture
def validation(encoders, tmp_path):
    """Logits twice as sharp as the truth, for three classes of which the last is rare."""
    torch.manual_seed(0)
    truth = torch.randn(4000, 3) + torch.tensor([0.7, 0.0, -1.5])
    drawn = torch.distributions.Categorical(logits=truth).sample().tolist()
    rows = [
        {"dialogue_id": index // 100, "text": "good", "labels": "abc"[label], "split": split}
        for index, label in enumerate(drawn)
        for split in [("train", "validation", "test")[(index >= 400) + (index >= 3900)]]
    ]
    corpus = read_corpus("table", write_rows(tmp_path / "turns.csv", rows))
    model = tiny_pipeline(encoders, "default", audio=None).model
    outputs = Outputs(model, corpus.split("validation"), 2 * truth[400:3900], torch.zeros(0))
    return outputs, training_task(corpus, None, True), corpus.split("train")


def test_by_likelihood_the_temperature_is_found(validation):
    validation, task, train = validation
    calibrate(validation, task, train, "kl")
    assert validation.model.calibration.log_scale.exp() == pytest.approx(0.5, abs=0.04)
    fitted = validation.predictions(task).scores()["kl"]
    validation.model.calibration.log_scale.fill_(0.5).log_()
    validation.model.calibration.bias.zero_()
    assert fitted < validation.predictions(task).scores()["kl"] + 1e-4  # as good as the truth


def test_by_f1_rare_classes_gain_at_little_cost_in_likelihood(validation):
    validation, task, train = validation
    _fit_calibration(validation, task, temperature=True)
    plain = validation.predictions(task).scores()
    calibrate(validation, task, train, "macro_f1")
    adjusted, bias = validation.predictions(task).scores(), validation.model.calibration.bias
    assert adjusted["f1_per_class"]["c"] > plain["f1_per_class"]["c"]
    assert adjusted["kl"] < plain["kl"] + 0.02
    assert bias[0] < bias[1] < bias[2] < bias[0] + 2.5 * max(ADJUSTMENTS)
