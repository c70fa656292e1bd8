"""DailyDialog: written dialogues of two people, one label a turn. https://arxiv.org/abs/1710.03957"""

import io
import zipfile
from collections import Counter
from pathlib import Path, PurePosixPath

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.schema import Conventions, Request, counted, new_dialogue, single_label
from erc.datasets_scripts.split_files import SPLITS, find_split_files
from erc.inputs.cells import parse_string
from erc.inputs.text_files import decode, open_zip, read_text, reading
from erc.model.errors_erc import ErcError, located
from erc.model.turns_erc import Dialogue, new_turn

CLASSES = ("neutral", "anger", "disgust", "fear", "happiness", "sadness", "surprise")  # Numbered 0 to 6.
_NUMBERED = {str(number): name for number, name in enumerate(CLASSES)}
# (split, line, turns, labels): the index of a turn that a stray separator cut off from the one before it.
_STRAY_SEPARATORS = {("train", 7852, 12, 11): 5}
CONVENTIONS = Conventions(left_out_of_f1="neutral")


def read(request: Request) -> Corpus:
    flaws: Counter[str] = Counter()
    splits = {split: _dialogues(split, *files, flaws) for split, files in _find(request).items()}
    train = {_words(dialogue) for dialogue in splits.get("train", ())}
    for split in sorted(splits.keys() - {"train"}):
        repeats = sum(_words(dialogue) in train for dialogue in splits[split])
        flaws[f"Dialogues of the {split} split that also occur in train, kept as published"] = repeats
    return Corpus(
        "dailydialog",
        splits,
        CLASSES,
        credit="DailyDialog (Li, Su, Shen, Li, Cao and Niu, 2017)",
        licence="CC BY-NC-SA 4.0",
        notes=counted(flaws),
    )


def _find(request: Request) -> dict[str, tuple[str, str, str]]:
    """For each split its source, text and labels: from its zip, or else its unpacked files."""
    root = request.path
    if root.is_file() and root.suffix == ".zip":
        with reading(root), open_zip(root) as archive:
            if splits := _unpack_release(archive, root, request.encoding):
                return splits
    expected = "DailyDialog files such as train.zip or dialogues_train.txt"
    splits = {}
    pattern = r"dialogues_(train|validation|test)\.txt|(train|validation|test)\.zip"
    for split, path in find_split_files(root, pattern, expected).items():
        if path.suffix == ".zip":
            with reading(path), open_zip(path) as archive:
                splits[split] = (str(path), *_unpack(archive, split, request.encoding))
        else:
            labels = path.with_name(f"dialogues_emotion_{split}.txt")
            splits[split] = (
                str(path),
                read_text(path, request.encoding),
                read_text(labels, request.encoding),
            )
    return splits


def _unpack_release(release: zipfile.ZipFile, path: Path, encoding: str) -> dict[str, tuple[str, str, str]]:
    """The download is one zip that holds a zip for each split."""
    members = {PurePosixPath(member.filename).name: member for member in release.infolist()}
    splits = {}
    for split in SPLITS:
        if member := members.get(f"{split}.zip"):
            with open_zip(path, io.BytesIO(release.read(member))) as archive:
                splits[split] = (f"{path}/{member.filename}", *_unpack(archive, split, encoding))
    return splits


def _unpack(archive: zipfile.ZipFile, split: str, encoding: str) -> tuple[str, str]:
    members = {PurePosixPath(name).name: name for name in archive.namelist()}
    names = f"dialogues_{split}.txt", f"dialogues_emotion_{split}.txt"
    if missing := [name for name in names if name not in members]:
        raise ErcError(f"lacks {' and '.join(missing)}")
    text, labels = (decode(archive.read(members[name]), encoding) for name in names)
    return text, labels


def _dialogues(split: str, source: str, text: str, labels: str, flaws: Counter[str]) -> list[Dialogue]:
    lines, label_lines = text.rstrip().split("\n"), labels.rstrip().split("\n")
    if len(lines) != len(label_lines):
        raise ErcError(f"{source}: has {len(lines):,} lines of text but {len(label_lines):,} lines of labels")
    dialogues = []
    for row, (line, label_line) in enumerate(zip(lines, label_lines, strict=True), 1):
        if not line.strip():
            continue
        with located(f"{source}, row {row}"):
            texts = [parse_string(words) for words in line.strip().removesuffix("__eou__").split("__eou__")]
            names = [_NUMBERED.get(number, number) for number in label_line.split()]
            if cut := _STRAY_SEPARATORS.get((split, row, len(texts), len(names))):
                texts[cut - 1 : cut + 1] = [" ".join(texts[cut - 1 : cut + 1])]
                flaws[f"Turns that a stray separator cut in two, joined again ({split} line {row})"] += 1
            elif len(texts) != len(names):
                names = [""] * len(texts)
                flaws["Dialogues with unequal numbers of turns and labels, kept without labels"] += 1
            turns = [
                new_turn(row, speaker="AB"[index % 2], text=words, **single_label(name, CLASSES))
                for index, (words, name) in enumerate(zip(texts, names, strict=True))
            ]
        dialogues.append(new_dialogue(f"{split}-{row}", source, turns))
    return dialogues


def _words(dialogue: Dialogue) -> tuple[str, ...]:
    return tuple(turn["text"] for turn in dialogue["turns"])
