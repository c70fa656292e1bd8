"""Segments of speech become text.

Whisper costs the same for one second as for thirty, and makes fewer mistakes with more to hear. So each
channel's segments are packed into 30 s windows, and its attention hands every word back to its segment.
"""

import zlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np
from tqdm.auto import tqdm

from erc.model.audio_decoding_erc import Source
from erc.model.audio_erc import SAMPLE_RATE, cut_clip
from erc.speech.voice_activity import Segment
from erc.speech.whisper import POSITIONS_PER_SECOND, WINDOW_SECONDS, Hypothesis, Whisper

_GAP_SECONDS = 0.3
_BATCH_WINDOWS = 8
_RETRY_SECONDS = 1.5  # a wordless segment this long may have been skipped, and is heard again
_SPLIT_SECONDS = 8.0  # a segment this long is halved when the decoder loops on it
_UNSPACED_LANGUAGES = {"zh", "yue", "ja", "th", "lo", "my", "km", "bo"}
# The three signs of a hallucination, with the thresholds of the Whisper paper (section 4.5).
_NO_SPEECH, _LOG_PROBABILITY, _COMPRESSION = 0.6, -1.0, 2.4


def transcribe(
    source: Source, segments: list[Segment], whisper: Whisper, language: str | None
) -> tuple[dict[Segment, str], str | None]:
    """Each segment's text ("" where there are no words), and the language. Long segments may be halved."""
    texts: dict[Segment, str] = {}
    retried: set[Segment] = set()
    queue = list(pack(segments))
    with tqdm(total=len(segments), desc="Transcribing", unit="turn", disable=None, leave=False) as progress:
        while queue:
            batch, queue, skipped = queue[:_BATCH_WINDOWS], queue[_BATCH_WINDOWS:], []
            hypotheses, language = whisper.transcribe([_samples(source, w) for w in batch], language)
            for window, hypothesis in zip(batch, hypotheses, strict=True):
                if _loops(hypothesis, whisper, alone=len(window) == 1):
                    halves = _halves(source, window)
                    queue += halves
                    texts |= {} if halves else {window[0]: ""}
                    continue
                found = [""] * len(window)
                if _is_speech(hypothesis, doubted=window[0] in retried):
                    found = _share_out(hypothesis, window, whisper, language)
                texts |= zip(window, found, strict=True)
                if any(found):
                    skipped += [s for s in window if not texts[s] and s.seconds >= _RETRY_SECONDS]
            for segment in skipped:
                del texts[segment]
            retried.update(skipped)
            queue += pack(skipped)
            progress.update(min(len(texts), len(segments)) - progress.n)
    return dict(sorted(texts.items())), language


def pack(segments: list[Segment]) -> Iterator[list[Segment]]:
    """Consecutive segments of one channel, as many as fit in a window."""
    ordered = sorted(segments, key=lambda segment: (segment.channel, segment.start))
    for _, same_channel in groupby(ordered, key=lambda segment: segment.channel):
        window: list[Segment] = []
        for segment in same_channel:
            if window and _ends([*window, segment])[-1] > WINDOW_SECONDS:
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


def _ends(window: list[Segment]) -> np.ndarray:
    """The second at which each segment, with the gap after it, ends in its window."""
    return np.cumsum([segment.seconds + _GAP_SECONDS for segment in window])


def _samples(source: Source, window: list[Segment]) -> np.ndarray:
    gap = round(_GAP_SECONDS * SAMPLE_RATE)
    return np.concatenate([np.pad(cut_clip(source, vars(segment)), (0, gap)) for segment in window])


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
    ends = ((_ends(window) - _GAP_SECONDS) * POSITIONS_PER_SECOND).astype(int)
    # A gap counts towards the segment after it, where attention waits for the next word.
    mass = np.add.reduceat(np.stack(hypothesis.attention)[:, : ends[-1]], [0, *ends[:-1]], axis=1)
    path = np.array(best_path(mass * [[_is_spoken(piece)] for piece in pieces], starts_word))
    texts = [whisper.text(tokens[path == index].tolist()).strip() for index in range(len(window))]
    return [text if _is_spoken(text) else "" for text in texts]


def _is_spoken(text: str) -> bool:
    return any(character.isalnum() or character == "\ufffd" for character in text)


def _is_speech(hypothesis: Hypothesis, doubted: bool) -> bool:
    """Whisper writes words over noise too. Both signs of that reject a window, and one a second hearing."""
    mean = hypothesis.log_probability / (len(hypothesis.tokens) + 1)
    signs = (hypothesis.no_speech > _NO_SPEECH) + (mean < _LOG_PROBABILITY)
    return bool(hypothesis.tokens) and signs + doubted < 2


def _loops(hypothesis: Hypothesis, whisper: Whisper, alone: bool) -> bool:
    """People repeat themselves too, so a segment heard alone only has to come to an end."""
    text = whisper.text(hypothesis.tokens).encode()
    return not hypothesis.finished or (not alone and len(text) > _COMPRESSION * len(zlib.compress(text)))


def _halves(source: Source, window: list[Segment]) -> list[list[Segment]]:
    """Two smaller windows. A lone segment is split at the quietest moment of its middle, unless short."""
    if len(window) > 1:
        return [window[: len(window) // 2], window[len(window) // 2 :]]
    segment = window[0]
    if segment.seconds < _SPLIT_SECONDS:
        return []
    middle = replace(
        segment, start=segment.start + segment.seconds / 3, end=segment.end - segment.seconds / 3
    )
    samples, frame = cut_clip(source, vars(middle)), SAMPLE_RATE // 10
    quietest = samples[: len(samples) // frame * frame].reshape(-1, frame).std(axis=1).argmin()
    cut = round(middle.start + float(quietest + 0.5) / 10, 3)
    return [[replace(segment, end=cut)], [replace(segment, start=cut)]]
