"""Predicted dialogues as a table for people to read.

rich's own `Table` would take a tenth as long as the model does: see `benchmarks/speedups.py`.
"""

import shutil
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import TextIO

from rich.cells import cell_len, chop_cells, set_cell_size

from erc.model.turns_erc import Dialogue, Turn
from erc.reports.summary import AGREEMENT_MEANING, clock, field, ranked, title, what_was_read
from erc.reports.text import encodable, printable

_BAR_CELLS = 8
_NAME_CELLS = 12
_MIN_TEXT_CELLS = 16
_RUNNER_UP = 0.2  # Another class gets a line of its own from this probability up.


class TableWriter:
    """Each turn's text, wrapped and never cut, beside bars for its likely classes."""

    def __init__(self, stream: TextIO, classes: Sequence[str]) -> None:
        self.stream = stream
        self.width = min(shutil.get_terminal_size().columns, 120) if stream.isatty() else 80
        self.label_width = max(cell_len(self._shown(name)) for name in [*classes, "Emotion"])
        self.has_blocks = encodable("█▏", stream) == "█▏"
        self.said: set[str] = set()
        self.started = False

    def write(self, dialogue: Dialogue) -> None:
        turns = dialogue["turns"]
        remarks = [what_was_read(turns)] if turns else []
        if _has_agreement(turns):
            remarks.append(f"Agree is {AGREEMENT_MEANING}.")
        notes = [*dialogue.get("notes", ()), *(remark for remark in remarks if remark not in self.said)]
        self.said.update(remarks)

        lines = [""] if self.started else []
        lines.append(self._shown(title(dialogue)))
        for note in notes:
            lines += _wrapped(self._shown(note), self.width)
        lines += ["", *self._table(turns)] if turns else ["No turns."]
        self.stream.write("\n".join(lines) + "\n")
        self.stream.flush()
        self.started = True

    def _shown(self, text: str) -> str:
        return encodable(printable(text), self.stream)

    def _table(self, turns: Sequence[Turn]) -> Iterator[str]:
        # Each column is its header, then every turn's lines.
        timed = all(turn.get("start") is not None for turn in turns)
        places = [clock(turn["start"] or 0) if timed else str(number) for number, turn in enumerate(turns, 1)]
        place_width = max(map(len, places))
        columns = [("Time" if timed else "#", [[place.rjust(place_width)] for place in places])]
        speakers = [self._shown(field(turn, "speaker")) for turn in turns]
        if any(speakers):
            columns.append(("Speaker", [_wrapped(speaker, _NAME_CELLS) for speaker in speakers]))
        text_position = len(columns)
        columns.append(("Emotion", [self._bars(turn) for turn in turns]))
        if _has_agreement(turns):
            columns.append(("Agree", [[f"{turn['agreement']:5.0%}"] for turn in turns]))

        texts = [self._shown(field(turn, "text")) for turn in turns]
        if any(texts):
            room = max(self.width - sum(_width(*column) + 2 for column in columns), _MIN_TEXT_CELLS)
            columns.insert(text_position, ("Text", [_wrapped(text, room) for text in texts]))

        widths = [_width(*column) for column in columns]
        for row in zip(*([[header], *cells] for header, cells in columns), strict=True):
            for line in zip_longest(*row, fillvalue=""):
                yield "  ".join(map(set_cell_size, line, widths)).rstrip()

    def _bars(self, turn: Turn) -> list[str]:
        best, *others = ranked(turn)
        likely = [best, *(other for other in others if other[1] >= _RUNNER_UP)]
        return [
            f"{set_cell_size(self._shown(name), self.label_width)} {p:4.0%} {self._bar(p)}"
            for name, p in likely
        ]

    def _bar(self, probability: float) -> str:
        if not self.has_blocks:
            return ("#" * round(probability * _BAR_CELLS)).ljust(_BAR_CELLS)
        whole, eighths = divmod(round(probability * _BAR_CELLS * 8), 8)
        return set_cell_size("█" * whole + " ▏▎▍▌▋▊▉"[eighths], _BAR_CELLS)


def _has_agreement(turns: Sequence[Turn]) -> bool:
    return bool(turns) and all(turn.get("agreement") is not None for turn in turns)


def _width(header: str, cells: Sequence[Sequence[str]]) -> int:
    return max(len(header), *(cell_len(line) for cell in cells for line in cell))


def _wrapped(text: str, width: int) -> list[str]:
    """Like `textwrap.wrap`, but in terminal cells, so that Chinese and emoji keep the columns straight."""
    lines: list[str] = []
    used = width
    for word in text.split():
        size = cell_len(word)
        if used + 1 + size <= width:
            lines[-1] += f" {word}"
            used += 1 + size
        else:
            lines += chop_cells(word, width) if size > width else [word]
            used = cell_len(lines[-1])
    return lines or [""]
