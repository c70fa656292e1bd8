"""The one rule that cuts a conversation into windows, for training, batches and streams alike.

A window is filled in order. When the next item does not fit, a new window opens with the last
items of the old one as its context. Where a window ends never depends on what comes later.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


@dataclass
class Window(Generic[T]):
    items: list[T]
    context: int  # this many leading items were scored earlier and are only read here
    continued: bool = False  # the window was already open, rather than opened for these items


def fill_windows(
    open_window: Sequence[T], items: Iterable[T], limit: int, carry: int, cost: Callable[[T], int]
) -> list[Window[T]]:
    """Place `items` after `open_window`. A window costs at most `limit`, its context at most `carry`."""
    windows = [Window(list(open_window), len(open_window), continued=True)]
    used = sum(map(cost, open_window))
    for item in items:
        if used and used + cost(item) > limit:
            room, used = min(carry, limit - cost(item)), 0
            context: list[T] = []
            for earlier in reversed(windows[-1].items):
                if used + cost(earlier) > room:
                    break
                context.insert(0, earlier)
                used += cost(earlier)
            windows.append(Window(context, len(context)))
        windows[-1].items.append(item)
        used += cost(item)
    return [window for window in windows if len(window.items) > window.context]


def packs(items: Iterable[T], limit: float, cost: Callable[[T], float]) -> Iterator[list[T]]:
    """Consecutive groups that cost at most `limit`. A costlier item is a group of its own."""
    pack: list[T] = []
    used = 0.0
    for item in items:
        price = cost(item)
        if pack and used + price > limit:
            yield pack
            pack, used = [], 0.0
        pack.append(item)
        used += price
    if pack:
        yield pack
