"""Putting a dialogue's turns in the order spoken, so that no turn has the future as its context."""

import datetime
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from email.utils import parsedate_to_datetime
from itertools import pairwise
from typing import Any, NamedTuple

from erc.inputs.cells import is_blank, parse_time
from erc.inputs.notes import Notes
from erc.model.turns_erc import Turn

_WRITTEN = re.compile(
    r"(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})(?:[, T]+(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?\s?([ap])?\.?m?\.?)?",
    re.IGNORECASE,
)


class Marks(NamedTuple):
    """The cells of a row that place its turn, and that the turn does not keep."""

    turn: Any
    timestamp: Any
    rater: Any
    item: Any


def in_spoken_order(turns: list[Turn], marks: list[Marks], notes: Notes) -> list[Turn]:
    """By the turns' numbers, or else by `start`, or else by their timestamps."""
    if len(turns) < 2:
        return turns
    for name, readings in _keys(turns, marks if len(marks) == len(turns) else []):
        orders = []
        for keys in readings:  # 01/02/2026 has two
            if all(before <= after for before, after in pairwise(keys)):
                return turns
            newest_first = all(before >= after for before, after in pairwise(keys))
            indices = range(len(keys))
            orders.append(sorted(indices[::-1] if newest_first else indices, key=keys.__getitem__))
        if any(order != orders[0] for order in orders):
            notes.count(
                "Conversations left in the file's order, as their dates can be read in two ways",
                turns[0]["row"],
            )
            return turns
        if orders:
            moved = [turns[old]["row"] for new, old in enumerate(orders[0]) if new != old]
            notes.count(f"Turns moved into the order of {name}", min(moved), len(moved))
            return [turns[index] for index in orders[0]]
    return turns


def _keys(turns: list[Turn], marks: list[Marks]) -> Iterator[tuple[str, Iterator[list[Any]]]]:
    for numbers in _readings([mark.turn for mark in marks], [int]):
        if len(set(numbers)) == len(numbers):
            yield "their numbers", iter([numbers])
    starts = [turn["start"] for turn in turns]
    if None not in starts and _share_a_clock(turns):
        yield "their start", iter([starts])
    if all(mark.rater is None for mark in marks):  # A rater's row tells when it was rated.
        yield "their timestamps", _readings([mark.timestamp for mark in marks], _CLOCKS, enough=_iso)


def _share_a_clock(turns: list[Turn]) -> bool:
    """True of one recording, and of one for each speaker. A clip for each turn has its own clock."""
    files = {turn["audio"] for turn in turns}
    pairs = {(turn["speaker"], turn["audio"]) for turn in turns}
    return len(files) == 1 or len(pairs) == len(files) == len({s for s, _ in pairs}) < len(turns)


def _readings(
    values: list[Any], parsers: Sequence[Callable[[Any], Any]], enough: Any = None
) -> Iterator[list[Any]]:
    for parse in parsers if values and not any(map(is_blank, values)) else ():
        with suppress(ValueError, TypeError, OverflowError):
            keys = list(map(parse, values))
            yield keys
            if parse is enough:
                return


def _instant(moment: datetime.datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()


def _iso(value: Any) -> float:
    if (text := str(value).strip().removesuffix(" UTC")).isdecimal():
        raise ValueError(value)
    return _instant(datetime.datetime.fromisoformat(text))


def _written(value: Any, day_first: bool) -> float:
    if not (date := _WRITTEN.fullmatch(str(value).strip())):
        raise ValueError(value)
    first, second, third, hour, minute = (int(part or 0) for part in date.groups()[:5])
    if date[7]:
        hour = hour % 12 + 12 * (date[7].lower() == "p")
    day, month = (first, second) if day_first else (second, first)
    year, month, day = (first, second, third) if first > 31 else (third or 2000, month, day)
    return _instant(datetime.datetime(year, month, day, hour, minute)) + float(date[6] or 0)


def _elapsed(value: Any) -> float:
    """Seconds since 1970, or since the call began. A time of day, which may pass midnight, is neither."""
    if re.match(r"\s*(?:1\d|2[0-3]):\d\d:", str(value)):
        raise ValueError(value)
    return parse_time(value)


_CLOCKS: list[Callable[[Any], float]] = [
    _iso,
    _elapsed,
    lambda value: _written(value, day_first=True),
    lambda value: _written(value, day_first=False),
    lambda value: _instant(parsedate_to_datetime(re.sub(r"([-+]\d{4}) (\d{4})$", r"\2 \1", str(value)))),
]
