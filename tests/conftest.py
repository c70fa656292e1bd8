import os

import pytest
import torch
from tiny import write_encoders, write_table

from erc.evaluation import intervals

torch.set_num_threads(1)  # the models are tiny
intervals.RESAMPLES = 20


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    import datasets

    folder = tmp_path_factory.mktemp("caches")
    os.environ.update(
        ERC_CACHE=str(folder / "erc"), HF_DATASETS_CACHE=str(folder / "datasets"), OMP_NUM_THREADS="1"
    )
    datasets.config.HF_DATASETS_CACHE = folder / "datasets"


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """Folders of tiny random encoders, by model type."""
    return write_encoders(tmp_path_factory.mktemp("encoders"))


@pytest.fixture(scope="session")
def table(tmp_path_factory):
    """A table of invented dialogues with text, audio and three votes a turn."""
    return write_table(tmp_path_factory.mktemp("table"))


@pytest.fixture(autouse=True)
def quick_learning_curves(request, monkeypatch):
    """Drawing takes longer than a tiny run's training, so only tests that ask for it draw."""
    if "draws" not in request.keywords:
        monkeypatch.setattr("erc.training.run.learning_curve_plot", lambda *arguments: None)
