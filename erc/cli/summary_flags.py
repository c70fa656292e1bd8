"""The flags that choose summaries, and the rows that they ask for."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from erc.model.turns_erc import Dialogue
from erc.reports.captions import field
from erc.reports.summaries import UNITS, Row, Watch, by_review_score, summary_rows

_REMEMBERED_SPEAKERS = 100  # only to name some in a message


def add_summary_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("summaries")
    group.add_argument(
        "--per",
        choices=("turn", *UNITS),
        default="turn",
        help="what a row stands for; dialogues are listed by review score (default: %(default)s)",
    )
    group.add_argument(
        "--watch",
        nargs="+",
        metavar="LABEL",
        help="the labels that call for a review, in summaries and the report (default: the negative ones)",
    )
    group.add_argument(
        "--watch_speaker", metavar="NAME", help="whose turns count towards a review (default: everyone's)"
    )


class Summaries:
    """Collects the rows of `--per`. It keeps no turns, so any number of dialogues can be added."""

    def __init__(self, args: Namespace, labels: Sequence[str]) -> None:
        self.per, self.watch = args.per, Watch.among(labels, args.watch, args.watch_speaker)
        if self.per in UNITS:
            self.watch.check_labels(labels)
        self._rows: list[Row] = []
        self._speakers: dict[str, None] = {}

    def add(self, dialogue: Dialogue) -> None:
        for name in dict.fromkeys(field(turn, "speaker") for turn in dialogue["turns"]):
            if self.watch.speaker and (
                len(self._speakers) < _REMEMBERED_SPEAKERS or self.watch.follows(name)
            ):
                self._speakers[name] = None
        if self.per in UNITS:
            self._rows += summary_rows(dialogue, self.per, self.watch)

    def rows(self) -> list[Row]:
        return by_review_score(self._rows)

    def check(self) -> None:
        """Raise `ErcError` if the watched speaker had no turn in any dialogue."""
        self.watch.check_speaker(self._speakers)
