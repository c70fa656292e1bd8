"""The figures of the two papers, and a confusion matrix. A path's suffix chooses the format."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from erc.evaluate_metrics.uncertainty import average_precision, confidences, precision_recall
from erc.files import atomic
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Turn
from erc.reports.captions import field
from erc.reports.colours import class_colours
from erc.reports.results import SCORE_NAMES
from erc.reports.text import printable, shortened

MAX_PLOTTED_TURNS = 24
MAX_PLOTTED_STATES = 3000
_TURNS_PER_ROW = 8
_INK = "#1e2430"
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # "$5 or $6" is what someone said, not a formula.
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def _figure(path: str | Path, width: float, height: float) -> Iterator[Figure]:
    with rc_context(_STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        with atomic(path) as temporary:
            figure.savefig(temporary, format=Path(path).suffix[1:] or "png", dpi=150)


def _short(text: object, length: int = 24) -> str:
    return shortened(printable(text), length)


def pr_curves(systems: Mapping[str, Mapping[str, Any]], path: str | Path) -> None:
    """Precision and recall at finding the turns with a majority: a panel for each measure of confidence.

    Each system has `probabilities`, `has_majority` and, optionally, `agreement`.
    """
    positives = {name: np.asarray(system["has_majority"], dtype=bool) for name, system in systems.items()}
    if not systems or not all(positive.any() for positive in positives.values()):
        raise ErcError("A precision-recall curve needs at least one turn with a majority.")
    measures = {
        name: confidences(one["probabilities"], one.get("agreement")) for name, one in systems.items()
    }
    keys = list(dict.fromkeys(key for own in measures.values() for key in own))

    with _figure(path, 4 * len(keys), 3.8) as figure:
        panels = figure.subplots(1, len(keys), sharey=True)
        for axes, key in zip(panels, keys, strict=True):
            legend = {}
            for number, (name, positive) in enumerate(positives.items()):
                if key in measures[name]:
                    precision, recall = precision_recall(positive, measures[name][key])
                    (line,) = axes.step([0, *recall], [precision[0], *precision], color=f"C{number}")
                    legend[line] = (
                        f"{_short(name)}: {100 * average_precision(positive, measures[name][key]):.2f}"
                    )
            for chance in sorted({positive.mean() for positive in positives.values()}):
                legend[axes.axhline(chance, color="grey", linestyle=":")] = f"chance: {100 * chance:.2f}"
            axes.legend(legend.keys(), legend.values())
            axes.set(title=SCORE_NAMES[key], xlabel="Recall", xlim=(0, 1))
        panels[0].set_ylabel("Precision")


def dialogue_plot(turns: Sequence[Turn], path: str | Path) -> None:
    """Entropy along a dialogue, above each turn's share of the votes (bars) and prediction (line)."""
    if not turns:
        raise ErcError("The dialogue has no turns to plot.")
    shown = turns[:MAX_PLOTTED_TURNS]
    colours = class_colours(turns[0]["scores"])
    columns = min(len(shown), _TURNS_PER_ROW)
    rows = -(-len(shown) // columns)

    with _figure(path, max(1.7 * columns, 5), 2.2 + 2 * rows) as figure:
        grid = figure.add_gridspec(rows + 1, columns, height_ratios=[1.2] + [1] * rows)
        axes = figure.add_subplot(grid[0, :])
        numbers = range(1, len(shown) + 1)
        entropies = [turn["entropy"] for turn in shown]
        axes.plot(numbers, entropies, color=_INK, linewidth=1)
        dots = [colours.get(turn["label"] or "", "none") for turn in shown]  # an unread turn has no label
        axes.scatter(numbers, entropies, c=dots, s=60, zorder=3)
        axes.set(xticks=numbers, xlim=(0.5, len(shown) + 0.5), ylabel="Entropy (nats)")
        axes.set_ylim(0, 1.1 * np.log(max(len(colours), 2)))
        extent = f"First {len(shown)} of {len(turns)} turns. " if len(shown) < len(turns) else ""
        axes.set_title(f"{extent}Below, bars are votes and lines are predictions.", loc="left")
        for index, turn in enumerate(shown):
            axes = figure.add_subplot(grid[1 + index // columns, index % columns])
            bars = _turn_panel(axes, turn, index + 1, colours)
            axes.tick_params(labelleft=index % columns == 0)
        figure.legend(bars, map(_short, colours), loc="outside lower center", ncols=max(columns, 4))


def _turn_panel(axes: Axes, turn: Turn, number: int, colours: Mapping[str, str]) -> Sequence[Any]:
    votes = Counter(turn.get("labels") or ())
    positions = range(len(colours))
    bars = axes.bar(
        positions, [votes[name] / max(votes.total(), 1) for name in colours], color=colours.values()
    )
    predicted = [turn["scores"][name] for name in colours]
    axes.plot(positions, predicted, color=_INK, linewidth=1)
    axes.scatter(
        positions, predicted, c=list(colours.values()), edgecolors=_INK, s=18, zorder=3, clip_on=False
    )
    axes.set(xticks=[], ylim=(0, 1.05), yticks=[0, 0.5, 1])
    axes.set_title(
        f"{number}  {_short(field(turn, 'speaker'), 14)}", loc="left", fontsize=9, fontweight="bold"
    )
    axes.set_xlabel("\n".join(textwrap.wrap(_short(field(turn, "text"), 66), 25)), fontsize=7.5)
    return bars


def tsne_plot(states: ArrayLike, references: ArrayLike, classes: Sequence[str], path: str | Path) -> None:
    """`states` [turns, width] in two dimensions, coloured by reference. References of -1 are left out."""
    from sklearn.manifold import TSNE

    labels = np.asarray(references)
    labelled = np.flatnonzero(labels >= 0)
    if len(labelled) < 3:
        raise ErcError(f"t-SNE needs at least 3 turns with a reference, but got {len(labelled)}.")
    kept = np.random.default_rng(0).permutation(labelled)[:MAX_PLOTTED_STATES]
    vectors = np.asarray(states)[kept].astype(np.float32)
    # PCA cannot start from states that are all alike, or one number wide.
    start = "pca" if vectors.shape[1] > 1 and np.ptp(vectors, axis=0).any() else "random"
    points = TSNE(perplexity=min(30, max(len(kept) / 4, 1)), init=start, random_state=0).fit_transform(
        vectors
    )

    colours = list(class_colours(classes).values())
    with _figure(path, 6.8, 5.4) as figure:
        axes = figure.subplots()
        size = np.clip(12_000 / len(kept), 6, 40)
        axes.scatter(
            points[:, 0],
            points[:, 1],
            c=[colours[label] for label in labels[kept]],
            s=size,
            linewidths=0,
            alpha=0.85,
        )
        present = np.unique(labels[kept])
        marks = [axes.scatter([], [], color=colours[label]) for label in present]
        figure.legend(marks, [_short(classes[label]) for label in present], loc="outside right center")
        sample = f"{len(kept):,} of " if len(kept) < len(labelled) else ""
        axes.set_title(f"t-SNE of the dialogue states of {sample}{len(labelled):,} turns")
        axes.set_axis_off()


def confusion_plot(confusion: ArrayLike, classes: Sequence[str], path: str | Path) -> None:
    """Counts of turns, shaded by their share of the reference class."""
    counts = np.asarray(confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(2.2 + 0.45 * len(classes), 20)
    with _figure(path, side + 0.8, side) as figure:
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        names = [_short(name) for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="Prediction", ylabel="Reference")
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.55 else _INK
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
        figure.colorbar(image, shrink=0.7, label="Share of the reference class")


def learning_curve_plot(
    curve: Mapping[str, Any], metric: str, kept_step: int | None, path: str | Path
) -> None:
    """The training loss and the validation `metric` by step, from a fold's `learning-curve.json`."""
    panels = (
        ("training", "loss", "Training loss"),
        ("validation", metric, f"Validation {SCORE_NAMES[metric]}"),
    )
    with _figure(path, 8, 3.2) as figure:
        for axes, (part, key, title) in zip(figure.subplots(1, 2, sharex=True), panels, strict=True):
            points = [point for point in curve[part] if key in point]
            axes.plot([point["step"] for point in points], [point[key] for point in points], marker=".")
            axes.set(title=title, xlabel="Step")
        if kept_step is not None:
            axes.axvline(kept_step, color=_INK, linestyle=":", label="The step that was kept")
            axes.legend()
