"""A process that reads uploads. Each line of its input is a job, and is answered by one line.

It runs at low priority and can be killed, so no file can slow, crash or outlast its request in the server.
"""

import json
import os
import signal
import sys
from pathlib import Path
from typing import Any

from erc.inputs import read_conversations
from erc.model.audio_decoding_erc import RECORDING_SUFFIXES, open_audio
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue
from erc.reports.writers import json_line
from erc.server.limits import MAX_FILE_TURNS, MAX_RECORDING_SECONDS, MAX_TEXT_FILE_BYTES


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the server, which then ends this.
    if hasattr(os, "nice"):
        os.nice(10)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="ascii")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is no answer
    for line in sys.stdin:
        try:
            answer: dict[str, Any] = {"dialogues": _read(**json.loads(line))}
        except ErcError as error:
            answer = {"error": str(error)}
        except Exception as error:
            from erc.server.errors import log_fault

            log_fault(error)
            return
        print(json_line(answer, ascii_only=True), file=answers, flush=True)
        del answer


def _read(path: str, **options: Any) -> list[Dialogue]:
    if (
        Path(path).suffix.lower() not in RECORDING_SUFFIXES
        and Path(path).stat().st_size > MAX_TEXT_FILE_BYTES
    ):
        raise ErcError(f"{path}: only a recording may be larger than {MAX_TEXT_FILE_BYTES / 1e6:g} MB")
    for file in filter(None, (path, options.get("audio"))):
        if _seconds(file) > MAX_RECORDING_SECONDS:
            raise ErcError(f"{file}: lasts longer than the limit of {MAX_RECORDING_SECONDS // 3600} hours")
    dialogues = read_conversations(path, untrusted=True, cache=False, **options)
    if (count := sum(len(dialogue["turns"]) for dialogue in dialogues)) > MAX_FILE_TURNS:
        raise ErcError(f"{path}: has {count:,} turns, and the limit is {MAX_FILE_TURNS:,}")
    return dialogues


def _seconds(path: str) -> float:
    """A recording's length, whatever its suffix. Reading any other file will say what is wrong with it."""
    try:
        with open_audio(path) as source:
            return source.frames / source.rate
    except ErcError:
        return 0


if __name__ == "__main__":
    main()
