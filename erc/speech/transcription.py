"""Segments of speech become text.

Whisper makes fewer mistakes with more to hear. So each channel's segments are packed into windows, and its
attention hands every word back to its segment.
"""

import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from erc.model.audio_erc import SAMPLE_RATE
from erc.speech.languages import Beliefs, follow
from erc.speech.segments import Clips, Segment, split
from erc.speech.whisper import POSITIONS_PER_SECOND, WINDOW_SECONDS, Hypothesis, Whisper
from erc.speech.whisper_network import Encoded

GAP_SECONDS = 0.3
_BATCH_WINDOWS = 4  # each takes about 90 MB with whisper-base
_RETRY_SECONDS = 1.5  # a wordless segment this long may have been skipped, and is heard again
_SPLIT_SECONDS = 8.0  # a segment this long is halved when the decoder loops on it
_UNSPACED_LANGUAGES = {"zh", "yue", "ja", "th", "lo", "my", "km", "bo"}
# The three signs of a hallucination, with the thresholds of the Whisper paper (section 4.5).
_NO_SPEECH, _LOG_PROBABILITY, _COMPRESSION = 0.6, -1.0, 2.4


class Heard(NamedTuple):
    segment: Segment
    text: str  # "" where there are no words
    language: str


class Earlier(NamedTuple):
    """Speech that has its words already."""

    samples: np.ndarray
    text: str
    language: str


@dataclass
class _Window:
    """Whisper hears the `earlier` speech first, and is given its words."""

    segments: list[Segment]
    language: str | None
    earlier: Sequence[Earlier] = ()
    is_retry: bool = False

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Each segment's encoder positions. A gap counts towards the next one, where attention waits."""
        lead = sum(len(one.samples) / SAMPLE_RATE + GAP_SECONDS for one in self.earlier)
        edges = np.r_[max(0, lead - GAP_SECONDS), lead + _ends(self.segments)] * POSITIONS_PER_SECOND
        return list(pairwise(edges.astype(int).tolist()))

    def samples(self, clips: Clips) -> np.ndarray:
        parts = [np.pad(one.samples, (0, round(GAP_SECONDS * SAMPLE_RATE))) for one in self.earlier]
        for gap, clip in zip(_gaps(self.segments), map(clips, self.segments), strict=True):
            parts.append(np.pad(clip - clip.mean(), (round(gap * SAMPLE_RATE), 0)))
        return np.concatenate(parts)[: WINDOW_SECONDS * SAMPLE_RATE]


class Transcriber:
    """One recording's or one stream's way through Whisper."""

    def __init__(self, whisper: Whisper, language: str | None = None) -> None:
        self.whisper = whisper
        self.beliefs: Beliefs = {}
        self.language = whisper.language_code(language) if language else whisper.pinned_language

    def transcribe(
        self, segments: Iterable[Segment], clips: Clips, earlier: Sequence[Earlier] = ()
    ) -> Iterator[Heard]:
        """Every segment once, in no fixed order. A long one may come in parts.

        `earlier` speech helps with a few seconds of segments, and must fit in one window with them.
        """
        queue = deque(_Window(packed, self.language, earlier) for packed in pack(segments))
        while queue:
            batch: list[tuple[_Window, Encoded]] = []
            while queue and len(batch) < _BATCH_WINDOWS:
                window = queue.popleft()
                encoded = self.whisper.encode(window.samples(clips))
                parts = [window] if window.language else self._by_language(window, encoded)
                if len(parts) == 1 and all(one.language == parts[0].language for one in window.earlier):
                    batch.append((replace(window, language=parts[0].language), encoded))
                else:
                    queue += [replace(part, earlier=()) for part in parts]
            if not batch:
                break
            languages = [str(window.language) for window, _ in batch]
            known = " ".join(one.text for one in batch[0][0].earlier)
            hypotheses = self.whisper.decode([encoded for _, encoded in batch], languages, known)
            for (window, _), hypothesis in zip(batch, hypotheses, strict=True):
                heard, again = self._accept(window, hypothesis, clips)
                queue += again
                yield from heard

    def _by_language(self, window: _Window, encoded: Encoded) -> list[_Window]:
        """A window for each run of segments in one language."""
        scores = self.whisper.language_scores(encoded, window.spans)
        self.beliefs, path = follow(self.beliefs, window.segments, scores)
        return [
            _Window([segment for _, segment in run], self.whisper.languages[index])
            for index, run in groupby(zip(path, window.segments, strict=True), key=lambda pair: pair[0])
        ]

    def _accept(
        self, window: _Window, hypothesis: Hypothesis, clips: Clips
    ) -> tuple[list[Heard], list[_Window]]:
        """What was heard, and the windows that have to be heard again."""
        segments, language = window.segments, str(window.language)
        if _loops(hypothesis, self.whisper, alone=len(segments) == 1) and (
            halves := _halves(segments, clips)
        ):
            return [], [_Window(half, language, is_retry=window.is_retry) for half in halves]
        texts = [""] * len(segments)
        if _is_speech(hypothesis, doubted=window.is_retry or not hypothesis.finished):
            texts = _share_out(hypothesis, window.spans, self.whisper, language)
        if window.earlier:  # the marks that end the earlier words
            texts[0] = texts[0].lstrip(" ,.;:?!-，。？！、")
        heard = [Heard(segment, text, language) for segment, text in zip(segments, texts, strict=True)]
        wordless = [one.segment for one in heard if not one.text] if any(texts) or window.earlier else []
        skipped = [segment for segment in wordless if segment.seconds >= _RETRY_SECONDS]
        again = [_Window(packed, language, is_retry=True) for packed in pack(skipped)]
        return [one for one in heard if one.segment not in skipped], again


def pack(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    """Consecutive segments of one channel, as many as fit in a window."""
    ordered = sorted(segments, key=lambda segment: (segment.channel, segment.start))
    for _, same_channel in groupby(ordered, key=lambda segment: segment.channel):
        window: list[Segment] = []
        for segment in same_channel:
            if window and _ends([*window, segment])[-1] + GAP_SECONDS > WINDOW_SECONDS:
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
    return [0.0, *(GAP_SECONDS * (one.end != following.start) for one, following in pairwise(window))]


def _ends(window: list[Segment]) -> np.ndarray:
    """The second at which each segment ends in its window."""
    return np.cumsum(np.add(_gaps(window), [segment.seconds for segment in window]))


def _share_out(
    hypothesis: Hypothesis, spans: list[tuple[int, int]], whisper: Whisper, language: str
) -> list[str]:
    """The text of each span of the window."""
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
    mass = np.stack([hypothesis.attention[:, first:stop].sum(axis=1) for first, stop in spans], axis=1)
    path = np.array(best_path(mass * [[_is_spoken(piece)] for piece in pieces], starts_word))
    texts = [whisper.text(tokens[path == index].tolist()).strip() for index in range(len(spans))]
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
