"""How much the server takes on. docs/server.md states these numbers."""

from dataclasses import dataclass

MAX_TURN_CHARACTERS = 10_000
MAX_NAME_CHARACTERS = 200
MAX_JSON_TURNS = 10_000
MAX_CLIP_SECONDS = 60
MAX_SPEAKERS = 256  # in a live conversation
MAX_FILE_TURNS = 50_000
MAX_TEXT_FILE_BYTES = 50_000_000
MAX_RECORDING_SECONDS = 4 * 3600
MAX_FRAME_BYTES = 1 << 20
MAX_HEADER_BYTES = 1 << 20
SOCKETS_PER_CONNECTION = 3  # Clients keep sockets open between their requests.


@dataclass(frozen=True)
class Limits:
    """Those that depend on the machine. Each has a flag of `erc serve`."""

    max_connections: int = 256
    max_conversations: int = 1_000
    max_calls: int = 8
    max_uploads: int = 8
    max_upload_mb: float = 500
    max_json_mb: float = 8
    idle_seconds: float = 900
    stall_seconds: float = 60


MEANINGS = {
    "max_connections": "requests and WebSockets in progress",
    "max_conversations": "open live conversations",
    "max_calls": "WebSockets with live audio",
    "max_uploads": "uploads in progress",
    "max_upload_mb": "the size of an upload",
    "max_json_mb": "the size of any other request",
    "idle_seconds": "how long a conversation lasts without a turn",
    "stall_seconds": "how long a request or a WebSocket may send nothing",
}
