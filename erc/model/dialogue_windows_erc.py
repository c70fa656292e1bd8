"""Runs a dialogue model over conversations of any length, one bounded window at a time."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from .configuration_erc import ErcConfig
from .conversation_erc import Conversation, PastTurn
from .dialogue_models_erc import Windows
from .windows_erc import fill_windows


def run_windows(
    model: nn.Module,
    config: ErcConfig,
    vectors: Tensor,
    speakers: Tensor,
    rows: list[range],
    conversations: list[Conversation],
    forced: Tensor,
    targets: Tensor,
) -> tuple[Tensor, Tensor]:
    """States and logits for the new turns, of which `rows` belong to each conversation.

    Where `forced`, a decoder is fed `targets` in place of its own prediction. Each window starts
    afresh, as a training sub-sequence does, so all windows run side by side.
    """
    count, device = len(vectors), vectors.device
    past = [turn for conversation in conversations for turn in conversation.turns]
    if past:  # their rows follow the new turns'
        vectors = torch.cat([vectors, torch.stack([turn.vector for turn in past])])
        speakers = torch.cat([speakers, speakers.new_tensor([turn.speaker for turn in past])])
        targets = torch.cat([targets, torch.stack([turn.prediction for turn in past])])
        forced = torch.cat([forced, forced.new_ones(len(past))])

    carry = config.window // 3 if config.causal else 0
    windows, last_windows, next_past = [], [], count
    for turns, conversation in zip(rows, conversations, strict=True):
        opened = range(next_past, next_past + len(conversation.turns))
        next_past = opened.stop
        windows += fill_windows(opened, turns, config.window, carry, lambda _: 1)
        last_windows.append(len(windows) - 1)

    index = pad_sequence([torch.tensor(w.items) for w in windows], batch_first=True, padding_value=-1).to(
        device
    )
    real = index >= 0
    is_context = torch.arange(index.shape[1], device=device) < index.new_tensor(
        [[w.context] for w in windows]
    )
    continued = real.new_tensor([[w.continued] for w in windows])
    known = forced[index] & (continued | ~is_context)
    batch = Windows(vectors[index], speakers[index], real, known, targets[index])
    states, logits = model(batch)

    if not torch.is_grad_enabled():
        predictions, numbers = logits.softmax(-1), batch.speakers.tolist()
        for turns, conversation, last in zip(rows, conversations, last_windows, strict=True):
            if turns:  # copies, so that a conversation does not keep its whole batch alive
                kept = batch.vectors[last].clone(), numbers[last], predictions[last].clone()
                conversation.turns = [PastTurn(*turn) for turn in zip(*kept, strict=True)][
                    : len(windows[last].items)
                ]
    scored = real & ~is_context
    return states[scored], logits[scored]
