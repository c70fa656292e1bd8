"""A user's labelled tables as a corpus."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.exports import is_export, read_export
from erc.datasets_scripts.schema import Request, all_turns, counted, known_label
from erc.datasets_scripts.split_files import split_in_name
from erc.datasets_scripts.splitting import split_dialogues
from erc.inputs.tables import TABLE_SUFFIXES, table_dialogues
from erc.inputs.text_files import levels
from erc.model.errors_erc import ErcError, located
from erc.model.limits_erc import MAX_CLASSES
from erc.model.turns_erc import Dialogue
from erc.model.votes_erc import Panel

_LIKE_MISSING = {"na", "n/a", "nan", "null", "-"}


def read(request: Request) -> Corpus:
    files, ignored = _find_tables(request.path)
    if all(map(is_export, files)):
        return read_export(list(files), request)
    dialogues = [
        {**dialogue, "split": dialogue["split"] or split}
        for path, split in files.items()
        for dialogue in table_dialogues(path, request.encoding)
    ]
    classes = _classes(dialogues, request.classes)
    sizes = Counter(len(turn["labels"]) for turn in all_turns(dialogues))
    unlabelled = sizes.pop(0, 0)
    if not sizes:
        raise ErcError(f"{request.path}: no turn has a label; add a `labels` column, such as angry;angry;sad")
    panel = Panel(max(sizes, key=lambda size: (sizes[size], size)))
    for turn in all_turns(dialogues):
        turn["majority"] = panel.majority(turn["labels"])
    notes = []
    flaws = {
        "Turns without a label, kept as context": unlabelled,
        f"Tables not read, because their names mention no split ({', '.join(ignored[:3])})": len(ignored),
    }
    for name in sorted(_LIKE_MISSING.intersection(classes)):
        notes.append(f"The label {name!r} is read as a class; leave the cell empty where a turn has no label")
    table = Corpus(
        "table",
        {"train": dialogues},
        classes,
        credit="A table supplied by the user",
        licence="unknown",
        panel=panel if panel.size > 1 else None,
        notes=(*notes, *counted(flaws)),
    )
    return split_dialogues(table, request.split_seed, request.group_by)


def _find_tables(root: Path) -> tuple[dict[Path, str | None], list[str]]:
    """The tables to read, each with the split in its name, and the names of those left aside."""
    if not root.is_dir():
        return {root: None}, []
    paths = [path for path in next(levels(root)) if path.suffix.lower() in TABLE_SUFFIXES and path.is_file()]
    if not paths:
        raise ErcError(f"{root}: holds no table ({', '.join(TABLE_SUFFIXES)}); check --data_dir and --corpus")
    for first, second in pairwise(paths):
        if first.stem == second.stem:
            raise ErcError(
                f"{first} and {second} look like one table twice; keep one, or give it as --data_dir"
            )
    splits = {path: split_in_name(path.stem) for path in paths}
    if len(paths) == 1 or not any(splits.values()):
        return dict.fromkeys(paths), []
    return {path: split for path, split in splits.items() if split}, [p.name for p in paths if not splits[p]]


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
