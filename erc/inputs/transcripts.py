"""Text, in whichever format its content shows, becomes dialogues."""

import re
from pathlib import Path

from erc.inputs.columns import header_score
from erc.inputs.grids import HEADER_ROWS
from erc.inputs.named_lines import parse_named_lines
from erc.inputs.rows import Rows, dialogues_from_records, group_rows, name_dialogues
from erc.inputs.subtitles import TIMING, parse_subtitles
from erc.inputs.tables import dialogues_from_csv
from erc.inputs.text_files import parse_json
from erc.inputs.whisper_json import whisper_records
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue

_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*[\[{"\]])')
_JSON_LINES = re.compile(r"\s*\{.*\}[ \t]*\n\s*\{")


def read_transcript(text: str, source: str, folder: Path) -> list[Dialogue]:
    """Subtitles, JSON, a delimited table or `Name: text` lines. Audio paths are relative to `folder`."""
    if "\0" in text:
        raise ErcError(
            f"{source}: holds NUL bytes, so it is not text; if it is UTF-16, add --encoding utf-16"
        )
    head = [line.strip() for line in text.lstrip().split("\n", HEADER_ROWS)[:HEADER_ROWS]]
    named_subtitles = source.lower().endswith((".srt", ".vtt"))
    if named_subtitles or head[0].startswith("WEBVTT") or any(map(TIMING.match, head)):
        rows, notes = parse_subtitles(text, source)
    elif _JSON.match(text):
        return read_json(text, source, folder)
    elif header_score(head[:1]) or any(map(_is_header, head)):
        return dialogues_from_csv(text, source, folder)
    else:
        rows, notes = parse_named_lines(text)
    return [dialogue | {"notes": notes} for dialogue in _dialogues(rows, source, folder)]


def read_json(text: str, source: str, folder: Path) -> list[Dialogue]:
    """Whisper's output, or turns, dialogues or chat messages as JSON or JSON Lines."""
    if _JSON_LINES.match(text):
        lines = [(row, line) for row, line in enumerate(text.split("\n"), 1) if line.strip()]
        return _dialogues(((n, parse_json(line, f"{source}, row {n}")) for n, line in lines), source, folder)
    document = parse_json(text, source)
    records = whisper_records(document, source)
    return dialogues_from_records(document if records is None else records, source, folder)


def _is_header(line: str) -> bool:
    return ":" not in line and header_score(cell.strip('" ') for cell in re.split(r"[,;\t|]", line)) > 1


def _dialogues(rows: Rows, source: str, folder: Path) -> list[Dialogue]:
    return name_dialogues(group_rows(rows, source, folder), source)
