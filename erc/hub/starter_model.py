"""The starter model: a few megabytes of weights in the package, over a text encoder from the Hub.

`python -m erc.hub.starter_model CHECKPOINT` packs a LoRA-tuned text checkpoint as the starter.
"""

import re
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from erc.files import read_json, write_json
from erc.hub.encoders import text_backbone
from erc.model.configuration_erc import ErcConfig
from erc.model.errors_erc import ErcError
from erc.model.modeling_erc import ErcModel
from erc.model.processing_erc import ErcProcessor

FOLDER = Path(__file__).parent / "starter"
_BACKBONE = "text.backbone."
_USAGE = """## Usage

This is erc's starter model: `erc predict FILE` and `erc.load()` use it when no checkpoint is named.
`erc.load().save_pretrained(folder)` writes it as a whole checkpoint.

"""


def load_starter(folder: Path = FOLDER) -> tuple[ErcModel, ErcProcessor]:
    config = ErcConfig.from_dict(read_json(folder / "config.json"))
    backbone, tokenizer = text_backbone(config.text_encoder_id)
    config.text_config = backbone.config
    model = ErcModel(config, text_backbone=backbone)
    packed = {name: tensor.float() for name, tensor in load_file(folder / "weights.safetensors").items()}
    if not torch.allclose(_fingerprint(backbone), packed["fingerprint"], atol=1e-3, rtol=1e-3):
        raise ErcError(f"{config.text_encoder_id} is not the encoder that the starter model was trained over")
    for name, tensor in model.state_dict().items():
        if not name.startswith(_BACKBONE):
            tensor.copy_(packed[name])
        elif f"{name}.up" in packed:
            tensor.copy_(
                tensor.addmm(packed[f"{name}.up"], packed[f"{name}.down"]).half()
            )  # as it was scored
    return model.eval(), ErcProcessor(tokenizer)


def pack_starter(checkpoint: Path, folder: Path = FOLDER) -> None:
    """Store in float16 what differs from the pretrained encoder, each LoRA update as two factors."""
    model = ErcModel.from_pretrained(checkpoint)
    rank = read_json(checkpoint / "training.json")["settings"]["lora_rank"]
    backbone, _ = text_backbone(model.config.text_encoder_id)
    pretrained, packed = backbone.state_dict(), {"fingerprint": _fingerprint(backbone)}
    for name, tensor in model.state_dict().items():
        if not name.startswith(_BACKBONE):
            packed[name] = tensor
        elif (update := tensor - pretrained[name.removeprefix(_BACKBONE)]).any():
            left, values, right = torch.svd_lowrank(torch.atleast_2d(update), rank)
            up, down = left * values.sqrt(), (right * values.sqrt()).T
            rounding = 1e-3 * float(tensor.abs().max())
            if update.ndim != 2 or not torch.allclose(up @ down, update, atol=rounding):
                raise ErcError(f"{checkpoint}: {name} was not tuned by LoRA of rank {rank}")
            packed[f"{name}.up"], packed[f"{name}.down"] = up, down
    for name in ("config.json", "training.json"):
        write_json(folder / name, read_json(checkpoint / name))
    save_file(
        {name: tensor.half().contiguous() for name, tensor in packed.items()}, folder / "weights.safetensors"
    )
    card = (checkpoint / "README.md").read_text(encoding="utf-8")
    (folder / "README.md").write_text(re.sub(r"(?s)## Usage.*?(?=## Scores)", _USAGE, card), encoding="utf-8")


def _fingerprint(backbone: PreTrainedModel) -> torch.Tensor:
    """A few of the pretrained values, which any further training would have changed."""
    return backbone.get_input_embeddings().weight[:8, :8].detach()


if __name__ == "__main__":
    pack_starter(Path(sys.argv[1]))
