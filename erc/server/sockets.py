"""Limits on a socket that has not yet made its request, which the application never gets to see."""

import asyncio
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from erc.server.limits import MAX_HEADER_BYTES, SOCKETS_PER_CONNECTION, Limits


class LimitedProtocol(HttpToolsProtocol):
    """uvicorn alone would keep any number of silent sockets for ever, and headers of any size."""

    limits: Limits
    _deadline: asyncio.TimerHandle | None = None  # set while headers are awaited
    _header_bytes = 0

    @classmethod
    def within(cls, limits: Limits) -> type["LimitedProtocol"]:
        return type(cls.__name__, (cls,), {"limits": limits})

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._await_headers()
        if len(self.connections) > SOCKETS_PER_CONNECTION * self.limits.max_connections:
            transport.abort()

    def data_received(self, data: bytes | memoryview) -> None:
        if self.cycle is None or self.cycle.response_complete:  # uvicorn stops its own timer at any byte
            self._await_headers()
        super().data_received(data)
        if self._deadline:
            self._header_bytes += len(data)
            if self._header_bytes > MAX_HEADER_BYTES:
                self.transport.abort()

    def on_headers_complete(self) -> None:
        self._stop_waiting()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0  # Many clients send the whole of a refused upload before they read the answer.
        super().on_body(body)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def _await_headers(self) -> None:
        if self._deadline is None:
            self._deadline = self.loop.call_later(self.limits.stall_seconds, self.transport.abort)

    def _stop_waiting(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline, self._header_bytes = None, 0
