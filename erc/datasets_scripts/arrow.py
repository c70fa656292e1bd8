"""The schema in Arrow, and the cache that splits are memory-mapped from.

Sources are parsed on every call, which takes about a second, and a cached file is named after its own bytes.
So nothing in the cache can be stale, whatever changed: a file, an option or a reader.
"""

import hashlib
from pathlib import Path

import datasets
import pyarrow
from datasets import Dataset, Features, List, Value

from erc.files import atomic
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue

FEATURES = Features(
    dialogue_id=Value("string"),
    source=Value("string"),
    subset=Value("string"),
    turns=List(
        {
            "speaker": Value("string"),
            "text": Value("string"),
            "audio": Value("string"),
            "channel": Value("int32"),
            "start": Value("float64"),
            "end": Value("float64"),
            "labels": List(Value("string")),
            "self_labels": List(Value("string")),
            "majority": Value("string"),
            "row": Value("int64"),
        }
    ),
)


def cache_folder() -> Path:
    return Path(datasets.config.HF_DATASETS_CACHE) / "erc"


def to_table(dialogues: list[Dialogue]) -> pyarrow.Table:
    return pyarrow.Table.from_pylist(dialogues, schema=FEATURES.arrow_schema)


def to_dataset(split: str, dialogues: list[Dialogue], description: str) -> Dataset:
    table = to_table(dialogues)
    sink = pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    data = sink.getvalue().to_pybytes()
    path = cache_folder() / f"{hashlib.sha256(data).hexdigest()[:32]}.arrow"
    store(path, data)
    info = datasets.DatasetInfo(description=description, features=FEATURES)
    return Dataset.from_file(str(path), info, split=datasets.NamedSplit(split))


def store(path: Path, data: bytes) -> None:
    """Write a cache entry, unless it is there and whole. Processes that race write the same bytes."""
    try:
        if not path.is_file() or path.read_bytes() != data:
            with atomic(path) as temporary:
                temporary.write_bytes(data)
    except OSError as error:
        raise ErcError(
            f"cannot write to the cache in {path.parent}: {error.strerror}; "
            "set HF_DATASETS_CACHE to another folder"
        ) from error
