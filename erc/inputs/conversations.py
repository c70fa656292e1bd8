"""Any supported file, or standard input, as conversations."""

import sys
from itertools import zip_longest
from pathlib import Path

from erc.inputs.tables import TABLE_SUFFIXES, read_table
from erc.inputs.text_files import check_size, decode, read_text
from erc.inputs.transcripts import read_json, read_transcript
from erc.model.audio_decoding_erc import RECORDING_SUFFIXES, open_audio
from erc.model.audio_erc import frame_range
from erc.model.errors_erc import ErcError, located
from erc.model.limits_erc import MAX_TEXT_FILE_BYTES
from erc.model.turns_erc import Dialogue, Turn

DEFAULT_ASR_MODEL = "openai/whisper-base"
SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".srt", ".vtt", *RECORDING_SUFFIXES)

_FIELDS = ("speaker", "text", "audio", "channel", "start", "end", "labels", "row")
_BINARY_MARKS = (b"RIFF", b"fLaC", b"OggS", b"ID3", b"PK\x03\x04", b"PAR1")
_OVERHANG_SECONDS = 2.0  # subtitles linger on screen, and Whisper rounds its last time up


def read_conversations(
    path: str | Path,
    *,
    audio: str | Path | None = None,
    encoding: str = "utf-8",
    asr_model: str = DEFAULT_ASR_MODEL,
    language: str | None = None,
    device: str | None = None,
    dtype: str = "auto",
) -> list[Dialogue]:
    """Read a table, a transcript, a subtitle file or a recording.

    Args:
        path: The file, or "-" for standard input.
        audio: The recording that a timed transcript belongs to.
        encoding: That of a text file.
        asr_model: The Whisper checkpoint that transcribes a recording.
        language: The recording's. By default it is the one that `asr_model` is pinned to, or is detected.
        device, dtype: Where and in which type `asr_model` runs, as for `erc.load`.

    Returns:
        The conversations, each a dict of `dialogue_id`, `source`, `notes` and `turns`.
    """
    suffix = Path(path).suffix.lower()
    if str(path) == "-":
        dialogues = read_transcript(_standard_input(encoding), "stdin", Path.cwd())
    elif suffix in RECORDING_SUFFIXES:
        if audio is not None:
            raise ErcError(f"{path}: is a recording itself; --audio goes with a transcript that has times")
        from erc.speech.recordings import read_recording

        dialogues = [read_recording(Path(path), asr_model, language, device, dtype)]
    elif suffix == ".json":
        dialogues = read_json(read_text(path, encoding), str(path), Path(path).parent)
    elif suffix in TABLE_SUFFIXES:
        dialogues = read_table(path, encoding=encoding)
    elif suffix in SUFFIXES or not suffix:
        dialogues = read_transcript(read_text(path, encoding), str(path), Path(path).parent)
    else:
        raise ErcError(f"{path}: {suffix} files are not read; the formats are {', '.join(SUFFIXES)}")
    conversations = [_conversation(dialogue) for dialogue in dialogues]
    if audio is not None:
        for conversation in conversations:
            _attach(conversation, audio)
    return conversations


def _standard_input(encoding: str) -> str:
    with located("stdin"):
        data = sys.stdin.buffer.read(MAX_TEXT_FILE_BYTES + 1)
        check_size(len(data))
        if data.startswith(_BINARY_MARKS) and b"\0" in data[:1024]:
            raise ErcError("only text is read from here; give a recording or a workbook by its path")
        return decode(data, encoding)


def _conversation(dialogue: Dialogue) -> Dialogue:
    turns = [{f: turn[f] for f in _FIELDS} | {"labels": turn["labels"] or None} for turn in dialogue["turns"]]
    names = {key: dialogue[key] for key in ("dialogue_id", "source")}
    return {**names, "notes": list(dialogue.get("notes", ())), "turns": turns}


def _attach(conversation: Dialogue, audio: str | Path) -> None:
    """Give the recording to every turn that has no audio of its own, and check that its times fit."""
    turns: list[Turn] = conversation["turns"]
    if all(turn["audio"] for turn in turns):
        raise ErcError(f"{conversation['source']}: every turn names its own audio, so leave out --audio")
    with open_audio(audio) as source:
        length = source.frames / source.rate
    for turn, following in zip_longest(turns, turns[1:]):
        if turn["audio"]:
            continue
        with located(f"{conversation['source']}, row {turn['row']}"):
            if turn["start"] is None and len(turns) > 1:
                raise ErcError("has no start time, which --audio needs to find the turn in the recording")
            if turn["end"] is None and following:
                turn["end"] = following["start"]
            if turn["end"] is not None and length < turn["end"] <= length + _OVERHANG_SECONDS:
                conversation["notes"].append(
                    f"Row {turn['row']} ends at {turn['end']:g} s; cut to the audio's {length:g} s."
                )
                turn["end"] = max(length, turn["start"] or 0)
            with located(str(audio)):
                frame_range(turn, source)
        turn["audio"] = str(Path(audio).resolve())
