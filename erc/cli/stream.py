"""`erc predict --stream`: a turn in, a prediction out, for any number of interleaved conversations."""

import sys
from collections.abc import Iterator
from itertools import count, islice
from typing import Any

from erc.cli import complain
from erc.inputs.columns import Chosen, header_score, named_column, plain_name
from erc.inputs.conversations import dialogues_from_records
from erc.inputs.model_logs import is_unspoken
from erc.inputs.nesting import flatten
from erc.inputs.text_files import decode, parse_json
from erc.model.errors_erc import ErcError, located
from erc.model.limits_erc import MAX_STREAM_LINE_BYTES
from erc.model.pipeline_erc import ErcPipeline, Stream
from erc.model.table_rows_erc import merged, taken_names
from erc.reports.writers import json_line, unscored_as_empty

CACHED_CONVERSATIONS = 16  # less recent ones keep only their small state


def run_stream(pipeline: ErcPipeline, encoding: str, chosen: Chosen) -> int:
    """Answer every line that is not blank. A bad one gets an `error`, and makes the exit status 1."""
    pipeline.stream()  # refuses a two-sided model before any input is awaited
    streams: dict[str | None, Stream] = {}  # the most recent comes last
    status = 0
    for number, line in _lines():
        where, record = f"standard input, line {number}", None
        try:
            if (record := _record(line, encoding, where)) is None:
                continue
            answer = _answer(record, where, streams, pipeline, chosen)
        except ErcError as error:
            complain(error)
            answer, status = {"error": str(error), "line": number}, 1
            answer |= {
                name: value for name, value in (record or {}).items() if plain_name(name).endswith("id")
            }
        print(json_line(answer, ascii_only=True), flush=True)
    return status


def _answer(
    record: dict[str, Any],
    where: str,
    streams: dict[str | None, Stream],
    pipeline: ErcPipeline,
    chosen: Chosen,
) -> Any:
    if is_unspoken(record):
        return record | {"skipped": "a system or tool message"}
    closes = record.get("close") is True
    if next(flatten([(1, record)], where, chosen)).nest:
        raise ErcError(f"{where}: holds a whole dialogue, and --stream takes a turn a line")
    has_turn = bool(header_score(record, chosen)) or not closes
    present = {field: names for field, names in chosen.items() if all(named_column(record, n) for n in names)}
    (dialogue,) = dialogues_from_records([record if has_turn else record | {"text": ""}], where, ".", present)
    name, answer = dialogue["dialogue_id"], dict(record)
    if has_turn:
        turn = {
            key: value for key, value in dialogue["turns"][0].items() if value is not None and key != "row"
        }
        stream = streams.get(name) or pipeline.stream()
        with located(where):
            row = record, unscored_as_empty(dict(stream.push(turn)))
        answer = merged(row, taken_names(iter([row])))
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
