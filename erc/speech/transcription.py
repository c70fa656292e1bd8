"""Segments of speech become text.

Whisper makes fewer mistakes with more to hear. So each channel's segments are packed into windows, and its
attention hands every word back to its segment.
"""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from erc.model.audio_erc import SAMPLE_RATE
from erc.speech.languages import LanguageTracker
from erc.speech.segments import Clips, Segment, split
from erc.speech.whisper import POSITIONS_PER_SECOND, WINDOW_SECONDS, Hypothesis, Whisper
from erc.speech.whisper_network import Encoded

_GAP_SECONDS = 0.3
_BATCH_WINDOWS = 8
_RETRY_SECONDS = 1.5  # a wordless segment this long may have been skipped, and is heard again
_SPLIT_SECONDS = 8.0  # a segment this long is halved when the decoder loops on it
_UNSPACED_LANGUAGES = {"zh", "yue", "ja", "th", "lo", "my", "km", "bo"}
# The three signs of a hallucination, with the thresholds of the Whisper paper (section 4.5).
_NO_SPEECH, _LOG_PROBABILITY, _COMPRESSION = 0.6, -1.0, 2.4


class Heard(NamedTuple):
    segment: Segment
    text: str  # "" where there are no words
    language: str


@dataclass
class _Window:
    segments: list[Segment]
    language: str | None
    is_retry: bool = False


class Transcriber:
    """One recording's or one stream's way through Whisper."""

    def __init__(self, whisper: Whisper, language: str | None = None) -> None:
        self.whisper, self.tracker = whisper, LanguageTracker()
        self.language = whisper.language_code(language) if language else whisper.pinned_language

    def transcribe(self, segments: Iterable[Segment], clips: Clips) -> Iterator[Heard]:
        """Every segment once, in no fixed order. A long one may come in parts. `clips` gives the samples."""
        queue = deque(_Window(packed, self.language) for packed in pack(segments))
        while queue:
            batch: list[tuple[_Window, Encoded]] = []
            while queue and len(batch) < _BATCH_WINDOWS:
                window = queue.popleft()
                encoded = self.whisper.encode(_samples(window.segments, clips))
                parts = [window] if window.language else self._by_language(window, encoded)
                if len(parts) == 1:
                    batch.append((parts[0], encoded))
                else:
                    queue += parts
            languages = [str(window.language) for window, _ in batch]
            hypotheses = self.whisper.decode([encoded for _, encoded in batch], languages)
            for (window, _), hypothesis in zip(batch, hypotheses, strict=True):
                heard, again = self._accept(window, hypothesis, clips)
                queue += again
                yield from heard

    def _by_language(self, window: _Window, encoded: Encoded) -> list[_Window]:
        """A window for each run of segments in one language."""
        scores = self.whisper.language_scores(encoded, list(pairwise([0, *_end_positions(window.segments)])))
        pairs = zip(self.tracker.assign(window.segments, scores), window.segments, strict=True)
        return [
            _Window([segment for _, segment in run], self.whisper.languages[index])
            for index, run in groupby(pairs, key=lambda pair: pair[0])
        ]

    def _accept(
        self, window: _Window, hypothesis: Hypothesis, clips: Clips
    ) -> tuple[list[Heard], list[_Window]]:
        """What was heard, and the windows that have to be heard again."""
        segments, language = window.segments, str(window.language)
        if _loops(hypothesis, self.whisper, alone=len(segments) == 1) and (
            halves := _halves(segments, clips)
        ):
            return [], [replace(window, segments=half) for half in halves]
        texts = [""] * len(segments)
        if _is_speech(hypothesis, doubted=window.is_retry or not hypothesis.finished):
            texts = _share_out(hypothesis, segments, self.whisper, language)
        heard = [Heard(segment, text, language) for segment, text in zip(segments, texts, strict=True)]
        skipped = [
            one.segment
            for one in heard
            if any(texts) and not one.text and one.segment.seconds >= _RETRY_SECONDS
        ]
        again = [_Window(packed, language, is_retry=True) for packed in pack(skipped)]
        return [one for one in heard if one.segment not in skipped], again


