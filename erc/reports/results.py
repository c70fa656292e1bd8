"""Tables of scores: a run's folds, or several systems on one test set."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product
from statistics import fmean, stdev
from typing import Any

import numpy as np

from erc.reports.grid import csv_grid, latex_grid, markdown_grid, text_grid
from erc.reports.text import markdown_text, printable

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
    "ece_votes": "ECE against the votes",
    "ece": "ECE against the label",
}
_NOT_RATES = {"kl", "ece", "ece_votes"}
_LONGEST_NAME = 24  # of a system, at the head of a column
FORMATS = ("table", "markdown", "csv", "latex")


def figure(key: str, value: float) -> str:
    """Rates in percent; KL and ECE as they are."""
    return f"{value:.3f}" if key in _NOT_RATES else f"{100 * value:.2f}"


def with_interval(key: str, value: float, scores: Scores) -> str:
    """The figure, its deviation over folds if `scores` has one, and its interval in brackets."""
    deviation, bounds = scores.get("std", {}).get(key), scores.get("intervals", {}).get(key)
    spread = "" if deviation is None else f" ± {figure(key, deviation)}"
    return (
        figure(key, value)
        + spread
        + (f" [{figure(key, bounds[0])}, {figure(key, bounds[1])}]" if bounds else "")
    )


def score_rows(columns: Mapping[str, Scores]) -> list[list[str]]:
    """A header, then a row for each score that any column has. Each column is followed by its turns."""
    shown = [key for key in SCORE_NAMES if any(key in scores for scores in columns.values())]
    rows = [["Score"], *([SCORE_NAMES[key] + ("" if key in _NOT_RATES else ", %")] for key in shown)]
    counts = [
        [
            f"{scores['turns_per_score'][key]:,}" if key in scores.get("turns_per_score", ()) else "-"
            for key in shown
        ]
        for scores in columns.values()
    ]
    for (name, scores), own, following in zip(columns.items(), counts, [*counts[1:], None], strict=True):
        cells = [
            [name, *(with_interval(key, scores[key], scores) if key in scores else "-" for key in shown)]
        ]
        cells += [["Turns", *own]] if own != following and set(own) != {"-"} else []
        rows = [[*row, *added] for row, *added in zip(rows, *cells, strict=True)]
    return rows


def mean_and_deviation(runs: Sequence[Scores]) -> tuple[dict[str, float], dict[str, float]]:
    """Each scalar score's mean and sample deviation (0 for one run), over the runs that have it."""
    values = {key: found for key in SCORE_NAMES if (found := [run[key] for run in runs if key in run])}
    return (
        {key: fmean(found) for key, found in values.items()},
        {key: stdev(found) if len(found) > 1 else 0.0 for key, found in values.items()},
    )


def run_columns(results: Scores) -> dict[str, Scores]:
    """The mean test scores of a run, and of each subset of its test data."""
    folds = results["folds"]
    columns: dict[str, Scores] = {}
    subsets = dict.fromkeys(name for fold in folds for name in fold.get("subsets") or {})
    for name in ("all", *subsets):
        runs = {
            (fold["fold"], fold["seed"]): fold if name == "all" else fold["subsets"][name]
            for fold in folds
            if name == "all" or name in (fold.get("subsets") or {})
        }
        mean, deviation = mean_and_deviation(list(runs.values()))
        by_fold = {number: run.get("turns_per_score", {}) for (number, _), run in runs.items()}
        columns["Test" if name == "all" else f"Test: {name}"] = mean | {
            "std": deviation if len(runs) > 1 else {},
            "intervals": results.get("intervals", {}).get(name, {}),
            "turns_per_score": sum(map(Counter, by_fold.values()), Counter()),
        }
    return columns


def results_rows(results: Scores) -> list[list[str]]:
    return score_rows(run_columns(results))


def results_caption(results: Scores) -> str:
    folds = results["folds"]
    if len(folds) == 1:
        return f"Fold {folds[0]['fold']}, seed {folds[0]['seed']}"
    counts = {name: len({fold[name] for fold in folds}) for name in ("fold", "seed")}
    return "Mean ± deviation over " + " and ".join(f"{n} {name}s" for name, n in counts.items() if n > 1)


def overlap_sentence(overlap: Mapping[str, int]) -> str:
    """What the test data has in common with the training data."""
    parts = [
        f"{overlap[f'shared_{kind}']:,} of {overlap[f'test_{kind}']:,} test {kind}"
        for kind in ("speakers", "texts")
        if overlap[f"test_{kind}"]
    ]
    return (
        f"Also in the training data: {' and '.join(parts)}."
        if parts
        else "The test data names no people and has no text."
    )


