"""One self-contained HTML page for any number of predicted dialogues."""

import base64
import hashlib
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from erc.files import atomic
from erc.model.turns_erc import Dialogue
from erc.reports import highlights, summary
from erc.reports.clips import ClipEncoder
from erc.reports.colours import class_colours
from erc.reports.text import printable_lines, shortened
from erc.reports.timeline import Timeline

_FOLDERS = re.compile(r"(?<![\w:/.])(?:~?/|[A-Za-z]:\\)(?:[^\s/\\]+[/\\])+")


def write_page(dialogues: Iterable[Dialogue], path: str | Path, *, model_name: str) -> None:
    """Write the report to `path`. It makes no request when opened, and names files without their folders."""
    dialogues = list(dialogues)
    turns = [turn for dialogue in dialogues for turn in dialogue["turns"]]
    colours = class_colours(turns[0]["scores"] if turns else ())
    encoder = ClipEncoder()
    style, script = _resource("page.css"), _resource("page.js")

    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_harmless
    )
    environment.globals |= {"clock": summary.clock, "counted": summary.counted, "ranked": summary.ranked}
    environment.filters |= {"percent": "{:.0%}".format, "shortened": shortened, "tally": Counter}
    page = environment.from_string(_resource("page.html")).stream(
        title=_title(dialogues[0])
        if len(dialogues) == 1
        else summary.counted(len(dialogues), "conversation"),
        model_name=_model_name(str(model_name)),
        what_was_read=summary.what_was_read(turns),
        agreement_meaning=summary.AGREEMENT_MEANING,
        has_agreement=any(turn.get("agreement") is not None for turn in turns),
        turn_count=len(turns),
        dialogue_count=len(dialogues),
        # One at a time, so that only one dialogue's audio is in memory.
        dialogues=(_view(dialogue, list(colours), encoder) for dialogue in dialogues),
        colours=colours,
        style_of={name: f"c{index}" for index, name in enumerate(colours)},
        style=Markup(style),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(page)


def _resource(name: str) -> str:
    return files("erc.reports").joinpath(name).read_text(encoding="utf-8")


def _harmless(value: Any) -> Any:
    return printable_lines(value) if type(value) is str and not value.isprintable() else value


def _view(dialogue: Dialogue, classes: Sequence[str], encoder: ClipEncoder) -> dict[str, Any]:
    turns = dialogue["turns"]
    clips, audio_notes = encoder.encode(turns)
    view: dict[str, Any] = {
        "title": _title(dialogue),
        "notes": [*(_without_folders(note, dialogue) for note in dialogue.get("notes", ())), *audio_notes],
        "turns": turns,
    }
    if not turns:
        return view

    probabilities = np.array([[turn["scores"][name] for name in classes] for turn in turns])
    uncertainty = np.array([[turn["entropy"]] for turn in turns]) / math.log(max(len(classes), 2))
    timeline = Timeline(len(turns))
    speakers = highlights.turns_by_speaker(turns)
    return view | {
        "clips": clips,
        "speakers": [summary.field(turn, "speaker") for turn in turns],
        "speaker_count": len(speakers.keys() - {""}),
        "mean": dict(zip(classes, probabilities.mean(axis=0).tolist(), strict=True)),
        "timeline": timeline,
        "lanes": [(name, len(own), timeline.paths(own, probabilities)) for name, own in speakers.items()],
        "uncertainty": uncertainty[:, 0].tolist(),
        "uncertainty_path": timeline.paths(range(len(turns)), uncertainty)[0],
        "ambiguous": highlights.most_ambiguous(turns),
        "shifts": highlights.shifts(turns),
        "largest_shifts": highlights.largest_shifts(turns),
    }


def _title(dialogue: Dialogue) -> str:
    return _without_folders(summary.title(dialogue), dialogue)


def _without_folders(text: str, dialogue: Dialogue) -> str:
    """`text` without the folders of the dialogue's own files, or of any absolute path."""
    paths = [dialogue.get("source"), *(turn.get("audio") for turn in dialogue["turns"])]
    names = {str(path) for path in paths if isinstance(path, str | os.PathLike)}
    for name in sorted(names, key=len, reverse=True):
        text = text.replace(name, PureWindowsPath(name).name)  # This flavour splits at both slashes.
    return _FOLDERS.sub("", text)


def _model_name(name: str) -> str:
    """A Hub id as it is, and a local checkpoint by its folder's name."""
    is_local = name.count("/") > 1 or name.startswith(("/", ".", "~")) or "\\" in name or Path(name).exists()
    return PureWindowsPath(name).name if is_local else name
