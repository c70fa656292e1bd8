"""A call as it happens: samples in, and each turn out as it ends."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from erc.model.audio_erc import SAMPLE_RATE
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Turn
from erc.speech.detection import Utterance, VoiceDetector
from erc.speech.options import DEFAULT_ASR_MODEL, RecordingOptions
from erc.speech.segments import Segment
from erc.speech.speakers import LiveSpeakers
from erc.speech.streams import Blocks
from erc.speech.transcription import Transcriber
from erc.speech.voiceprints import voiceprints
from erc.speech.whisper import load_whisper

LONGEST_SECONDS = 15.0  # speech without a pause is cut, so that its result does not wait for ever


def listen(
    pipeline: Any,
    sampling_rate: int = SAMPLE_RATE,
    channels: int = 1,
    *,
    encoding: str = "s16le",
    speakers: Sequence[str] | None = None,
    num_speakers: int | None = None,
    language: str | None = None,
    asr_model: str = DEFAULT_ASR_MODEL,
    device: str | None = None,
    dtype: str = "auto",
) -> "Listener":
    """Start listening to one conversation. Any number of them can share the pipeline, each in its own thread.

    Args:
        pipeline: What `erc.load` returns.
        sampling_rate: That of the samples, in Hz.
        channels: Each of several channels is one speaker. In mono, speakers are told apart by their voices.
        encoding: That of chunks that are bytes: s16le, s32le, f32le, u8, mulaw or alaw.
        speakers: Names for the channels in their order, or for the voices as they appear.
        num_speakers: The most voices to tell apart in mono. By default it is the number of `speakers`.
        language: A code or an English name. By default it is detected turn by turn.
        asr_model: The Whisper checkpoint that transcribes.
        device, dtype: Where and in which type Whisper runs. By default it is on the pipeline's device.
    """
    if not hasattr(pipeline, "stream"):
        raise ErcError(
            f"listen needs a pipeline, such as erc.load() returns, not a {type(pipeline).__name__}"
        )
    options = RecordingOptions(asr_model, language, speakers, num_speakers, device=device, dtype=dtype)
    blocks = Blocks(sampling_rate, channels, encoding)
    if channels > 1 and (num_speakers not in (None, channels) or len(speakers or ()) > channels):
        raise ErcError(
            f"each of the {channels} channels is one speaker, but speakers or num_speakers disagrees"
        )
    return Listener(pipeline, blocks, options)


class Listener:
    """One live conversation. `left_out` counts the sounds that had no recognisable words."""

    def __init__(self, pipeline: Any, blocks: Blocks, options: RecordingOptions) -> None:
        self._stream, self._blocks, self._options = pipeline.stream(), blocks, options
        self._detector = VoiceDetector(blocks.channels, LONGEST_SECONDS)
        self._speakers = LiveSpeakers(options.expected_voices) if blocks.channels == 1 else None
        self._numbers: dict[int, int] = {}  # of the voices that have had a turn
        self._transcriber, self._is_closed, self.left_out = None, False, 0
        members = getattr(pipeline, "members", [pipeline])
        if any("text" in member.model.config.modalities for member in members):
            whisper = load_whisper(options.asr_model, options.device or str(members[0].device), options.dtype)
            self._transcriber = Transcriber(whisper, options.language)
        # Whatever is loaded or prepared on first use would otherwise delay the first turn.
        pipeline.stream().push(
            {"text": "Hello.", "audio": (np.zeros(SAMPLE_RATE // 2, np.float32), SAMPLE_RATE)}
        )

    def feed(self, samples: Any) -> list[Turn]:
        """Take the next chunk, of any size, and return the turns that it ends.

        A chunk is bytes in the stream's encoding, or an array of integers or of floats from -1 to 1. Its
        shape is (n, channels) or (channels, n), or else it is flat with the channels interleaved.
        """
        if self._is_closed:
            raise ErcError("this listener is closed; call erc.listen for a new one")
        ended = (
            utterance for block in self._blocks.feed(samples) for utterance in self._detector.feed(block)
        )
        return [turn for utterance in ended for turn in self._turns(utterance)]

    def close(self) -> list[Turn]:
        """End the conversation, and return the turns that were still open."""
        if self._is_closed:
            return []
        self._is_closed = True
        ended = self._detector.feed(self._blocks.close()) + self._detector.close()
        return [turn for utterance in ended for turn in self._turns(utterance)]

    def _turns(self, utterance: Utterance) -> list[Turn]:
        segments = self._speakers.assign(voiceprints(utterance)) if self._speakers else [utterance.segment]
        texts: dict[Segment, str | None] = dict.fromkeys(segments)
        if self._transcriber:
            texts = {one.segment: one.text for one in self._transcriber.transcribe(segments, utterance.clip)}
        self.left_out += sum(text == "" for text in texts.values())
        return [
            self._scored(segment, text, utterance) for segment, text in sorted(texts.items()) if text != ""
        ]

    def _scored(self, segment: Segment, text: str | None, utterance: Utterance) -> Turn:
        if self._speakers:
            number = self._numbers.setdefault(segment.voice, len(self._numbers))
            speaker, channel = self._options.name(number, f"speaker {number + 1}"), None
        else:
            speaker, channel = (
                self._options.name(segment.channel, f"channel {segment.channel}"),
                segment.channel,
            )
        turn = self._stream.push(
            {"speaker": speaker, "text": text, "audio": (utterance.clip(segment), SAMPLE_RATE)}
        )
        del turn["audio"]
        placed: Any = {"speaker": speaker, "channel": channel, "start": segment.start, "end": segment.end}
        return placed | turn
