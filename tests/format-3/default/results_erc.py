"""From a model's tensors to the fields that each predicted turn gains."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .errors_erc import ErcError
from .turns_erc import Turn, modalities_of

RESULT_OPTIONS = ("top_k", "output_hidden_states", "return_tensors")


def describe(
    turns: Sequence[Any],
    labels: Sequence[str],
    reads: Sequence[str],
    probabilities: Tensor,
    agreement: Tensor | None = None,
    states: Tensor | None = None,
) -> list[Any]:
    """Each turn's own fields, with its label, scores, entropy, agreement and what the model read."""
    probabilities = probabilities.cpu()
    if not probabilities.isfinite().all():
        raise ErcError("the model's output is not finite; if it ran in float16, choose another dtype")
    columns = {
        "label": [labels[best] for best in probabilities.argmax(-1).tolist()],
        "scores": [dict(zip(labels, row, strict=True)) for row in probabilities.tolist()],
        "entropy": torch.special.entr(probabilities).sum(-1).tolist(),
        "agreement": [None] * len(turns) if agreement is None else agreement.tolist(),
        "modalities": [[name for name in modalities_of(turn) if name in reads] for turn in turns],
        **({} if states is None else {"embedding": states.tolist()}),
    }
    return [{**turn, **{name: column[n] for name, column in columns.items()}} for n, turn in enumerate(turns)]


def presented(
    turns: list[Any],
    top_k: int | None = None,
    output_hidden_states: bool = False,
    return_tensors: Any = False,
) -> list[Turn]:
    """Apply the pipeline's options to turns that `describe` made."""
    if top_k is not None and (top_k < 1 or return_tensors):
        raise ErcError("top_k must be at least 1, and cannot be combined with return_tensors")
    for turn in turns:
        if top_k is not None:
            turn["scores"] = dict(sorted(turn["scores"].items(), key=lambda item: -item[1])[:top_k])
        if return_tensors:
            turn["scores"] = torch.tensor(list(turn["scores"].values()))
        if return_tensors and output_hidden_states:
            turn["embedding"] = torch.tensor(turn["embedding"])
    return turns
