"""Dividing a user's dialogues into train, validation and test."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.groups import grouped, held_out
from erc.datasets_scripts.split_files import SPLITS
from erc.inputs.compact import Compactor
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue

HELD_OUT_SHARE = 0.1
PART_TURNS = 50
# Rows are a conversation if the speaker changes at least this often. Clips listed by speaker stay below.
TURN_TAKING_SHARE = 0.2


def split_dialogues(table: Corpus, seed: int | None, group_by: str | None) -> Corpus:
    """`table`, whose dialogues are in one list, with its splits. Those that it names itself are kept."""
    dialogues = table.split("all")
    named = {dialogue["split"] for dialogue in dialogues}
    for dialogue in dialogues:
        if named != {None} and dialogue["split"] not in SPLITS:
            found = "has no split" if dialogue["split"] is None else f"unknown split {dialogue['split']!r}"
            raise ErcError(
                f"{dialogue['source']}, row {dialogue['turns'][0]['row']}: {found}; "
                "write train, validation or test"
            )
    wanted = ["test", "validation"] if None in named else [] if "validation" in named else ["validation"]
    dialogues, notes = _give_ids(dialogues, divide_train=bool(wanted) and seed is not None)
    pool = [
        one for one in dialogues if one["split"] in (None, "train") and any(t["labels"] for t in one["turns"])
    ]
    if wanted and seed is not None:
        groups, group_by, reasons = grouped(pool, table.conventions, group_by, len(wanted) + 1, seed)
        notes += reasons
        drawn = wanted[-(len(groups) - 1) :] if len(groups) > 1 else []
        for index, split in enumerate(drawn):
            taken = held_out(groups, max(1, round(HELD_OUT_SHARE * len(pool))), spare=len(drawn) - index)
            for one in taken:
                one["split"] = split
            how = ", each speaker on one side" if group_by == "speaker" else ""
            notes.append(
                f"Dialogues drawn for the {split} split with --split_seed {seed}{how}: {len(taken):,}"
            )
    splits: dict[str, list[Dialogue]] = {split: [] for split in SPLITS}
    for one in dialogues:
        splits[one.pop("split") or "train"].append(one)
        one["subset"] = None
    return replace(
        table,
        dialogues={split: rows for split, rows in splits.items() if rows},
        notes=(*notes, *table.notes),
        drawn=tuple(wanted),
        split_seed=seed,
        group_by=group_by,
    )


def _give_ids(dialogues: list[Dialogue], divide_train: bool) -> tuple[list[Dialogue], list[str]]:
    """Give every dialogue an id of its own, cutting up tables without ids where they have to be."""
    named, notes, compact = [], [], Compactor()
    per_split = Counter(one["split"] for one in dialogues)
    for one in dialogues:
        turns = one["turns"]
        if one["dialogue_id"] is not None:
            named.append(one)
            continue
        changes = sum(before["speaker"] != after["speaker"] for before, after in pairwise(turns))
        lone = per_split[one["split"]] == 1  # Otherwise each file of a folder is a conversation.
        if lone and changes < TURN_TAKING_SHARE * (len(turns) - 1):
            size, how = 1, "its speakers do not take turns, so each row is a dialogue of its own"
        elif divide_train and lone and one["split"] in (None, "train"):
            size = min(PART_TURNS, max(2, int(HELD_OUT_SHARE * len(turns))))
            how = f"it is one conversation, so it is cut into parts of {size} turns to be split"
        else:
            named.append({**one, "dialogue_id": Path(one["source"]).stem})
            continue
        notes.append(f"{one['source']} has no dialogue_id column and {how}")
        for number, first in enumerate(range(0, len(turns), size), 1):
            name = f"{one['split'] or 'part'}-{number}"
            named.append(compact.keys(one | {"dialogue_id": name, "turns": turns[first : first + size]}))
    if reused := _separate_reused_ids(named):
        notes.append(f"Ids that several splits or files use, whose dialogues are kept apart: {reused:,}")
    return named, notes


def _separate_reused_ids(dialogues: list[Dialogue]) -> int:
    uses = Counter(one["dialogue_id"] for one in dialogues)
    if len(uses) == len(dialogues):
        return 0
    taken = set(uses)
    copies: Counter[str] = Counter()
    for one in dialogues:
        if uses[one["dialogue_id"]] > 1:
            name = base = f"{one['split'] or Path(one['source']).stem}-{one['dialogue_id']}"
            while name in taken:
                copies[base] += 1
                name = f"{base}-{copies[base] + 1}"
            taken.add(name)
            one["dialogue_id"] = name
    return sum(count > 1 for count in uses.values())
