"""Turns' audio, compressed so that a page can carry it."""

import base64
import io
from collections.abc import Sequence

from erc.model.audio_erc import SAMPLE_RATE, read_clip
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Turn
from erc.reports.captions import counted

MAX_EMBEDDED_BYTES = 100 << 20  # About five hours of speech. Browsers struggle with larger pages.


class ClipEncoder:
    """Encodes the clips of one page, until it is full."""

    def __init__(self) -> None:
        self.room = MAX_EMBEDDED_BYTES

    def encode(self, turns: Sequence[Turn]) -> tuple[dict[int, str], list[str]]:
        """Base64 MP3 by turn index, and notes on the clips that are left out."""
        clips = {}
        unreadable = surplus = 0
        for index, turn in enumerate(turns):
            if turn.get("audio") is None:
                continue
            if self.room <= 0:
                surplus += 1
                continue
            try:
                clips[index] = _mp3(turn)
                self.room -= len(clips[index])
            except ErcError:  # A model that reads only text never opened it, and its result still stands.
                unreadable += 1
        causes = {"it could not be read": unreadable, "the page has reached its size limit": surplus}
        return clips, [
            f"The audio of {counted(count, 'turn')} is not included: {cause}."
            for cause, count in causes.items()
            if count
        ]


def _mp3(turn: Turn) -> str:
    """MP3 is the one compressed format that libsndfile writes and every browser plays."""
    import soundfile

    buffer = io.BytesIO()
    samples = read_clip(turn).clip(-1, 1)
    soundfile.write(
        buffer, samples, SAMPLE_RATE, format="MP3", bitrate_mode="CONSTANT", compression_level=0.85
    )
    return base64.b64encode(buffer.getvalue()).decode()
