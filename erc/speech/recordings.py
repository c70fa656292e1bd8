"""A recording without a transcript becomes turns."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from erc.model.audio_decoding_erc import Source, mix_down, open_audio
from erc.model.audio_erc import cut_clip, read_pieces, resampled
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue, new_turn
from erc.speech.channels import distinct_channels
from erc.speech.detection import Utterance, VoiceDetector
from erc.speech.options import RecordingOptions
from erc.speech.rttm import SpeakerSpan, segments_of, spans_for
from erc.speech.segments import Clips, Segment
from erc.speech.transcripts import CacheEntry, Transcript

_LISTED_TIMES = 10


def read_recording(path: Path, **recording: Any) -> Dialogue:
    """The options are those of `RecordingOptions`."""
    options = RecordingOptions(**recording)
    spans = spans_for(path, Path(options.rttm)) if options.rttm else []
    with open_audio(path) as source:
        if source.frames <= 0:
            raise ErcError("it holds no samples")
        transcript = _transcript(path, source, spans, options)
    spoken = {segment: text for segment, text in sorted(transcript.texts.items()) if text != ""}
    names, audio = _names(list(spoken), transcript.channels, spans, options), str(path.resolve())
    turns = [
        new_turn(
            row,
            speaker=names[segment.channel, segment.voice],
            text=text,
            audio=audio,
            channel=transcript.channels[segment.channel],
            start=segment.start,
            end=segment.end,
        )
        for row, (segment, text) in enumerate(spoken.items(), 1)
    ]
    notes = transcript.notes if turns else ["No speech was found."]
    if turns and (unused := [name for name in options.speakers or () if name not in names.values()]):
        notes.append(f"No speech was found for {', '.join(unused)}.")
    return {"dialogue_id": path.stem, "source": str(path), "notes": notes, "turns": turns}


def _transcript(
    path: Path, source: Source, spans: list[SpeakerSpan], options: RecordingOptions
) -> Transcript:
    settings = options.language, options.dtype, options.num_speakers, options.expected_voices, spans
    entry = CacheEntry(path, options.asr_model, *settings) if options.cache and options.transcribe else None
    if entry and (cached := entry.read()):
        return cached
    if spans:
        segments = segments_of(spans, source.frames / source.rate, _clips(source, [None]))
        transcript = Transcript(dict.fromkeys(segments), [None])
    else:
        transcript = _find_speakers(source, options)
    if transcript.texts and options.transcribe:
        _add_words(transcript, source, options)
        if entry:
            entry.write(transcript)
    return transcript


def _find_speakers(source: Source, options: RecordingOptions) -> Transcript:
    """A speaker for each channel if several have speech, and otherwise for each voice."""
    if source.channels == 1:
        return _by_voice(source, None, options.expected_voices, "The recording is mono")
    channels: list[Any] = distinct_channels(source)
    if len(channels) == 1:
        return _by_voice(source, channels[0], options.expected_voices, "The channels are identical")
    detector = VoiceDetector(len(channels))
    segments = [utterance.segment for utterance in _utterances(source, channels, detector)]
    transcript, count = Transcript(dict.fromkeys(segments), channels), options.num_speakers
    if detector.echoes:
        transcript.notes.append(f"Left out {detector.echoes} segment(s) that only echo a louder channel.")
    speaking = sorted({channels[segment.channel] for segment in segments})
    if len(speaking) == 1:  # names may be meant for the channels, so they do not count the voices
        voices = _by_voice(source, speaking[0], count, f"Only channel {speaking[0]} has speech")
        if len({segment.voice for segment in voices.texts}) > 1:
            return voices
        transcript.notes.append(f"Only channel {speaking[0]} has speech, and one voice was found on it.")
    elif speaking and count not in (None, len(speaking)):
        return _by_voice(
            source, None, count, f"{len(speaking)} channels have speech and num_speakers is {count}"
        )
    return transcript


def _by_voice(source: Source, channel: int | None, count: int | None, reason: str) -> Transcript:
    from erc.speech.speakers import diarize
    from erc.speech.voiceprints import voiceprints

    segments = diarize([voiceprints(one) for one in _utterances(source, [channel], VoiceDetector(1))], count)
    found = len({segment.voice for segment in segments})
    note = f"{reason}, so speakers were told apart by their voices ({found} found), which can go wrong."
    return Transcript(dict.fromkeys(segments), [channel], [note])


def _utterances(source: Source, channels: list[Any], detector: VoiceDetector) -> Iterator[Utterance]:
    pieces = read_pieces(source, 0, source.frames)
    chosen = (mix_down(piece)[:, None] if channels == [None] else piece[:, channels] for piece in pieces)
    for piece in resampled(chosen, source.rate):
        yield from detector.feed(piece)
    yield from detector.close()


def _add_words(transcript: Transcript, source: Source, options: RecordingOptions) -> None:
    # Silence, unreadable files and cached transcripts do without the seconds that these imports take.
    from erc.speech.transcription import Transcriber
    from erc.speech.whisper import load_whisper

    transcriber = Transcriber(
        load_whisper(options.asr_model, options.device, options.dtype), options.language
    )
    segments, transcript.texts = list(transcript.texts), {}
    languages: Counter[str] = Counter()
    with tqdm(total=len(segments), desc="Transcribing", unit="turn", disable=None, leave=False) as progress:
        for segment, text, language in transcriber.transcribe(segments, _clips(source, transcript.channels)):
            transcript.texts[segment] = text
            languages += {language: len(text)}
            progress.update(progress.n < len(segments))
    heard = ", ".join(language for language, _ in languages.most_common())
    transcript.notes.insert(
        0, f"Transcribed by {options.asr_model} (language: {heard}), so some words will be wrong."
    )
    if wordless := sorted(segment for segment, text in transcript.texts.items() if not text):
        transcript.notes.append(
            f"Left out {len(wordless)} sound(s) with no recognisable words, at {_times(wordless)}."
        )


def _clips(source: Source, channels: list[int | None]) -> Clips:
    def clip(segment: Segment) -> np.ndarray:
        return cut_clip(source, vars(segment) | {"channel": channels[segment.channel]})

    return clip


def _names(
    segments: list[Segment], channels: list[int | None], spans: list[SpeakerSpan], options: RecordingOptions
) -> dict[tuple[int, int], str]:
    """By a segment's channel and voice, its speaker."""
    speakers = list(dict.fromkeys((segment.channel, segment.voice) for segment in segments))
    if spans:
        given = list(dict.fromkeys(span.speaker for span in spans))
        return {key: options.name(number, given[key[1]]) for number, key in enumerate(speakers)}
    if len(channels) > 1:  # a channel that only copies another is passed over
        return {key: options.name(key[0], f"channel {channels[key[0]]}") for key in speakers}
    return {key: options.name(number, f"speaker {number + 1}") for number, key in enumerate(speakers)}


def _times(segments: list[Segment]) -> str:
    listed = ", ".join(f"{segment.start:.1f} s" for segment in segments[:_LISTED_TIMES])
    return f"{listed} and later" if len(segments) > _LISTED_TIMES else listed
