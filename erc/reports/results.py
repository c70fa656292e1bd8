"""Tables of scores: one run's folds, or one test set in detail."""

from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from erc.reports.grid import text_grid

Scores = Mapping[str, Any]

SCORE_NAMES = {
    "wa": "WA",
    "ua": "UA",
    "wa_4": "4-way WA",
    "ua_4": "4-way UA",
    "weighted_f1": "Weighted F1",
    "micro_f1": "Micro F1",
    "macro_f1": "Macro F1",
    "aupr_maxp": "AUPR (max probability)",
    "aupr_entropy": "AUPR (entropy)",
    "aupr_agreement": "AUPR (agreement)",
    "aupr_chance": "AUPR by chance",
    "kl": "KL",
    "ece": "ECE",
}
_NOT_RATES = {"kl", "ece"}


def figure(key: str, value: float) -> str:
    """Rates in percent; KL and ECE as they are."""
    return f"{value:.3f}" if key in _NOT_RATES else f"{100 * value:.2f}"


def score_rows(
    columns: Mapping[str, Scores], deviations: Mapping[str, Scores] | None = None
) -> list[list[str]]:
    """A header, then one row for each score that any of the named columns has."""

    def cell(column: str, key: str) -> str:
        if key not in columns[column]:
            return "-"
        deviation = (deviations or {}).get(column, {}).get(key)
        return figure(key, columns[column][key]) + (
            "" if deviation is None else f" ± {figure(key, deviation)}"
        )

    return [["Score", *columns]] + [
        [name if key in _NOT_RATES else f"{name}, %", *(cell(column, key) for column in columns)]
        for key, name in SCORE_NAMES.items()
        if any(key in scores for scores in columns.values())
    ]


def mean_and_deviation(runs: Sequence[Scores]) -> tuple[dict[str, float], dict[str, float]]:
    """Each scalar score's mean and sample deviation (0 for one run), over the runs that have it."""
    values = {key: found for key in SCORE_NAMES if (found := [run[key] for run in runs if key in run])}
    return (
        {key: fmean(found) for key, found in values.items()},
        {key: stdev(found) if len(found) > 1 else 0.0 for key, found in values.items()},
    )


def results_rows(results: Scores) -> list[list[str]]:
    """The test scores of a run, and of each subset of its test data."""
    folds = results["folds"]
    means, deviations = {"Test": results["mean"]}, {"Test": results["std"]}
    for name in dict.fromkeys(name for fold in folds for name in fold.get("subsets") or {}):
        runs = [fold["subsets"][name] for fold in folds if name in (fold.get("subsets") or {})]
        means[f"Test: {name}"], deviations[f"Test: {name}"] = mean_and_deviation(runs)
    return score_rows(means, deviations if len(folds) > 1 else None)


def results_caption(results: Scores) -> str:
    folds = results["folds"]
    if len(folds) == 1:
        return f"Fold {folds[0]['fold']}, seed {folds[0]['seed']}"
    counts = {name: len({fold[name] for fold in folds}) for name in ("fold", "seed")}
    return "Mean ± deviation over " + " and ".join(f"{n} {name}s" for name, n in counts.items() if n > 1)


def results_table(results: Scores) -> str:
    """The contents of a `results.json`, for the terminal."""
    return f"{results_caption(results)}\n{text_grid(results_rows(results))}"


def class_rows(scores: Scores, classes: Sequence[str]) -> list[list[str]]:
    """Each class's number of scored turns and its F1."""
    f1 = scores["f1_per_class"]
    return [["Class", "Turns", "F1, %"]] + [
        [name, str(sum(counts)), figure("f1", f1[name]) if name in f1 else "-"]
        for name, counts in zip(classes, scores["confusion"], strict=True)
    ]


def scores_table(scores: Scores, classes: Sequence[str]) -> str:
    """One test set's scores, then F1 by class and the confusion matrix, for the terminal."""
    parts = [text_grid(score_rows({"Value": scores}))]
    if "confusion" in scores:
        rows = [[name, *map(str, counts)] for name, counts in zip(classes, scores["confusion"], strict=True)]
        parts.append(text_grid(class_rows(scores, classes)))
        parts.append("Rows are references, columns predictions\n" + text_grid([["", *classes], *rows]))
    return "\n\n".join(parts)
