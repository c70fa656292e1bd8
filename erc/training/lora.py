"""LoRA through peft: putting updates into an encoder, applying them cheaply, and folding them in."""

from typing import Any

from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from erc.model.precision_erc import compute_dtype


class _Layer(lora.Linear):
    """Casts its input once, and adds the update in place: peft's own makes five more passes over the rows."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        rows = x.reshape(-1, x.shape[-1]).to(compute_dtype(x.device, x.dtype))
        down, up = self.lora_A["default"], self.lora_B["default"].weight.to(rows.dtype)
        result = self.base_layer(rows).addmm_(down(rows), up.T, alpha=self.scaling["default"])
        return result.view(*x.shape[:-1], -1)


def add_lora(backbone: PreTrainedModel, rank: int) -> None:
    """Give an update to each linear layer of the repeated blocks. Only the updates are left trainable."""
    blocks = tuple(f"{path}." for path, one in backbone.named_modules() if isinstance(one, nn.ModuleList))
    # WavLM's attention reads its layers' weights directly, so it would not notice updates.
    part = "feed_forward" if backbone.config.model_type == "wavlm" else ""
    layers = {
        path: layer
        for path, layer in backbone.named_modules()
        if isinstance(layer, nn.Linear | Conv1D) and path.startswith(blocks) and part in path
    }
    transposed = any(isinstance(layer, Conv1D) for layer in layers.values())  # GPT-2's linear layers
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=list(layers), fan_in_fan_out=transposed)
    inject_adapter_in_model(config, backbone)
    for module in backbone.modules():
        if type(module) is lora.Linear:
            module.__class__ = _Layer


def merge_lora(model: nn.Module) -> None:
    """Fold the updates into the weights, which leaves an ordinary model."""
    for path, module in list(model.named_modules()):
        if isinstance(module, lora.LoraLayer):
            module.merge()
            model.set_submodule(path, module.get_base_layer())
        module.__dict__.pop("peft_config", None)
