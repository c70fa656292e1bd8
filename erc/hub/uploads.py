"""Which files of a run go to which branch of a Hub repository. Nothing here touches the network."""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from erc.files import read_json
from erc.hub.cards import card_of_run, card_on_hub
from erc.model.errors_erc import ErcError

Files = dict[str, Path | bytes]

# Libraries record in these where a model was loaded from.
_SETTINGS = (
    "config.json",
    "adapter_config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "processor_config.json",
    "tokenizer_config.json",
    "training.json",
    "results.json",
)
_ALLOWED = (
    *_SETTINGS,
    "README.md",
    "*.py",
    "*.safetensors",
    "*.safetensors.index.json",
    "tokenizer.json",
    "added_tokens.json",
    "special_tokens_map.json",
    "normalizer.json",
    "vocab.json",
    "vocab.txt",
    "merges.txt",
    "bpe.codes",
    "tokenizer.model",
    "spiece.model",
    "spm.model",
    "sentencepiece*.model",
    "chat_template.jinja",
)
_ABSOLUTE_PATH = re.compile(r"(/[^/]+/|[A-Za-z]:[\\/]|\\\\\w).+")
_PATH_KEY = re.compile(r".*_(path|file|dir)")
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


def _is_allowed(name: str) -> bool:
    """Whether a file of this name, at the top of a checkpoint, is ever uploaded."""
    return "/" not in name and name[0] != "." and any(fnmatchcase(name, pattern) for pattern in _ALLOWED)


def planned_branches(folder: Path, repo_id: str) -> dict[str, Files]:
    """The files of each branch, `main` last, for a run's output folder or for one checkpoint."""
    if (
        (folder / "config.json").is_file()
        and (folder / "results.json").is_file()
        and any(folder.glob("fold-*"))
    ):
        raise ErcError(
            f"{folder} is a checkpoint and also holds a run; push one of its fold folders, or move one away."
        )
    if (folder / "config.json").is_file():
        return {"main": _checkpoint_files(folder, repo_id, "main")}
    if not (folder / "results.json").is_file():
        raise ErcError(
            f"{folder} is neither a finished run (it has no results.json) nor a checkpoint (no config.json)."
        )
    results = read_json(folder / "results.json")
    names = _fold_folders(results, folder)
    branches = {name: _checkpoint_files(folder / name, repo_id, name) for name in names}
    main = _checkpoint_files(folder / names[0], repo_id, "main", results)
    return branches | {"main": main | {"results.json": _settings_file(folder / "results.json")}}


def _fold_folders(results: Any, folder: Path) -> list[str]:
    try:
        names = [fold["folder"] for fold in results["folds"]]
        if names and all(re.fullmatch(r"fold-[\w-]+", name) for name in names):
            return names
    except (KeyError, TypeError):
        pass
    raise ErcError(f"{folder / 'results.json'} does not list the fold folders of an erc run.")


def _checkpoint_files(folder: Path, repo_id: str, branch: str, results: Any = None) -> Files:
    if not (folder / "config.json").is_file() or not any(folder.glob("*.safetensors")):
        raise ErcError(f"{folder} is not a whole checkpoint: it needs config.json and safetensors weights.")
    files: Files = {
        path.name: _settings_file(path) if path.name in _SETTINGS else path
        for path in sorted(folder.iterdir())
        if path.is_file() and _is_allowed(path.name)
    }
    card = (folder / "README.md").read_text(encoding="utf-8") if "README.md" in files else ""
    if results:
        card = card_of_run(card, results)
    if card:
        files["README.md"] = card_on_hub(card, repo_id, branch).encode()
    return files


def _settings_file(path: Path) -> Path | bytes:
    settings = read_json(path)
    cleaned = _without_paths(settings)
    return path if cleaned == settings else json.dumps(cleaned, indent=2).encode() + b"\n"


def _without_paths(value: Any, key: str = "") -> Any:
    """`value` with each local path cut down to its last part."""
    if isinstance(value, dict):
        return {name: _without_paths(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_paths(item, key) for item in value]
    if isinstance(value, str) and _is_local_path(value, key):
        return re.split(r"[\\/]", value.rstrip("\\/"))[-1]
    return value


def _is_local_path(value: str, key: str) -> bool:
    if _PATH_KEY.fullmatch(key):
        return not _HUB_ID.fullmatch(value) or Path(value).exists()
    return bool(_ABSOLUTE_PATH.fullmatch(value))
