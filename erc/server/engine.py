"""The one model, shared by all clients. Live turns never queue behind whole conversations."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

from starlette.exceptions import HTTPException

from erc.model.turns_erc import Dialogue, Turn
from erc.model.windows_erc import packs

_BATCH_CHARACTERS = 8_000  # of live turns in one pass
_TURN_CHARACTERS = 50  # what any turn counts for, beside its text
_CLIP_CHARACTERS = 1_000
_WHOLE_TURNS = 32  # Whole conversations take turns at the model in passes of this many.


class Engine:
    """Loads the pipeline in the background, so that the server can say meanwhile that it is loading."""

    def __init__(self, load: Callable[[], Any]) -> None:
        self.loaded: Future[Any] = Future()
        self.loaded.set_running_or_notify_cancel()  # so a waiting request that is cancelled cannot cancel it
        self._load = load
        # A clip takes far longer than a line of text, and the first may have to fetch the speech encoder.
        self._batchers = {has_audio: _Batcher() for has_audio in (False, True)}
        self._thread = ThreadPoolExecutor(1, "erc-whole")

    def start(self) -> None:
        def load() -> None:
            try:
                self.loaded.set_result(self._load())
            except Exception as error:
                self.loaded.set_exception(error)

        threading.Thread(target=load, name="erc-load", daemon=True).start()

    @property
    def status(self) -> str:
        return "loading" if not self.loaded.done() else "failed" if self.loaded.exception() else "ready"

    async def pipeline(self) -> Any:
        """Waits until the model is loaded."""
        if not self.loaded.done():
            await asyncio.wait([asyncio.wrap_future(self.loaded)])
        if self.loaded.exception():
            raise HTTPException(503, "the model could not be loaded")
        return self.loaded.result()

    async def push(self, stream: Any, turn: Turn) -> Turn:
        """The stream's next turn, in one pass with those of other streams that are waiting."""
        return await self._batchers[turn.get("audio") is not None].push(stream, turn)

    async def predict(self, dialogues: Sequence[Dialogue]) -> list[Dialogue]:
        """The dialogues with their turns predicted. Cancelling this stops the work after one more pass."""
        passes = (await self.pipeline()).predict_batches(dialogues, _WHOLE_TURNS)
        turns: list[Turn] = []
        try:
            while step := await asyncio.wrap_future(self._thread.submit(next, passes, None)):
                turns += step[1]
        finally:
            self._thread.submit(passes.close)
        rest = iter(turns)
        return [{**dialogue, "turns": list(islice(rest, len(dialogue["turns"])))} for dialogue in dialogues]


@dataclass
class _Push:
    stream: Any
    turn: Turn
    result: "asyncio.Future[Turn]"

    @property
    def cost(self) -> int:
        clip = 0 if self.turn.get("audio") is None else _CLIP_CHARACTERS
        return _TURN_CHARACTERS + len(self.turn.get("text") or "") + clip


class _Batcher:
    """A lone turn starts at once. Those that arrive during a pass make up the next one."""

    def __init__(self) -> None:
        self._waiting: deque[_Push] = deque()
        self._thread = ThreadPoolExecutor(1, "erc-live")
        self._worker: asyncio.Task[None] | None = None

    async def push(self, stream: Any, turn: Turn) -> Turn:
        self._waiting.append(push := _Push(stream, turn, asyncio.get_running_loop().create_future()))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await push.result

    async def _work(self) -> None:
        while self._waiting:
            size = len(next(packs(self._waiting, _BATCH_CHARACTERS, lambda push: push.cost)))
            await self._run([self._waiting.popleft() for _ in range(size)])

    async def _run(self, batch: list[_Push]) -> None:
        """If a pass fails, its halves are tried apart, so that only the turn at fault gets the error."""
        streams, turns = [push.stream for push in batch], [push.turn for push in batch]
        try:
            results = await asyncio.wrap_future(
                self._thread.submit(streams[0].pipeline.push_together, streams, turns)
            )
        except Exception as error:
            if len(batch) > 1:
                await self._run(batch[: len(batch) // 2])
                await self._run(batch[len(batch) // 2 :])
            elif not batch[0].result.done():
                batch[0].result.set_exception(error)
            return
        for push, result in zip(batch, results, strict=True):
            if not push.result.done():
                push.result.set_result(result)
