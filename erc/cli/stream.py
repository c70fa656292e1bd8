"""`erc predict --stream`: a turn in, a prediction out, for any number of interleaved conversations."""

import sys
from collections.abc import Iterator
from itertools import count
from typing import Any

from erc.cli import complain
from erc.inputs.rows import dialogues_from_records
from erc.inputs.text_files import decode, parse_json
from erc.model.errors_erc import ErcError, located
from erc.model.limits_erc import MAX_STREAM_LINE_BYTES
from erc.model.pipeline_erc import ErcPipeline, Stream
from erc.reports.writers import json_line

CACHED_CONVERSATIONS = 16  # less recent ones keep only their small state


def run_stream(pipeline: ErcPipeline, encoding: str) -> int:
    """A bad line is reported and passed over, and makes the exit status 1."""
    pipeline.stream()  # refuses a two-sided model before any input is awaited
    streams: dict[str, Stream] = {}
    recent: list[Stream] = []
    status = 0
    for number, line in _lines():
        try:
            record, name, turn = _parse(line, encoding, f"standard input, line {number}")
            if record is None:
                continue
            stream = streams[name] = streams.get(name) or pipeline.stream()
            with located(f"standard input, line {number}"):
                prediction = stream.push(turn)
        except ErcError as error:
            complain(error)
            status = 1
            continue
        print(json_line({**record, **prediction}, ascii_only=True), flush=True)
        recent = [*(other for other in recent if other is not stream), stream]
        if len(recent) > CACHED_CONVERSATIONS:
            recent.pop(0).release_cache()
    return status


def _lines() -> Iterator[tuple[int, bytes]]:
    for number in count(1):
        line = rest = sys.stdin.buffer.readline(MAX_STREAM_LINE_BYTES + 1)
        if not line:
            return
        while len(rest) > MAX_STREAM_LINE_BYTES and not rest.endswith(b"\n"):
            rest = sys.stdin.buffer.readline(MAX_STREAM_LINE_BYTES + 1)
        yield number, line


def _parse(line: bytes, encoding: str, where: str) -> tuple[dict[str, Any] | None, str, dict[str, Any]]:
    """The line's own record (None for a blank line), its conversation and its turn."""
    with located(where):
        if len(line) > MAX_STREAM_LINE_BYTES:
            raise ErcError(f"longer than the limit of {MAX_STREAM_LINE_BYTES:,} bytes")
        text = decode(line, encoding)
    if not text.strip():
        return None, "", {}
    record = parse_json(text, where)
    if not isinstance(record, dict):
        raise ErcError(f'{where}: expected one turn, such as {{"speaker": "Ana", "text": "Hi"}}')
    dialogue, *others = dialogues_from_records([record], where, ".")
    if others or len(dialogue["turns"]) > 1:
        raise ErcError(f"{where}: holds a whole dialogue, and --stream takes a turn a line")
    name = "" if dialogue["dialogue_id"] == where else dialogue["dialogue_id"]
    return (
        record,
        name,
        {
            key: value
            for key, value in dialogue["turns"][0].items()
            if value not in (None, []) and key != "row"
        },
    )
