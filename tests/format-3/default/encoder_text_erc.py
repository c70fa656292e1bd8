"""Any Hugging Face text model as an encoder that gives one vector a turn, in the context of earlier turns."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AutoModel, PreTrainedModel

from .attention_erc import ATTENTION, Layout
from .configuration_erc import ErcConfig
from .conversation_erc import Conversation, KeyValueCache, TextPiece
from .errors_erc import ErcError
from .packing_erc import in_packs, owners_of, to_device, weighted_mean
from .windows_erc import Window, fill_windows

ROLES = 8  # speakers told apart within one window; any further ones share the last role
LONGEST = 2048  # tokens read at once by a model without a table of positions


@dataclass
class _Sequence:
    """A window as the encoder sees it. Only the positions from `cached` on are computed."""

    tokens: list[int]
    roles: list[int]
    visible: np.ndarray  # for each token, how many of the window's leading tokens it attends to
    cached: int
    cache: KeyValueCache | None
    scored: list[TextPiece]
    scored_lengths: list[int]

    def __len__(self) -> int:
        return len(self.tokens) - self.cached


class TextEncoder(nn.Module):
    """Reads windows of turns, so that no token sees a later turn, and averages each turn's tokens.

    `config.text_route` says how the backbone is run:

    - "packed": many windows in one call, through `Layout`. Streams keep their keys and values.
    - "windows": one call a window, for DeBERTa and for models that are causal by themselves.
    - "prefixes": one call a turn, on its window up to that turn. This is causal for every model.
    """

    def __init__(self, config: ErcConfig, backbone: PreTrainedModel | None = None) -> None:
        super().__init__()
        backbone = backbone or AutoModel.from_config(config.text_config)
        self.backbone = backbone.get_encoder() if backbone.config.is_encoder_decoder else backbone
        self.route, self.start_token = config.text_route, config.text_start_token
        self.is_decoder = any(getattr(module, "is_causal", False) for module in self.backbone.modules())
        self.width: int = self.backbone.config.hidden_size
        table = getattr(getattr(self.backbone, "embeddings", None), "position_embeddings", None)
        if isinstance(table, nn.Embedding):
            self.first_position = 0 if table.padding_idx is None else table.padding_idx + 1
            longest = table.num_embeddings - self.first_position
        else:
            stated = getattr(self.backbone.config, "max_position_embeddings", 0)
            self.first_position, longest = 0, stated if 0 < stated < LONGEST else LONGEST
        self.limit = min(config.text_context or longest, longest) - 1  # less the start token
        token_width = self.backbone.get_input_embeddings().weight.shape[1]
        self.roles = nn.Embedding(ROLES, token_width) if config.text_context else None
        if self.route == "packed":
            self.backbone.pooler = None
            self.backbone.set_attn_implementation(ATTENTION)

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
        if self.roles is None:
            return [self._sequence(Window([piece], 0), None) for piece in pieces]
        sequences, caches = [], self.route == "packed" and not torch.is_grad_enabled()
        for window in fill_windows(conversation.text, pieces, self.limit, self.limit // 4, len):
            if conversation.text_cache is not None and not (window.continued and caches):
                conversation.text_cache = {}
            conversation.text = window.items
            if self.route == "prefixes":
                scored = range(window.context, len(window.items))
                sequences += [self._sequence(Window(window.items[: n + 1], n), None) for n in scored]
            else:
                sequences.append(self._sequence(window, conversation.text_cache if caches else None))
        return sequences

    def _sequence(self, window: Window[TextPiece], cache: KeyValueCache | None) -> _Sequence:
        lengths = [len(piece) for piece in window.items]
        lengths[0] += 1
        tokens, roles = [self.start_token], [0]
        role_of: dict[int, int] = {}
        for piece in window.items:
            tokens += piece.tokens
            roles += [role_of.setdefault(piece.speaker, min(len(role_of), ROLES - 1))] * len(piece)
        visible = np.arange(len(tokens)) + 1 if self.is_decoder else np.cumsum(lengths).repeat(lengths)
        cached = sum(lengths[: window.context]) if cache else 0
        return _Sequence(
            tokens, roles, visible, cached, cache, window.items[window.context :], lengths[window.context :]
        )

    def _encode(self, pack: list[_Sequence]) -> Tensor:
        """The mean state of each scored piece."""
        device, sizes = self.backbone.device, [len(sequence) for sequence in pack]
        tokens = to_device([token for s in pack for token in s.tokens[s.cached :]], device)
        embedded = self.backbone.get_input_embeddings()(tokens)
        if self.roles is not None:
            roles = to_device([role for s in pack for role in s.roles[s.cached :]], device)
            embedded = embedded + self.roles(roles)
        if self.route == "packed":
            states = self._packed(embedded, pack).split(sizes)
        else:
            states = tuple(map(self._alone, embedded.split(sizes), pack))
        scored = torch.cat([part[-sum(s.scored_lengths) :] for s, part in zip(pack, states, strict=True)])
        lengths = [length for sequence in pack for length in sequence.scored_lengths]
        return weighted_mean(scored, np.ones(len(scored)), owners_of(lengths), len(lengths))

    def _packed(self, embedded: Tensor, pack: list[_Sequence]) -> Tensor:
        positions = np.concatenate([np.arange(s.cached, len(s.tokens)) for s in pack]) + self.first_position
        layout = Layout([s.visible[s.cached :] for s in pack], [s.cache for s in pack])
        states = self.backbone(
            inputs_embeds=embedded[None],
            position_ids=to_device(positions, embedded.device)[None],
            attention_mask=embedded.new_zeros(1, 1, 1, 1),  # a mask with four axes stops one being built
            use_cache=False,
            layout=layout,
        ).last_hidden_state[0]
        if layout.layers_served < self.backbone.config.num_hidden_layers:
            raise ErcError(
                "the text encoder ignored erc's attention layout, so turns would see later ones. Leave its "
                "attention implementation as it is, and use the version of transformers on the model's card"
            )
        return states

    def _alone(self, embedded: Tensor, sequence: _Sequence) -> Tensor:
        model = self.backbone
        if self.route == "windows" and model.config.model_type.startswith("deberta"):
            # DeBERTa's layers take a mask for each query, but its `forward` does not.
            keys = torch.arange(len(embedded), device=embedded.device)
            mask = keys < to_device(sequence.visible, embedded.device)[:, None]
            return model.encoder(model.embeddings(inputs_embeds=embedded[None]), mask[None])[0][0]
        return model(inputs_embeds=embedded[None])[0][0]
