"""A transcript, a subtitle file or a recording becomes turns. Only a recording makes this import torch."""

from erc.inputs.conversations import DEFAULT_ASR_MODEL, read_conversations
from erc.inputs.folders import find_files

__all__ = ["DEFAULT_ASR_MODEL", "find_files", "read_conversations"]
