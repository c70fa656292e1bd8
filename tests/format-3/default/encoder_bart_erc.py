"""CoG-BART's utterance model: BART, max-pooled, which also learns to write the next turn."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModelForSeq2SeqLM, PreTrainedModel

from .attention_erc import ATTENTION, Layout
from .configuration_erc import ErcConfig
from .packing_erc import in_packs, owners_of, positions_in, to_device


@dataclass
class _Utterance:
    tokens: list[int]
    response: list[int]
    turn: int


class BartEncoder(nn.Module):
    """The layers get a `Layout` in place of their mask, so any other attention fails with an error."""

    def __init__(self, config: ErcConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__()
        self.backbone = backbone or AutoModelForSeq2SeqLM.from_config(config.text_config)
        self.backbone.set_attn_implementation(ATTENTION)
        self.width: int = self.backbone.config.d_model
        self.start_token = config.text_start_token
        self.limit: int = self.backbone.config.max_position_embeddings - 1  # less the start token
        # `PreTrainedModel` looks for tied weights in its direct children only.
        tied = self.backbone.all_tied_weights_keys.items()
        self.all_tied_weights_keys = {f"backbone.{copy}": f"backbone.{source}" for copy, source in tied}

    def forward(
        self, tokens: list[list[int]], responses: list[list[int]] | None = None
    ) -> tuple[Tensor, Tensor]:
        """Each turn's vector, and the mean negative log likelihood of a token of the `responses`."""
        utterances = []
        for turn, ids in enumerate(tokens):
            for start in range(0, len(ids), self.limit):
                is_last = start + self.limit >= len(ids)
                response = responses[turn][: self.limit] if responses and is_last else []
                piece = [self.start_token, *ids[start : start + self.limit]]
                utterances.append(_Utterance(piece, response and [self.start_token, *response], turn))
        device = self.backbone.device
        vectors = torch.zeros(len(tokens), self.width, device=device)
        if not utterances:
            return vectors, vectors.sum()
        encoded = in_packs(self._encode, utterances, lambda u: len(u.tokens), device)
        vectors = _max_by(encoded[:, :-1], np.array([u.turn for u in utterances]), len(tokens))
        return vectors, encoded[:, -1].sum() / max(1, sum(len(u.response) for u in utterances))

    def _encode(self, pack: list[_Utterance]) -> Tensor:
        """[utterances, width + 1]: the pooled state, then the summed loss of the response."""
        device = self.backbone.device
        encoder = self.backbone.model.encoder
        lengths = [len(u.tokens) for u in pack]
        memory = _embed(encoder, [u.tokens for u in pack])
        layout = Layout.full(lengths, lengths)
        for layer in encoder.layers:
            memory = layer(memory, layout)

        # One pass of the decoder reads each turn and its response, which share the memory's keys.
        targets = [target for u in pack for target in (u.tokens, u.response)]
        states = self._decode(targets, memory, lengths)
        sequence = owners_of([len(target) for target in targets])
        owners, own, following = (
            sequence // 2,
            np.flatnonzero(sequence % 2 == 0),
            np.flatnonzero(sequence % 2),
        )
        pooled = _max_by(states[to_device(own, device)].float(), owners[own], len(pack))
        losses = pooled.new_zeros(len(pack))
        if len(following):
            logits = self.backbone.lm_head(states[to_device(following, device)]).float()
            wanted = to_device([token for u in pack for token in u.response], device)
            per_token = functional.cross_entropy(logits, wanted, reduction="none")
            losses = losses.index_add(0, to_device(owners[following], device), per_token)
        return torch.cat([pooled, losses[:, None]], 1)

    def _decode(self, targets: list[list[int]], memory: Tensor, memory_lengths: list[int]) -> Tensor:
        """Two consecutive `targets` attend to each sequence of the `memory`."""
        decoder = self.backbone.model.decoder
        first = self.backbone.config.decoder_start_token_id
        states = _embed(decoder, [[first, *target][:-1] for target in targets])
        causal = Layout([np.arange(len(target)) + 1 for target in targets if target])
        both = [len(one) + len(other) for one, other in zip(targets[::2], targets[1::2], strict=True)]
        across = Layout.full(both, memory_lengths)
        for layer in decoder.layers:
            states = layer(states, causal, memory, encoder_attention_mask=across)
        return states[0]

    def respond(self, tokens: list[int], max_new_tokens: int, num_beams: int) -> list[int]:
        """The tokens of the turn that follows `tokens`."""
        prompt = torch.tensor([[self.start_token, *tokens[-self.limit :]]], device=self.backbone.device)
        return self.backbone.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=min(max_new_tokens, self.limit),
            num_beams=num_beams,
            no_repeat_ngram_size=3,
            forced_bos_token_id=self.start_token,
        )[0].tolist()


def _embed(stack: PreTrainedModel, sequences: list[list[int]]) -> Tensor:
    tokens = to_device([[token for sequence in sequences for token in sequence]], stack.device)
    positions = to_device(positions_in([len(sequence) for sequence in sequences]), stack.device)
    states = stack.embed_tokens(tokens) + stack.embed_positions(tokens, position_ids=positions)
    return functional.dropout(stack.layernorm_embedding(states), stack.dropout, stack.training)


def _max_by(rows: Tensor, owners: np.ndarray, count: int) -> Tensor:
    index = to_device(owners, rows.device)[:, None].expand_as(rows)
    return rows.new_zeros(count, rows.shape[1]).scatter_reduce(0, index, rows, "amax", include_self=False)
