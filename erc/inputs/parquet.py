"""The records of a Parquet file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from erc.inputs.text_files import check_size, reading
from erc.model.errors_erc import ErcError
from erc.model.limits_erc import MAX_FILE_ROWS, MAX_TEXT_FILE_BYTES


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    with reading(path), path.open("rb") as file:
        try:
            yield pyarrow.parquet.ParquetFile(file)
        except (pyarrow.ArrowException, UnicodeError, OverflowError) as error:
            raise ErcError(f"not a readable Parquet file ({error})") from error


def parquet_records(path: Path) -> Iterator[dict[str, Any]]:
    with open_parquet(path) as file:
        # The columns' own counts are not asked for: where those are damaged, pyarrow aborts the process.
        stored = sum(file.metadata.row_group(index).total_byte_size for index in range(file.num_row_groups))
        check_size(stored)
        if file.metadata.num_rows > MAX_FILE_ROWS:
            raise ErcError(f"is over the limit of {MAX_FILE_ROWS:,} rows; split the file")
        size, classes = 0, _class_names(file.schema_arrow.metadata or {})
        # Every row of a batch might repeat one value that is as large as all that is stored.
        rows = max(1, min(256, MAX_TEXT_FILE_BYTES // max(stored, 1)))
        for batch in file.iter_batches(batch_size=rows, use_threads=False):
            size += batch.nbytes
            check_size(size)
            for record in batch.to_pylist():
                yield record | {name: _named(record.get(name), names) for name, names in classes.items()}


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, dict[int, str]]:
    """`datasets` stores a ClassLabel as numbers, and their names beside the table."""
    classes = {}
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        for column, feature in json.loads(metadata[b"huggingface"])["info"]["features"].items():
            if (
                isinstance(feature, dict)
                and (inner := feature.get("feature", feature)).get("_type") == "ClassLabel"
            ):
                classes[column] = dict(enumerate(inner["names"]))
    return classes


def _named(value: Any, names: dict[int, str]) -> Any:
    if isinstance(value, list):
        return [_named(item, names) for item in value]
    return names.get(value, value) if isinstance(value, int) else value
