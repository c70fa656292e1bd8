"""What Whisper's several implementations write: JSON, tables in milliseconds, and their console."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from erc.inputs.columns import fields_named
from erc.inputs.documents import Document
from erc.inputs.formats.adapter import Adapter, Fields, first, has, json_adapter
from erc.inputs.formats.speaker_names import recurring_names, split_name
from erc.inputs.formats.tabular import delimited_records
from erc.inputs.formats.words import Speech, as_turns, join_words
from erc.inputs.notes import Notes
from erc.inputs.rows import Entry
from erc.inputs.tables import SAMPLE_ROWS, table_entries
from erc.model.errors_erc import ErcError

_SEGMENTS = ("speakers", "segments", "chunks", "transcription")
_TIME = r"(\d[\d:.,]{0,15})s?"
_PRINTED = re.compile(rf"\s*\[\s*{_TIME} {{0,3}}--?> {{0,3}}{_TIME}\s*\](.*)")
_DIARIZED = re.compile(r"\((speaker [\d?]+)\)(.*)")  # whisper.cpp's
_HEADER = re.compile(r'"?start"?[,;\t]"?end"?[,;\t](?:"?speaker"?[,;\t])?"?text"?')
_SLOWEST_WORD = 20  # No word takes this many seconds, and none as few milliseconds.


def _segments(output: Any) -> list[Any] | None:
    for key in _SEGMENTS:
        segment = first(output, key)
        is_timed = has(segment, "text") and not segment.keys().isdisjoint(("start", "timestamp", "offsets"))
        if is_timed and fields_named(segment, {}).isdisjoint(
            ("labels", "audio")
        ):  # else it is the user's table
            return output[key]
    return None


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
    head = document.head[:200]
    printed = [bool(_PRINTED.match(line)) for line in head]
    return any(printed) and not document.is_json and 2 * sum(printed) >= len(head) - printed.index(True) - 15


def _console(document: Document) -> Iterator[Entry]:
    lines = [(row, _PRINTED.match(line)) for row, line in document.filled_lines()]
    names = recurring_names([printed[3].strip() for _, printed in lines if printed])
    for row, printed in lines:
        if not printed:
            document.notes.count("Lines without times, skipped", row)
            continue
        name, text = split_name(said := printed[3].strip())
        if name not in names:
            name, text = diarized.groups() if (diarized := _DIARIZED.match(said)) else (None, said)
        if text.strip() in ("", "[BLANK_AUDIO]"):
            document.notes.count("Segments without words, skipped", row)
        else:
            yield Entry(row, {"speaker": name, "text": text, "start": printed[1], "end": printed[2]})


def _is_table(document: Document) -> bool:
    if not any(map(_HEADER.fullmatch, document.head[:5])) or {"start", "end"} & document.chosen.keys():
        return False
    try:
        rows = [row for _, row in islice(delimited_records(document, Notes()), SAMPLE_ROWS)]
        length = sum(int(row["end"]) - int(row["start"]) for row in rows)
    except (ErcError, ValueError, KeyError):
        return False
    return length > _SLOWEST_WORD * sum(len(row["text"].split()) or 1 for row in rows)


def _table(document: Document) -> Iterator[Entry]:
    chosen = {"start_ms": ["start"], "end_ms": ["end"], **document.chosen}
    records = delimited_records(document, document.notes)
    return (
        entry._replace(columns=None) for entry in table_entries(records, document.source, chosen, Notes())
    )


ADAPTERS = [
    json_adapter("Whisper's JSON", _segments, _json),
    json_adapter("a list of timed words", _has_only_words, _words),
    Adapter("Whisper's console output", _is_console, _console),
    Adapter("Whisper's table, whose times are milliseconds", _is_table, _table),
]
