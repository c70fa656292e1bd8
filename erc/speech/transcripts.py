"""What was found in a recording, and the cache that keeps it for the next run."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.constants import HF_HOME

from erc.files import atomic
from erc.speech.segments import Segment

VERSION = 1  # raise this when the same recording and options would give another transcript


@dataclass
class Transcript:
    """`texts` has None for a segment that was not transcribed, and "" for one without words."""

    texts: dict[Segment, str | None]
    channels: list[int | None]  # the file's channel for each `Segment.channel`, or None for their mix
    notes: list[str] = field(default_factory=list)


class CacheEntry:
    """The place of one transcript. It follows the recording's content, so a file may be moved or renamed."""

    def __init__(self, recording: Path, asr_model: str, *settings: Any) -> None:
        with recording.open("rb") as file:
            self.key = [VERSION, hashlib.file_digest(file, "sha256").hexdigest(), asr_model, *settings]
        self.asr_model = asr_model

    @property
    def path(self) -> Path:
        digest = hashlib.sha256(json.dumps([*self.key, _revision(self.asr_model)]).encode()).hexdigest()
        return (
            Path(os.environ.get("ERC_CACHE") or Path(HF_HOME) / "erc") / "transcripts" / f"{digest[:32]}.json"
        )

    def read(self) -> Transcript | None:
        """None if the entry is missing or damaged."""
        with suppress(OSError, ValueError, TypeError):
            rows, channels, notes = json.loads(self.path.read_bytes())
            return Transcript({Segment(*place): text for *place, text in rows}, channels, notes)
        return None

    def write(self, transcript: Transcript) -> None:
        """Only its owner can read the entry. If it cannot be written, the transcript gets a note."""
        rows, path = [[*astuple(segment), text] for segment, text in transcript.texts.items()], self.path
        try:
            with atomic(path) as temporary:
                temporary.touch(0o600)
                temporary.write_text(
                    json.dumps([rows, transcript.channels, transcript.notes]), encoding="utf-8"
                )
        except OSError as error:
            transcript.notes.append(f"The transcript could not be cached in {path.parent}: {error.strerror}.")


def _revision(asr_model: str) -> Any:
    """Changes when a checkpoint's folder is saved again, or another commit of it is downloaded."""
    with suppress(OSError, ValueError):
        if Path(asr_model).is_dir():
            files = sorted(file for file in Path(asr_model).iterdir() if file.is_file())
            return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        config = try_to_load_from_cache(asr_model, "config.json")
        return Path(config).parent.name if isinstance(config, str) else None
    return None
