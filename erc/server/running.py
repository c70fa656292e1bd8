"""Runs the application under uvicorn."""

import socket
import sys
from concurrent.futures import Future
from typing import Any

import uvicorn
from fastapi import FastAPI

from erc.model.errors_erc import ErcError
from erc.server.guard import is_loopback
from erc.server.limits import MAX_FRAME_BYTES
from erc.server.sockets import LimitedProtocol

# torch gives up Python's lock at each of a pass's hundreds of operations. While another thread is writing a
# report, each would wait 5 ms to get it back.
_SWITCH_SECONDS = 0.0002
_SHUTDOWN_SECONDS = 5


def bind(app: FastAPI, host: str, port: int) -> socket.socket:
    if not (is_loopback(host) or app.state.service.needs_token):
        raise ErcError(
            f"other machines could reach {host or 'every address'}, so the server needs a token: "
            "set ERC_TOKEN, for example to the output of `openssl rand -hex 16`"
        )
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise ErcError(
            f"cannot listen on {host}, port {port}: {getattr(error, 'strerror', error)}"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a small answer can wait 40 ms
    return listener


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(app: FastAPI, **options: Any) -> uvicorn.Server:
    """A server that stops by itself if the model cannot be loaded. `options` are uvicorn's."""
    service = app.state.service
    config = uvicorn.Config(
        app,
        http=LimitedProtocol.within(service.limits),
        log_level="warning",  # Lower levels log addresses, which can hold speakers' names.
        access_log=False,
        server_header=False,
        ws_max_size=MAX_FRAME_BYTES,
        ws_per_message_deflate=False,
        ws_ping_timeout=None,  # Audio that is sent faster than real time holds up the client's reply.
        timeout_keep_alive=60,  # longer than the pause between two turns
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        **options,
    )
    server = uvicorn.Server(config)

    def stop_if_failed(loaded: Future[Any]) -> None:
        if loaded.exception():
            server.should_exit = True

    service.engine.loaded.add_done_callback(stop_if_failed)
    return server


def run(app: FastAPI, listener: socket.socket, **options: Any) -> None:
    """Serve until interrupted. If the model could not be loaded, raise its error."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    make_server(app, **options).run([listener])
    if app.state.service.engine.status == "failed":
        app.state.service.engine.loaded.result()
