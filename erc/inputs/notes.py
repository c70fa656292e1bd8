"""What a reader tells the user: whatever it chose, skipped, joined or reordered."""

from collections import Counter
from collections.abc import Iterator


class Notes:
    def __init__(self) -> None:
        self._said: dict[str, None] = {}
        self._counts: Counter[str] = Counter()
        self._first: dict[str, int | None] = {}

    def say(self, sentence: str) -> None:
        self._said[sentence] = None

    def count(self, what: str, row: int | None = None, number: int = 1) -> None:
        """Count things of one kind, such as "Rows skipped as titles", and remember the first one's row."""
        if number:
            self._counts[what] += number
            self._first.setdefault(what, row)

    def __iter__(self) -> Iterator[str]:
        yield from self._said
        for what, count in self._counts.items():
            row = self._first[what]
            where = "" if row is None else f" (row {row})" if count == 1 else f" (the first is row {row})"
            yield f"{what}: {count:,}{where}"
