"""The JSON of speech-to-text services. Each has its own unit of time, and numbers channels in its own way."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from erc.inputs.cells import are_milliseconds, parse_time
from erc.inputs.columns import fields_named
from erc.inputs.formats.adapter import Fields, first, has, json_adapter
from erc.inputs.formats.words import Speech, as_turns, join_words
from erc.inputs.notes import Notes

_TICKS = 10_000_000  # in a second
_ISO_DURATION = re.compile(r"PT(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?")


def _folded(record: Any) -> dict[str, Any]:
    """A service's REST API and its SDKs spell the same keys as startTime, StartTime and start_time."""
    return {key.lower().replace("_", ""): value for key, value in record.items()} if has(record) else {}


def _transcribe(job: Any, notes: Notes) -> Iterator[Fields]:
    """Times are seconds in strings. Speakers are on the words, or only on `speaker_labels`' segments."""
    results = job["results"]
    labelled = sorted(
        (float(segment["start_time"]), segment["speaker_label"])
        for segment in (results.get("speaker_labels") or {}).get("segments", ())
    )

    def speech(text: str, item: Any, channel: str | None = None) -> Speech:
        start, channel = float(item["start_time"]), item.get("channel_label", channel)
        by_time = (
            labelled[max(0, bisect_right(labelled, start, key=lambda pair: pair[0]) - 1)][1]
            if labelled
            else None
        )
        number = None if channel is None else int(channel.removeprefix("ch_"))
        return Speech(text, start, float(item["end_time"]), item.get("speaker_label", by_time), number)

    channels = (results.get("channel_labels") or {}).get("channels") or [results]
    segment = first(results, "audio_segments")
    if segment and (has(segment, "channel_label") or len(channels) == 1):
        return as_turns((speech(one["transcript"], one) for one in results["audio_segments"]), notes)
    words: list[Speech] = []
    for channel in channels:
        for item in channel["items"]:
            text = item["alternatives"][0]["content"]
            if item.get("type") != "punctuation":
                words.append(speech(text, item, channel.get("channel_label")))
            elif words:
                words[-1] = words[-1]._replace(text=words[-1].text + text)
    return as_turns(join_words(words), notes)


def _is_contact_lens(contact: Any) -> bool:
    segments = contact.get("Segments") if has(contact) else None
    is_live = isinstance(segments, list) and any(has(segment, "Transcript") for segment in segments)
    item = first(contact, "Transcript")
    return is_live or has(item, "ParticipantId") or has(item, "ParticipantRole") or has(item, "AbsoluteTime")


def _contact_lens(contact: Any, notes: Notes) -> Iterator[Fields]:
    """Calls have offsets in milliseconds, and chats have events between their messages."""
    roles = {one.get("ParticipantId"): one.get("ParticipantRole") for one in contact.get("Participants", ())}
    people: dict[Any, dict[Any, int]] = defaultdict(dict)  # After a transfer, there are two agents.
    for item in contact.get("Transcript") or [
        s["Transcript"] for s in contact["Segments"] if "Transcript" in s
    ]:
        role = (
            item.get("ParticipantRole") or roles.get(item.get("ParticipantId")) or item.get("ParticipantId")
        )
        if role == "SYSTEM" or not item.get("ContentType", "text/").startswith("text/"):
            notes.count("System messages and events, skipped")
            continue
        times = {"start_ms": item.get("BeginOffsetMillis"), "end_ms": item.get("EndOffsetMillis")}
        number = people[role].setdefault(item.get("ParticipantId"), len(people[role]) + 1)
        speaker = role if number == 1 else f"{role} {number}"
        yield {
            "speaker": speaker,
            "text": item.get("Content"),
            "timestamp": item.get("AbsoluteTime"),
            **times,
        }


def _deepgram(response: Any, notes: Notes) -> Iterator[Fields]:
    """Times are seconds, and channels count from 0."""
    results = response["results"]
    if utterances := results.get("utterances"):
        phrases = [
            Speech(u["transcript"], u["start"], u["end"], u.get("speaker"), u.get("channel"))
            for u in utterances
        ]
        return as_turns(phrases, notes)
    words = [
        Speech(
            word.get("punctuated_word") or word["word"],
            word["start"],
            word["end"],
            word.get("speaker"),
            number,
        )
        for number, channel in enumerate(results["channels"])
        for word in channel["alternatives"][0]["words"]
    ]
    return as_turns(join_words(words), notes)


def _assembly_items(transcript: Any) -> tuple[str, list[Any]] | None:
    """The utterances, or else what else is timed. They may have been saved alone, as a list."""
    parts = (
        {"utterances": transcript} if isinstance(transcript, list) else transcript if has(transcript) else {}
    )
    for key in ("utterances", "sentences", "paragraphs", "words"):
        if not has(item := first(parts, key), "text", "start", "end") or "labels" in fields_named(item, {}):
            continue
        is_marked = "confidence" in item and not parts.keys().isdisjoint(("audio_url", "acoustic_model"))
        is_likely = "confidence" in item or not parts.keys().isdisjoint(("text", "status", "audio_url"))
        sample = ((one.get("start"), one.get("end"), one.get("text")) for one in parts[key][:100] if has(one))
        return (key, parts[key]) if is_marked or (is_likely and are_milliseconds(sample)) else None
    return None


def _assembly(transcript: Any, notes: Notes) -> Iterator[Fields]:
    """Times are milliseconds, and channels count from 1."""
    kind, items = _assembly_items(transcript) or ("", [])
    speech = [
        Speech(
            item["text"],
            float(item["start"]) / 1000,
            float(item["end"]) / 1000,
            item.get("speaker"),
            int(item["channel"]) - 1 if item.get("channel") else None,
        )
        for item in items
    ]
    return as_turns(join_words(speech) if kind == "words" else speech, notes)


