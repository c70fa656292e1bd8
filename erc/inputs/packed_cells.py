"""A cell of text that holds a whole dialogue, as a printed list or as `Name: text` lines, becomes a list."""

import ast
import json
import re
from typing import Any

from erc.inputs.columns import TURN_LISTS, Chosen, fields_named, plain_name
from erc.inputs.nesting import Records, turn_holders
from erc.inputs.speaker_names import named_turns

_PRINTED_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,'"\[\]]+""")


def with_printed_lists(records: Records, chosen: Chosen) -> Records:
    """Rows of delimited text. One that holds a dialogue gets the lists that Python, NumPy or JSON printed."""
    holders = None
    for row, record in records:
        holders = turn_holders(record, chosen) if holders is None else holders
        for key in holders:
            if _is_printed_list(record[key], "'\"{"):
                record = {name: _printed_list(v) if _is_printed_list(v) else v for name, v in record.items()}
                break
        yield row, record


def with_transcripts(records: Records, chosen: Chosen) -> Records:
    """A row whose `transcript` is several `Name: text` lines is a dialogue, if it has no speaker or label."""
    key = None
    for count, (row, record) in enumerate(records):
        if count == 0 and isinstance(record, dict):
            texts = [name for name in turn_holders(record, chosen) if plain_name(name) in TURN_LISTS]
            is_turn = fields_named(record, chosen) & {
                "speaker",
                "labels",
                "audio",
                "start",
                "start_ms",
                "turn",
            }
            key = next(
                (name for name in texts if not is_turn and fields_named([name], chosen) >= {"text"}), None
            )
        if key and isinstance(record, dict) and isinstance(cell := record.get(key), str):
            turns = [{"speaker": name, key: text} for name, text in named_turns(cell)]
            record = record | {key: turns} if turns else record
        yield row, record


def _is_printed_list(cell: Any, openings: str = "") -> bool:
    if not (type(cell) is str and cell[:1] == "[" and cell[-1:] == "]"):
        return False
    return not openings or (cell[1] in openings and cell[-2] in "'\"}")


def _printed_list(cell: str) -> Any:
    """The list, or the cell itself if it only looks like one."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    try:
        if cell[1] in "{[":
            return ast.literal_eval(cell)
        # Item by item, since NumPy prints no commas and Python would join such strings.
        return [ast.literal_eval(item) for item in _PRINTED_ITEM.findall(cell)]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return cell
