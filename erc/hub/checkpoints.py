"""`erc.load`."""

from pathlib import Path
from typing import Any

import torch

from erc.hub.pretrained import loading
from erc.hub.starter_model import load_starter
from erc.model.configuration_erc import TASK, ErcConfig
from erc.model.errors_erc import ErcError
from erc.model.modeling_erc import ErcModel
from erc.model.pipeline_erc import ErcPipeline
from erc.model.processing_erc import ErcProcessor

STARTER = "starter"


def load(
    checkpoint: str | Path | None = None,
    *,
    dtype: str | torch.dtype = "auto",
    device: str | int | torch.device | None = None,
    **hub_options: Any,
) -> ErcPipeline:
    """The pipeline for a checkpoint folder or Hub id; with none, for the starter model.

    Code stored with the checkpoint is never run. `hub_options` are such as `revision` and `token`.
    """
    if isinstance(device, str):
        try:
            torch.empty(0, device=device)
        except (RuntimeError, AssertionError, ImportError) as error:
            raise ErcError(f"there is no device {device!r} here; try cpu, cuda or mps") from error
    model, processor = load_parts(checkpoint, **hub_options)
    return ErcPipeline(model=model, processor=processor, task=TASK, dtype=dtype, device=device)


def is_starter(checkpoint: str | Path) -> bool:
    return checkpoint == STARTER and not Path(STARTER).is_dir()


def load_parts(checkpoint: str | Path | None, **hub_options: Any) -> tuple[ErcModel, ErcProcessor]:
    if checkpoint is None or is_starter(checkpoint):
        return load_starter()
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
        model = ErcModel.from_pretrained(name, dtype=torch.float32, **hub_options)
        return model, ErcProcessor.from_pretrained(name, **hub_options)
