"""A call as it happens: samples in, and each turn out as it ends."""

from collections.abc import Sequence
from copy import copy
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
from erc.speech.transcription import GAP_SECONDS, Earlier, Heard, Transcriber
from erc.speech.voiceprints import voiceprints
from erc.speech.whisper import load_whisper

LONGEST_SECONDS = 15.0  # speech without a pause is cut, so that its result does not wait for ever
_HEARD_SECONDS = 10.0  # Whisper hears a shorter utterance after as many earlier ones as fit in this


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
    """One live conversation.

    Work on a turn starts early in the pause after it, and is thrown away if the speaker goes on.
    """

    def __init__(self, pipeline: Any, blocks: Blocks, options: RecordingOptions) -> None:
        self._blocks, self._detector = blocks, VoiceDetector(blocks.channels, LONGEST_SECONDS)
        self._call, self._is_closed = _Call(pipeline, options, is_mono=blocks.channels == 1), False
        self._prepared: tuple[Segment, _Call, list[Turn]] | None = None

    @property
    def left_out(self) -> int:
        """How many sounds had no recognisable words."""
        return self._call.left_out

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
        turns = [turn for utterance in ended for turn in self._finish(utterance)]
        if not turns and (ending := self._detector.ending()):
            self._prepare(ending)
        return turns

    def close(self) -> list[Turn]:
        """End the conversation, and return the turns that were still open."""
        if self._is_closed:
            return []
        self._is_closed = True
        ended = self._detector.feed(self._blocks.close()) + self._detector.close()
        return [turn for utterance in ended for turn in self._finish(utterance)]

    def _prepare(self, utterance: Utterance) -> tuple["_Call", list[Turn]]:
        if self._prepared is None or self._prepared[0] != utterance.segment:
            call = self._call.copy()
            self._prepared = utterance.segment, call, call.turns(utterance)
        return self._prepared[1:]

    def _finish(self, utterance: Utterance) -> list[Turn]:
        (self._call, turns), self._prepared = self._prepare(utterance), None
        return turns


class _Call:
    """All that one utterance hands on to the next."""

    def __init__(self, pipeline: Any, options: RecordingOptions, is_mono: bool) -> None:
        self.stream, self.options, self.left_out = pipeline.stream(), options, 0
        self.speakers = LiveSpeakers(options.expected_voices) if is_mono else None
        self.earlier: dict[int, list[Earlier]] = {}  # by channel
        self.voices: tuple[int, ...] = ()  # in the order of their first turns
        self.transcriber, members = None, getattr(pipeline, "members", [pipeline])
        if any("text" in member.model.config.modalities for member in members):
            whisper = load_whisper(options.asr_model, options.device or str(members[0].device), options.dtype)
            self.transcriber = Transcriber(whisper, options.language)
        # Whatever the pipeline loads or prepares on first use would otherwise delay the first turn.
        pipeline.stream().push({"text": "Hello.", "audio": (np.zeros(SAMPLE_RATE // 2), SAMPLE_RATE)})

    def copy(self) -> "_Call":
        """Shallow copies do, because these parts replace their state and never edit it."""
        twin = copy(self)
        twin.stream, twin.speakers, twin.transcriber = (
            copy(self.stream),
            copy(self.speakers),
            copy(self.transcriber),
        )
        return twin

    def turns(self, utterance: Utterance) -> list[Turn]:
        segments = self.speakers.assign(voiceprints(utterance)) if self.speakers else [utterance.segment]
        texts: dict[Segment, str | None] = dict.fromkeys(segments)
        if self.transcriber:
            texts = {one.segment: one.text for one in self._heard(self.transcriber, segments, utterance)}
        self.left_out += sum(text == "" for text in texts.values())
        return [
            self._scored(segment, text, utterance) for segment, text in sorted(texts.items()) if text != ""
        ]

    def _heard(self, transcriber: Transcriber, segments: list[Segment], utterance: Utterance) -> list[Heard]:
        channel, room = utterance.segment.channel, _HEARD_SECONDS - utterance.segment.seconds
        earlier = self.earlier.get(channel, [])
        heard = sorted(transcriber.transcribe(segments, utterance.clip, _latest(earlier, room)))
        added = [
            Earlier(utterance.clip(segment), text, language) for segment, text, language in heard if text
        ]
        self.earlier = self.earlier | {channel: _latest(earlier + added, _HEARD_SECONDS)}
        return heard

    def _scored(self, segment: Segment, text: str | None, utterance: Utterance) -> Turn:
        channel = None if self.speakers else segment.channel
        if channel is None:
            self.voices = tuple(dict.fromkeys([*self.voices, segment.voice]))
            number = self.voices.index(segment.voice)
            speaker = self.options.name(number, f"speaker {number + 1}")
        else:
            speaker = self.options.name(channel, f"channel {channel}")
        turn = self.stream.push(
            {"speaker": speaker, "text": text, "audio": (utterance.clip(segment), SAMPLE_RATE)}
        )
        del turn["audio"]
        return {"speaker": speaker, "channel": channel, "start": segment.start, "end": segment.end} | turn


def _latest(speech: list[Earlier], seconds: float) -> list[Earlier]:
    """The most recent speech that fits in `seconds`, as far as it is in one language."""
    fitting: list[Earlier] = []
    for one in reversed(speech):
        seconds -= len(one.samples) / SAMPLE_RATE + GAP_SECONDS
        if seconds < 0 or one.language != speech[-1].language:
            break
        fitting.insert(0, one)
    return fitting
