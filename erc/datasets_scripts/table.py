"""A user's labelled tables as a corpus."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.exports import is_export, read_export
from erc.datasets_scripts.schema import Request, all_turns, corpus_turn, counted, known_label
from erc.datasets_scripts.splitting import split_dialogues
from erc.datasets_scripts.table_folders import class_folders, find_tables, split_by_audio_folders
from erc.inputs.cells import listed
from erc.inputs.compact import Compactor
from erc.inputs.conversations import open_document
from erc.inputs.formats import read_document
from erc.inputs.notes import Notes
from erc.inputs.raters import POLARITIES, clear_unlabelled
from erc.model.errors_erc import ErcError, located
from erc.model.limits_erc import MAX_CLASSES
from erc.model.turns_erc import Dialogue
from erc.model.votes_erc import Panel

_LIKE_MISSING = {"na", "n/a", "nan", "null", "-"}
_NUMBER = re.compile(r"[-+]?\d*\.?\d+")


def read(request: Request) -> Corpus:
    remarks = Notes()
    files = find_tables(request.path, remarks)
    if files and all(map(is_export, files)):
        return read_export(list(files), request)
    dialogues = _dialogues(files, request, remarks) if files else class_folders(request.path, remarks)
    labels = clear_unlabelled(all_turns(dialogues), request.classes, remarks)
    compact, shared = Compactor(), {"self_labels": list[str]()}  # which no table has
    for dialogue in dialogues:
        turns = dialogue["turns"]
        for index, turn in enumerate(turns):  # in place, so that a large table is not held twice
            turns[index] = compact.keys(corpus_turn(turn) | shared)
    if not request.classes:
        _check_numbers(labels, dialogues, request.path)
    classes = _classes(dialogues, request.classes)
    sizes = Counter(len(turn["labels"]) for turn in all_turns(dialogues))
    unlabelled = sizes.pop(0, 0)
    if not sizes:
        mapping = next((note for note in remarks if "Columns read" in note), "")
        raise ErcError(
            f"{request.path}: no turn has a label; add a `labels` column, such as angry;angry;sad, or name "
            f"yours with --column labels=NAME, once for each rater's column, or with --column counts=NAME "
            f"for each class's. {mapping}"
        )
    panel = Panel(max(sizes, key=lambda size: (sizes[size], size)))
    for turn in all_turns(dialogues):
        turn["majority"] = panel.majority(turn["labels"])
    notes = []
    if not request.classes and "0" not in labels and len(labels) > 2 and all(map(str.isdecimal, labels)):
        notes.append("The labels are numbers, and are read as classes without an order, not as ratings")
    for name in sorted(_LIKE_MISSING.intersection(classes)):
        notes.append(f"The label {name!r} is read as a class; leave the cell empty where a turn has no label")
    table = Corpus(
        "table",
        {"train": dialogues},
        classes,
        credit="A table supplied by the user",
        licence="unknown",
        panel=panel if panel.size > 1 else None,
        notes=(*notes, *remarks, *counted({"Turns without a label, kept as context": unlabelled})),
    )
    return split_dialogues(table, request.split_seed, request.group_by)


def _dialogues(files: dict[Path, str | None], request: Request, remarks: Notes) -> list[Dialogue]:
    dialogues, said = [], set()
    for path, split in files.items():
        document = open_document(path, request.encoding, request.columns)
        for dialogue in read_document(document):
            dialogue["split"] = dialogue["split"] or split
            is_audio_folder = path.stem == "metadata"
            dialogues += (
                split_by_audio_folders(dialogue, path.parent.resolve()) if is_audio_folder else [dialogue]
            )
        for note in document.notes:
            if note not in said or re.search(r": \d", note):  # A count is given for each file.
                remarks.say(f"{path}: {note}" if len(files) > 1 else note)
            said.add(note)
    return dialogues


def _check_numbers(labels: set[str], dialogues: list[Dialogue], path: Path) -> None:
    """Refuse numbers that are not plainly the indices of classes."""
    if not labels or not all(map(_NUMBER.fullmatch, labels)):
        return
    if labels == POLARITIES:
        raise ErcError(
            f"{path}: the labels are -1, 0 and 1, and -1 may be a class or may mean no label; "
            "list the classes, as --labels -1 0 1 or --labels 0 1"
        )
    votes = [turn["labels"] for turn in all_turns(dialogues) if len(turn["labels"]) > 1]
    have_decimal_commas = len(votes) > 9 and all(vote[1:] in (["0"], ["5"]) for vote in votes)
    if have_decimal_commas or not all(map(str.isdecimal, labels)):
        raise ErcError(
            f"{path}: the labels are ratings on a scale ({listed(sorted(labels, key=float), 9)}), and "
            "ratings are not classes: erc would ignore their order. Group them into named classes, such as "
            "negative, neutral and positive, or list them with --labels to train on them as they are"
        )


def _classes(dialogues: list[Dialogue], allowed: Sequence[str] | None) -> tuple[str, ...]:
    seen: set[str] = set()
    for dialogue in dialogues:
        for turn in dialogue["turns"]:
            if seen.issuperset(turn["labels"]):
                continue
            with located(f"{dialogue['source']}, row {turn['row']}"):
                seen.update(known_label(label, allowed) if allowed else label for label in turn["labels"])
                if len(seen) > MAX_CLASSES:
                    raise ErcError(
                        f"over {MAX_CLASSES} different labels; does the labels column hold free text?"
                    )
    return tuple(allowed or sorted(seen))
