"""`erc.load`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from erc.hub.ensembles import Ensemble
from erc.hub.pretrained import loading, resolve_device
from erc.hub.starter_model import FOLDER, load_starter
from erc.model.configuration_erc import TASK, ErcConfig
from erc.model.errors_erc import ErcError
from erc.model.modeling_erc import ErcModel
from erc.model.pipeline_erc import ErcPipeline
from erc.model.precision_erc import resolve_dtype
from erc.model.processing_erc import ErcProcessor

STARTER = "starter"


def load(
    checkpoint: str | Path | Sequence[str | Path] | None = None,
    *,
    dtype: str | torch.dtype = "auto",
    device: str | int | torch.device | None = None,
    **hub_options: Any,
) -> Any:
    """Load a model for prediction. Code that is stored with a checkpoint is never run.

    Args:
        checkpoint: A folder or a Hub id; by default, the starter model. A list gives their ensemble.
        dtype: The type that the encoders compute in: "float32", "bfloat16" or "float16". "auto" is bfloat16
            on hardware that has it, and otherwise float32.
        device: Such as "cpu", "cuda:1" or "mps"; by default, the fastest one present.
        hub_options: For a checkpoint on the Hub, such as `revision` and `token`.

    Returns:
        An `ErcPipeline`, or for a list an `Ensemble`, which is called in the same ways.
    """
    if isinstance(checkpoint, list | tuple):
        return Ensemble([load(member, dtype=dtype, device=device, **hub_options) for member in checkpoint])
    place = resolve_device(device)
    with torch.inference_mode(False):  # torch does not count the edits to an inference tensor
        model, processor = load_parts(
            cast(str | Path | None, checkpoint), resolve_dtype(dtype, place), **hub_options
        )
        return ErcPipeline(model=model, processor=processor, task=TASK, dtype=dtype, device=place)


def file_of(checkpoint: str, name: str, revision: str | None = None) -> Path | None:
    """A file that a checkpoint may have beside its weights."""
    folder = FOLDER if is_starter(checkpoint) else Path(checkpoint)
    if folder.exists():
        return folder / name if (folder / name).is_file() else None
    with loading(checkpoint):
        try:
            return Path(hf_hub_download(checkpoint, name, revision=revision))
        except EntryNotFoundError:
            return None


def is_starter(checkpoint: str | Path) -> bool:
    return checkpoint == STARTER and not any(Path(STARTER).glob("**/config.json"))


def load_parts(
    checkpoint: str | Path | None, dtype: torch.dtype = torch.float32, **hub_options: Any
) -> tuple[ErcModel, ErcProcessor]:
    """The starter model is built straight in the `dtype` that it will compute in, which saves memory."""
    if checkpoint is None or is_starter(checkpoint):
        return load_starter(dtype=dtype)
    name, path = str(checkpoint), Path(checkpoint)
    if path.exists() and not (path / "config.json").exists():
        folds = sorted(fold.parent for fold in path.glob("fold-*/config.json"))
        raise ErcError(
            f"{name} is not a checkpoint folder" + (f"; did you mean {folds[0]}?" if folds else "")
        )
    if not path.exists() and (isinstance(checkpoint, Path) or path.parent.is_dir()):
        raise ErcError(f"{name}: no such folder (a Hub id looks like owner/name)")
    with loading(name):
        settings, _ = ErcConfig.get_config_dict(name, **hub_options)
        if settings.get("model_type") != "erc":
            raise ErcError(f"{name} is not an erc checkpoint")
        model = ErcModel.from_pretrained(name, **hub_options)
        return model, model.processor or ErcProcessor.from_pretrained(name, **hub_options)
