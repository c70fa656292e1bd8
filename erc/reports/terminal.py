"""Predicted dialogues as a table for people to read.

rich's own `Table` would take a tenth as long as the model does: see `benchmarks/speedups.py`.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, TextIO

from rich.cells import cell_len, chop_cells, set_cell_size

from erc.model.turns_erc import Dialogue, Turn
from erc.reports import captions
from erc.reports.captions import clock, field, is_scored, ranked, title
from erc.reports.disagreements import words_and_tone_disagree
from erc.reports.text import encodable, printable, shortened

_BAR_CELLS = 8
_NAME_CELLS = 12
_MIN_TEXT_CELLS = 16
_RUNNER_UP = 0.2  # Another class gets a line of its own from this probability up.
_QUOTE_CHARACTERS = 200

Column = tuple[str, list[list[str]]]  # its header, then the lines of every row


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
        applies = {
            captions.what_was_read(turns): any(map(is_scored, turns)),
            f"Agree is {captions.AGREEMENT_MEANING}.": _has_agreement(turns),
            "! marks a turn whose words and tone disagree.": any(map(words_and_tone_disagree, turns)),
            f"A turn is not read if {captions.UNSCORED_MEANING}.": not all(map(is_scored, turns)),
        }
        remarks = [remark for remark in applies if applies[remark]]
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

    def write_summaries(self, rows: Sequence[Mapping[str, Any]]) -> None:
        """Each row's score beside a few lines on its worst moment, its course and its mean."""
        scores = [
            ["     -" if row["review_score"] is None else f"{row['review_score']:6.2f}"] for row in rows
        ]
        room = max(self.width - 8, _MIN_TEXT_CELLS)
        cells = [
            [*(part for line in _summary(row) for part in _wrapped(self._shown(line), room)), ""]
            for row in rows
        ]
        if rows:
            lines = _aligned([("Review", scores), ("Speaker" if "speaker" in rows[0] else "Dialogue", cells)])
            self.stream.write("\n".join(lines))
            self.stream.flush()

    def _shown(self, text: str) -> str:
        return encodable(printable(text), self.stream)

    def _table(self, turns: Sequence[Turn]) -> Iterator[str]:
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
            shares = [turn.get("agreement") for turn in turns]
            columns.append(("Agree", [["" if share is None else f"{share:5.0%}"] for share in shares]))

        texts = [self._shown(field(turn, "text")) for turn in turns]
        if any(texts):
            room = max(self.width - sum(_width(*column) + 2 for column in columns), _MIN_TEXT_CELLS)
            columns.insert(text_position, ("Text", [_wrapped(text, room) for text in texts]))
        return _aligned(columns)

    def _bars(self, turn: Mapping[str, Any]) -> list[str]:
        if not is_scored(turn):
            return ["not read"]
        best, *others = ranked(turn["scores"])
        likely = [best, *(other for other in others if other[1] >= _RUNNER_UP)]
        lines = [f"{self._share(name, p)} {self._bar(p)}" for name, p in likely]
        if words_and_tone_disagree(turn):
            for kind, scores in (("words", turn["text_scores"]), ("tone ", turn["audio_scores"])):
                lines.append(f"! {kind}  {self._share(*ranked(scores)[0])}")
        return lines

    def _share(self, name: str, probability: float) -> str:
        return f"{set_cell_size(self._shown(name), self.label_width)} {probability:4.0%}"

    def _bar(self, probability: float) -> str:
        if not self.has_blocks:
            return ("#" * round(probability * _BAR_CELLS)).ljust(_BAR_CELLS)
        whole, eighths = divmod(round(probability * _BAR_CELLS * 8), 8)
        return set_cell_size("█" * whole + " ▏▎▍▌▋▊▉"[eighths], _BAR_CELLS)


def _summary(row: Mapping[str, Any]) -> Iterator[str]:
    speaker = f"{field(row, 'speaker') or 'Unknown speaker'} in " if "speaker" in row else ""
    unread = f", {row['unscored_turns']:,} not read" if row["unscored_turns"] else ""
    yield f"{speaker}{title(dict(row))} ({captions.counted(row['turns'], 'turn')}{unread})"
    if row["worst_turn"]:
        who = "" if speaker or not field(row, "worst_speaker") else f", {row['worst_speaker']}"
        words = f': "{shortened(row["worst_text"], _QUOTE_CHARACTERS)}"' if row["worst_text"] else ""
        when = captions.place(row["worst_start"], row["worst_turn"])
        yield f"Worst at {when}{who} ({row['worst_label']}){words}"
        yield (
            f"Went from {row['opening_label']} to {row['closing_label']}, and the watched labels from "
            f"{row['opening_probability']:.0%} to {row['closing_probability']:.0%}"
        )
    if row["scores"]:
        yield "Mean: " + ", ".join(f"{name} {p:.0%}" for name, p in ranked(row["scores"])[:4] if p >= 0.005)


def _has_agreement(turns: Sequence[Turn]) -> bool:
    return any(turn.get("agreement") is not None for turn in turns)


def _aligned(columns: Sequence[Column]) -> Iterator[str]:
    widths = [_width(*column) for column in columns]
    for row in zip(*([[header], *cells] for header, cells in columns), strict=True):
        for line in zip_longest(*row, fillvalue=""):
            yield "  ".join(map(set_cell_size, line, widths)).rstrip()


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
