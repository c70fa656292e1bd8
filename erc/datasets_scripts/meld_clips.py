"""Matching MELD's video clips to its turns, and setting aside those that cannot be used."""

import hashlib
import json
import re
from collections import defaultdict
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from erc.datasets_scripts.split_files import split_in_name
from erc.inputs.text_files import levels
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Turn

# The longest real turn lasts about 45 s. Two clips of the test split hold minutes of their episode.
MAX_CLIP_SECONDS = 60
_CLIP = re.compile(r"dia\d+_utt\d+\.(mp4|wav|flac)")
_MATCHING_SHARE = 0.9


def attach_clips(root: Path, splits: dict[str, dict[str, Turn]]) -> list[str]:
    """Set `audio` on the turns, given by split and clip name, that have a usable clip. Returns notes."""
    root = (root if root.is_dir() else root.parent).resolve()
    clips, notes = _find_clips(root, splits)
    if not clips:
        return notes
    if any(path.suffix == ".mp4" for paths in clips.values() for path in paths.values()) and not find_spec(
        "av"
    ):
        return [
            *notes,
            "MELD's clips are not used, because reading mp4 needs PyAV: pip install av",
        ]
    flawed = defaultdict(list)
    for split, turns in splits.items():
        paths = clips.get(split, {})
        seconds = _durations([path for name, path in paths.items() if name in turns])
        for name, turn in turns.items():
            if name not in paths:
                flawed["missing"].append(f"{split} {name}")
            elif (length := seconds[str(paths[name])]) is None:
                flawed["corrupt"].append(f"{split} {name}")
            elif length > MAX_CLIP_SECONDS:
                flawed[f"longer than {MAX_CLIP_SECONDS} s"].append(f"{split} {name}")
            else:
                turn["audio"] = str(paths[name])
    for flaw, names in flawed.items():
        examples = ", ".join(names[:3]) + (", …" if len(names) > 3 else "")
        notes.append(f"Turns kept without audio, because their clip is {flaw}: {len(names):,} ({examples})")
    return notes


def _find_clips(
    root: Path, splits: dict[str, dict[str, Turn]]
) -> tuple[dict[str, dict[str, Path]], list[str]]:
    """Clip names repeat across splits, so a folder goes by its path, or else by the turns it matches."""
    folders: dict[Path, dict[str, Path]] = defaultdict(dict)
    for entries in levels(root):
        for path in entries:
            if _CLIP.fullmatch(path.name) and (
                path.suffix != ".mp4" or path.stem not in folders[path.parent]
            ):
                folders[path.parent][path.stem] = path
    clips: dict[str, dict[str, Path]] = {}
    notes = []
    for folder, paths in folders.items():
        named = (split_in_name(part) for part in reversed(folder.relative_to(root).parts))
        matching = (
            split
            for split, turns in splits.items()
            if len(paths.keys() & turns.keys()) >= _MATCHING_SHARE * len(paths.keys() | turns.keys())
        )
        candidates = [split] if (split := next(filter(None, named), None)) else list(matching)
        if len(candidates) != 1:
            notes.append(f"The clips in {folder} are not used; put train, dev or test in that folder's name")
        elif candidates[0] in splits:
            clips[candidates[0]] = paths | clips.get(candidates[0], {})
    return clips, notes


def _durations(paths: list[Path]) -> dict[str, float | None]:
    """Each clip's length, or None if it is unreadable. Cached, as opening all 13,708 is slow."""
    from erc.datasets_scripts.arrow import cache_folder, store
    from erc.model.audio_erc import clip_seconds

    stats = [(str(path), path.stat().st_size, path.stat().st_ctime_ns) for path in paths if path.exists()]
    entry = cache_folder() / f"clips-{hashlib.sha256(json.dumps(stats).encode()).hexdigest()[:32]}.json"
    seconds: dict[str, float | None] = dict.fromkeys(map(str, paths))
    with suppress(OSError, ValueError):
        return seconds | json.loads(entry.read_bytes())
    for path in seconds:
        with suppress(ErcError):
            seconds[path] = clip_seconds({"audio": path})
    store(entry, json.dumps(seconds).encode())
    return seconds
