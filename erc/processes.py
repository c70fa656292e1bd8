"""Working as one of several processes: who writes, who reports, and how work is shared."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, TypeVar

import psutil
import torch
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


@contextmanager
def joined() -> Iterator[None]:
    """Join the launcher's other processes, to exchange small objects. One may wait days for the others."""
    if int(os.environ.get("WORLD_SIZE", 1)) < 2 or distributed.is_initialized():
        yield
        return
    distributed.init_process_group("gloo", timeout=timedelta(days=20))
    try:
        yield
    finally:
        distributed.destroy_process_group()


def use_all_cores(device: str) -> None:
    """Undo the one thread that `accelerate launch` gives a process unasked, if it trains on the CPU."""
    launcher = psutil.Process().parent()
    if device != "cpu" or "ACCELERATE_MIXED_PRECISION" not in os.environ or launcher is None:
        return
    with suppress(psutil.Error):
        command = " ".join(launcher.cmdline())
        asked = "OMP_NUM_THREADS" in launcher.environ() or "num_cpu_threads" in command
        if "launch" in command and not asked:
            allowed = (
                len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
            )
            cores = min(allowed, psutil.cpu_count(logical=False) or allowed)
            torch.set_num_threads(max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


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
    return tqdm(
        items, description, total, leave=False, unit=unit, disable=None if shown and is_main() else True
    )
