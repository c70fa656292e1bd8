"""How a recording or a live stream is turned into turns."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path

from erc.model.errors_erc import ErcError

DEFAULT_ASR_MODEL = "openai/whisper-base"
MAX_SPEAKERS = 32


@dataclass(frozen=True)
class RecordingOptions:
    """The options of `erc.read_conversations` for recordings.

    Attributes:
        asr_model: The Whisper checkpoint that transcribes.
        language: A code or an English name. By default it is the one that `asr_model` is pinned to, or is
            detected turn by turn.
        speakers: Names for the channels in their order, or for a mono recording's voices as they appear.
        num_speakers: How many people speak. By default it is the number of `speakers`, or is estimated.
        rttm: A diarizer's RTTM file, or a folder of them, which then says who spoke when.
        transcribe: Whether the turns get their words. A model that reads only the voice needs none.
        cache: Whether the transcript is kept on disk, and taken from there the next time.
        device, dtype: Where and in which type Whisper runs, as for `erc.load`.
    """

    asr_model: str = DEFAULT_ASR_MODEL
    language: str | None = None
    speakers: Sequence[str] | None = None
    num_speakers: int | None = None
    rttm: str | Path | None = None
    transcribe: bool = True
    cache: bool = True
    device: str | None = None
    dtype: str = "auto"

    def __post_init__(self) -> None:
        names, count = self.speakers, self.num_speakers
        if names is not None:
            if not isinstance(names, list | tuple) or not all(
                isinstance(n, str) and n.strip() for n in names
            ):
                raise ErcError(
                    f'speakers is {names!r}; expected a list of names, such as ["agent", "customer"]'
                )
            if len(set(names)) < len(names):
                raise ErcError(f"speakers has a name twice: {', '.join(names)}")
        if count is not None and not (isinstance(count, Integral) and 1 <= count <= MAX_SPEAKERS):
            raise ErcError(f"num_speakers is {count!r}; expected a whole number from 1 to {MAX_SPEAKERS}")
        if count and names and len(names) > count:
            raise ErcError(f"speakers has {len(names)} names, but num_speakers is {count}")
        if count and self.rttm:
            raise ErcError("the RTTM file says how many people speak, so leave out num_speakers")
        if not isinstance(self.language, str | None):
            raise ErcError(f"language is {self.language!r}; expected a code or a name, such as en or German")

    @property
    def expected_voices(self) -> int | None:
        """How many voices to look for in mono. A single name may be only that of the first."""
        return self.num_speakers or (len(self.speakers) if self.speakers and len(self.speakers) > 1 else None)

    def name(self, number: int, default: str) -> str:
        """The name that `speakers` has at `number`, if it has so many."""
        return self.speakers[number] if self.speakers and number < len(self.speakers) else default
