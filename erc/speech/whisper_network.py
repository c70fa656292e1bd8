"""Whisper's forward pass, at a cost that follows the length of the audio.

Whisper was trained on 30 s of audio, and repeats itself when it gets less. So a shorter window is padded,
but the padding is sampled: one position stands for `PADDING_STRIDE`, and attention weighs it accordingly.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from erc.model.kernels_erc import Function
from erc.model.waveforms_erc import SAMPLES_PER_FRAME, log_mel
from erc.speech.products import product

PADDING_STRIDE = 30
_WHOLE_PADDING = 25  # the positions just after the audio are all kept
_ROUNDING = 32  # leaves a CPU few lengths to compile for


@dataclass
class Encoded:
    """One window, as the decoder reads it. Its first `length` positions are audio, 50 to the second."""

    length: int
    bias: Tensor  # (positions,): the logarithm of how many positions each stands for
    keys_and_values: list[Tensor]  # by layer: (2, heads, positions, head size)


def linear(*layers: Any, int8: bool) -> Function:
    """One product with prepared weights, which gives the outputs of `layers` side by side."""
    weight = torch.cat([one.weight for one in layers])
    bias = torch.cat([weight.new_zeros(len(one.weight)) if one.bias is None else one.bias for one in layers])
    return product(weight, bias, int8)


class Layer:
    """A Transformer layer without the bookkeeping of modules, which costs more than one token's sums."""

    def __init__(self, layer: Any, int8: bool) -> None:
        own, self.heads = layer.self_attn, layer.self_attn.num_heads
        self.own_norm, self.last_norm = _norm(layer.self_attn_layer_norm), _norm(layer.final_layer_norm)
        cross = getattr(layer, "encoder_attn", None)
        prepared = partial(linear, int8=int8)
        self.own_in, self.own_out = prepared(own.q_proj, own.k_proj, own.v_proj), prepared(own.out_proj)
        self.up, self.activation, self.down = prepared(layer.fc1), layer.activation_fn, prepared(layer.fc2)
        if cross is not None:
            self.cross_norm, self.cross_out = _norm(layer.encoder_attn_layer_norm), prepared(cross.out_proj)
            self.cross_query, self.cross_in = prepared(cross.q_proj), prepared(cross.k_proj, cross.v_proj)

    def split(self, x: Tensor, parts: int) -> Tensor:
        """From (batch, positions, parts × width) to (parts, batch, heads, positions, head size)."""
        return x.view(*x.shape[:2], parts, self.heads, -1).permute(2, 0, 3, 1, 4)

    def encode(self, x: Tensor, mask: Tensor | None) -> Tensor:
        projected = self.split(self.own_in(self.own_norm(x)), 3)
        return self.feed_forward(x + self.own_out(_attend(projected[0], projected[1:], mask)))

    def feed_forward(self, x: Tensor) -> Tensor:
        return x + self.down(self.activation(self.up(self.last_norm(x))))


class Stem:
    """The two convolutions under the encoder, as matrix products."""

    def __init__(self, encoder: Any) -> None:
        self.positions, self.bins = encoder.embed_positions.weight.clone(), encoder.conv1.in_channels
        self.products = [
            product(layer.weight.transpose(1, 2).flatten(1), layer.bias.clone(), int8=False)
            for layer in (encoder.conv1, encoder.conv2)
        ]

    def __call__(self, mel: Tensor) -> Tensor:
        """From (batch, 2 × positions, bins) to (batch, positions, width), without position embeddings."""
        x = mel.to(self.positions)
        for stride, multiply in enumerate(self.products, 1):
            windows = functional.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride)
            x = functional.gelu(multiply(windows.transpose(2, 3).flatten(2)))
        return x


class Network:
    """It holds only weights, so any number of threads can use it at once.

    They are copies: a tensor that was loaded would keep the whole checkpoint mapped in memory.
    """

    def __init__(self, model: Any, alignment_heads: Sequence[Sequence[int]], int8: bool) -> None:
        encoder, decoder = model.model.encoder, model.model.decoder
        self.stem, self.alignment_heads = Stem(encoder), alignment_heads
        self.encoder, self.decoder = (
            [Layer(layer, int8) for layer in part.layers] for part in (encoder, decoder)
        )
        self.encoder_norm, self.decoder_norm = _norm(encoder.layer_norm), _norm(decoder.layer_norm)
        self.tokens, self.positions = (
            decoder.embed_tokens.weight.clone(),
            decoder.embed_positions.weight.clone(),
        )
        self.logits = product(model.proj_out.weight, None, int8)

    def encode(self, samples: np.ndarray, stride: int = PADDING_STRIDE) -> Encoded:
        """With a `stride` of 1, this is the stock encoder."""
        embeddings, length = self.stem.positions, math.ceil(len(samples) / SAMPLES_PER_FRAME)
        places, counts = _sampled_positions(length, len(embeddings), stride)
        computed = min(_round_up(length + 4), len(embeddings))  # beyond it, the convolutions give one vector
        padded = functional.pad(torch.from_numpy(samples), (0, computed * SAMPLES_PER_FRAME - len(samples)))
        x = self.stem(log_mel([padded], self.stem.bins, embeddings.device)[0][None])
        x = x[:, np.where(places == len(embeddings) - 1, computed - 1, places.clip(max=computed - 2))]
        x = x + embeddings[places]
        bias = torch.from_numpy(np.log(counts)).to(x)
        for layer in self.encoder:
            x = layer.encode(x, bias[None, None, None] if counts.max() > 1 else None)
        x = self.encoder_norm(x)
        return Encoded(length, bias, [layer.split(layer.cross_in(x), 2)[:, 0] for layer in self.decoder])


