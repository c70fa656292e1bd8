"""How far `erc predict` has come with its files, and the time left."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from erc.reports.text import printable

LOG_SECONDS = 10  # between two lines, where standard error is not a terminal
BAR_SECONDS = 1


def say(message: str) -> None:
    tqdm.write(printable(message), file=sys.stderr)


class Progress:
    """A bar on a terminal, and a line now and then in a log. Files weigh as much as they have bytes.

    With `always`, the first file gets a line however quick it was.
    """

    def __init__(
        self, paths: Sequence[str], shown: bool = True, always: bool = False, title: str = ""
    ) -> None:
        self.total, self.done, self.title, self.always = len(paths), 0, title, always
        self.shown = shown
        self.weight, self.weight_done = sum(map(_weight, paths)), 0
        self.began = self.updated = time.monotonic()
        self.logged = self.began - LOG_SECONDS * always
        has_bar = self.shown and sys.stderr.isatty() and not title
        self.bar = tqdm(
            desc=f"0 of {self.total:,} files",
            total=self.weight,
            bar_format="{bar:20} {desc}",
            leave=False,
            disable=not has_bar,
            delay=0 if self.total > 1 else BAR_SECONDS,
        )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()

    def discount(self, seconds: float) -> None:
        """Leave time that will not be spent again, such as loading the model, out of the estimate."""
        self.began += seconds
        self.logged += seconds

    def advance(self, path: str) -> None:
        self.done += 1
        self.weight_done += _weight(path)
        self._show(self.weight_done, f"{self.done:,} of {self.total:,} files")

    def drop(self, path: str) -> None:
        """A file that failed tells nothing about the time left."""
        self.done += 1
        self.weight = self.bar.total = self.weight - _weight(path)

    def within(self, path: str, turns: int, of: int) -> None:
        """Say how far a large table has come."""
        if time.monotonic() - self.updated >= BAR_SECONDS:
            files = f"{self.done:,} of {self.total:,} files, and " if self.total > 1 else ""
            self._show(self.weight_done + _weight(path) * turns / of, f"{files}{turns:,} of {of:,} turns")

    def _show(self, weight: float, done: str) -> None:
        now = self.updated = time.monotonic()
        left = (now - self.began) * max(self.weight - weight, 0) / weight
        status = f"{self.title}{done}, about {tqdm.format_interval(left)} left"
        if not self.bar.disable:
            self.bar.set_description_str(status, refresh=False)
            self.bar.update(weight - self.bar.n)
        elif self.shown and now - self.logged >= LOG_SECONDS and (self.always or self.done < self.total):
            self.logged = now
            say(status)


def _weight(path: str) -> int:
    with suppress(OSError):
        return Path(path).stat().st_size + 1
    return 1
