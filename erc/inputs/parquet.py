"""The records of a Parquet file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from erc.inputs.text_files import check_size, reading
from erc.model.errors_erc import ErcError
from erc.model.limits_erc import MAX_TEXT_FILE_BYTES

# A few bytes of Parquet can stand for any number of equal rows.
MAX_PARQUET_ROWS = 5_000_000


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
        if file.metadata.num_rows > MAX_PARQUET_ROWS:
            raise ErcError(f"is over the limit of {MAX_PARQUET_ROWS:,} rows; split the file")
        size = 0
        # Every row of a batch might repeat one value that is as large as all that is stored.
        rows = max(1, min(256, MAX_TEXT_FILE_BYTES // max(stored, 1)))
        for batch in file.iter_batches(batch_size=rows, use_threads=False):
            size += batch.nbytes
            check_size(size)
            yield from batch.to_pylist()
