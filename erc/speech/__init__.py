"""Sound becomes turns: voice activity detection and speech recognition."""