def results_table(results: Scores, form: str = "table") -> str:
    """The contents of a `results.json`: the run's scores, those of its subsets, and F1 by class."""
    test, *subsets = run_columns(results).items()
    if form == "csv":
        return csv_grid(long_rows(dict([test, *subsets])))
    folds = [fold for fold in results["folds"] if "confusion" in fold]
    tables = {f"{results_caption(results)}{_brackets(test[1])}": score_rows(dict([test]))}
    tables |= {"By subset": subset_rows(dict(subsets))} if subsets else {}
    if folds:
        first = {fold["fold"]: fold["confusion"] for fold in folds}
        f1 = {
            name: [fold["f1_per_class"][name] for fold in folds if name in fold["f1_per_class"]]
            for name in results["labels"]
        }
        by_class = {
            "confusion": np.sum(list(first.values()), 0).tolist(),
            "f1_per_class": {name: fmean(values) for name, values in f1.items() if values},
            "intervals": test[1]["intervals"],
        }
        tables["By class"] = class_rows(by_class, results["labels"])
    return _titled(tables, form)


def comparison_table(
    title: str, reports: Mapping[str, Scores], labels: Mapping[str, Sequence[str]], form: str
) -> str:
    """Several systems' scores on one test set, their differences from the first, and each one's details."""
    if form != "csv" and len(reports) > 1 and max(map(len, reports)) > _LONGEST_NAME:
        short = {name: f"System {number}" for number, name in enumerate(reports, 1)}
        title += f" ({'; '.join(f'{alias} is {name}' for name, alias in short.items())})"
        reports, labels = (
            {short[name]: reports[name] for name in short},
            {short[name]: labels[name] for name in short},
        )
    first = next(iter(reports))
    differences = {
        f"{name} minus {first}": one["difference"] for name, one in reports.items() if "difference" in one
    }
    subsets = {
        f"{name}: {part}": scores
        for name, one in reports.items()
        for part, scores in one.get("subsets", {}).items()
    }
    if form == "csv":
        return csv_grid(long_rows({**reports, **differences, **subsets}))
    tables = {f"{title}{_brackets(reports[first])}": score_rows(reports)}
    tables |= {"Paired differences": score_rows(differences)} if differences else {}
    tables |= {"By subset": subset_rows(subsets)} if subsets else {}
    for name, scores in reports.items():
        if "confusion" in scores:
            counts = [
                [label, *map(str, row)] for label, row in zip(labels[name], scores["confusion"], strict=True)
            ]
            tables[f"{name}, by class"] = class_rows(scores, labels[name])
            tables[f"{name}: rows are references, columns predictions"] = [["", *labels[name]], *counts]
    return _titled(tables, form)


def class_rows(scores: Scores, classes: Sequence[str]) -> list[list[str]]:
    """Each class's number of scored turns and its F1."""
    f1 = scores["f1_per_class"]
    return [["Class", "Turns", "F1, %"]] + [
        [name, str(sum(counts)), with_interval(f"f1:{name}", f1[name], scores) if name in f1 else "-"]
        for name, counts in zip(classes, scores["confusion"], strict=True)
    ]


def subset_rows(subsets: Mapping[str, Scores]) -> list[list[str]]:
    """A row for each subset, with the main scores. The files have all of them."""
    keys = [
        key
        for key in ("wa", "wa_4", "weighted_f1", "kl")
        if all(key in scores for scores in subsets.values())
    ]
    return [["Subset", "Turns", *(SCORE_NAMES[key] for key in keys)]] + [
        [
            name,
            f"{max(scores.get('turns_per_score', {}).values(), default=0):,}",
            *(with_interval(key, scores[key], scores) for key in keys),
        ]
        for name, scores in subsets.items()
    ]


def long_rows(columns: Mapping[str, Scores]) -> list[list[str]]:
    """A row for each system and score, with fractions as the JSON files have them."""
    rows = [["system", "score", "value", "low", "high", "std", "turns"]]
    for (name, scores), key in product(columns.items(), SCORE_NAMES):
        if key in scores:
            values = [
                scores[key],
                *scores.get("intervals", {}).get(key, (None, None)),
                scores.get("std", {}).get(key),
            ]
            cells = ["" if value is None else f"{value:.6f}" for value in values]
            rows.append([name, key, *cells, str(scores.get("turns_per_score", {}).get(key, ""))])
    return rows


def _brackets(scores: Scores) -> str:
    return ", with 95% bootstrap intervals" if scores.get("intervals") else ""


def _titled(tables: Mapping[str, list[list[str]]], form: str) -> str:
    grid, heading = {
        "table": (text_grid, printable),
        "markdown": (markdown_grid, lambda title: f"{markdown_text(title)}\n"),
        "latex": (latex_grid, lambda title: f"% {printable(title)}"),
    }[form]
    return "\n\n".join(f"{heading(title)}\n{grid(rows)}" for title, rows in tables.items())
