"""Files in, predicted dialogues out. One file's failure does not stop the others."""

import errno
import gc
import os
import sys
import time
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from erc.cli.model_flags import pipeline_from_flags
from erc.cli.progress import Progress, say
from erc.cli.speech_flags import speech_options
from erc.cli.summary_flags import Summaries
from erc.inputs import find_files, read_conversations
from erc.memory import return_freed_memory
from erc.model.audio_decoding_erc import RECORDING_SUFFIXES
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue, modalities_of

File = tuple[str, list[Dialogue]]  # its path, and its dialogues

# Small files are predicted together, which is faster, but none waits long for the others.
GROUP_TURNS, GROUP_SECONDS = 256, 1.0


class Predictor:
    """Finds the files that the flags name. The model is loaded once there is something to predict."""

    def __init__(self, args: Namespace, quiet: bool = False) -> None:
        self.args = args
        self.failures: dict[str, str] = {}  # the message for each path
        self.paths: list[str] = []
        excluded = [
            path for path in (args.output_dir, _redirected(sys.stdout), _redirected(sys.stderr)) if path
        ]
        options = {"encoding": args.encoding, "columns": args.column}
        for name in args.files or ["-"]:
            try:
                self.paths += find_files([name], **options, excluded=excluded, note=str if quiet else say)
            except (ErcError, OSError) as error:
                if not quiet:
                    self.fail(name, error)
        if args.audio and len(self.paths) > 1:
            raise ErcError(f"--audio belongs to one transcript, and there are {len(self.paths)}")
        self.options = options | {"audio": args.audio} | speech_options(args, self.paths)
        self.hears = bool(args.audio) or any(map(_is_recording, self.paths))

    @cached_property
    def pipeline(self) -> Any:
        return pipeline_from_flags(self.args, self.args.model)

    @property
    def labels(self) -> list[str]:
        return self.pipeline.labels

    @cached_property
    def summaries(self) -> Summaries:
        return Summaries(self.args, self.labels)

    def predict(self, paths: Sequence[str], progress: Progress) -> Iterator[File]:
        """The files that could be read and predicted, in order."""
        group: list[File] = []
        turns, began = 0, time.monotonic()
        for number, path in enumerate(paths, 1):
            if (dialogues := self._read(path, progress)) is None:
                progress.drop(path)
            else:
                group.append((path, dialogues))
                turns += sum(len(dialogue["turns"]) for dialogue in dialogues)
            is_due = turns >= GROUP_TURNS or time.monotonic() - began >= GROUP_SECONDS
            if group and (is_due or number == len(paths) or _is_recording(paths[number])):
                self._load(progress)
                yield from self._predicted(group, progress)
                for done, _ in group:
                    progress.advance(done)
                _release_memory()
                group, turns, began = [], 0, time.monotonic()

    def fail(self, path: str, error: Exception) -> None:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise error
        message = str(error) if isinstance(error, ErcError) else f"{path}: {type(error).__name__}: {error}"
        self.failures[path] = message
        say(f"erc: error: {message}")

    def _load(self, progress: Progress) -> None:
        began = time.monotonic()
        self.summaries  # noqa: B018 (loads the model, and checks --watch against its labels)
        progress.discount(time.monotonic() - began)

    def _read(self, path: str, progress: Progress) -> list[Dialogue] | None:
        options = self.options
        if _is_recording(path) and os.path.isfile(path):  # noqa: PTH113 (long names raise)
            self._load(progress)
            members = getattr(self.pipeline, "members", [self.pipeline])
            options = options | {"transcribe": any("text" in one.model.config.modalities for one in members)}
        try:
            return read_conversations(path, **options)
        except Exception as error:  # Not even a fault in a decoder may cost a night's other files.
            self.fail(path, error)
            return None

    def _predicted(self, files: list[File], progress: Progress) -> Iterator[File]:
        """If one file fails, the others are tried without it."""
        waiting = [dialogue for _, dialogues in files for dialogue in dialogues]
        total, done, predictions = sum(len(one["turns"]) for one in waiting), 0, deque[list[Any]]()
        try:
            for turns in self.pipeline(iter(waiting)):
                predictions.append(turns)
                if GROUP_TURNS < (done := done + len(turns)) < total - GROUP_TURNS:
                    progress.within(files[-1][0], done, total)
        except Exception as error:
            if len(files) == 1:
                self.fail(files[0][0], error)
            else:
                yield from (result for file in files for result in self._predicted([file], progress))
            return
        for path, dialogues in files:
            for dialogue in dialogues:
                dialogue["turns"] = predictions.popleft()
            dialogues[0]["notes"] += _unscored(dialogues)
            for note in (
                *(note for dialogue in dialogues for note in dialogue["notes"]),
                *self._renamed(path, dialogues),
            ):
                say(f"{'stdin' if path == '-' else path}: {note}")
            yield path, dialogues

    def _renamed(self, path: str, dialogues: list[Dialogue]) -> list[str]:
        has_label = any("label" in turn.get("columns", ()) for one in dialogues for turn in one["turns"][:1])
        form = self.args.format if self.args.per == "turn" else None
        sets_columns = form == "jsonl" or (form in ("csv", "parquet") and path == self.paths[0])
        if has_label and (self.args.output_dir or sets_columns):
            return ["`label` stays the file's own column, and the prediction is `erc_label`"]
        return []


def write_report(dialogues: Iterable[Dialogue], args: Namespace) -> None:
    from erc.hub.pretrained import public_name
    from erc.reports.page import write_page

    name = " + ".join(map(public_name, args.model)) if args.model else "erc starter model"
    write_page(
        list(dialogues), args.report, model_name=name, watch=args.watch, watch_speaker=args.watch_speaker
    )
    say(f"Wrote {args.report}")


def _unscored(dialogues: list[Dialogue]) -> list[str]:
    turns = [turn for dialogue in dialogues for turn in dialogue["turns"] if turn["label"] is None]
    empty = sum(not modalities_of(turn) for turn in turns)
    causes = {
        "they have neither words nor sound": empty,
        "the model cannot read their language or hear them": len(turns) - empty,
    }
    return [f"Turns given no emotion, because {cause}: {count:,}" for cause, count in causes.items() if count]


def _release_memory() -> None:
    """Batches of ever different sizes leave holes in glibc's heap, which would add up over many files."""
    gc.collect(1)  # The command line otherwise collects seldom.
    return_freed_memory()


def _is_recording(path: str) -> bool:
    return path.lower().endswith(RECORDING_SUFFIXES)


def _redirected(stream: Any) -> str | None:
    """A name for the file that `stream` writes to, so that `> calls/turns.csv` is not read as a call."""
    with suppress(OSError, ValueError):
        return f"/dev/fd/{stream.fileno()}"
    return None
