"""Names for a page that will be shared: enough to tell dialogues apart, and no more of anyone's folders."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from erc.model.turns_erc import Dialogue
from erc.reports.captions import field, title

_FOLDERS = re.compile(r"(?<![\w:/.])(?:~?/|[A-Za-z]:\\)(?:[^\s/\\]+[/\\])+")


def headings(dialogues: Sequence[Dialogue]) -> list[str]:
    """A different one for each. Files of the same name keep as many folders as it takes."""
    names = _distinct_names({field(dialogue, "source") for dialogue in dialogues})
    seen: Counter[str] = Counter()
    results = []
    for dialogue in dialogues:
        source, name = field(dialogue, "source"), field(dialogue, "dialogue_id")
        name = "" if name == source else without_folders(name, dialogue)
        heading = title({"source": names[source], "dialogue_id": name})
        seen[heading] += 1
        results.append(heading if seen[heading] == 1 else f"{heading} ({seen[heading]})")
    return results


def without_folders(text: str, dialogue: Dialogue) -> str:
    """`text` without the folders of the dialogue's own files, or of any absolute path."""
    paths = [dialogue.get("source"), *(turn.get("audio") for turn in dialogue["turns"])]
    names = {str(path) for path in paths if isinstance(path, str | os.PathLike)}
    for name in sorted(names, key=len, reverse=True):
        text = text.replace(name, PureWindowsPath(name).name)  # This flavour splits at both slashes.
    return _FOLDERS.sub("", text)


def model_title(name: str) -> str:
    """A Hub id as it is, and a local checkpoint by its folder's name."""
    is_local = name.count("/") > 1 or name.startswith(("/", ".", "~")) or "\\" in name or Path(name).exists()
    return PureWindowsPath(name).name if is_local else name


def _distinct_names(sources: set[str]) -> dict[str, str]:
    namesakes = defaultdict(list)
    for source in sources:
        parts = re.split(r"[/\\]", source)
        namesakes[parts[-1]].append((source, parts))
    names: dict[str, str] = {}
    for files in namesakes.values():
        depth, deepest = 1, max(len(parts) for _, parts in files)
        while depth < deepest and len({tuple(parts[-depth:]) for _, parts in files}) < len(files):
            depth += 1
        names |= {source: "/".join(parts[-depth:]) for source, parts in files}
    return names
