"""Which language each segment is in. A speaker keeps to one until there is clear evidence of another."""

from collections.abc import Sequence

import numpy as np

from erc.speech.segments import Segment

_SWITCH = 4.0  # the evidence, in nats, that a change of language needs
_STRONGEST = 6.0  # the most that one guess says against a language
_TRUST = (0.4, 2.0, 8.0), (0.0, 1.0, 2.5)  # a segment's seconds, and how much the guess on it counts


class LanguageTracker:
    """A hidden Markov model for each channel. It remembers only how it stood after the latest segment."""

    def __init__(self) -> None:
        self.totals: dict[int, np.ndarray] = {}

    def assign(self, segments: Sequence[Segment], scores: np.ndarray) -> list[int]:
        """The language of each of one channel's next segments, from their log probabilities."""
        channel = segments[0].channel
        # A channel that has not spoken yet probably has the language of the others.
        others = np.mean(list(self.totals.values()), axis=0) / 2 if self.totals else np.zeros(scores.shape[1])
        totals = [self.totals.get(channel, others)]
        for segment, row in zip(segments, scores, strict=True):
            evidence = np.maximum(row - row.max(), -_STRONGEST) * np.interp(segment.seconds, *_TRUST)
            total = np.maximum(totals[-1], -_SWITCH) + evidence
            totals.append(total - total.max())
        self.totals[channel], path = totals[-1], [int(totals[-1].argmax())]
        for total in totals[-2:0:-1]:
            path.append(path[-1] if total[path[-1]] >= -_SWITCH else int(total.argmax()))
        return path[::-1]
