"""The flags that say how sound becomes turns, shared by the verbs that read recordings and live audio."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from erc.model.audio_decoding_erc import RECORDING_SUFFIXES
from erc.model.errors_erc import ErcError
from erc.speech.options import DEFAULT_ASR_MODEL, RecordingOptions
from erc.speech.rttm import name_in, read_rttm


def add_speech_flags(parser: ArgumentParser, files: bool = True) -> None:
    group = parser.add_argument_group("recordings" if files else "speech")
    group.add_argument(
        "--speakers",
        nargs="+",
        metavar="NAME",
        help="names for the channels from left to right, or for the voices in mono as they first speak",
    )
    group.add_argument(
        "--num_speakers", type=int, metavar="N", help="how many people speak (default: estimated)"
    )
    group.add_argument("--language", help="the spoken language, such as en (default: detected turn by turn)")
    group.add_argument(
        "--asr_model", metavar="ID", help=f"the Whisper model that transcribes (default: {DEFAULT_ASR_MODEL})"
    )
    if files:
        group.add_argument(
            "--rttm",
            metavar="FILE",
            help="who spoke when, from your own diarizer: a file, or a folder of them",
        )
        group.add_argument(
            "--no_cache",
            dest="cache",
            action="store_false",
            default=None,
            help="neither keep transcripts on disk nor use those that are there",
        )


def speech_options(args: Namespace, paths: Iterable[str | Path] = ()) -> dict[str, Any]:
    """The options that were given, checked before any of the files at `paths` is read."""
    given = {field.name: getattr(args, field.name, None) for field in fields(RecordingOptions)}
    options = {name: value for name, value in given.items() if value is not None}
    rttm = RecordingOptions(**options).rttm
    if rttm and not Path(rttm).is_dir():
        described = read_rttm(Path(rttm))
        recordings = [path for path in map(Path, paths) if path.suffix.lower() in RECORDING_SUFFIXES]
        if len(recordings) > 1 and len(described) == 1:
            missing = next((path for path in recordings if not name_in(described, path)), recordings[1])
            raise ErcError(f"{rttm} describes one recording, so it says nothing about {missing}")
    return options
