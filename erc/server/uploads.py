"""Uploaded files: kept in a private folder for one request, and read by other processes."""

import asyncio
import json
import os
import re
import shutil
import sys
import tempfile
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from fastapi import UploadFile

from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Dialogue

_READERS = 2  # so that a small file need not wait for a long recording
_ANSWER_BYTES = 1 << 29
_NAME_CHARACTERS = 60  # of up to four bytes, in a file name of 255


@asynccontextmanager
async def saved(files: Mapping[str, UploadFile]) -> AsyncIterator[dict[str, str]]:
    """The files' paths, until they are deleted. An `ErcError` raised meanwhile names them without folders."""
    with tempfile.TemporaryDirectory(prefix="erc-upload-", ignore_cleanup_errors=True) as folder:
        paths = {part: Path(folder).resolve() / part / _name(file.filename) for part, file in files.items()}
        for part, path in paths.items():
            path.parent.mkdir()
            with path.open("wb") as copy:
                await asyncio.to_thread(shutil.copyfileobj, files[part].file, copy)
        names = {part: str(path) for part, path in paths.items()}
        try:
            yield names
        except ErcError as error:
            raise ErcError(without_paths(str(error), names)) from None


def without_paths(text: str, paths: Mapping[str, str]) -> str:
    for path in paths.values():
        text = text.replace(f"{Path(path).parent}{os.sep}", "")
    return text


def _name(given: str | None) -> str:
    """The client's name for a file gives its format and its title, and never its place."""
    name = re.sub(r"[^\w .,()+-]", "_", PureWindowsPath(given or "").name)[-_NAME_CHARACTERS:]
    return name.strip(" .") or "upload"


class Readers:
    """Processes that start when they are first needed, and keep Whisper loaded between files."""

    def __init__(self) -> None:
        self._idle: list[Process] = []
        self._free = asyncio.Semaphore(_READERS)

    async def read(self, path: str, **options: Any) -> list[Dialogue]:
        """As `read_conversations`. Cancelling this kills the process that is at work."""
        async with self._free:
            self._idle = [process for process in self._idle if process.returncode is None]
            process = self._idle.pop() if self._idle else await _started()
            assert process.stdin and process.stdout
            line = b""
            try:
                process.stdin.write(json.dumps({"path": path, **options}).encode() + b"\n")
                line = await process.stdout.readline()
            except ValueError:
                raise ErcError(
                    f"{path}: holds more than {_ANSWER_BYTES >> 20} MiB once it is unpacked"
                ) from None
            finally:
                if line.endswith(b"\n"):
                    self._idle.append(process)
                else:
                    await _end(process)
        if not line.endswith(b"\n"):
            raise ErcError(f"{path}: reading it crashed, so it is damaged or needs more memory than there is")
        answer = await asyncio.to_thread(json.loads, line)
        if "error" in answer:
            raise ErcError(answer["error"])
        return answer["dialogues"]

    async def close(self) -> None:
        while self._idle:
            await _end(self._idle.pop())


async def _started() -> Process:
    command = sys.executable, "-P", "-m", "erc.server.reader"  # -P: import nothing from the working folder
    return await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, limit=_ANSWER_BYTES)


async def _end(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.communicate()
