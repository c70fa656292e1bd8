"""The flags that name a model and how to run it, shared by every verb that loads one."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from erc.model.pipeline_erc import ErcPipeline


def add_model_flags(parser: ArgumentParser, **model_options: Any) -> None:
    group = parser.add_argument_group("model")
    group.add_argument(
        "--model", **{"help": "a checkpoint folder or Hub id (default: the starter model)", **model_options}
    )
    group.add_argument("--revision", help="a branch on the Hub, such as fold-2")
    group.add_argument(
        "--dtype",
        choices=("auto", "float32", "bfloat16"),
        default="auto",
        help="auto: bfloat16 where the hardware has it",
    )
    group.add_argument("--device", help="such as cpu, cuda:1 or mps (default: the fastest present)")


def pipeline_from_flags(args: Namespace, checkpoint: str | None) -> "ErcPipeline":

    from erc.hub.checkpoints import load

    revision = {"revision": args.revision} if args.revision else {}
    return load(checkpoint, dtype=args.dtype, device=args.device, **revision)
