"""What a model remembers of one conversation. The model itself keeps nothing."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

from torch import Tensor

KeyValueCache = dict[int, tuple[Tensor, Tensor]]  # by attention layer


@dataclass
class TextPiece:
    """The tokens of a turn, or one part of a turn that is longer than a window."""

    tokens: list[int]
    speaker: int
    turn: int  # its row in the batch that brought it

    def __len__(self) -> int:
        return len(self.tokens)


@dataclass
class PastTurn:
    vector: Tensor
    speaker: int
    prediction: Tensor


@dataclass
class Conversation:
    """The open windows of the text encoder and of the dialogue model, so its size is bounded.

    With a `text_cache`, the open text window's keys and values are kept and not computed again.
    """

    speakers: dict[Hashable, int] = field(default_factory=dict)
    text: list[TextPiece] = field(default_factory=list)
    text_cache: KeyValueCache | None = None
    turns: list[PastTurn] = field(default_factory=list)

    def speaker_number(self, name: Hashable) -> int:
        """Speakers are numbered as they first appear, so names never reach the model."""
        return self.speakers.setdefault(name, len(self.speakers))

    def copy(self) -> "Conversation":
        """A state that can be continued without changing this one. The tensors are shared."""
        cache = None if self.text_cache is None else dict(self.text_cache)
        return replace(self, speakers=dict(self.speakers), text_cache=cache)
