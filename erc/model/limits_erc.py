"""The largest inputs that are accepted. Each is far above real use."""

MAX_TURN_CHARACTERS = 200_000
MAX_TURN_SECONDS = 1_800
MAX_TEXT_FILE_BYTES = 1 << 30
MAX_FILE_ROWS = 5_000_000
MAX_JSON_BYTES = 1 << 28  # of one JSON value, which is parsed whole; a list is parsed an item at a time
MAX_RECORDING_SECONDS = 48 * 3600
MAX_CHANNELS = 32
MIN_RATE, MAX_RATE = 1_000, 768_000
MAX_CLASSES = 256
MAX_STREAM_LINE_BYTES = 1 << 24
