"""The live conversations that clients push turns to. Each keeps the model's state, and no transcript."""

import asyncio
import secrets
import time
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

from starlette.exceptions import HTTPException

from erc.memory import return_freed_memory
from erc.model.errors_erc import ErcError
from erc.model.turns_erc import Turn
from erc.server.engine import Engine
from erc.server.errors import busy
from erc.server.limits import MAX_SPEAKERS, Limits

CACHED_CONVERSATIONS = 64  # less recent ones keep only their small state


@dataclass
class _Conversation:
    stream: Any
    used: float = field(default_factory=time.monotonic)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # its turns go one by one, as they arrived


class Conversations:
    def __init__(self, engine: Engine, limits: Limits) -> None:
        self.engine, self.limits = engine, limits
        self._open: OrderedDict[str, _Conversation] = OrderedDict()  # the most recent comes last
        self._cached: OrderedDict[str, _Conversation] = OrderedDict()

    def __len__(self) -> int:
        return len(self._open)

    async def start(self) -> str:
        """The id of a new conversation, which cannot be guessed."""
        stream = (await self.engine.pipeline()).stream()
        self.expire()
        if len(self._open) >= self.limits.max_conversations:
            raise busy(self.limits.max_conversations, "open conversations")
        self._open[name := secrets.token_hex(16)] = _Conversation(stream)
        return name

    async def push(self, name: str, turn: Turn) -> dict[str, Any]:
        conversation = self._touch(name)
        async with conversation.lock:
            speakers = conversation.stream.conversation.speakers
            if len(speakers) >= MAX_SPEAKERS and turn.get("speaker") not in speakers:
                raise ErcError(f"the conversation is at its limit of {MAX_SPEAKERS} speakers")
            result = await self.engine.push(conversation.stream, turn)
            if name in self._open:  # and not ended meanwhile
                self._renew(name)
                self._cached[name] = conversation
                self._cached.move_to_end(name)
                if len(self._cached) > CACHED_CONVERSATIONS:
                    self._cached.popitem(last=False)[1].stream.release_cache()
            return {**result, "turn": conversation.stream.pushed}

    def end(self, name: str) -> None:
        self._touch(name)
        self._forget(name)

    def expire(self) -> None:
        oldest = time.monotonic() - self.limits.idle_seconds
        while self._open and self._open[name := next(iter(self._open))].used < oldest:
            is_waiting = self._open[name].lock.locked()  # for a busy model, so it is not idle
            (self._renew if is_waiting else self._forget)(name)

    async def keep_expiring(self) -> None:
        """Free idle conversations even when no request comes."""
        while True:
            await asyncio.sleep(min(self.limits.idle_seconds, 10))
            self.expire()
            await asyncio.to_thread(return_freed_memory)

    def _touch(self, name: str) -> _Conversation:
        self.expire()
        if name not in self._open:
            idle = f"{self.limits.idle_seconds:g} s"
            raise HTTPException(
                404, f"there is no such conversation: it was ended, or had no turn for {idle}"
            )
        self._renew(name)
        return self._open[name]

    def _renew(self, name: str) -> None:
        self._open.move_to_end(name)
        self._open[name].used = time.monotonic()

    def _forget(self, name: str) -> None:
        del self._open[name]
        self._cached.pop(name, None)
