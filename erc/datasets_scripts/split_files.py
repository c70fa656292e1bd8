"""Finding the files that hold a corpus's splits."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from erc.inputs.cells import SPLIT_NAMES
from erc.inputs.text_files import levels
from erc.model.errors_erc import ErcError

SPLITS = ("train", "validation", "test")


def split_in_name(name: str) -> str | None:
    """The split that a name such as "friends.dev" or "train_sent_emo" mentions, if it mentions just one."""
    splits = {SPLIT_NAMES[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def in_split_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: (SPLITS.index(name) if name in SPLITS else len(SPLITS), name))


def find_split_files(root: Path, pattern: str, expected: str) -> dict[str, Path]:
    """For each split, the file nearest to `root` whose name matches `pattern` and mentions that split.

    Of equally near files, that in the folder with the most splits wins, and then an unpacked one.
    """
    found: dict[str, Path] = {}
    for entries in levels(root):
        matching = (path for path in entries if re.fullmatch(pattern, path.name, re.IGNORECASE))
        splits = {path: split for path in matching if (split := split_in_name(path.stem))}
        fullness = Counter(folder for folder, _ in {(path.parent, split) for path, split in splits.items()})
        rank = {path: (-fullness[path.parent], path.suffix == ".zip") for path in splits}
        for split in in_split_order(set(splits.values()) - set(found)):
            best, *others = sorted((path for path in splits if splits[path] == split), key=rank.__getitem__)
            if others and rank[others[0]] == rank[best]:
                raise ErcError(
                    f"{best} and {others[0]} both hold a {split} split; give a --data_dir with one of them"
                )
            found[split] = best
        if len(found) == len(SPLITS):
            break
    if not found:
        raise ErcError(f"{root}: expected {expected} here; check --data_dir and --corpus")
    return {split: found[split] for split in in_split_order(found)}
