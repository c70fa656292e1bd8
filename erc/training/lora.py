"""LoRA through peft: putting updates into an encoder, applying them cheaply, and folding them in."""

from typing import Any

from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import Tensor, nn
from transformers import PreTrainedModel

from erc.model.kernels_erc import compute_dtype, round_to_half


class _Layer(lora.Linear):
    """Casts its input once, and adds the update in place: peft's own makes five more passes over the rows."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        rows = x.reshape(-1, x.shape[-1]).to(compute_dtype(x.device, x.dtype))
        down, up = self.lora_A["default"], self.lora_B["default"].weight.to(rows.dtype)
        result = self.base_layer(rows).addmm_(down(rows), up.T, alpha=self.scaling["default"])
        return result.view(*x.shape[:-1], -1)


def add_lora(backbone: PreTrainedModel, rank: int) -> None:
    """Only the updates are left trainable."""
    # WavLM's attention reads its layers' weights directly, so it would not notice updates.
    part = "feed_forward" if backbone.config.model_type == "wavlm" else "layer"
    layers = [
        path for path, layer in backbone.named_modules() if isinstance(layer, nn.Linear) and part in path
    ]
    config = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=layers)
    config._register_custom_module({nn.Linear: _Layer})
    inject_adapter_in_model(config, backbone)


def merge_lora(model: nn.Module) -> None:
    """Fold the updates into the weights, which leaves an ordinary model."""
    for path, module in list(model.named_modules()):
        if isinstance(module, lora.LoraLayer):
            module.merge()
            round_to_half(module.weight)
            model.set_submodule(path, module.get_base_layer())
        module.__dict__.pop("peft_config", None)
