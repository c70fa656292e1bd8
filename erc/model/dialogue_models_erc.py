"""The dialogue models. Each maps windows of turn vectors to states and logits."""

from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from .configuration_erc import ErcConfig
from .dialogue_blocks_erc import Block, Dropout, causal_mask
from .kernels_erc import Linear, prepared

FARTHEST = 8  # turns further back than this share one position


@dataclass
class Windows:
    """Windows of turns, padded at the end. Every field starts with [windows, turns]."""

    vectors: Tensor
    speakers: Tensor
    real: Tensor  # false for padding
    known: Tensor  # true where `distributions` is fed back in place of a new prediction
    distributions: Tensor


class Seq2Seq(nn.Module):
    """Wu, Zhang and Woodland's encoder-decoder, whose decoder reads the previous distributions."""

    def __init__(self, config: ErcConfig) -> None:
        super().__init__()
        self.encoder = nn.ModuleList(Block(config) for _ in range(config.dialogue_layers))
        self.decoder = nn.ModuleList(Block(config, crossed=True) for _ in range(config.dialogue_layers))
        self.embedding = Linear(config.head_size, config.hidden_size)
        self.head = Linear(config.hidden_size, config.head_size)
        self.dropout = Dropout(config.dropout)

    def forward(self, windows: Windows) -> tuple[Tensor, Tensor]:
        """Decode turn by turn without gradients; if they are wanted, follow with one parallel pass.

        Fed-back predictions carry no gradient, so this equals differentiating the loop itself.
        """
        encoded = self.encode(windows.vectors)
        with prepared(self.decoder):
            states, previous = self._roll_out(encoded, windows)
        if torch.is_grad_enabled():
            states = self.decode(encoded, previous)
        return states, self.head(states)

    def encode(self, vectors: Tensor) -> list[Tensor]:
        """The keys and values that each decoder block attends to."""
        states = self.dropout(vectors + _sinusoids(vectors))
        mask = causal_mask(vectors.shape[1], vectors.device)
        for block in self.encoder:
            states = block(states, mask)
        return [cast(Block, block).cross.memorise(states) for block in self.decoder]

    def decode(self, encoded: list[Tensor], previous: Tensor) -> Tensor:
        """All turns at once, given the distribution before each."""
        states = self.embedding(previous)
        states = self.dropout(states + _sinusoids(states))
        mask = causal_mask(previous.shape[1], previous.device)
        for block, memory in zip(self.decoder, encoded, strict=True):
            states = block(states, mask, memory)
        return states

    def _roll_out(self, encoded: list[Tensor], windows: Windows) -> tuple[Tensor, Tensor]:
        """Cached decoding. A run of turns whose inputs are all known is taken in one step."""
        turns = windows.vectors.shape[1]
        positions, mask = _sinusoids(windows.vectors), causal_mask(turns, windows.vectors.device)
        previous = windows.distributions.roll(1, 1)
        previous[:, 0] = 0
        states = torch.empty_like(windows.vectors)
        caches = [memory.new_empty(memory.shape) for memory in encoded]
        needed = (~windows.known[:, :-1] & windows.real[:, 1:]).any(0).tolist()
        start = 0
        for stop in [*(turn + 1 for turn, wanted in enumerate(needed) if wanted), turns]:
            step = self.embedding(previous[:, start:stop]) + positions[start:stop]
            step_mask = mask[start:stop, :stop] if stop - start > 1 else None
            for block, memory, cache in zip(self.decoder, encoded, caches, strict=True):
                step = block(step, step_mask, memory[:, :, :, :stop], cache[:, :, :, :stop])
            states[:, start:stop] = step
            if stop < turns:
                predicted = self.head(step[:, -1]).softmax(-1)
                previous[:, stop] = torch.where(
                    windows.known[:, stop - 1, None], previous[:, stop], predicted
                )
            start = stop
        return states, previous


class Relative(nn.Module):
    """Causal attention biased by distance and by who spoke, beside a direct path from each turn."""

    def __init__(self, config: ErcConfig) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(config, norm_first=True) for _ in range(config.dialogue_layers))
        self.biases = nn.Embedding(2 * (FARTHEST + 1), config.dialogue_heads)
        self.norm = nn.LayerNorm(config.hidden_size)
        self.head = Linear(config.hidden_size, config.head_size)
        self.direct = Linear(config.hidden_size, config.head_size, bias=False)

    @torch.no_grad()
    def start_quietly(self) -> None:
        """Blocks that add nothing yet, under small heads: random ones would misguide a tuned encoder."""
        for block in cast(list[Block], self.blocks):
            block.attention.out.weight.zero_()
            block.down.weight.zero_()
        self.head.weight.mul_(0.1)
        self.direct.weight.mul_(0.1)

    def forward(self, windows: Windows) -> tuple[Tensor, Tensor]:
        states = windows.vectors
        turns = torch.arange(states.shape[1], device=states.device)
        distance = turns[:, None] - turns
        same_speaker = windows.speakers[:, :, None] == windows.speakers[:, None]
        learned = self.biases(2 * distance.clamp(0, FARTHEST) + same_speaker).permute(0, 3, 1, 2)
        # Heads start out looking back over different spans. The factor lets the learned biases
        # move by whole nats at the learning rate that suits the weights.
        slopes = 0.5 ** torch.arange(learned.shape[1], device=states.device)[:, None, None]
        mask = (10 * learned - slopes * distance).masked_fill(distance < 0, -torch.inf).to(states.dtype)
        for block in self.blocks:
            states = block(states, mask)
        states = self.norm(states)
        return states, self.head(states) + self.direct(windows.vectors)


class Plain(nn.Module):
    """CoG-BART's dialogue Transformer: attention along the turns, with no positions."""

    def __init__(self, config: ErcConfig) -> None:
        super().__init__()
        self.causal = config.causal
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.dialogue_layers))
        self.head = Linear(config.hidden_size, config.head_size)

    def forward(self, windows: Windows) -> tuple[Tensor, Tensor]:
        states = windows.vectors
        mask = causal_mask(states.shape[1], states.device) if self.causal else windows.real[:, None, None]
        for block in self.blocks:
            states = block(states, mask)
        return states, self.head(states)


class Utterance(nn.Module):
    """No context: the fusion's projection is the one hidden layer."""

    def __init__(self, config: ErcConfig) -> None:
        super().__init__()
        self.head = Linear(config.hidden_size, config.head_size)

    def forward(self, windows: Windows) -> tuple[Tensor, Tensor]:
        states = windows.vectors.relu()
        return states, self.head(states)


DIALOGUE_CLASSES = {"seq2seq": Seq2Seq, "relative": Relative, "plain": Plain, "none": Utterance}


def _sinusoids(like: Tensor) -> Tensor:
    turns, width = like.shape[1:]
    rates = 10_000 ** (-torch.arange(0, width, 2, device=like.device) / width)
    angles = torch.arange(turns, device=like.device)[:, None] * rates
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width].to(like.dtype)
