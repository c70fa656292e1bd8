"""Trying a text encoder before it is trained, so that no turn can see a later one."""

import torch
from torch import Tensor
from transformers import PreTrainedModel

from erc.model.configuration_erc import TEXT_ROUTES, ErcConfig
from erc.model.conversation_erc import Conversation
from erc.model.encoder_text_erc import TextEncoder
from erc.model.errors_erc import ErcError

LONG_TURN = 160  # tokens, which is past ModernBERT's sliding window
TOLERANCE = 1e-3


@torch.no_grad()
def causal_route(config: ErcConfig, backbone: PreTrainedModel) -> str:
    """The fastest route on which `backbone` computes what its own `forward` does, and stays causal."""
    cause, pooler = "its outputs depend on later turns", getattr(backbone, "pooler", None)
    backbone.eval()
    for route in TEXT_ROUTES:
        if route == "packed" and not backbone.is_backend_compatible():
            continue
        try:
            config.text_route = "prefixes"
            stock = _long_turn(TextEncoder(config, backbone))
            config.text_route = route
            encoder = TextEncoder(config, backbone)
            if _close(_long_turn(encoder), stock) and is_causal(encoder):
                return route
        except Exception as error:  # an unknown model may fail in any way on a route that is not for it
            cause = f"{type(error).__name__}: {error}"
        if pooler is not None:
            backbone.pooler = pooler  # the packed route removes it
    raise ErcError(f"{config.text_encoder_id} cannot be the text encoder: {cause}")


@torch.no_grad()
def is_causal(encoder: TextEncoder) -> bool:
    """Whether a turn's vector is the same whatever follows it, and whatever shares its batch."""
    first, second, other = _tokens(encoder, 0, 4), _tokens(encoder, 4, 5), _tokens(encoder, 9, 5)
    together, swapped, alone = (
        _encode(encoder, dialogues)
        for dialogues in ([[other], [first, second]], [[second], [first, other]], [[first]])
    )
    # Inputs of the same shape round alike, so even a faint leak shows between the first two.
    return _close(together[1], swapped[1], TOLERANCE / 100) and _close(together[1], alone[0])


def _long_turn(encoder: TextEncoder) -> Tensor:
    if encoder.roles is not None:
        encoder.roles.weight.zero_()
    return _encode(encoder, [[_tokens(encoder, 0, min(LONG_TURN, encoder.limit))]])


def _tokens(encoder: TextEncoder, first: int, count: int) -> list[int]:
    size = len(encoder.backbone.get_input_embeddings().weight)
    return [(size // 2 + number) % size for number in range(first, first + count)]


def _encode(encoder: TextEncoder, dialogues: list[list[list[int]]]) -> Tensor:
    turns: list[list[int]] = []
    rows = []
    for dialogue in dialogues:
        rows.append(range(len(turns), len(turns) + len(dialogue)))
        turns += dialogue
    return encoder(turns, [0] * len(turns), rows, [Conversation() for _ in rows])


def _close(found: Tensor, expected: Tensor, tolerance: float = TOLERANCE) -> bool:
    return bool((found - expected).norm() <= tolerance * expected.norm())
