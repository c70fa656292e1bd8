"""The layouts of a folder of labelled data: tables, a folder for each split, or a folder for each class."""

from itertools import chain, pairwise
from pathlib import Path

from erc.datasets_scripts.split_files import split_in_name
from erc.inputs.cells import SPLIT_NAMES, listed, parse_keyword
from erc.inputs.folders import TABLE_SUFFIXES
from erc.inputs.notes import Notes
from erc.inputs.text_files import levels
from erc.model.audio_decoding_erc import RECORDING_SUFFIXES
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue, new_turn

_BOOKKEEPING = ("dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json")


def find_tables(root: Path, notes: Notes) -> dict[Path, str | None]:
    """The tables nearest to `root`, each with the split that its name or its folder mentions."""
    if not root.is_dir():
        return {root: None}
    tables = ([path for path in level if _is_table(path)] for level in levels(root))
    paths = next(filter(None, tables), [])
    for first, second in pairwise(paths):
        if first.with_suffix("") == second.with_suffix(""):
            raise ErcError(
                f"{first} and {second} look like one table twice; keep one, or give it as --data_dir"
            )
    splits = {path: split_in_name(path.stem) or _folder_split(path, root) for path in paths}
    if len(paths) == 1 or not any(splits.values()):
        if len(folders := {path.parent for path in paths}) > 1 and {path.stem for path in paths} != {
            "metadata"
        }:
            raise ErcError(
                f"{root}: holds no table itself, and several of its folders do "
                f"({listed(sorted(folder.name for folder in folders), 5)}); give one as --data_dir"
            )
        splits, ignored = dict.fromkeys(paths), []
    else:
        ignored = [path.name for path in paths if not splits[path]]
        splits = {path: split for path, split in splits.items() if split}
    notes.count(
        f"Tables not read, because their names mention no split ({listed(ignored, 3)})", number=len(ignored)
    )
    deeper = [path.name for path in chain.from_iterable(tables)] if paths else []
    notes.count(
        f"Tables not read, because they lie in deeper folders ({listed(deeper, 3)})", number=len(deeper)
    )
    return splits


def split_by_audio_folders(dialogue: Dialogue, root: Path) -> list[Dialogue]:
    """One table may list the clips of `train/` and `test/`, which are then their splits."""
    parts: dict[str | None, list] = {}
    for turn in dialogue["turns"]:
        clip = Path(turn["audio"] or "")
        parts.setdefault(_folder_split(clip, root) if clip.is_relative_to(root) else None, []).append(turn)
    if dialogue["split"] or None in parts:
        return [dialogue]
    return [dialogue | {"split": split, "turns": turns} for split, turns in parts.items()]


def class_folders(root: Path, notes: Notes) -> list[Dialogue]:
    """Clips without a table, in folders such as `train/sad/` or `sad/`. Each is a dialogue of one turn."""
    files = [path for level in levels(root) for path in level if path.is_file()]
    clips = [path for path in files if path.suffix.lower() in RECORDING_SUFFIXES]
    classes = {path.parent.name for path in clips}
    if len(classes) < 2 or any(
        path.parent == root or path.parent.name.lower() in SPLIT_NAMES for path in clips
    ):
        raise ErcError(
            f"{root}: holds no table ({', '.join(TABLE_SUFFIXES)}) and no folder of clips for each class; "
            "check --data_dir and --corpus"
        )
    notes.say(f"There is no table, so each clip's folder is its label: {listed(sorted(classes), 10)}")
    notes.count("Files that are not clips, skipped", number=len(files) - len(clips))
    return [
        {
            "dialogue_id": path.relative_to(root).as_posix(),
            "source": str(path),
            "split": _folder_split(path, root),
            "turns": [new_turn(1, audio=str(path.resolve()), labels=[parse_keyword(path.parent.name)])],
        }
        for path in clips
    ]


def _is_table(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES and path.name not in _BOOKKEEPING and path.is_file()


def _folder_split(path: Path, root: Path) -> str | None:
    return next(filter(None, map(split_in_name, path.parent.relative_to(root).parts)), None)
