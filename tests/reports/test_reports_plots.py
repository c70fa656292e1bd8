from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from test_reports import turn

from erc.model.errors_erc import ErcError
from erc.reports import plots

# Typeset as mathematics, the first would raise; matplotlib hides legend entries like the second.
CLASSES = [r"$\frac$", "_joy", "a\x1b"]
SHOWN = {r"$\frac$", "_joy", r"a\x1b"}


@pytest.fixture
def drawn(tmp_path):
    """Draw a plot as SVG, and return the texts in it."""

    def draw(plot, *arguments):
        with matplotlib.rc_context({"svg.fonttype": "none"}):
            plot(*arguments, tmp_path / "plot.svg")
        return {text.text for text in ElementTree.parse(tmp_path / "plot.svg").iterfind(".//{*}text")}

    return draw


def test_pr_curves_name_each_area_beside_chance(drawn):
    system = {"probabilities": [[0.9, 0.1], [0.8, 0.2], [0.6, 0.4]], "has_majority": [1, 0, 1]}
    texts = drawn(plots.pr_curves, {"_soft": system, CLASSES[0]: system | {"agreement": [0.9, 0.1, 0.8]}})
    assert {"_soft: 83.33", r"$\frac$: 100.00", "chance: 66.67", "AUPR (agreement)"} <= texts


def test_dialogue_plot_says_when_it_shows_only_the_start(drawn, monkeypatch):
    monkeypatch.setattr(plots, "MAX_PLOTTED_TURNS", 2)
    turns = [turn("$5 or $6", classes=CLASSES, labels=CLASSES[:2]), *[turn(None, classes=CLASSES)] * 2]
    texts = drawn(plots.dialogue_plot, turns)
    assert SHOWN | {"$5 or $6", "2  Ana"} <= texts
    assert any(text.startswith("First 2 of 3 turns") for text in texts)


@pytest.mark.parametrize("spread", [1, 0])
def test_tsne_plot_leaves_out_unlabelled_turns(drawn, spread):
    states = spread * np.random.default_rng(0).normal(size=(5, 4))
    texts = drawn(plots.tsne_plot, states, [0, 1, -1, 2, 0], CLASSES)
    assert texts == SHOWN | {"t-SNE of the dialogue states of 4 turns"}


def test_confusion_plot_counts_turns_and_allows_an_absent_class(drawn):
    assert SHOWN | {"17", "23"} <= drawn(plots.confusion_plot, [[17, 23, 0], [0, 1, 0], [0, 0, 0]], CLASSES)


@pytest.mark.parametrize(
    ("plot", "arguments"),
    [
        (plots.pr_curves, [{"a": {"probabilities": [[1, 0]], "has_majority": [False]}}]),
        (plots.dialogue_plot, [[]]),
        (plots.tsne_plot, [np.eye(3), [0, 1, -1], CLASSES]),
    ],
)
def test_too_little_to_plot_is_explained(tmp_path, plot, arguments):
    with pytest.raises(ErcError, match="turn"):
        plot(*arguments, tmp_path / "plot.png")
    assert not list(tmp_path.iterdir())
