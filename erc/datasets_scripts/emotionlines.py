"""EmotionLines: Friends and EmotionPush, five votes a turn. https://arxiv.org/abs/1802.08379"""

import re
from itertools import count
from pathlib import Path
from typing import Any

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.schema import Conventions, Request, all_turns, counted, new_dialogue
from erc.datasets_scripts.split_files import find_split_files
from erc.inputs.cells import parse_speaker, parse_string, repair_punctuation
from erc.inputs.text_files import parse_json, read_text
from erc.model.errors_erc import ErcError, located
from erc.model.turns_erc import Dialogue, Turn, new_turn
from erc.model.votes_erc import Panel

CLASSES = ("neutral", "joy", "sadness", "fear", "anger", "surprise", "disgust")  # In `annotation`'s order.
PANEL = Panel(5, 3)
CONVENTIONS = Conventions(material="Friends")


def read(request: Request) -> Corpus:
    files = find_split_files(request.path, r".*\.json", "EmotionLines files such as friends.train.json")
    splits = {split: _dialogues(split, path, request.encoding) for split, path in files.items()}
    contradicted = empty = 0
    for turn in all_turns(*splits.values()):
        contradicted += turn.pop("label") not in ("", turn["majority"] or "non-neutral")
        empty += not turn["text"]
    flaws = {
        "Turns whose stated emotion contradicts their votes, where the votes are used": contradicted,
        "Turns with empty text, kept": empty,
    }
    return Corpus(
        "emotionlines",
        splits,
        CLASSES,
        credit="EmotionLines (Chen, Hsu, Kuo, Huang and Ku, 2018)",
        licence="CC BY-NC-ND 4.0",
        panel=PANEL,
        notes=counted(flaws),
    )


def _dialogues(split: str, path: Path, encoding: str) -> list[Dialogue]:
    document = parse_json(read_text(path, encoding), path)
    if not isinstance(document, list) or not all(isinstance(turns, list) and turns for turns in document):
        raise ErcError(
            f"{path}: not an EmotionLines file, which is a list of dialogues, each a list of turns"
        )
    rows = count(1)
    return [
        new_dialogue(f"{split}-{number}", path, [_turn(record, path, next(rows)) for record in records])
        for number, records in enumerate(document)
    ]


def _turn(record: Any, path: Path, row: int) -> Turn:
    with located(f"{path}, row {row}"):
        if not isinstance(record, dict) or not record.keys() >= {"utterance", "annotation"}:
            raise ErcError("not an EmotionLines turn, which has `utterance` and `annotation`")
        digits = parse_string(record["annotation"])
        if not re.fullmatch("[0-9]{7}", digits):
            raise ErcError(f"annotation {digits!r} is not seven digits")
        votes = [name for name, digit in zip(CLASSES, digits, strict=True) for _ in range(int(digit))]
        return new_turn(
            row,
            speaker=parse_speaker(record.get("speaker")),
            text=parse_string(repair_punctuation(record["utterance"])),
            labels=votes,
            majority=PANEL.majority(votes),
            label=parse_string(record.get("emotion")),
        )
