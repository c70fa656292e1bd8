"""A BERT-like encoder that gives one vector a turn, alone or in the context of earlier turns."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel

from .configuration_erc import ErcConfig
from .conversation_erc import Conversation, KeyValueCache, TextPiece
from .errors_erc import ErcError
from .kernels_erc import compute_dtype
from .packing_erc import ATTENTION, Layout, in_packs, weighted_mean
from .windows_erc import Window, fill_windows

ROLES = 8  # speakers told apart within one window; any further ones share the last role


@dataclass
class _Sequence:
    """A window as the encoder sees it. Only the positions from `cached` on are computed."""

    tokens: list[int]
    roles: list[int]
    steps: Tensor  # the piece that each token belongs to
    cached: int
    cache: KeyValueCache | None
    scored: list[TextPiece]
    scored_lengths: list[int]

    def __len__(self) -> int:
        return len(self.tokens) - self.cached


class TextEncoder(nn.Module):
    """Reads windows of turns, with attention that is causal by turn, and averages each turn's tokens."""

    def __init__(self, config: ErcConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__()
        self.backbone = backbone or AutoModel.from_config(config.text_config)
        positions = getattr(getattr(self.backbone, "embeddings", None), "position_embeddings", None)
        if positions is None or not self.backbone._supports_attention_backend:
            raise ErcError(
                f"a {self.backbone.config.model_type} model cannot be the text encoder: choose one built "
                "like BERT, RoBERTa, XLM-R, CamemBERT, DistilBERT, ELECTRA, ALBERT or BART"
            )
        self.backbone.pooler = None
        self.width: int = self.backbone.config.hidden_size
        self.start_token = config.text_start_token
        self.first_position = 0 if positions.padding_idx is None else positions.padding_idx + 1
        longest = positions.num_embeddings - self.first_position
        self.in_context = config.text_context > 0
        self.limit = min(config.text_context or longest, longest) - 1  # less the start token
        self.roles = nn.Embedding(ROLES, positions.embedding_dim) if self.in_context else None

    def forward(
        self,
        tokens: list[list[int]],
        speakers: list[int],
        rows: list[range],
        conversations: list[Conversation],
    ) -> Tensor:
        """[turns, width] for the turns' `tokens`, of which `rows` belong to each conversation."""
        sequences = []
        for turns, conversation in zip(rows, conversations, strict=True):
            pieces = [
                TextPiece(tokens[turn][start : start + self.limit], speakers[turn], turn)
                for turn in turns
                for start in range(0, len(tokens[turn]), self.limit)
            ]
            sequences += self._sequences(pieces, conversation)
        device = self.backbone.device
        if not sequences:
            return torch.zeros(len(tokens), self.width, device=device)
        return weighted_mean(
            in_packs(self._encode, sequences, len, device),
            [length for sequence in sequences for length in sequence.scored_lengths],
            [piece.turn for sequence in sequences for piece in sequence.scored],
            len(tokens),
        )

    def _sequences(self, pieces: list[TextPiece], conversation: Conversation) -> list[_Sequence]:
        if not self.in_context:
            return [self._sequence(Window([piece], 0), None) for piece in pieces]
        windows = fill_windows(
            conversation.text, pieces, self.limit, self.limit // 4, lambda p: len(p.tokens)
        )
        sequences = []
        for window in windows:
            if conversation.text_cache is not None and not window.continued:
                conversation.text_cache = {}
            conversation.text = window.items
            sequences.append(self._sequence(window, conversation.text_cache))
        return sequences

    def _sequence(self, window: Window[TextPiece], cache: KeyValueCache | None) -> _Sequence:
        lengths = [len(piece.tokens) for piece in window.items]
        lengths[0] += 1
        tokens, roles = [self.start_token], [0]
        role_of: dict[int, int] = {}
        for piece in window.items:
            tokens += piece.tokens
            roles += [role_of.setdefault(piece.speaker, min(len(role_of), ROLES - 1))] * len(piece.tokens)
        steps = torch.repeat_interleave(torch.tensor(lengths))
        cached = sum(lengths[: window.context]) if cache else 0
        return _Sequence(
            tokens, roles, steps, cached, cache, window.items[window.context :], lengths[window.context :]
        )

    def _encode(self, pack: list[_Sequence]) -> Tensor:
        """The mean state of each scored piece."""
        # Set on every call: any other attention would ignore `layout`, and let sequences see each other.
        self.backbone.config._attn_implementation = ATTENTION
        device = self.backbone.device
        tokens = torch.tensor([[token for s in pack for token in s.tokens[s.cached :]]], device=device)
        embedded = self.backbone.get_input_embeddings()(tokens)
        if self.roles is not None:
            embedded = embedded + self.roles(
                tokens.new_tensor([role for s in pack for role in s.roles[s.cached :]])
            )
        positions = torch.cat([torch.arange(s.cached, len(s.tokens)) for s in pack]) + self.first_position
        layout = Layout(
            [s.steps[s.cached :] for s in pack], [s.steps for s in pack], device, [s.cache for s in pack]
        )
        with self.backbone.embeddings.register_forward_hook(_in_training_precision):
            states = self.backbone(
                inputs_embeds=embedded,
                position_ids=positions[None].to(device),
                attention_mask=embedded.new_zeros(1, 1, 1, 1),  # four axes: none is built, `layout` decides
                layout=layout,
            ).last_hidden_state[0]
        scored = [
            part[-sum(s.scored_lengths) :]
            for s, part in zip(pack, states.split([len(s) for s in pack]), strict=True)
        ]
        lengths = [length for s in pack for length in s.scored_lengths]
        pieces = torch.repeat_interleave(torch.tensor(lengths)).tolist()
        return weighted_mean(torch.cat(scored).float(), [1] * len(pieces), pieces, len(lengths))


def _in_training_precision(module: nn.Module, inputs: object, states: Tensor) -> Tensor:
    """Training keeps the states in 16 bits between the layers too, which saves casting them in each."""
    return states.to(compute_dtype(states.device, states.dtype)) if torch.is_grad_enabled() else states
