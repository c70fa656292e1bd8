"""What the routes share."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends
from starlette.requests import HTTPConnection

from erc.server.conversations import Conversations
from erc.server.engine import Engine
from erc.server.guard import Slots
from erc.server.limits import Limits
from erc.server.uploads import Readers


@dataclass
class Service:
    engine: Engine
    model_name: str
    asr_model: str
    limits: Limits
    needs_token: bool
    slots: Slots = field(default_factory=Slots)
    readers: Readers = field(default_factory=Readers)

    def __post_init__(self) -> None:
        self.conversations = Conversations(self.engine, self.limits)


async def _service(connection: HTTPConnection) -> Any:
    return connection.app.state.service


Shared = Annotated[Service, Depends(_service)]
