"""The papers' figures, from scored predictions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from erc.evaluation.scoring import Predictions
from erc.model.errors_erc import ErcError
from erc.reports import plots


def draw_figures(
    systems: Mapping[str, Predictions], folder: Path, dialogue_id: str | None, tsne: bool
) -> list[Path]:
    """Precision-recall curves of all `systems`, and the other figures for the first."""
    first = next(iter(systems.values()))
    names, paths = first.task.reported.names, []

    def path(name: str) -> Path:
        paths.append(folder / name)
        return paths[-1]

    plots.dialogue_plot(_dialogue_turns(first, dialogue_id), path("dialogue.png"))
    if "confusion" in (scores := first.scores()):
        plots.confusion_plot(scores["confusion"], names, path("confusion.png"))
    if "aupr_maxp" in scores:
        plots.pr_curves({name: _curve(one) for name, one in systems.items()}, path("precision-recall.png"))
    if tsne and first.states is not None:
        plots.tsne_plot(first.states, first.references, names, path("tsne.png"))
    return paths


def _curve(system: Predictions) -> dict[str, Any]:
    columns = {name: getattr(system, name) for name in ("probabilities", "has_majority", "agreement")}
    return {name: values[system.scored] for name, values in columns.items() if values is not None}


def _dialogue_turns(system: Predictions, dialogue_id: str | None) -> list[Any]:
    """One dialogue's predictions, with its votes under the model's labels."""
    first, classes = system.dialogues[0]["dialogue_id"], system.task.reported
    turns = [turn for turn in system.described() if turn["dialogue_id"] == (dialogue_id or first)]
    if not turns:
        raise ErcError(f"the split has no dialogue {dialogue_id!r}; its first is {first!r}")
    for turn in turns:
        positions = [classes.positions[vote] for vote in turn["labels"] or ()]
        turn["labels"] = [classes.names[position] for position in positions if position >= 0]
    return turns
