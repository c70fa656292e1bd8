"""Every error as `{"error": "the cause"}`."""

import logging
import traceback
from collections.abc import Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from erc.model.errors_erc import ErcError
from erc.reports.text import printable, shortened
from erc.reports.writers import json_line

_LISTED_PROBLEMS = 3


def as_json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(json_line(value), status, headers, "application/json")


def busy(count: int, what: str) -> HTTPException:
    return HTTPException(
        503, f"the server is at its limit of {count:,} {what}; try again soon", {"Retry-After": "1"}
    )


def answer_to(error: Exception) -> Response:
    status, headers = 422 if isinstance(error, ErcError | RequestValidationError) else 500, None
    if isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
    return as_json({"error": cause_of(error)}, status, headers)


def cause_of(error: Exception) -> str:
    """What to tell the client. A fault of the server's is also logged."""
    if isinstance(error, HTTPException):
        return error.detail
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return "the body must be JSON, sent with the header Content-Type: application/json"
        return problems(error.errors())
    if isinstance(error, ErcError):
        return str(error)
    log_fault(error)
    return f"the server failed with a {type(error).__name__}; its log has the place"


def log_fault(error: Exception) -> None:
    """Log where it happened, but not its message, which could quote what someone said."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("erc.server").error("%s at\n%s", type(error).__name__, frames)


def problems(errors: Sequence[Any]) -> str:
    """Pydantic's findings in one line, such as "turns[2].text: Input should be a valid string"."""
    lines = []
    for error in errors[:_LISTED_PROBLEMS]:
        if error["type"] == "json_invalid":
            return f"the body is not valid JSON: {error['ctx']['error']} at character {error['loc'][-1]}"
        if error["loc"] == ("body", "file") or "Expected UploadFile" in error["msg"]:
            field = error["loc"][-1]
            return f"send the file itself in a multipart form, as `curl -F {field}=@NAME` does"
        steps = error["loc"][1:] or error["loc"]
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
        lines.append(f"{shortened(printable(where), 80)}: {error['msg'].removeprefix('Value error, ')}")
    return "; ".join(lines)


def add_handlers(app: FastAPI) -> None:
    async def handle(request: Request, error: Exception) -> Response:
        return answer_to(error)

    for kind in (HTTPException, RequestValidationError, ErcError):
        app.add_exception_handler(kind, handle)
