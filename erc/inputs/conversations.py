"""Any supported file, or standard input, as conversations."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from erc.inputs.columns import Chosen, parse_columns
from erc.inputs.documents import Document
from erc.inputs.formats import read_document
from erc.inputs.nesting import document_records
from erc.inputs.notes import Notes
from erc.inputs.office import WORD_TEXT, word_text
from erc.inputs.raters import clear_unlabelled
from erc.inputs.rows import group_entries, name_dialogues
from erc.inputs.tables import table_entries
from erc.model.arguments_erc import TEXT_FILE_SUFFIXES
from erc.model.audio_decoding_erc import RECORDING_SUFFIXES, Source, open_audio
from erc.model.audio_erc import frame_range
from erc.model.errors_erc import ErcError, located
from erc.model.turns_erc import Dialogue, Turn
from erc.speech.options import RecordingOptions

SUFFIXES = (*TEXT_FILE_SUFFIXES, *RECORDING_SUFFIXES)

_SOUND_MARK = re.compile(
    rb"(?s)RIFF....(?:WAVE|AVI )|(?:fLaC|OggS|caff|\.snd)[\0\x80]|ID3[\2-\4]|#!AMR|\x1aE\xdf\xa3|\0...ftyp"
)
_OVERHANG_SECONDS = 2.0  # subtitles linger on screen, and Whisper rounds its last time up


def read_conversations(
    path: str | Path,
    *,
    audio: str | Path | None = None,
    encoding: str = "utf-8",
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    untrusted: bool = False,
    **recording: Any,
) -> list[Dialogue]:
    """Read a table, a transcript, a chat export, a subtitle file or a recording.

    Args:
        path: The file, or "-" for standard input.
        audio: The recording that a timed transcript belongs to.
        encoding: That of a text file.
        columns: Which of a table's columns holds which field, such as `{"text": "body"}`.
        untrusted: Whether the file is someone else's, and so may not name other files as its audio.
        recording: Options for a recording, such as `language`: see `erc.speech.options.RecordingOptions`.

    Returns:
        The conversations, each a dict of `dialogue_id`, `source`, `notes` and `turns`. The first one has the
        notes on the whole file. A table's turn has its row, unchanged, in `columns`.
    """
    options, chosen = RecordingOptions(**recording), parse_columns(columns)
    document = (
        None
        if Path(path).suffix.lower() in RECORDING_SUFFIXES
        else open_document(path, encoding, chosen, untrusted)
    )
    if document is None or _is_sound(document):
        if audio is not None:
            raise ErcError(f"{path}: is a recording itself; --audio goes with a transcript that has times")
        return [_recording(document.path if document else Path(path), recording)]
    if options.speakers or options.num_speakers or options.rttm:
        document.notes.say(
            "--speakers, --num_speakers and --rttm apply only to recordings, so not to this file"
        )
    dialogues = name_dialogues(read_document(document, keep_columns=True), document.source)
    clear_unlabelled(chain.from_iterable(one["turns"] for one in dialogues), None, document.notes)
    if audio is not None:
        with open_audio(audio) as source:
            pass
        for dialogue in dialogues:
            _attach(dialogue, audio, source, document.notes)
        for note in source.notes:
            document.notes.say(f"{audio}: {note}")
    for dialogue in dialogues:
        del dialogue["split"]
        dialogue["notes"] = list(document.notes) if dialogue is dialogues[0] else []
    return dialogues


def open_document(path: str | Path, encoding: str, chosen: Chosen, untrusted: bool = False) -> Document:
    """The file, ready for the formats to look at. A Word document is replaced by its text."""
    document = Document.at(path, encoding, chosen, untrusted)
    if WORD_TEXT in document.members:
        return Document(document.source, word_text(document.path).encode(), document.folder, "utf-8", chosen)
    return document


def dialogues_from_records(
    records: Any, source: Path | str, folder: Path | str | None, columns: Any = None
) -> list[Dialogue]:
    """Dialogues from parsed JSON: a list of turns or of dialogues, or a single one.

    `source` names the input in messages. Audio paths are relative to `folder`, and are not followed without
    one. `dialogue_id` is None where the records have none.
    """
    notes, chosen = Notes(), parse_columns(columns)
    rows = enumerate(document_records(records, source, chosen, notes, may_be_turn=True), 1)
    entries = table_entries(rows, source, chosen, notes, count_turns=True)
    return group_entries(entries, str(source), None if folder is None else Path(folder).resolve(), notes)


def _is_sound(document: Document) -> bool:
    if _SOUND_MARK.match(document.mark):
        return True
    if (
        document.suffix in TEXT_FILE_SUFFIXES
        or isinstance(document.content, bytes)
        or b"\0" not in document.mark
    ):
        return False
    try:
        with open_audio(document.path):
            return True
    except ErcError:
        return False


def _recording(path: Path, options: dict[str, Any]) -> Dialogue:
    from erc.speech.recordings import read_recording

    dialogue = read_recording(path, **options)
    with open_audio(path) as source:
        notes = list(dict.fromkeys([*source.notes, *dialogue["notes"]]))
    turns = [
        {key: value for key, value in turn.items() if key not in ("self_labels", "majority")}
        for turn in dialogue["turns"]
    ]
    return dialogue | {"notes": notes, "turns": [turn | {"labels": None} for turn in turns]}


def _attach(dialogue: Dialogue, audio: str | Path, source: Source, notes: Notes) -> None:
    """Give the recording to every turn that has no audio of its own, and check that its times fit."""
    turns: list[Turn] = dialogue["turns"]
    if all(turn["audio"] for turn in turns):
        raise ErcError(f"{dialogue['source']}: every turn names its own audio, so leave out --audio")
    length, resolved = source.frames / source.rate, str(Path(audio).resolve())
    for turn, following in zip_longest(turns, turns[1:]):
        if turn["audio"]:
            continue
        with located(f"{dialogue['source']}, row {turn['row']}"):
            if turn["start"] is None and len(turns) > 1:
                raise ErcError("has no start time, which --audio needs to find the turn in the recording")
            if turn["end"] is None and following:
                turn["end"] = following["start"]
            if turn["end"] is not None and length < turn["end"] <= length + _OVERHANG_SECONDS:
                notes.count(f"Turns that end after the audio, cut to its {length:g} s", turn["row"])
                turn["end"] = max(length, turn["start"] or 0)
            if turn["channel"] and source.channels == 1:
                notes.say("The transcript has channels and the audio is mono, so turns may hold both voices")
                turn["channel"] = None
            with located(str(audio)):
                frame_range(turn, source)
        turn["audio"] = resolved
