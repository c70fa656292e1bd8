"""How far `erc predict` has come with its files, and the time left."""

import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from erc.reports.text import printable

LOG_SECONDS = 10  # between two lines, where standard error is not a terminal


def say(message: str) -> None:
    tqdm.write(printable(message), file=sys.stderr)


class Progress:
    """A bar on a terminal, and a line now and then in a log. Files weigh as much as they have bytes.

    With `always`, the first file gets a line however quick it was.
    """

    def __init__(
        self, paths: Sequence[str], shown: bool = True, always: bool = False, title: str = ""
    ) -> None:
        self.total, self.done, self.title = len(paths), 0, title
        self.shown = shown and (always or self.total > 1)
        self.weight, self.weight_done = sum(map(_weight, paths)), 0
        self.began = time.monotonic()
        self.logged = self.began - LOG_SECONDS * always
        has_bar = self.shown and sys.stderr.isatty() and not title
        self.bar = tqdm(total=self.weight, bar_format="{bar:20} {desc}", leave=False, disable=not has_bar)
        self.bar.set_description_str(f"0 of {self.total:,} files")

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.close()

    def discount(self, seconds: float) -> None:
        """Leave time that will not be spent again, such as loading the model, out of the estimate."""
        self.began += seconds
        self.logged += seconds

    def advance(self, path: str) -> None:
        now, weight = time.monotonic(), _weight(path)
        self.done += 1
        self.weight_done += weight
        left = (now - self.began) * max(self.weight - self.weight_done, 0) / self.weight_done
        status = f"{self.title}{self.done:,} of {self.total:,} files, about {tqdm.format_interval(left)} left"
        if not self.bar.disable:
            self.bar.set_description_str(status, refresh=False)
            self.bar.update(weight)
        elif self.shown and now - self.logged >= LOG_SECONDS:
            self.logged = now
            say(status)


def _weight(path: str) -> int:
    with suppress(OSError):
        return Path(path).stat().st_size + 1
    return 1
