"""MELD: Friends, one label and one video clip a turn. https://affective-meld.github.io"""

import io
from collections import defaultdict
from pathlib import Path

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.meld_clips import attach_clips
from erc.datasets_scripts.schema import Conventions, Request, counted, new_dialogue, single_label
from erc.datasets_scripts.split_files import find_split_files
from erc.inputs.cells import parse_id, parse_speaker, parse_string, repair_punctuation
from erc.inputs.columns import plain_name
from erc.inputs.grids import csv_grid, grid_records
from erc.inputs.notes import Notes
from erc.inputs.text_files import read_text
from erc.model.errors_erc import ErcError, located
from erc.model.turns_erc import Turn, new_turn

CLASSES = ("neutral", "joy", "sadness", "fear", "anger", "surprise", "disgust")
_COLUMNS = ("Dialogue_ID", "Utterance_ID", "Speaker", "Utterance", "Emotion")
CONVENTIONS = Conventions(material="Friends")


def read(request: Request) -> Corpus:
    files = find_split_files(request.path, r".*sent_emo\.csv", "MELD files such as train_sent_emo.csv")
    splits, by_clip, repaired = {}, {}, 0
    for split, path in files.items():
        text = read_text(path, request.encoding)
        clean = repair_punctuation(text)
        repaired += sum(old != new for old, new in zip(text.split("\n"), clean.split("\n"), strict=True))
        turns = _turns(clean, path)
        dialogues = defaultdict(list)
        for (dialogue, _), turn in sorted(turns.items()):
            dialogues[dialogue].append(turn)
        splits[split] = [
            new_dialogue(f"{split}-{number}", path, turns) for number, turns in dialogues.items()
        ]
        by_clip[split] = {
            f"dia{dialogue}_utt{utterance}": turn for (dialogue, utterance), turn in turns.items()
        }
    return Corpus(
        "meld",
        splits,
        CLASSES,
        credit="MELD (Poria, Hazarika, Majumder, Naik, Cambria and Mihalcea, 2019)",
        licence="GPL-3.0",
        notes=(
            *counted({"Turns with control codes in place of punctuation, repaired": repaired}),
            *attach_clips(request.path, by_clip),
        ),
    )


def _turns(text: str, path: Path) -> dict[tuple[int, int], Turn]:
    """Turns by dialogue and utterance number. The files' times are positions in an episode, not in a clip."""
    turns = {}
    keys = [plain_name(column) for column in _COLUMNS]
    for row, record in grid_records(csv_grid(lambda: io.StringIO(text), path, {}), path, {}, Notes()):
        cells = {plain_name(name): cell for name, cell in record.items()}
        with located(f"{path}, row {row}"):
            if missing := [column for column, key in zip(_COLUMNS, keys, strict=True) if key not in cells]:
                raise ErcError(f"lacks MELD's {', '.join(missing)}")
            dialogue, utterance, speaker, words, label = (parse_string(cells[key]) for key in keys)
            dialogue, utterance = parse_id(dialogue), parse_id(utterance)
            if not (dialogue.isdecimal() and utterance.isdecimal() and len(dialogue + utterance) < 20):
                raise ErcError(
                    f"Dialogue_ID {dialogue!r} and Utterance_ID {utterance!r} must be whole numbers"
                )
            key = int(dialogue), int(utterance)
            if key in turns:
                raise ErcError(f"dialogue {dialogue} has utterance {utterance} twice")
            turns[key] = new_turn(
                row, speaker=parse_speaker(speaker), text=words, **single_label(label, CLASSES)
            )
    return turns
