"""What Whisper's several implementations write: JSON, tables in milliseconds, and their console."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from erc.inputs.cells import are_milliseconds
from erc.inputs.columns import fields_named, plain_name
from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter, Fields, first, found, has, json_adapter
from erc.inputs.formats.tabular import delimited_records
from erc.inputs.formats.words import Speech, as_turns, join_words
from erc.inputs.grids import HEADER_ROWS
from erc.inputs.notes import Notes
from erc.inputs.rows import Entry
from erc.inputs.speaker_names import recurring_names, split_name
from erc.inputs.tables import SAMPLE_ROWS, table_entries
from erc.model.errors_erc import ErcError

_SEGMENTS = ("speakers", "segments", "chunks", "transcription")
_KEYS = {"id", "speaker", "text", "channel", "start", "end", "timestamp"}
_TIME = r"(\d[\d:.,]{0,15})s?"
_PRINTED = re.compile(rf"\s*\[\s*{_TIME}\s{{0,3}}--?>\s{{0,3}}{_TIME}\s*\](.*)")
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
_LOGGED = re.compile(r"(?:whisper|ggml|system|output)_\w+:|main:")  # by whisper.cpp
_DIARIZED = re.compile(r"\((speaker [\d?]+)\)(.*)")  # whisper.cpp's
_HEADERS = [["start", "end", *rest.split()] for rest in ("text", "speaker text", "text speaker")]


def _segments(output: Any) -> list[Any] | None:
    for key in _SEGMENTS:
        segment = first(output, key)
        is_timed = has(segment, "text") and not segment.keys().isdisjoint(("start", "timestamp", "offsets"))
        # With other fields, or with an id, it is the user's own table.
        if (
            is_timed
            and not fields_named(segment.keys() - _KEYS, {})
            and "dialogue_id" not in fields_named(output, {})
        ):
            return output[key]
    return None


def _is_json(document: Document) -> bool:
    """Not if --column names a key of the segments, which makes them a table."""
    output = next(found(document.first_value, _segments), None) if document.is_json else None
    keys = (_segments(output) or [{}])[0].keys() - _KEYS
    return output is not None and keys.isdisjoint(chain.from_iterable(document.chosen.values()))


def _json(output: Any, notes: Notes) -> Iterator[Fields]:
    for segment in _segments(output) or ():
        fields = {name: segment.get(name) for name in ("speaker", "text", "channel")}
        if "start" in segment:  # openai-whisper, faster-whisper and WhisperX, which adds `speaker`
            yield fields | {"start": segment["start"], "end": segment.get("end")}
        elif "offsets" in segment:  # whisper.cpp
            yield fields | {"start_ms": segment["offsets"]["from"], "end_ms": segment["offsets"]["to"]}
        else:  # the transformers pipeline, whose last end may be null
            start, end = segment["timestamp"]
            yield fields | {"start": start, "end": end}


def _has_only_words(output: Any) -> bool:
    """OpenAI's API gives these without segments, and ElevenLabs with speakers."""
    word = first(output, "words")
    is_whole = has(output, "text") and output.keys().isdisjoint(("start", "speaker", "utterances"))
    return is_whole and has(word, "start", "end") and isinstance(word["end"], float)


def _words(output: Any, notes: Notes) -> Iterator[Fields]:
    words = (
        Speech(
            (w.get("word") or w["text"]).strip(), w["start"], w["end"], w.get("speaker_id", w.get("speaker"))
        )
        for w in output["words"]
        if w.get("type") != "spacing"
    )
    return as_turns(join_words(words), notes)


def _is_console(document: Document) -> bool:
    head = [_COLOUR.sub("", line) for line in document.head[:400] if not _LOGGED.match(line)]
    printed = [bool(_PRINTED.match(line)) for line in head]
    return any(printed) and not document.is_json and 2 * sum(printed) >= len(head) - printed.index(True) - 15


def _console(document: Document) -> Iterator[Entry]:
    lines = [(row, _PRINTED.match(_COLOUR.sub("", line))) for row, line in document.filled_lines()]
    names = recurring_names([printed[3].strip() for _, printed in lines if printed])
    for row, printed in lines:
        if not printed:
            document.notes.count("Lines without times, skipped", row)
            continue
        name, text = split_name(said := printed[3].replace("[SPEAKER_TURN]", "").strip())
        if name not in names:
            name, text = diarized.groups() if (diarized := _DIARIZED.match(said)) else (None, said)
        if text.strip() in ("", "[BLANK_AUDIO]"):
            document.notes.count("Segments without words, skipped", row)
        else:
            yield Entry(row, {"speaker": name, "text": text, "start": printed[1], "end": printed[2]})


def _is_table(document: Document) -> bool:
    names = (re.findall(r"\w+", line[:100].lower()) for line in document.head[:HEADER_ROWS])
    if document.is_json or {"start", "end"} & document.chosen.keys() or not any(n in _HEADERS for n in names):
        return False
    try:
        records = islice(delimited_records(document, Notes()), SAMPLE_ROWS)
        rows = [{plain_name(name): cell for name, cell in row.items()} for _, row in records]
        return are_milliseconds((row["start"], row["end"], row["text"]) for row in rows)
    except (ErcError, KeyError):
        return False


def _table(document: Document) -> Iterator[Entry]:
    chosen = {"start_ms": ["start"], "end_ms": ["end"], **document.chosen}
    records = delimited_records(document, document.notes)
    return (
        entry._replace(columns=None) for entry in table_entries(records, document.source, chosen, Notes())
    )


ADAPTERS = [
    replace(json_adapter("Whisper's JSON", _segments, _json), claims=_is_json),
    json_adapter("a list of timed words", _has_only_words, _words),
    Adapter("Whisper's console output", _is_console, _console),
    Adapter("Whisper's table, whose times are milliseconds", _is_table, _table),
]