def _is_google(response: Any) -> bool:
    results = response.get("results") if has(response) else None
    best = (first(result, "alternatives") for result in results[:5]) if isinstance(results, list) else ()
    # IBM Watson's results look alike, and keep their speakers and times elsewhere.
    return any((has(one, "transcript") or has(one, "words")) and "timestamps" not in one for one in best)


def _duration(record: dict[str, Any], name: str) -> float | None:
    """Version 1 says `startTime` and version 2 `startOffset`, as "1.5s" or as seconds and nanos."""
    value = record.get(f"{name}time", record.get(f"{name}offset"))
    if isinstance(value, dict):
        return int(value.get("seconds", 0)) + value.get("nanos", 0) / 1e9
    return None if value is None else parse_time(value)


def _google(response: Any, notes: Notes) -> Iterator[Fields]:
    """Channels count from 1. With diarization, the last result repeats every word with its speaker."""
    phrases: list[Speech] = []
    words: dict[Any, Speech] = {}
    for result in map(_folded, response["results"]):
        best, channel = first(result, "alternatives") or {}, max(int(result.get("channeltag", 1)) - 1, 0)
        own = [
            Speech(
                w["word"],
                _duration(w, "start") or 0.0,
                _duration(w, "end") or 0.0,
                w.get("speakerlabel") or w.get("speakertag") or None,
                channel,
            )
            for w in map(_folded, best.get("words", ()))
        ]
        # The count keeps apart words that have the same times, or none.
        words |= {
            (word._replace(speaker=None), word.start == word.end and n): word for n, word in enumerate(own)
        }
        if best.get("transcript"):
            earlier = next((phrase.end for phrase in reversed(phrases) if phrase.channel == channel), 0.0)
            start, end = (own[0].start, own[-1].end) if own else (earlier, _duration(result, "resultend"))
            phrases.append(Speech(best["transcript"], None if end is None else start, end, None, channel))
    if tagged := [word for word in words.values() if word.speaker is not None]:
        notes.count(
            "Words without a speaker, skipped", number=(len(words) - len(tagged)) * any(w.end for w in tagged)
        )
        return as_turns(join_words(tagged), notes)
    if (
        not words
        and len({phrase.channel for phrase in phrases}) > 1
        and all(phrase.end for phrase in phrases)
    ):
        notes.say("Only the end of each result is known, so a turn starts where the one before it ends")
        phrases.sort(key=lambda phrase: phrase.end)
        ends = [0.0, *(phrase.end for phrase in phrases)]
        phrases = [phrase._replace(start=end) for phrase, end in zip(phrases, ends, strict=False)]
    return as_turns(phrases, notes)


def _azure_phrases(result: Any) -> list[Any] | None:
    if isinstance(result, list):  # the Speech SDK's results
        return result if has(first(result), "RecognitionStatus", "Offset") else None
    if has(result, "RecognitionStatus", "Offset"):
        return [result]
    result = _folded(result) if has(result) and len(result) < 50 else {}
    if isinstance(result.get("recognizedphrases"), list):  # batch transcription
        return result["recognizedphrases"]
    if isinstance(result.get("segmentresults"), list):  # its version 2
        return result["segmentresults"]
    if {"offsetmilliseconds", "offset"} & _folded(first(result, "phrases")).keys():  # fast transcription
        return result["phrases"]
    return None


def _azure_seconds(phrase: dict[str, Any], name: str, unit: int) -> float:
    for suffix, per_second in {"inticks": _TICKS, "milliseconds": 1000}.items():
        if name + suffix in phrase:
            return phrase[name + suffix] / per_second
    if clock := _ISO_DURATION.fullmatch(str(phrase[name])):
        return sum(float(part or 0) * size for part, size in zip(clock.groups(), (3600, 60, 1), strict=True))
    return phrase[name] / unit


def _azure(result: Any, notes: Notes) -> Iterator[Fields]:
    """Times are ticks of 100 ns, milliseconds or ISO 8601 durations, and channels count from 0."""
    phrases = []
    for phrase in map(_folded, _azure_phrases(result) or ()):
        best = _folded(first(phrase, "nbest"))
        text = (
            phrase.get("text")
            or phrase.get("displaytext")
            or best.get("display")
            or best.get("lexical")
            or ""
        )
        start, length = (
            _azure_seconds(phrase, name, 1000 if "text" in phrase else _TICKS)
            for name in ("offset", "duration")
        )
        speaker = phrase.get("speaker", phrase.get("speakerid"))
        channel = int(phrase.get("channel") or phrase.get("channelnumber") or 0)
        phrases.append(Speech(text, start, round(start + length, 7), speaker, channel))
    return as_turns(phrases, notes)


ADAPTERS = [
    json_adapter(
        "Amazon Transcribe's output",
        lambda job: has(job) and has(job.get("results"), "transcripts"),
        _transcribe,
    ),
    json_adapter("an Amazon Connect Contact Lens transcript", _is_contact_lens, _contact_lens),
    json_adapter(
        "Deepgram's output",
        lambda response: (
            has(response)
            and (
                has(first(response.get("results"), "channels"), "alternatives")
                or has(first(response.get("results"), "utterances"), "transcript")
            )
        ),
        _deepgram,
    ),
    json_adapter("AssemblyAI's output", _assembly_items, _assembly),
    json_adapter("Google Speech-to-Text's output", _is_google, _google),
    json_adapter("Azure Speech's output", lambda result: _azure_phrases(result) is not None, _azure),
]
