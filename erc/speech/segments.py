"""Stretches of speech, and how they are cut."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from erc.model.audio_erc import SAMPLE_RATE

MAX_SEGMENT_SECONDS = 28.0  # Whisper hears 30 s at a time
PAUSE_SECONDS = 0.6  # ends a turn


@dataclass(frozen=True, order=True)
class Segment:
    """A stretch of speech. `voice` numbers the speakers of one channel, where they have been told apart."""

    start: float
    end: float
    channel: int
    voice: int = 0

    @property
    def seconds(self) -> float:
        return self.end - self.start


Clips = Callable[[Segment], np.ndarray]  # gives a segment's samples at 16 kHz


def split(segment: Segment, earliest: float, latest: float, clips: Clips) -> tuple[Segment, Segment]:
    """Two parts, which meet at the quietest moment from `earliest` to `latest` seconds into the segment."""
    samples = clips(replace(segment, start=segment.start + earliest, end=segment.start + latest))
    frame = SAMPLE_RATE // 10
    quietest = samples[: len(samples) // frame * frame].reshape(-1, frame).std(axis=1).argmin()
    cut = round(segment.start + earliest + float(quietest + 0.5) / 10, 3)
    return replace(segment, end=cut), replace(segment, start=cut)
