"""Everything that the page shows of a set of dialogues, worked out for its templates."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from erc.model.turns_erc import Dialogue, Turn
from erc.reports import highlights
from erc.reports.captions import field, is_scored
from erc.reports.clips import ClipEncoder
from erc.reports.disagreements import raters_disagree, words_and_tone_disagree
from erc.reports.emotions import calm_labels
from erc.reports.summaries import Watch, rank, summary_rows
from erc.reports.timeline import Timeline
from erc.reports.titles import headings, without_folders

View = dict[str, Any]

EAGER_TURNS = 500  # Later dialogues are parsed only when they are opened, so that a large page loads fast.
_OPEN_LANES = 8


def overview(dialogues: Sequence[Dialogue], watch: Watch) -> list[View]:
    """Each dialogue with its heading, its summary and its turns' marks, the most urgent first."""
    views: list[View] = []
    for dialogue, heading in zip(dialogues, headings(dialogues), strict=True):
        marks = [_marks(turn, watch) for turn in dialogue["turns"]]
        (summary,) = summary_rows(dialogue, "dialogue", watch)
        counts = Counter(mark for own in marks for mark in own)
        views.append(
            {"dialogue": dialogue, "title": heading, "summary": summary, "marks": marks, "counts": counts}
        )
    views.sort(key=lambda view: rank(view["summary"]))
    before = 0
    for number, view in enumerate(views, 1):
        view.update(id=f"d{number}", is_deferred=before > EAGER_TURNS)
        before += len(view["marks"])
    return views


def details(views: Sequence[View], classes: Sequence[str], watch: Watch) -> Iterator[View]:
    """The views with their timelines and clips, one at a time, so that little audio is in memory."""
    appearances = Counter(
        name for view in views for name in highlights.turns_by_speaker(view["dialogue"]["turns"])
    )
    regulars = [
        name for name, count in appearances.most_common(_OPEN_LANES // 2) if name and count > len(views) / 2
    ]
    encoder = ClipEncoder()
    for view in views:
        dialogue, turns = view["dialogue"], view["dialogue"]["turns"]
        clips, audio_notes = encoder.encode(turns)
        notes = [without_folders(note, dialogue) for note in dialogue.get("notes", ())]
        view = view | {"turns": turns, "clips": clips, "notes": notes + audio_notes}
        if turns:
            # A speaker's lane has the same place in every dialogue, and a regular's stays even when silent.
            speakers = highlights.turns_by_speaker(turns)
            if len(views) > 1 and not speakers.keys().isdisjoint(regulars):
                speakers = {name: [] for name in regulars} | speakers
            names = list(speakers)
            names[:_OPEN_LANES] = sorted(names[:_OPEN_LANES], key=lambda name: (-appearances[name], name))
            view |= _timeline(turns, {name: speakers[name] for name in names}, classes, watch)
        yield view


def _marks(turn: Turn, watch: Watch) -> list[str]:
    """The names that the page counts and filters turns by."""
    verdict = raters_disagree(turn)
    applies = {
        "watched": watch.counts(turn) and turn["label"] in watch.labels,
        "tone": words_and_tone_disagree(turn),
        "raters": verdict,
        "rated": verdict is not None,
        "foreign": verdict is None and turn.get("labels") and is_scored(turn),
        "unread": not is_scored(turn),
    }
    return [mark for mark in applies if applies[mark]]


def _timeline(
    turns: Sequence[Turn], speakers: dict[str, list[int]], classes: Sequence[str], watch: Watch
) -> View:
    scored = highlights.scored(turns, range(len(turns)))
    probabilities, uncertainty = np.zeros((len(turns), len(classes))), np.zeros(len(turns))
    for index in scored:
        probabilities[index] = [turns[index]["scores"][name] for name in classes]
        uncertainty[index] = turns[index]["entropy"] / math.log(max(len(classes), 2))
    timeline, strengths = Timeline(len(turns)), _strengths(probabilities, classes, watch)
    lanes = [
        (name, len(own), timeline.lane(highlights.scored(turns, own), probabilities, strengths))
        for name, own in speakers.items()
    ]
    return {
        "speakers": [field(turn, "speaker") for turn in turns],
        "timeline": timeline,
        "lanes": lanes[:_OPEN_LANES],
        "more_lanes": lanes[_OPEN_LANES:],
        "uncertainty": uncertainty.tolist(),
        "uncertainty_lane": timeline.lane(scored, uncertainty[:, None], uncertainty),
        "ambiguous": highlights.most_ambiguous(turns),
        "shifts": highlights.shifts(turns),
        "largest_shifts": highlights.largest_shifts(turns),
    }


def _strengths(probabilities: np.ndarray, classes: Sequence[str], watch: Watch) -> np.ndarray:
    """How much each turn stands out: above 1 if it is probably a watched label, or else by its emotion."""
    watched, calm = (
        probabilities[:, np.isin(classes, own)].sum(axis=1) for own in (watch.labels, calm_labels(classes))
    )
    emotional = 1 - calm if calm_labels(classes) else probabilities.max(axis=1, initial=0)
    return np.where(watched >= 0.5, 1 + watched, emotional)
