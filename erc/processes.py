"""Working as one of several processes: who writes, who reports, and how work is shared."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from torch import distributed
from tqdm.auto import tqdm

from erc.reports.text import printable

T = TypeVar("T")


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def is_main() -> bool:
    return rank() == 0


def wait() -> None:
    if count() > 1:
        distributed.barrier()


def share(items: Sequence[T]) -> Sequence[T]:
    """This process's part of `items`."""
    return items[rank() :: count()]


def gather(value: T) -> list[T]:
    """Every process's `value`, in order of rank."""
    values = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values


def say(message: str) -> None:
    if is_main():
        tqdm.write(printable(message), file=sys.stderr)


def progress(
    items: Iterable[T] | None, description: str, unit: str, shown: bool = True, total: int | None = None
) -> Any:
    return tqdm(items, description, total, leave=False, unit=unit, disable=not (shown and is_main()))
