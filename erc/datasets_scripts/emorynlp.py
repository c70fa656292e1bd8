"""EmoryNLP: Friends, one label a turn. https://github.com/emorynlp/emotion-detection

Two forms are read: the published episodes and scenes, and the lists of dialogues that research code uses.
"""

from pathlib import Path
from typing import Any

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.schema import (
    Conventions,
    Request,
    all_turns,
    corpus_turn,
    counted,
    new_dialogue,
    single_label,
)
from erc.datasets_scripts.split_files import find_split_files
from erc.inputs.conversations import dialogues_from_records
from erc.inputs.text_files import parse_json, read_text
from erc.model.errors_erc import ErcError, located
from erc.model.turns_erc import Dialogue

CLASSES = ("neutral", "joyful", "peaceful", "powerful", "scared", "mad", "sad")
CONVENTIONS = Conventions(material="Friends")


def read(request: Request) -> Corpus:
    expected = "EmoryNLP files such as emotion-detection-trn.json or train_data.json"
    files = find_split_files(request.path, r".*\.json", expected)
    splits = {split: _dialogues(split, path, request.encoding) for split, path in files.items()}
    unlabelled = sum(not turn["labels"] for turn in all_turns(*splits.values()))
    return Corpus(
        "emorynlp",
        splits,
        CLASSES,
        credit="EmoryNLP (Zahiri and Choi, 2018)",
        licence="Apache-2.0",
        notes=counted({"Turns without a label, kept as context": unlabelled}),
    )


def _dialogues(split: str, path: Path, encoding: str) -> list[Dialogue]:
    document = parse_json(read_text(path, encoding), path)
    scenes = dialogues_from_records(_scenes(document, path), path, path.parent)
    for scene in scenes:
        scene["turns"] = list(map(corpus_turn, scene["turns"]))
    for turn in all_turns(scenes):
        with located(f"{path}, row {turn['row']}"):
            turn.update(single_label(";".join(turn["labels"]), CLASSES))
    return [new_dialogue(f"{split}-{number}", path, scene["turns"]) for number, scene in enumerate(scenes)]


def _scenes(document: Any, path: Path) -> list[Any]:
    if isinstance(document, list) and all(isinstance(scene, list) for scene in document):
        return document
    try:
        return [list(scene["utterances"]) for episode in document["episodes"] for scene in episode["scenes"]]
    except (KeyError, TypeError) as error:
        raise ErcError(
            f"{path}: not an EmoryNLP file, which holds episodes or a list of dialogues"
        ) from error
