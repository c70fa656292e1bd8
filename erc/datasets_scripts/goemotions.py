"""GoEmotions: Reddit comments, each with one or more of 28 labels. https://arxiv.org/abs/2005.00547"""

import csv
import io
from pathlib import Path

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.schema import Request, new_dialogue
from erc.datasets_scripts.split_files import find_split_files
from erc.inputs.cells import parse_string
from erc.inputs.text_files import read_text
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue, new_turn

# In the order of the release's emotions.txt, which the files' numbers refer to.
CLASSES = (
    *("admiration", "amusement", "anger", "annoyance", "approval", "caring", "confusion", "curiosity"),
    *("desire", "disappointment", "disapproval", "disgust", "embarrassment", "excitement", "fear"),
    *("gratitude", "grief", "joy", "love", "nervousness", "optimism", "pride", "realization", "relief"),
    *("remorse", "sadness", "surprise", "neutral"),
)
_NUMBERED = {str(number): name for number, name in enumerate(CLASSES)}


def read(request: Request) -> Corpus:
    files = find_split_files(request.path, r"(train|dev|test)\.tsv", "GoEmotions files such as train.tsv")
    return Corpus(
        "goemotions",
        {split: _comments(split, path, request.encoding) for split, path in files.items()},
        CLASSES,
        credit="GoEmotions (Demszky, Movshovitz-Attias, Ko, Cowen, Nemade and Ravi, 2020)",
        licence="CC BY 4.0",
    )


def _comments(split: str, path: Path, encoding: str) -> list[Dialogue]:
    """A comment with several labels is trained towards all of them equally, and has no majority."""
    rows = csv.reader(io.StringIO(read_text(path, encoding)), delimiter="\t")
    comments: list[Dialogue] = []
    for cells in (cells for cells in rows if "".join(cells).strip()):
        is_whole = len(cells) >= 3 and not any(cells[3:])
        numbers = [number.strip() for number in cells[1].split(",")] if is_whole else [""]
        if not all(number in _NUMBERED for number in numbers):
            raise ErcError(
                f"{path}, row {rows.line_num}: expected a text, label numbers from 0 to 27 and an id, "
                "separated by tabs and without a header"
            )
        labels = [_NUMBERED[number] for number in numbers]
        majority = labels[0] if len(labels) == 1 else None
        turn = new_turn(rows.line_num, text=parse_string(cells[0]), labels=labels, majority=majority)
        comments.append(new_dialogue(f"{split}-{len(comments) + 1}", path, [turn]))
    return comments
