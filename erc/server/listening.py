"""The WebSocket: samples in, and each turn out as it ends."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect, status
from pydantic import ValidationError
from starlette.exceptions import HTTPException

import erc
from erc.model.errors_erc import ErcError
from erc.reports.writers import json_line
from erc.server.errors import cause_of, problems
from erc.server.guard import TOKEN_PROTOCOL
from erc.server.schemas import LiveAudio
from erc.server.service import Service, Shared

router = APIRouter(prefix="/v1")


@router.websocket("/listen")
async def listen(socket: WebSocket, service: Shared) -> None:
    await socket.accept(TOKEN_PROTOCOL if TOKEN_PROTOCOL in socket.scope.get("subprotocols", ()) else None)
    with suppress(WebSocketDisconnect, TimeoutError):
        try:
            with service.slots.one_of(service.limits.max_calls, "live calls"):
                await _Call(socket, service).run()
            code = status.WS_1000_NORMAL_CLOSURE
        except (WebSocketDisconnect, TimeoutError):
            raise
        except Exception as error:
            await _Call(socket, service).send("error", error=cause_of(error))
            code = _closing_code(error)
        await socket.close(code)


class _Call:
    def __init__(self, socket: WebSocket, service: Service) -> None:
        self.socket, self.service = socket, service

    async def run(self) -> None:
        options = self._options()
        await self.send("loading")
        thread = ThreadPoolExecutor(1, "erc-call")
        in_thread: Callable[..., Any] = partial(asyncio.get_running_loop().run_in_executor, thread)
        try:
            pipeline = await self.service.engine.pipeline()
            live = await in_thread(lambda: erc.listen(pipeline, **options))
            await self.send("ready")
            while (chunk := await self._receive()) is not None:
                await self._send_turns(await in_thread(live.feed, chunk))
            await self._send_turns(await in_thread(live.close))
        finally:
            thread.shutdown(wait=False)
        await self.send("closed")

    async def send(self, kind: str, **fields: Any) -> None:
        async with asyncio.timeout(self.service.limits.stall_seconds):  # for a client that never reads
            await self.socket.send_text(json_line({"type": kind, **fields}))

    def _options(self) -> dict[str, Any]:
        query = self.socket.query_params
        try:
            audio = LiveAudio.model_validate({**query, "speakers": query.getlist("speakers")})
        except ValidationError as error:
            raise ErcError(problems(error.errors())) from None
        return audio.model_dump() | audio.speech_options() | {"asr_model": self.service.asr_model}

    async def _send_turns(self, turns: list[dict[str, Any]]) -> None:
        for turn in turns:
            await self.send("turn", **turn)

    async def _receive(self) -> bytes | None:
        """The next samples, or None once the client has sent them all."""
        try:
            async with asyncio.timeout(seconds := self.service.limits.stall_seconds):
                message = await self.socket.receive()
        except TimeoutError:
            raise ErcError(f"no audio came for {seconds:g} s") from None
        if message["type"] == "websocket.disconnect":
            raise WebSocketDisconnect(message["code"])
        if message.get("bytes") is None and message["text"] != "close":
            raise ErcError('send samples in binary messages, and then the text "close"')
        return message.get("bytes")


def _closing_code(error: Exception) -> int:
    if isinstance(error, HTTPException):
        return status.WS_1013_TRY_AGAIN_LATER
    return status.WS_1008_POLICY_VIOLATION if isinstance(error, ErcError) else status.WS_1011_INTERNAL_ERROR
