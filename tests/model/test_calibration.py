"""The calibration, fitted to logits whose true distributions are known."""

import pytest
import torch
from tiny import tiny_pipeline, write_rows

from erc.datasets_scripts import read_corpus
from erc.evaluation.dialogues import Dialogues
from erc.evaluation.scoring import Outputs
from erc.evaluation.tasks import training_task
from erc.training.post_hoc import TILTS, calibrate, fit_calibration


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
    dialogues = Dialogues(corpus, training_task(corpus, None, True))
    model = tiny_pipeline(encoders, "default", audio=None).model
    return Outputs(model, dialogues, dialogues.split("validation"), 2 * truth[400:3900], torch.zeros(0))


def test_by_likelihood_the_temperature_is_found(validation):
    calibrate(validation, validation.dialogues.split("train"), "kl", False)
    assert validation.model.calibration.log_scale.exp() == pytest.approx(0.5, abs=0.04)
    fitted = validation.scores()["kl"]
    validation.model.calibration.log_scale.fill_(0.5).log_()
    validation.model.calibration.bias.zero_()
    assert fitted < validation.scores()["kl"] + 1e-4  # as good as the truth


def test_by_f1_rare_classes_gain_at_little_cost_in_likelihood(validation):
    train = validation.dialogues.split("train")
    fit_calibration(validation, temperature=True)
    plain = validation.scores()
    calibrate(validation, train, "macro_f1", True)
    tilted, bias = validation.scores(), validation.model.calibration.bias
    assert tilted["f1_per_class"]["c"] > plain["f1_per_class"]["c"]
    assert tilted["kl"] < plain["kl"] + 0.02
    assert bias[0] < bias[1] < bias[2] < bias[0] + 2.5 * max(TILTS)
