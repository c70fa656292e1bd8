"""When a panel of annotators counts as agreeing."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Panel:
    """`size` annotators, who agree when one class leads alone with at least `min_votes` votes."""

    size: int
    min_votes: int = 1
    varies: bool = field(default=False, repr=False)  # each turn has its own size, and `size` is the commonest

    def majority(self, votes: Iterable[str]) -> str | None:
        """The class that `votes` agree on, if any."""
        ranked = Counter(votes).most_common(2)
        if not ranked or ranked[0][1] < self.min_votes:
            return None
        return None if len(ranked) == 2 and ranked[0][1] == ranked[1][1] else ranked[0][0]
