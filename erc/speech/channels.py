"""Whether two channels carry different voices or one sound twice.

They are compared by their loudness over time, which a DC offset, a delay, an inverted phase and a lossy
codec all leave alone.
"""

import numpy as np

from erc.model.audio_decoding_erc import Source
from erc.model.audio_erc import read_pieces

_FRAME_SECONDS = 0.032
_LONGEST_DELAY = 8  # frames
_SAME_RHYTHM = 0.9  # the correlation of two channels' loudness
_OWN_FRAMES = 8  # a channel that is loud for this long while the other is quiet has a sound of its own


def distinct_channels(source: Source) -> list[int]:
    """The channels that are not a copy of a louder one, or of an earlier one that is as loud."""
    if source.channels == 1:
        return [0]
    levels = _levels(source)
    order = np.argsort(-levels.mean(axis=1) * 0.9 ** np.arange(source.channels), kind="stable")
    kept: list[int] = []
    for channel in order.tolist():
        if not any(_is_copy(levels[channel], levels[other]) for other in kept):
            kept.append(channel)
    return sorted(kept)


def is_echo(levels: np.ndarray, index: int) -> bool:
    """Whether a louder channel rises and falls with this one: one voice, picked up by two microphones.

    `levels` has the shape (channels, frames).
    """
    ranks = [(level, -channel) for channel, level in enumerate(levels.mean(axis=1))]
    delay = min(_LONGEST_DELAY, levels.shape[1] // 16)  # any two short words match at some delay
    louder = (levels[channel] for channel, rank in enumerate(ranks) if rank > ranks[index])
    return any(_correlation(levels[index], other, delay) > _SAME_RHYTHM for other in louder)


def _levels(source: Source) -> np.ndarray:
    """Each frame's deviation from its mean, of shape (channels, frames)."""
    size, rest = round(_FRAME_SECONDS * source.rate), np.zeros((source.channels, 0), np.float32)
    levels = [np.zeros((source.channels, 1), np.float32)]
    for piece in read_pieces(source, 0, source.frames):
        samples = np.concatenate([rest, np.ascontiguousarray(piece.T)], axis=1)
        count = samples.shape[1] // size
        levels.append(samples[:, : count * size].reshape(source.channels, count, size).std(axis=2))
        rest = samples[:, count * size :]
    return np.concatenate(levels, axis=1)


def _is_copy(levels: np.ndarray, original: np.ndarray) -> bool:
    if _correlation(levels, original, min(_LONGEST_DELAY, len(levels) // 16)) <= _SAME_RHYTHM:
        return False
    # A listener's short reply hardly changes the correlation of a long call's echo.
    around = np.lib.stride_tricks.sliding_window_view(
        np.pad(original, _LONGEST_DELAY), 2 * _LONGEST_DELAY + 1
    )
    expected = around.max(axis=1) * np.linalg.norm(levels) / np.linalg.norm(original)
    return bool((levels > 3 * expected + levels.mean()).sum() < _OWN_FRAMES)


def _correlation(one: np.ndarray, other: np.ndarray, delay: int) -> float:
    """The highest correlation at any delay of up to `delay` frames."""
    one, other = one - one.mean(), other - other.mean()
    scale = float(np.linalg.norm(one) * np.linalg.norm(other))
    return float(np.correlate(np.pad(one, delay), other).max()) / scale if scale else 0.0
