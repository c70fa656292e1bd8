"""The JSON that Whisper's several implementations write."""

from typing import Any

from erc.model.errors_erc import ErcError


def whisper_records(document: Any, source: str) -> list[dict[str, Any]] | None:
    """One record per segment, or None if `document` is some other JSON."""
    if not isinstance(document, dict):
        return None
    for key in ("segments", "chunks", "transcription"):
        segments = document.get(key)
        if isinstance(segments, list) and all(isinstance(segment, dict) for segment in segments):
            return [_record(segment, f"{source}, row {row}") for row, segment in enumerate(segments, 1)]
    return None


def _record(segment: dict[str, Any], where: str) -> dict[str, Any]:
    if "timestamp" in segment:  # the transformers pipeline, whose last end may be null
        times = segment["timestamp"]
        if not (isinstance(times, list) and len(times) == 2):
            raise ErcError(f"{where}: timestamp should be [start, end]")
        return segment | {"start": times[0], "end": times[1]}
    if isinstance(offsets := segment.get("offsets"), dict):  # whisper.cpp
        return segment | {"start_ms": offsets.get("from"), "end_ms": offsets.get("to")}
    return segment  # openai-whisper, faster-whisper and WhisperX, which adds `speaker`