class Decoder:
    """The state of a batch of windows while their tokens are written."""

    def __init__(self, network: Network, windows: Sequence[Encoded], room: int) -> None:
        """No row may get more than `room` tokens."""
        self.network, self.past = network, 0
        self.bias = nn.utils.rnn.pad_sequence([w.bias for w in windows], True, -torch.inf)[:, None, None]
        _, heads, _, size = windows[0].keys_and_values[0].shape
        shape = len(network.decoder), 2, len(windows), heads
        self.audio = self.bias.new_zeros(*shape, self.bias.shape[-1], size)
        for row, window in enumerate(windows):
            for index, pair in enumerate(window.keys_and_values):
                self.audio[index, :, row, :, : pair.shape[2]] = pair
        self.text = self.bias.new_empty(*shape, room, size)
        self.queries = self.bias.new_empty(len(network.decoder), len(windows), heads, room, size)

    def step(self, tokens: list[list[int]]) -> Tensor:
        """Append tokens to each row. Returns their final states, of shape (batch, tokens, width)."""
        network, first, last = self.network, self.past, self.past + len(tokens[0])
        x = network.tokens[torch.tensor(tokens, device=self.bias.device)] + network.positions[first:last]
        causal = x.new_ones(last - first, last, dtype=torch.bool).tril(first) if last - first > 1 else None
        for layer, text, audio, queries in zip(
            network.decoder, self.text, self.audio, self.queries, strict=True
        ):
            projected = layer.split(layer.own_in(layer.own_norm(x)), 3)
            text[:, :, :, first:last] = projected[1:]
            x = x + layer.own_out(_attend(projected[0], text[:, :, :, :last], causal))
            queries[:, :, first:last] = query = layer.split(layer.cross_query(layer.cross_norm(x)), 1)[0]
            x = layer.feed_forward(x + layer.cross_out(_attend(query, audio, self.bias)))
        self.past = last
        return network.decoder_norm(x)

    def attention(self, row: int, first: int) -> Tensor:
        """Where the row's tokens from `first` on looked in the audio, of shape (tokens, positions)."""
        layers, heads = map(list, zip(*self.network.alignment_heads, strict=True))
        queries, keys = self.queries[layers, row, heads, first : self.past], self.audio[layers, 0, row, heads]
        scores = queries.float() @ keys.float().mT * keys.shape[-1] ** -0.5 + self.bias[row]
        return scores.softmax(-1).mean(0)

    def drop(self, row: int) -> None:
        """Remove a row from the batch. The last row takes its place."""
        last = len(self.bias) - 1
        if row != last:
            self.bias[row], self.audio[:, :, row] = self.bias[last], self.audio[:, :, last]
            self.text[:, :, row, :, : self.past] = self.text[:, :, last, :, : self.past]
            self.queries[:, row, :, : self.past] = self.queries[:, last, :, : self.past]
        self.bias, self.queries = self.bias[:last], self.queries[:, :last]
        self.audio, self.text = self.audio[:, :, :last], self.text[:, :, :last]


def first_states(network: Network, window: Encoded, token: int, spans: Sequence[tuple[int, int]]) -> Tensor:
    """For each span of positions, the state of a first `token` that hears no other audio of the window."""
    mask = window.bias.repeat(len(spans), 1)
    for row, (first, last) in zip(mask, spans, strict=True):
        row[:first] = row[last : window.length] = -torch.inf
    x = (network.tokens[token] + network.positions[0]).expand(1, len(spans), -1)
    for layer, audio in zip(network.decoder, window.keys_and_values, strict=True):
        x = x + layer.own_out(layer.own_in(layer.own_norm(x)).chunk(3, -1)[2])  # it attends to itself alone
        query = layer.split(layer.cross_query(layer.cross_norm(x)), 1)[0]
        x = layer.feed_forward(x + layer.cross_out(_attend(query, audio[:, None], mask[None, None])))
    return network.decoder_norm(x[0])


def _sampled_positions(length: int, total: int, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions to compute for `length` positions of audio, and how many each stands for."""
    whole = min(length + _WHOLE_PADDING, total)
    sampled = math.ceil((total - whole) / stride)
    whole = min(_round_up(whole + sampled), total) - sampled
    edges = np.r_[:whole, np.linspace(whole, total, sampled + 1).round().astype(int)]
    return (edges[:-1] + edges[1:]) // 2, np.diff(edges)


def _round_up(positions: int) -> int:
    return positions + -positions % _ROUNDING


def _attend(query: Tensor, keys_and_values: Tensor, mask: Tensor | None) -> Tensor:
    keys, values = keys_and_values
    return functional.scaled_dot_product_attention(query, keys, values, mask).transpose(1, 2).flatten(2)


def _norm(layer: nn.LayerNorm) -> Function:
    shape, weight, bias, epsilon = (
        layer.normalized_shape,
        layer.weight.clone(),
        layer.bias.clone(),
        layer.eps,
    )
    return lambda x: torch.layer_norm(x, shape, weight, bias, epsilon)
