"""The ASGI application: the API, its docs, the health check and the page."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from fastapi import APIRouter, FastAPI, Response
from fastapi.responses import HTMLResponse
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from erc import __version__
from erc.model.errors_erc import ErcError
from erc.reports.page import resource
from erc.server import listening, routes, schemas
from erc.server.engine import Engine
from erc.server.errors import add_handlers, as_json
from erc.server.guard import API, Guard
from erc.server.limits import Limits
from erc.server.service import Service, Shared
from erc.speech.options import DEFAULT_ASR_MODEL

MIN_TOKEN_CHARACTERS = 16

_DESCRIPTION = """Emotion recognition in conversation. Every error is `{"error": "the cause"}`.

Live audio goes to the WebSocket `/v1/listen?sampling_rate=8000&channels=2&encoding=s16le`. Send samples in
binary messages, and then the text `close`. Each answer is JSON with a `type`: `loading`, `ready`, a `turn`
as it ends, and at last `closed` or `error`."""
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; media-src data:; img-src data:; base-uri 'none'"
)
_ASSETS = {
    **dict.fromkeys(("page.css", "page.js"), "erc.reports"),
    **dict.fromkeys(("live.css", "live.js", "microphone.js", "samples.js"), "erc.server"),
}

router = APIRouter()


def create_app(
    load: Callable[[], Any],
    *,
    model_name: str = "erc starter model",
    token: str | None = None,
    limits: Limits | None = None,
    asr_model: str = DEFAULT_ASR_MODEL,
) -> FastAPI:
    """The server as an ASGI application. It calls `load` once, at its start, to get an `ErcPipeline`.

    Without a `token`, it answers only clients on the same machine.
    """
    if token is not None and not (len(token) >= MIN_TOKEN_CHARACTERS and all("!" <= c <= "~" for c in token)):
        raise ErcError(
            f"a token needs at least {MIN_TOKEN_CHARACTERS} ASCII characters and no spaces; "
            "`openssl rand -hex 16` makes one"
        )
    service = Service(Engine(load), model_name, asr_model, limits or Limits(), token is not None)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service.engine.start()
        expiring = asyncio.create_task(service.conversations.keep_expiring())
        yield
        expiring.cancel()
        await service.readers.close()

    app = FastAPIOffline(  # FastAPI's own docs page would load its script from another site
        title="erc",
        version=__version__,
        description=_DESCRIPTION,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        lifespan=lifespan,
        telemetry={"logs": False},  # they would quote rejected requests
    )
    app.state.service = service
    for part in (router, routes.router, listening.router):
        app.include_router(part)
    add_handlers(app)
    app.add_middleware(Guard, token=token, limits=service.limits, slots=service.slots)
    if token is not None:
        _document_token(app.openapi())
    return app


@router.get("/health", response_model=schemas.Health, responses={503: {"model": schemas.Health}})
async def health(service: Shared) -> Response:
    """200 once the model is ready, and 503 before."""
    status = service.engine.status
    answer = schemas.Health.model_construct(
        status=status,
        model=service.model_name,
        labels=service.engine.loaded.result().labels if status == "ready" else [],
        needs_token=service.needs_token,
        max_upload_mb=service.limits.max_upload_mb,
    )
    return as_json(answer.model_dump(), 200 if status == "ready" else 503)


@router.get("/", include_in_schema=False)
async def page() -> Response:
    return HTMLResponse(resource("erc.server", "live.html"), headers={"Content-Security-Policy": _POLICY})


@router.get("/static/{name}", include_in_schema=False)
async def asset(name: str) -> Response:
    if name not in _ASSETS:
        raise HTTPException(404)
    return Response(
        resource(_ASSETS[name], name), media_type="text/css" if name.endswith("css") else "text/javascript"
    )


def _document_token(schema: dict[str, Any]) -> None:
    """`Guard` checks the token, so FastAPI does not know of it."""
    schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in schema["paths"].items():
        for operation in operations.values() if path.startswith(API) else ():
            operation["security"] = [{"token": []}]
