"""A speech service's words or phrases become turns, each with a speaker."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from erc.inputs.formats.adapter import Fields
from erc.inputs.notes import Notes

PAUSE_SECONDS = 1.5  # ends a turn
_BREATH_SECONDS = 0.4  # ends one too after a sentence by an unknown speaker, or if another channel spoke
_LONG_SECONDS, _LONGEST_SECONDS = 30, 120  # a monologue is cut after a sentence, or else anywhere
_BETWEEN_IDEOGRAPHS = re.compile(
    "(?<=[\u3000-\u30ff\u4e00-\u9fff\uff00-\uffef]) (?=[\u3000-\u30ff\u4e00-\u9fff])"
)


class Speech(NamedTuple):
    text: str
    start: Any  # in seconds
    end: Any
    speaker: Any = None
    channel: int | None = None  # from 0


def join_words(words: Iterable[Speech]) -> list[Speech]:
    """A turn lasts until its speaker pauses or gives way. Talking over it on another channel is no end."""
    turns: list[list[Speech]] = []
    open_turns: dict[int | None, list[Speech]] = {}
    previous = None
    for word in sorted(words, key=lambda word: word.start):
        turn = open_turns.get(word.channel)
        if turn is None or _ends(turn, word, interrupted=turn[-1] is not previous):
            turn = open_turns[word.channel] = []
            turns.append(turn)
        turn.append(previous := word)
    texts = (_BETWEEN_IDEOGRAPHS.sub("", " ".join(word.text for word in turn)) for turn in turns)
    return [turn[0]._replace(text=text, end=turn[-1].end) for turn, text in zip(turns, texts, strict=True)]


def as_turns(phrases: Iterable[Speech], notes: Notes) -> Iterator[Fields]:
    """Where there are several channels, each has speakers of its own."""
    distinct: dict[Any, Speech] = {}
    for number, phrase in enumerate(phrases):
        kept = distinct.setdefault(
            (phrase.text, phrase.start, phrase.end, phrase.start is None and number), phrase
        )
        notes.count("Phrases that two channels have alike, read once", number=kept is not phrase)
    channels = {phrase.channel for phrase in distinct.values()}
    voices = {(phrase.channel, phrase.speaker) for phrase in distinct.values()}
    names = {speaker for _, speaker in voices}
    if len(channels) <= 1 and names == {None}:
        notes.say("The transcript names no speakers, so they are unknown")
    for text, start, end, speaker, channel in distinct.values():
        if len(channels) > 1 and (None in names or len(names) < len(voices)):
            speaker = f"channel {channel}" + (f", speaker {speaker}" if len(voices) > len(channels) else "")
        yield {
            "speaker": speaker,
            "text": text,
            "start": start,
            "end": end,
            "channel": channel if len(channels) > 1 else None,
        }


def _ends(turn: list[Speech], word: Speech, interrupted: bool) -> bool:
    last = turn[-1]
    pause, length = word.start - last.end, last.end - turn[0].start
    if word.speaker != last.speaker or pause >= PAUSE_SECONDS or length >= _LONGEST_SECONDS:
        return True
    if last.text.endswith((".", "?", "!", "。", "？", "！")):
        return interrupted or length >= _LONG_SECONDS or (word.speaker is None and pause >= _BREATH_SECONDS)
    return interrupted and pause >= _BREATH_SECONDS
