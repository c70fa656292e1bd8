"""From a model's tensors to the fields that each predicted turn gains."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any

import torch
from torch import Tensor

from .errors_erc import ErcError
from .turns_erc import Turn, modalities_of

RESULT_OPTIONS = ("top_k", "output_hidden_states", "return_tensors")
SCORE_FIELDS = ("scores", "text_scores", "audio_scores")


def describe(
    turns: Sequence[Any],
    labels: Sequence[str],
    reads: Sequence[str],
    probabilities: Tensor,
    agreement: Tensor | None = None,
    states: Tensor | None = None,
    apart: Mapping[str, Tensor] | None = None,
) -> list[Any]:
    """Each turn's own fields, with its label, scores, entropy, agreement and what the model read.

    `apart` holds each modality's own probabilities, which are NaN where the model left that modality out.
    A turn of which the model read nothing gets no label, and equal scores.
    """
    probabilities = probabilities.cpu()
    if not probabilities.isfinite().all():
        raise ErcError("the model's output is not finite; if it ran in float16, choose another dtype")
    own = {name: rows.tolist() for name, rows in (apart or {}).items()}
    used = [
        [name for name in modalities_of(turn) if name in reads and not (own and isnan(own[name][number][0]))]
        for number, turn in enumerate(turns)
    ]
    probabilities = probabilities.where(torch.tensor([[bool(names)] for names in used]), 1 / len(labels))
    columns = {
        "label": [labels[best] for best in probabilities.argmax(-1).tolist()],
        "scores": [dict(zip(labels, row, strict=True)) for row in probabilities.tolist()],
        "entropy": torch.special.entr(probabilities).sum(-1).tolist(),
        "agreement": [None] * len(turns) if agreement is None else agreement.tolist(),
        "modalities": used,
        **({} if states is None else {"embedding": states.tolist()}),
    }
    results = [
        {**turn, **{name: cells[n] for name, cells in columns.items()}} for n, turn in enumerate(turns)
    ]
    for number, result in enumerate(results):
        if not used[number]:
            result.update(label=None, agreement=None)
        elif own and len(used[number]) == 2:
            result |= {f"{name}_scores": dict(zip(labels, own[name][number], strict=True)) for name in own}
    return results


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
        for name in turn.keys() & SCORE_FIELDS:
            if top_k is not None:
                turn[name] = dict(sorted(turn[name].items(), key=lambda item: -item[1])[:top_k])
            if return_tensors:
                turn[name] = torch.tensor(list(turn[name].values()))
        if return_tensors and output_hidden_states:
            turn["embedding"] = torch.tensor(turn["embedding"])
    return turns
