"""Which language each segment is in. A speaker keeps to one until there is clear evidence of another."""

from collections.abc import Mapping, Sequence

import numpy as np

from erc.speech.segments import Segment

_SWITCH = 4.0  # the evidence, in nats, that a change of language needs
_ENGLISH = 2.0  # the head start of Whisper's first language, which it doubts when it hears an accent
_STRONGEST = 6.0  # the most that one guess says against a language
_TRUST = (0.4, 2.0, 8.0), (0.0, 1.0, 2.5)  # a segment's seconds, and how much the guess on it counts


Beliefs = Mapping[int, np.ndarray]  # by channel: each language's evidence, less that of the best


def follow(beliefs: Beliefs, segments: Sequence[Segment], scores: np.ndarray) -> tuple[Beliefs, list[int]]:
    """The new beliefs, and the language of each of one channel's next segments, by the Viterbi algorithm.

    `scores` has each segment's log probability for each language.
    """
    channel = segments[0].channel
    # A channel that has not spoken yet probably has the language of the others.
    unheard = np.r_[0, np.full(scores.shape[1] - 1, -_ENGLISH)]
    others = np.mean(list(beliefs.values()), axis=0) / 2 if beliefs else unheard
    totals = [beliefs.get(channel, others)]
    for segment, row in zip(segments, scores, strict=True):
        evidence = np.maximum(row - row.max(), -_STRONGEST) * np.interp(segment.seconds, *_TRUST)
        total = np.maximum(totals[-1], -_SWITCH) + evidence
        totals.append(total - total.max())
    path = [int(totals[-1].argmax())]
    for total in totals[-2:0:-1]:
        path.append(path[-1] if total[path[-1]] >= -_SWITCH else int(total.argmax()))
    return {**beliefs, channel: totals[-1]}, path[::-1]
