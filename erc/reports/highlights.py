"""The turns of a dialogue that are worth a second look."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from erc.model.turns_erc import Turn
from erc.reports.captions import field, is_scored

_MOST = 5


def turns_by_speaker(turns: Sequence[Turn]) -> dict[str, list[int]]:
    """Each speaker's turn indices, most talkative first. Unknown speakers share the name ""."""
    indices: dict[str, list[int]] = {}
    for index, turn in enumerate(turns):
        indices.setdefault(field(turn, "speaker"), []).append(index)
    return dict(sorted(indices.items(), key=lambda item: -len(item[1])))


def scored(turns: Sequence[Turn], indices: Iterable[int]) -> list[int]:
    return [index for index in indices if is_scored(turns[index])]


def most_ambiguous(turns: Sequence[Turn]) -> list[int]:
    """The indices of the turns of highest entropy: at most five, and at most a third of the dialogue."""
    order = sorted(scored(turns, range(len(turns))), key=lambda index: -turns[index]["entropy"])
    return order[: min(_MOST, len(order) // 3)]


def shifts(turns: Sequence[Turn]) -> dict[int, int]:
    """Each turn whose label differs from its speaker's previous one, mapped to that previous turn."""
    return {
        after: before
        for indices in turns_by_speaker(turns).values()
        for before, after in pairwise(scored(turns, indices))
        if turns[before]["label"] != turns[after]["label"]
    }


def largest_shifts(turns: Sequence[Turn]) -> list[int]:
    """The indices of the shifts that moved the most probability."""
    previous = shifts(turns)

    def moved(index: int) -> float:
        return sum(
            abs(p - turns[previous[index]]["scores"][name]) for name, p in turns[index]["scores"].items()
        )

    return sorted(previous, key=moved, reverse=True)[:_MOST]
