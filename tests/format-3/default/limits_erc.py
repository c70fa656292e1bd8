"""The largest inputs that are accepted. Each is far above real use."""

MAX_TURN_CHARACTERS = 200_000
MAX_TURN_SECONDS = 1_800
MAX_TEXT_FILE_BYTES = 1 << 30
MAX_CLASSES = 256
MAX_STREAM_LINE_BYTES = 1 << 24
