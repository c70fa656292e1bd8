"""Late fusion: the voice is scored apart from the words, and a fixed rule combines the two."""

import math

import torch
from torch import Tensor, nn

from .configuration_erc import ErcConfig
from .fusion_erc import Features
from .packing_erc import to_device


class Tone(nn.Module):
    """A logistic regression on the speech encoder's standardised vector for one turn."""

    def __init__(self, config: ErcConfig, shape: tuple[int, int]) -> None:
        super().__init__()
        self.features = Features(*shape)
        self.dropout = nn.Dropout(
            config.input_dropout if config.audio_dropout is None else config.audio_dropout
        )
        self.head = nn.Linear(shape[1], config.head_size)

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        return self.head(self.dropout(self.features(features, present)))


def combined(config: ErcConfig, words: Tensor, tone: Tensor, read: Tensor, heard: Tensor) -> Tensor:
    """Log probabilities from the logits of the words and of the tone, for turns that were `read` or `heard`.

    A turn is neutral only if its words and its tone both are, so P(neutral) is the product of theirs. The
    other labels share the rest in proportion to the sum of their two probabilities. Before that, the tone's
    odds of neutral are multiplied by `config.tone_neutral_odds`. With no neutral label, this is the mean.
    """
    is_neutral = to_device([name == "neutral" for name in config.vote_classes or config.labels], words.device)
    words, alone = words.log_softmax(-1), tone.log_softmax(-1)
    tone = (tone + is_neutral * math.log(config.tone_neutral_odds)).log_softmax(-1)
    neutral = ((words + tone).exp() * is_neutral).sum(-1, keepdim=True).clamp(max=1 - 1e-6)
    shares = words.logaddexp(tone).masked_fill(is_neutral, -1e4).log_softmax(-1)
    both = torch.where(is_neutral, words + tone, shares + (-neutral).log1p())
    read, heard = read[:, None], heard[:, None]
    return torch.where(read, torch.where(heard, both, words), alone * heard)
