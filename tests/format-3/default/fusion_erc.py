"""From the encoders' vectors to one vector a turn. A row of zeros stands for a missing modality."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from .configuration_erc import ErcConfig
from .packing_erc import owners_of, to_device


def is_present(features: Tensor) -> Tensor:
    return features.flatten(1).ne(0).any(1)


class Features(nn.Module):
    """Standardises one encoder's [turns, layers, width] and, given several layers, takes a learned mix."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, layers: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(layers, width))
        self.register_buffer("deviation", torch.ones(layers, width))
        self.mix = nn.Parameter(torch.zeros(layers)) if layers > 1 else None

    def fit(self, batches: Iterable[Tensor]) -> None:
        """Take the mean and deviation from the training turns that have this modality."""
        count, total, squares = 0, torch.zeros(()), torch.zeros(())
        for batch in batches:
            rows = batch[is_present(batch)].double()
            count, total, squares = count + len(rows), rows.sum(0) + total, rows.square().sum(0) + squares
        if count:
            mean = total / count
            deviation = (squares / count - mean.square()).clamp(min=0).sqrt()
            self.mean.copy_(mean)
            # A feature that never varied in training must not be blown up when it does.
            self.deviation.copy_(torch.where(deviation > 1e-4, deviation, 1.0))

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        scaled = (features.to(self.mean.dtype) - self.mean) / self.deviation * present[:, None, None]
        if self.mix is None:
            return scaled[:, 0]
        # The factor lets the mix move far at the learning rate that suits the weights.
        return torch.einsum("tlw,l->tw", scaled, (10 * self.mix).softmax(0))


class Fusion(nn.Module):
    """Low-rank bilinear pooling with shortcuts: P(tanh(U₁e₁) ⊙ tanh(U₂e₂)) + b + V₁e₁ + V₂e₂.

    With one modality only its shortcut remains, and not even that if the widths already match.
    """

    def __init__(self, config: ErcConfig, shapes: dict[str, tuple[int, int]]) -> None:
        super().__init__()
        size, fused = config.hidden_size, len(shapes) == 2
        self.modality_dropout = config.modality_dropout if fused else 0.0
        audio_rate = config.input_dropout if config.audio_dropout is None else config.audio_dropout
        self.dropouts = nn.ModuleDict(
            {"text": nn.Dropout(config.input_dropout), "audio": nn.Dropout(audio_rate)}
        )
        self.features = nn.ModuleDict({name: Features(*shape) for name, shape in shapes.items()})
        self.shortcuts = nn.ModuleDict()
        self.factors = nn.ModuleDict()
        for name, (_, width) in shapes.items():
            self.shortcuts[name] = (
                nn.Linear(width, size, bias=False) if fused or width != size else nn.Identity()
            )
            if fused:
                self.factors[name] = nn.Linear(width, size, bias=False)
        self.product = nn.Linear(size, size) if fused else None

    def forward(self, features: dict[str, Tensor], turn_counts: list[int]) -> Tensor:
        present = {name: is_present(rows) for name, rows in features.items()}
        if self.training and self.modality_dropout:  # whole dialogues lose their text, or their audio
            text, audio = present["text"], present["audio"]
            draw = to_device(torch.rand(len(turn_counts))[owners_of(turn_counts)], text.device)
            present["text"] = text & ~(audio & (draw < self.modality_dropout))
            present["audio"] = audio & ~(text & (draw > 1 - self.modality_dropout))
        vectors = {
            name: self.dropouts[name](self.features[name](rows, present[name]))
            for name, rows in features.items()
        }
        fused = torch.stack([self.shortcuts[name](vector) for name, vector in vectors.items()]).sum(0)
        if self.product is None:
            return fused
        text, audio = (self.factors[name](vectors[name]).tanh() for name in ("text", "audio"))
        return fused + self.product(text * audio)
