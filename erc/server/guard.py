"""Who may use the server, and how much. All of it is decided before a request's body is read."""

import asyncio
import hmac
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from urllib.parse import unquote

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from erc.server.errors import answer_to, busy
from erc.server.limits import Limits

API, UPLOADS = "/v1/", "/v1/files"
TOKEN_PROTOCOL = "bearer"  # A browser's WebSocket cannot set headers, so it offers this and the token.
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Slots:
    """Counts what is in progress, and refuses one more than the limit."""

    def __init__(self) -> None:
        self.taken: Counter[str] = Counter()

    @contextmanager
    def one_of(self, limit: int, what: str) -> Iterator[None]:
        if self.taken[what] >= limit:
            raise busy(limit, what)
        self.taken[what] += 1
        try:
            yield
        finally:
            self.taken[what] -= 1


class Guard:
    """ASGI middleware. The page, the docs and the health check need no token, and hold nobody's data."""

    def __init__(self, app: ASGIApp, token: str | None, limits: Limits, slots: Slots) -> None:
        self.app, self.token, self.limits, self.slots = app, token, limits, slots

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        headers, has_answered = Headers(scope=scope), False
        path = scope["path"].removeprefix(scope.get("root_path", ""))

        async def answer(message: Message) -> None:
            nonlocal has_answered
            has_answered = True
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            self._check_site(headers, scope)
            with ExitStack() as held:
                if path.startswith(API):
                    self._check_token(headers, scope)
                    held.enter_context(self.slots.one_of(self.limits.max_connections, "connections"))
                if path == UPLOADS:
                    held.enter_context(self.slots.one_of(self.limits.max_uploads, "uploads"))
                if scope["type"] == "http":
                    megabytes = self.limits.max_upload_mb if path == UPLOADS else self.limits.max_json_mb
                    receive = self._bounded(receive, headers, megabytes)
                return await self.app(scope, receive, answer)
        except Exception as error:
            response = answer_to(error)
            if not has_answered:
                await response(scope, receive, answer)

    def _check_site(self, headers: Headers, scope: Scope) -> None:
        host, origin = headers.get("host", ""), headers.get("origin")
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            raise HTTPException(403, "a page of another site may not use this server")
        # Another site can point its own name at this machine, and would then pass for the same origin.
        name = host if host.endswith("]") else host.rpartition(":")[0] or host
        client = scope.get("client")
        if self.token is None and not (is_loopback(name) and (client is None or is_loopback(client[0]))):
            raise HTTPException(403, "without a token, the server answers only at localhost or 127.0.0.1")

    def _check_token(self, headers: Headers, scope: Scope) -> None:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if len(offered := scope.get("subprotocols", ())) == 2 and offered[0] == TOKEN_PROTOCOL:
            scheme, given = offered[0], unquote(offered[1])
        if self.token is not None and not (
            scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), self.token.encode())
        ):
            cause = "the token is wrong" if given else "send the header Authorization: Bearer TOKEN"
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})

    def _bounded(self, receive: Receive, headers: Headers, megabytes: float) -> Receive:
        """`receive`, for a body that must be small enough and keep coming."""
        room, is_whole = megabytes * 1e6, False
        too_large = HTTPException(413, f"the request is larger than the limit of {megabytes:g} MB")
        if int(headers.get("content-length", 0)) > room:
            raise too_large

        async def bounded() -> Message:
            nonlocal room, is_whole
            try:
                async with asyncio.timeout(None if is_whole else self.limits.stall_seconds):
                    message = await receive()
            except TimeoutError:
                cause = f"the request's body stopped for {self.limits.stall_seconds:g} s"
                raise HTTPException(408, cause, {"Connection": "close"}) from None
            room, is_whole = room - len(message.get("body", b"")), not message.get("more_body")
            if room < 0:
                raise too_large
            return message

        return bounded
