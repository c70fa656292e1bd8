"""`erc predict --stream`: a turn in, a prediction out, for any number of interleaved conversations."""

import sys
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from erc.cli import complain
from erc.inputs.columns import CONTENT_FIELDS, match_columns, plain_name
from erc.inputs.rows import dialogues_from_records
from erc.inputs.text_files import decode, parse_json
from erc.model.errors_erc import ErcError, located
from erc.model.limits_erc import MAX_STREAM_LINE_BYTES
from erc.model.pipeline_erc import ErcPipeline, Stream
from erc.reports.writers import json_line

CACHED_CONVERSATIONS = 16  # less recent ones keep only their small state


def run_stream(pipeline: ErcPipeline, encoding: str) -> int:
    """Answer every line that is not blank. A bad one gets an `error`, and makes the exit status 1."""
    pipeline.stream()  # refuses a two-sided model before any input is awaited
    streams: dict[str, Stream] = {}  # the most recent comes last
    status = 0
    for number, line in _lines():
        where, record = f"standard input, line {number}", None
        try:
            if (record := _record(line, encoding, where)) is None:
                continue
            answer = _answer(record, where, streams, pipeline)
        except ErcError as error:
            complain(error)
            answer, status = {"error": str(error), "line": number}, 1
            answer |= {
                name: value for name, value in (record or {}).items() if plain_name(name).endswith("id")
            }
        print(json_line(answer, ascii_only=True), flush=True)
    return status


def _answer(record: dict[str, Any], where: str, streams: dict[str, Stream], pipeline: ErcPipeline) -> Any:
    closes = record.get("close") is True
    has_turn = bool(match_columns(tuple(record)).keys() & CONTENT_FIELDS)
    name, turn = _turn(record if has_turn or not closes else record | {"text": ""}, where)
    answer = dict(record)
    if has_turn:
        stream = streams.get(name) or pipeline.stream()
        with located(where):
            answer |= stream.push(turn)
        streams.pop(name, None)
        streams[name] = stream
        for idle in islice(reversed(streams.values()), CACHED_CONVERSATIONS, CACHED_CONVERSATIONS + 1):
            idle.release_cache()
    if closes:
        streams.pop(name, None)
    return answer | ({"closed": True} if closes else {})


def _lines() -> Iterator[tuple[int, bytes]]:
    for number in count(1):
        line = rest = sys.stdin.buffer.readline(MAX_STREAM_LINE_BYTES + 1)
        if not line:
            return
        while len(rest) > MAX_STREAM_LINE_BYTES and not rest.endswith(b"\n"):
            rest = sys.stdin.buffer.readline(MAX_STREAM_LINE_BYTES + 1)
        yield number, line


def _record(line: bytes, encoding: str, where: str) -> dict[str, Any] | None:
    """The line's JSON object, or None for a blank line."""
    with located(where):
        if len(line) > MAX_STREAM_LINE_BYTES:
            raise ErcError(f"longer than the limit of {MAX_STREAM_LINE_BYTES:,} bytes")
        text = decode(line, encoding)
    if not text.strip():
        return None
    record = parse_json(text, where)
    if not isinstance(record, dict):
        raise ErcError(f'{where}: expected one turn, such as {{"speaker": "Ana", "text": "Hi"}}')
    return record


def _turn(record: dict[str, Any], where: str) -> tuple[str, dict[str, Any]]:
    """The name of the record's conversation, and its turn."""
    dialogue, *others = dialogues_from_records([record], where, ".")
    if others or len(dialogue["turns"]) > 1 or "turns" in match_columns(tuple(record)):
        raise ErcError(f"{where}: holds a whole dialogue, and --stream takes a turn a line")
    name = "" if dialogue["dialogue_id"] == where else dialogue["dialogue_id"]
    return name, {
        key: value for key, value in dialogue["turns"][0].items() if value not in (None, []) and key != "row"
    }
