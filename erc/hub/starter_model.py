"""The starter model: a few megabytes of weights in the package, over pretrained encoders from the Hub."""

from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from transformers import PreTrainedModel

from erc.files import read_json, write_json
from erc.hub.encoders import audio_backbone, published_tokenizer, text_weights
from erc.model.configuration_erc import ErcConfig
from erc.model.errors_erc import ErcError
from erc.model.kernels_erc import prepare
from erc.model.modeling_erc import ErcModel
from erc.model.processing_erc import ErcProcessor

FOLDER = Path(__file__).parent / "starter"
_BACKBONES = ("text.backbone.", "audio.backbone.")
_MOST_EXACT_VALUES = 50_000  # larger tensors are stored in float16


def load_starter(folder: Path = FOLDER, dtype: torch.dtype = torch.float32) -> tuple[ErcModel, ErcProcessor]:
    """The model, with its text encoder's matrices in `dtype`. The first clip loads its speech encoder."""
    config = ErcConfig.from_dict(read_json(folder / "config.json"))
    packed = load_file(folder / "weights.safetensors")
    text = _tuned_text_encoder(config.text_encoder_id, packed, dtype)
    config.text_config = text.config
    model = ErcModel(config, text, partial(_speech_encoder, config, packed["audio.fingerprint"].clone()))
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.numel() and not name.startswith(_BACKBONES):
            tensor.detach().copy_(packed[name])
    tokenizer = published_tokenizer(config.text_encoder_id, *read_json(folder / "tokens.json"))
    return model.eval(), ErcProcessor(tokenizer, reads_audio=True)


def pack_starter(model: ErcModel, processor: ErcProcessor, rank: int, folder: Path = FOLDER) -> None:
    """Store what differs from the pretrained encoders, each LoRA update of this `rank` as two factors."""
    pretrained = text_weights(model.config.text_encoder_id)
    packed = {name: value for name, value in model.state_dict().items() if not name.startswith(_BACKBONES)}
    packed |= {
        "text.fingerprint": _fingerprint(pretrained),
        "audio.fingerprint": _fingerprint(model.audio.backbone),
    }
    for name, tensor in model.text.backbone.state_dict().items():
        if (update := tensor - pretrained.state_dict()[name]).any():
            left, values, right = torch.svd_lowrank(torch.atleast_2d(update), rank)
            up, down = left * values.sqrt(), (right * values.sqrt()).T
            if update.ndim != 2 or not torch.allclose(
                up @ down, update, atol=1e-3 * float(tensor.abs().max())
            ):
                raise ErcError(f"{name} was not tuned by LoRA of rank {rank}")
            packed[f"{name}.up"], packed[f"{name}.down"] = up.half(), down.half()
    stored = {
        name: value.half() if value.numel() > _MOST_EXACT_VALUES else value for name, value in packed.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    save_file({name: value.contiguous() for name, value in stored.items()}, folder / "weights.safetensors")
    (folder / "weights.safetensors").chmod(0o644)
    model.config.to_json_file(folder / "config.json")
    write_json(folder / "tokens.json", [processor.tokenizer.cls_token, processor.tokenizer.sep_token])


@torch.no_grad()
def _tuned_text_encoder(name: str, packed: dict[str, Tensor], dtype: torch.dtype) -> PreTrainedModel:
    backbone = text_weights(name)
    _check(name, backbone, packed["text.fingerprint"])
    table = backbone.get_input_embeddings()
    for path, weight in backbone.named_parameters():
        if f"{path}.up" in packed:
            merged = weight.addmm(packed[f"{path}.up"].float(), packed[f"{path}.down"].float())
            weight.data = merged.half().to(dtype)  # a weight that fits 16 bits is read faster
        elif weight is not table.weight:
            weight.data = weight.clone()
    for layer in backbone.modules():
        if isinstance(layer, nn.Linear):
            layer.to(dtype)
    # The weights' file is mapped into memory. Mapping it anew frees the pages that were read above, and
    # leaves only those rows of the large token table in memory that a text uses.
    table.weight.data = text_weights(name).get_input_embeddings().weight.data
    return backbone


def _speech_encoder(config: ErcConfig, fingerprint: Tensor) -> PreTrainedModel:
    name = str(config.audio_encoder_id)
    backbone, _ = audio_backbone(name, config.audio_config.num_hidden_layers)
    _check(name, backbone.encoder, fingerprint)
    prepare(backbone.encoder)
    return backbone


def _check(name: str, encoder: nn.Module, fingerprint: Tensor) -> None:
    if not torch.allclose(_fingerprint(encoder), fingerprint, atol=1e-3, rtol=1e-3):
        raise ErcError(f"{name} is not the encoder that the starter model was trained over")


def _fingerprint(encoder: nn.Module) -> Tensor:
    """A few of the pretrained values, which any further training would have changed."""
    return next(encoder.parameters()).detach().flatten()[:64].clone()
