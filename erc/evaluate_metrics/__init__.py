"""Metrics as NumPy functions (`scores.score` gives them all), and as `evaluate` modules over them."""

from pathlib import Path

from erc.model.errors_erc import ErcError

METRICS = ("accuracy", "aupr", "ece", "ece_votes", "f1", "kl")


def metric_path(name: str) -> str:
    """The path to give `evaluate.load` for one of `METRICS`."""
    if name not in METRICS:
        raise ErcError(f"Unknown metric {name!r}. Choose from: {', '.join(METRICS)}.")
    return str(Path(__file__).with_name("modules") / f"{name}.py")
