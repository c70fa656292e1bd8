"""Users' files become turns. Only a recording makes this import torch."""

from erc.inputs.conversations import read_conversations
from erc.inputs.folders import find_files
from erc.speech.options import DEFAULT_ASR_MODEL

__all__ = ["DEFAULT_ASR_MODEL", "find_files", "read_conversations"]
