"""The starter model: a few megabytes of weights in the package, over a text encoder from the Hub.

`python -m erc.loading.starter_model CHECKPOINT` packs a LoRA-tuned text checkpoint as the starter.
"""

import shutil
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from erc.configuration_erc import ErcConfig
from erc.errors import ErcError
from erc.files import read_json, write_json
from erc.loading.encoders import text_backbone
from erc.modeling_erc import ErcModel
from erc.processing_erc import ErcProcessor

FOLDER = Path(__file__).parent / "starter"
_BACKBONE = "text.backbone."


def load_starter(folder: Path = FOLDER) -> tuple[ErcModel, ErcProcessor]:
    config = ErcConfig.from_dict(read_json(folder / "config.json"))
    backbone, tokenizer = text_backbone(config.text_encoder_id)
    config.text_config = backbone.config
    model = ErcModel(config, text_backbone=backbone)
    packed = {name: tensor.float() for name, tensor in load_file(folder / "weights.safetensors").items()}
    for name, tensor in model.state_dict().items():
        if not name.startswith(_BACKBONE):
            tensor.copy_(packed[name])
        elif f"{name}.up" in packed:
            tensor.addmm_(packed[f"{name}.up"], packed[f"{name}.down"])
    return model.eval(), ErcProcessor(tokenizer)


def pack_starter(checkpoint: Path, folder: Path = FOLDER) -> None:
    """Store in float16 what differs from the pretrained encoder, each merged LoRA update as its two factors."""
    model = ErcModel.from_pretrained(checkpoint)
    rank = read_json(checkpoint / "training.json")["settings"]["lora_rank"]
    pretrained = text_backbone(model.config.text_encoder_id)[0].state_dict()
    packed = {}
    for name, tensor in model.state_dict().items():
        if not name.startswith(_BACKBONE):
            packed[name] = tensor
        elif (update := tensor - pretrained[name.removeprefix(_BACKBONE)]).any():
            left, values, right = torch.svd_lowrank(torch.atleast_2d(update), rank)
            up, down = left * values.sqrt(), (right * values.sqrt()).T
            if update.ndim != 2 or not torch.allclose(up @ down, update, atol=1e-5):
                raise ErcError(f"{checkpoint}: {name} was not tuned by LoRA of rank {rank}")
            packed[f"{name}.up"], packed[f"{name}.down"] = up, down
    write_json(folder / "config.json", read_json(checkpoint / "config.json"))
    save_file({name: tensor.half().contiguous() for name, tensor in packed.items()}, folder / "weights.safetensors")
    shutil.copy(checkpoint / "README.md", folder)


if __name__ == "__main__":
    pack_starter(Path(sys.argv[1]))
