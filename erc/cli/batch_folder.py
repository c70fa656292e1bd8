"""The --output_dir of `erc predict`: each file's result, and the records that let a later run skip it."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from erc.files import atomic, read_json, write_json
from erc.inputs.folders import BATCH_FOLDER, batch_record
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue
from erc.reports.writers import WRITERS, Writer, json_line

SUFFIXES = {name: ".txt" if name == "table" else f".{name}" for name in WRITERS}


class BatchFolder:
    """The result of `calls/monday/a.wav` is `monday/a.wav.jsonl`. Each appears whole, or not at all."""

    def __init__(self, folder: Path, form: str, inputs: Sequence[str]) -> None:
        self.folder, self.form, self.records = folder, form, folder / BATCH_FOLDER
        places = [Path(os.path.abspath(name)) for name in inputs]  # noqa: PTH100 (links keep their names)
        self.root = Path(os.path.commonpath([place if place.is_dir() else place.parent for place in places]))
        if folder.is_file():
            raise ErcError(f"--output_dir {folder} is a file")

    @contextmanager
    def held(self, settings: dict[str, Any]) -> Iterator[None]:
        """Keep other runs out, and refuse to mix results that were made with different `settings`."""
        from filelock import FileLock, Timeout

        self.records.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.records / "lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise ErcError(f"another `erc predict` is writing to {self.folder}") from None
        try:
            path, settings = self.records / "settings.json", json.loads(json.dumps(settings))
            earlier = read_json(path) if path.exists() and any(self._results()) else settings
            if changed := [name for name in earlier | settings if earlier.get(name) != settings.get(name)]:
                raise ErcError(
                    f"{self.folder} holds results that were made with another {' and '.join(changed)} "
                    f"(see {path}); choose another --output_dir"
                )
            for leftover in filter(Path.is_file, self.folder.rglob(".partial-*")):
                leftover.unlink()
            write_json(path, settings)
            yield
        finally:
            lock.release()

    def result(self, path: str, form: str | None = None) -> Path:
        return self.folder / (self._name(path) + SUFFIXES[form or self.form])

    def is_done(self, path: str) -> bool:
        """Whether the file has a result, and is as it was when that was made."""
        record = self._about(path)
        return record is not None and record["version"] == version(path) and self.result(path).exists()

    def check_free(self, path: str) -> None:
        """Refuse to replace anything but an earlier result of this very file."""
        record, result = self._about(path), self.result(path)
        if record is None and result.exists():
            raise ErcError(
                f"{path}: {result} exists, and is not erc's; move it, or choose another --output_dir"
            )
        if record and record["path"] != os.path.realpath(path) and record["version"] != version(path):
            raise ErcError(f"{path}: {result} is the result of {record['path']}; choose another --output_dir")

    def save(self, path: str, read_as: Any, dialogues: list[Dialogue], labels: Sequence[str]) -> None:
        """`read_as` is the file's `version` from before it was read, in case it was still being written."""
        if (earlier := self._about(path)) and earlier["version"] != read_as:
            for form in SUFFIXES:
                self.result(path, form).unlink(missing_ok=True)
        with atomic(self._record(path)) as temporary, temporary.open("w", encoding="ascii") as file:
            print(
                json.dumps({"path": os.path.realpath(path), "version": read_as, "labels": labels}), file=file
            )
            for dialogue in dialogues:
                turns = [
                    {k: v for k, v in turn.items() if k not in ("columns", "more_rows")}
                    for turn in dialogue["turns"]
                ]
                print(json_line(dialogue | {"turns": turns}, ascii_only=True), file=file)
        self.write(self.result(path), labels, lambda writer: writer.write(*dialogues))

    def write(self, target: Path, labels: Sequence[str], fill: Callable[[Writer], None]) -> None:
        with (
            atomic(target) as temporary,
            temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        ):
            writer = WRITERS[self.form](file, labels)
            fill(writer)
            writer.close()

    def claim(self, name: str, form: str | None = None) -> Path:
        """The file for a list of the whole batch, such as "dialogues". One that is not erc's is refused."""
        target, record = self.folder / (name + SUFFIXES[form or self.form]), batch_record(self.folder, name)
        if target.exists() and not record.exists():
            raise ErcError(f"{target} exists, and is not erc's; move it, or choose another --output_dir")
        record.touch()
        return target

    def labels(self, path: str) -> list[str]:
        return (self._about(path) or {})["labels"]

    def dialogues(self, path: str) -> Iterator[Dialogue]:
        """A finished file's predicted dialogues, for the summaries and the report."""
        with self._record(path).open(encoding="ascii") as file:
            next(file)
            yield from map(json.loads, file)

    def _results(self) -> Iterator[Path]:
        return (record for record in self.records.glob("*.jsonl") if record.stat().st_size)

    def _name(self, path: str) -> str:
        return os.path.relpath(path, self.root)

    def _record(self, path: str) -> Path:
        return batch_record(self.folder, self._name(path))

    def _about(self, path: str) -> dict[str, Any] | None:
        with suppress(OSError, ValueError), self._record(path).open(encoding="ascii") as file:
            return json.loads(file.readline())
        return None


def version(path: str) -> list[int] | None:
    with suppress(OSError):
        status = Path(path).stat()
        return [status.st_size, status.st_mtime_ns]
    return None
