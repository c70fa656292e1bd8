"""Which weights of a model's encoders are trained, and how."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from erc.model.kernels_erc import prepare
from erc.model.modeling_erc import ErcModel
from erc.model.precision_erc import compute_dtype
from erc.training.lora import add_lora, merge_lora
from erc.training.recipes import Settings

# Whisper's fixed sinusoids, BART's positions, wav2vec 2.0's convolutions, and its unused mask vector.
_NEVER_TUNED = {"embed_positions", "feature_extractor", "masked_spec_embed"}


def is_frozen(model: ErcModel, settings: Settings, modality: str) -> bool:
    """Whether the settings, or the user by `requires_grad_(False)`, have frozen this encoder."""
    parameters = getattr(model, modality).backbone.parameters()
    return settings.tuning(modality) == "frozen" or not any(weight.requires_grad for weight in parameters)


@contextmanager
def tuning(model: ErcModel, settings: Settings) -> Iterator[None]:
    """Set the encoders up for training. Afterwards any LoRA updates are merged, and the model is ordinary."""
    with ExitStack() as undo:
        for parameter in model.parameters():
            undo.callback(parameter.requires_grad_, parameter.requires_grad)
        for name in model.config.modalities:
            encoder = getattr(model, name)
            if is_frozen(model, settings, name):
                encoder.requires_grad_(False)
            elif settings.tuning(name) == "lora":
                add_lora(encoder.backbone, settings.lora_rank)
            else:
                for path, parameter in encoder.backbone.named_parameters():
                    if _NEVER_TUNED.intersection(path.split(".")):
                        parameter.requires_grad_(False)
                if name == "text":  # a small corpus never reaches most rows of the token table
                    encoder.backbone.get_input_embeddings().requires_grad_(False)
            if not settings.encoder_dropout:
                for module, attribute in _dropout_rates(encoder):
                    undo.callback(setattr, module, attribute, getattr(module, attribute))
                    setattr(module, attribute, 0.0)
            if isinstance(embeddings := getattr(encoder.backbone, "embeddings", None), nn.Module):
                undo.enter_context(embeddings.register_forward_hook(_in_training_precision))
        for module in model.modules():
            if isinstance(module, nn.Linear | nn.Conv1d) and not module.weight.requires_grad:
                prepare(module)
        undo.callback(merge_lora, model)
        yield


def _dropout_rates(encoder: nn.Module) -> Iterator[tuple[nn.Module, str]]:
    """Some models, such as BART and Whisper, keep their rates as plain numbers and not as layers."""
    for module in encoder.modules():
        if isinstance(module, nn.Dropout):
            yield module, "p"
        for name, value in list(vars(module).items()):
            if isinstance(value, float) and ("dropout" in name or name == "layerdrop"):
                yield module, name


def _in_training_precision(module: nn.Module, inputs: object, states: Tensor) -> Tensor:
    """In bfloat16 training, the states keep that type between the layers, which saves casting them."""
    is_reduced = torch.is_grad_enabled() and compute_dtype(states.device, states.dtype) == torch.bfloat16
    return states.bfloat16() if is_reduced else states