def pack(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    """Consecutive segments of one channel, as many as fit in a window."""
    ordered = sorted(segments, key=lambda segment: (segment.channel, segment.start))
    for _, same_channel in groupby(ordered, key=lambda segment: segment.channel):
        window: list[Segment] = []
        for segment in same_channel:
            if window and _ends([*window, segment])[-1] + _GAP_SECONDS > WINDOW_SECONDS:
                yield window
                window = []
            window.append(segment)
        yield window


def best_path(scores: np.ndarray, may_advance: list[bool]) -> list[int]:
    """For each row of `scores` a column, never going back, with the largest sum."""
    totals = [scores[0]]
    for row, free in zip(scores[1:], may_advance[1:], strict=True):
        totals.append(row + (np.maximum.accumulate(totals[-1]) if free else totals[-1]))
    path = [int(totals[-1].argmax())]
    for total, free in zip(totals[-2::-1], may_advance[:0:-1], strict=True):
        path.append(int(total[: path[-1] + 1].argmax()) if free else path[-1])
    return path[::-1]


def _gaps(window: list[Segment]) -> list[float]:
    """The silence before each segment. Segments that adjoin stay joined, in case a word spans them."""
    return [0.0, *(_GAP_SECONDS * (one.end != following.start) for one, following in pairwise(window))]


def _ends(window: list[Segment]) -> np.ndarray:
    """The second at which each segment ends in its window."""
    return np.cumsum(np.add(_gaps(window), [segment.seconds for segment in window]))


def _end_positions(window: list[Segment]) -> list[int]:
    return (_ends(window) * POSITIONS_PER_SECOND).astype(int).tolist()


def _samples(window: list[Segment], clips: Clips) -> np.ndarray:
    gaps = [round(gap * SAMPLE_RATE) for gap in _gaps(window)]
    parts = [np.pad(clip - clip.mean(), (gap, 0)) for gap, clip in zip(gaps, map(clips, window), strict=True)]
    return np.concatenate(parts)[: WINDOW_SECONDS * SAMPLE_RATE]


def _share_out(hypothesis: Hypothesis, window: list[Segment], whisper: Whisper, language: str) -> list[str]:
    """The text of each segment of the window."""
    tokens = np.array(hypothesis.tokens)
    pieces = [whisper.text([token]) for token in hypothesis.tokens]
    if language in _UNSPACED_LANGUAGES:  # a character can span several tokens
        whole = [not whisper.text(hypothesis.tokens[:i]).endswith("\ufffd") for i in range(len(pieces))]
        starts_word = [w and _is_spoken(piece) for w, piece in zip(whole, pieces, strict=True)]
    else:  # a phone number is written as one word, but spoken with pauses
        starts_word = [
            piece.startswith(" ") or (piece.isdigit() and before.strip("0123456789- ") == "")
            for before, piece in pairwise(["", *pieces])
        ]
    # A gap counts towards the segment after it, where attention waits for the next word.
    spans = pairwise([0, *_end_positions(window)])
    mass = np.stack([hypothesis.attention[:, first:stop].sum(axis=1) for first, stop in spans], axis=1)
    path = np.array(best_path(mass * [[_is_spoken(piece)] for piece in pieces], starts_word))
    texts = [whisper.text(tokens[path == index].tolist()).strip() for index in range(len(window))]
    return [text if _is_spoken(text) else "" for text in texts]


def _is_spoken(text: str) -> bool:
    return any(character.isalnum() or character == "\ufffd" for character in text)


def _is_speech(hypothesis: Hypothesis, doubted: bool) -> bool:
    """Whisper writes words over noise too. Both signs of that reject a window, and one a doubted window."""
    signs = (hypothesis.no_speech > _NO_SPEECH) + (fmean(hypothesis.log_probabilities) < _LOG_PROBABILITY)
    return bool(hypothesis.tokens) and signs + doubted < 2


def _loops(hypothesis: Hypothesis, whisper: Whisper, alone: bool) -> bool:
    """People repeat themselves too, so a segment heard alone only has to come to an end."""
    text = whisper.text(hypothesis.tokens).encode()
    return not hypothesis.finished or (not alone and len(text) > _COMPRESSION * len(zlib.compress(text)))


def _halves(window: list[Segment], clips: Clips) -> list[list[Segment]]:
    """Two smaller windows. A lone segment is split at the quietest moment of its middle, unless short."""
    if len(window) > 1:
        return [window[: len(window) // 2], window[len(window) // 2 :]]
    segment = window[0]
    if segment.seconds < _SPLIT_SECONDS:
        return []
    return [[part] for part in split(segment, segment.seconds / 3, 2 * segment.seconds / 3, clips)]
