"""The one error that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class ErcError(ValueError):
    """Bad input or settings. The command line prints its message without a traceback."""


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put `where`, such as "calls.csv, row 7", in front of any `ErcError` raised inside."""
    try:
        yield
    except ErcError as error:
        raise ErcError(f"{where}: {error}") from error.__cause__
