"""A recording without a transcript becomes turns."""

from pathlib import Path

from erc.model.audio_decoding_erc import open_audio
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue, Turn, new_turn
from erc.speech.options import RecordingOptions
from erc.speech.voice_activity import Segment, distinct_channels, find_speech

_LISTED_TIMES = 10


def read_recording(path: Path, *given, **recording) -> Dialogue:
    o = RecordingOptions(**dict(zip(("asr_model", "language", "device", "dtype"), given)), **recording)
    turns, notes = _turns(path, o.asr_model, o.language, o.device, o.dtype)
    return {"dialogue_id": path.stem, "source": str(path), "notes": notes, "turns": turns}


def _turns(
    path: Path, asr_model: str, language: str | None, device: str | None, dtype: str
) -> tuple[list[Turn], list[str]]:
    """The turns, and notes on what the user should know about them."""
    with open_audio(path) as source:
        if source.frames <= 0:
            raise ErcError("it holds no samples")
        channels = distinct_channels(source)
        segments, echoes = find_speech(source, channels)
        if not segments:
            return [], ["No speech was found."]
        # Silence and unreadable files are answered above, without the seconds that these imports take.
        from erc.speech.transcription import transcribe
        from erc.speech.whisper import load_whisper

        whisper = load_whisper(asr_model, device, dtype)
        texts, heard = transcribe(source, segments, whisper, language and whisper.language_code(language))

    spoken = {segment: text for segment, text in texts.items() if text}
    turns = [
        new_turn(
            row,
            speaker=f"channel {segment.channel}" if len(channels) > 1 else None,
            text=text,
            audio=str(path.resolve()),
            channel=segment.channel if source.channels > 1 else None,
            start=segment.start,
            end=segment.end,
        )
        for row, (segment, text) in enumerate(spoken.items(), 1)
    ]
    if not turns:
        return [], ["No speech was found."]
    notes = [f"Transcribed by {asr_model} (language: {heard}), so some words will be wrong."]
    if len(channels) == 1:
        reason = "The recording is mono" if source.channels == 1 else "The channels are identical"
        notes.append(f"{reason}, so the speakers are unknown and a turn may hold more than one.")
    elif len({turn["channel"] for turn in turns}) == 1:
        notes.append(f"Only channel {turns[0]['channel']} has speech; it is taken as one speaker.")
    if echoes:
        notes.append(f"Left out {echoes} segment(s) that only echo a louder channel.")
    if wordless := [segment for segment, text in texts.items() if not text]:
        notes.append(f"Left out {len(wordless)} sound(s) with no recognisable words, at {_times(wordless)}.")
    return turns, notes


def _times(segments: list[Segment]) -> str:
    listed = ", ".join(f"{segment.start:.1f} s" for segment in segments[:_LISTED_TIMES])
    return f"{listed} and later" if len(segments) > _LISTED_TIMES else listed
