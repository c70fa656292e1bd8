"""Runs a dialogue model over conversations of any length, one bounded window at a time."""

import numpy as np
import torch
from torch import Tensor, nn

from .configuration_erc import ErcConfig
from .conversation_erc import Conversation, PastTurn
from .dialogue_models_erc import Windows
from .packing_erc import to_device
from .windows_erc import fill_windows


def run_windows(
    model: nn.Module,
    config: ErcConfig,
    vectors: Tensor,
    speakers: list[int],
    rows: list[range],
    conversations: list[Conversation] | None,
    forced: Tensor,
    targets: Tensor,
) -> tuple[Tensor, Tensor]:
    """States and logits for the new turns, of which `rows` belong to each dialogue.

    `conversations`, if there are any, are continued and updated. Where `forced`, a decoder is fed `targets`
    in place of its own prediction. Each window starts afresh, so all windows run side by side.
    """
    count, device = len(vectors), vectors.device
    earlier = [conversation.turns for conversation in conversations] if conversations else [[] for _ in rows]
    if past := [turn for turns in earlier for turn in turns]:  # their rows follow the new turns'
        vectors = torch.cat([vectors, torch.stack([turn.vector for turn in past])])
        speakers = speakers + [turn.speaker for turn in past]
        targets = torch.cat([targets, torch.stack([turn.prediction for turn in past])])
        forced = torch.cat([forced, forced.new_ones(len(past))])

    carry = config.window // 3 if config.causal else 0
    windows, last_windows, next_past = [], [], count
    for turns, before in zip(rows, earlier, strict=True):
        opened = range(next_past, next_past + len(before))
        next_past = opened.stop
        windows += fill_windows(opened, turns, config.window, carry, lambda _: 1)
        last_windows.append(len(windows) - 1)

    width = max(len(window.items) for window in windows)
    index = np.array([window.items + [-1] * (width - len(window.items)) for window in windows])
    is_new = np.arange(width) >= np.array([[window.context] for window in windows])
    continued = np.array([[window.continued] for window in windows])
    numbers, on_device = np.array(speakers)[index], to_device(index, device)
    known = forced[on_device] & to_device(continued | is_new, device)
    batch = Windows(vectors[on_device], to_device(numbers, device), on_device >= 0, known, targets[on_device])
    states, logits = model(batch)

    for conversation, turns, last in zip(conversations or (), rows, last_windows, strict=False):
        if turns:  # copies, so that a conversation does not keep its whole batch alive
            length = len(windows[last].items)
            own, predictions = batch.vectors[last, :length].detach().clone(), logits[last, :length].detach()
            conversation.turns = list(map(PastTurn, own, numbers[last].tolist(), predictions.softmax(-1)))
    scored = to_device(np.flatnonzero((index >= 0) & is_new), device)
    return states.flatten(0, 1)[scored], logits.flatten(0, 1)[scored]
