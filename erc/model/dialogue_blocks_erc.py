"""Transformer blocks over [windows, turns, width], for the dialogue models."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .configuration_erc import ErcConfig
from .kernels_erc import Linear


class Dropout(nn.Dropout):
    """Acts only in a pass that has gradients, and so not while scheduled sampling rolls out."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input) if torch.is_grad_enabled() else input


class Attention(nn.Module):
    def __init__(self, config: ErcConfig) -> None:
        super().__init__()
        self.heads = config.dialogue_heads
        self.query = Linear(config.hidden_size, config.hidden_size)
        self.key_value = Linear(config.hidden_size, 2 * config.hidden_size)
        self.out = Linear(config.hidden_size, config.hidden_size)

    def memorise(self, states: Tensor) -> Tensor:
        """The keys and values of `states`, as [2, windows, heads, turns, head width]."""
        return self.key_value(states).unflatten(2, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def forward(self, states: Tensor, memory: Tensor, mask: Tensor | None) -> Tensor:
        query = self.query(states).unflatten(2, (self.heads, -1)).transpose(1, 2)
        key, value = memory.unbind()
        return self.out(
            functional.scaled_dot_product_attention(query, key, value, mask).transpose(1, 2).flatten(2)
        )


class Block(nn.Module):
    """Self-attention, attention to an encoder if `crossed`, then a feed-forward layer."""

    def __init__(self, config: ErcConfig, *, crossed: bool = False, norm_first: bool = False) -> None:
        super().__init__()
        size = config.hidden_size
        self.norm_first = norm_first
        self.attention, self.attention_norm = Attention(config), nn.LayerNorm(size)
        if crossed:
            self.cross, self.cross_norm = Attention(config), nn.LayerNorm(size)
        self.up, self.down = Linear(size, config.feedforward_size), Linear(config.feedforward_size, size)
        self.feedforward_norm = nn.LayerNorm(size)
        self.dropout = Dropout(config.dropout)

    def forward(
        self, states: Tensor, mask: Tensor | None, encoded: Tensor | None = None, cache: Tensor | None = None
    ) -> Tensor:
        """`encoded` is the encoder's output after `cross.memorise`, and shares the `mask`.

        `cache` holds the keys and values of earlier turns, and ends with room for those of `states`.
        """
        inputs = self.attention_norm(states) if self.norm_first else states
        memory = self.attention.memorise(inputs)
        if cache is not None:
            cache[:, :, :, -states.shape[1] :] = memory
            memory = cache
        states = self._add(states, self.attention(inputs, memory, mask), self.attention_norm)
        if encoded is not None:
            inputs = self.cross_norm(states) if self.norm_first else states
            states = self._add(states, self.cross(inputs, encoded, mask), self.cross_norm)
        inputs = self.feedforward_norm(states) if self.norm_first else states
        return self._add(states, self.down(self.dropout(self.up(inputs).relu_())), self.feedforward_norm)

    def _add(self, states: Tensor, update: Tensor, norm: nn.LayerNorm) -> Tensor:
        states = states + self.dropout(update)
        return states if self.norm_first else norm(states)


def causal_mask(turns: int, device: torch.device) -> Tensor:
    return torch.ones(turns, turns, dtype=torch.bool, device=device).tril()
