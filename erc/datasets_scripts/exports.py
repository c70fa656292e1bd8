"""A corpus as Parquet files, one a split, that `datasets.load_dataset` and the table reader both read."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from erc.datasets_scripts.corpus import Corpus
from erc.datasets_scripts.iemocap import select_sessions
from erc.datasets_scripts.schema import Request, all_turns, known_label
from erc.datasets_scripts.split_files import in_split_order
from erc.files import atomic
from erc.inputs.parquet import open_parquet, parquet_records
from erc.inputs.text_files import parse_json
from erc.model.errors_erc import ErcError, located
from erc.model.votes_erc import Panel

FORMAT_VERSION = 1
_KEY = b"erc"
_CARD = """---
configs:
- config_name: default
  data_files:
{files}---
# {corpus.name}

One row per dialogue, with every vote. Written by `erc data export`, format {version}.

- Classes: {classes}
- Credit: {corpus.credit}
- Licence: {corpus.licence}
"""


def write_export(corpus: Corpus, folder: Path) -> list[Path]:
    """Write the splits and a dataset card to `folder`, which is new, empty or holds an earlier export."""
    import pyarrow.parquet

    from erc.datasets_scripts.arrow import to_table

    earlier = [path for path in folder.glob("*.parquet") if is_export(path)]
    ours = {*earlier, folder / "README.md"} if earlier else set()
    if folder.is_file() or any(path not in ours for path in folder.glob("[!.]*")):
        raise ErcError(f"{folder} holds files that are not an export; choose a new or empty --output_dir")
    about = {
        "format_version": FORMAT_VERSION,
        "name": corpus.name,
        "classes": corpus.classes,
        "panel": corpus.panel and asdict(corpus.panel),
        "credit": corpus.credit,
        "licence": corpus.licence,
    }
    paths = {split: folder / f"{split}.parquet" for split in corpus.dialogues}
    files = "".join(f"  - split: {split}\n    path: {path.name}\n" for split, path in paths.items())
    card = _CARD.format(files=files, corpus=corpus, version=FORMAT_VERSION, classes=", ".join(corpus.classes))
    try:
        for split, path in paths.items():
            table = to_table(corpus.dialogues[split])
            metadata = {**table.schema.metadata, _KEY: json.dumps({**about, "split": split})}
            with atomic(path) as temporary:
                pyarrow.parquet.write_table(table.replace_schema_metadata(metadata), temporary)
        with atomic(folder / "README.md") as temporary:
            temporary.write_text(card, encoding="utf-8")
        for path in set(earlier) - set(paths.values()):
            path.unlink()
    except OSError as error:
        raise ErcError(f"cannot write to {folder}: {error.strerror or error}") from error
    return list(paths.values())


def is_export(path: Path) -> bool:
    return path.suffix == ".parquet" and _about(path) is not None


def read_export(paths: list[Path], request: Request) -> Corpus:
    """The corpus that was exported, with its name, splits, classes and panel."""
    abouts = [_about(path) or {} for path in paths]
    files = {about.pop("split"): path for about, path in zip(abouts, paths, strict=True)}
    about = abouts[0]
    if len(files) < len(paths) or any(other != about for other in abouts):
        raise ErcError(f"{request.path}: holds files of different exports; give each export its own folder")
    if request.sessions is not None:
        files = select_sessions(files, request)
    corpus = Corpus(
        about["name"],
        {split: list(parquet_records(files[split])) for split in in_split_order(files)},
        tuple(about["classes"]),
        about["credit"],
        about["licence"],
        about["panel"] and Panel(**about["panel"]),
    )
    if not request.classes:
        return corpus
    with located(str(request.path)):
        for label in {label for turn in all_turns(*corpus.dialogues.values()) for label in turn["labels"]}:
            known_label(label, request.classes)
    return replace(corpus, classes=tuple(request.classes))


def _about(path: Path) -> dict[str, Any] | None:
    with open_parquet(path) as file:
        stored = (file.schema_arrow.metadata or {}).get(_KEY)
    if stored is None:
        return None
    about = parse_json(stored.decode(), path)
    if about["format_version"] > FORMAT_VERSION:
        raise ErcError(
            f"{path}: has export format {about['format_version']}, newer than {FORMAT_VERSION}; upgrade erc"
        )
    return about
