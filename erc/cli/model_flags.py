"""The flags that name a model and how to run it, shared by every verb that loads one."""

from argparse import ArgumentParser, Namespace
from typing import Any


def add_model_flags(parser: ArgumentParser, **model_options: Any) -> None:
    group = parser.add_argument_group("model")
    group.add_argument("--model", **model_options)
    group.add_argument("--revision", help="a branch on the Hub, such as fold-2")
    group.add_argument(
        "--dtype",
        choices=("auto", "float32", "bfloat16", "float16"),
        default="auto",
        help="the type that the encoders compute in (default: bfloat16 where the hardware has it)",
    )
    group.add_argument("--device", help="such as cpu, cuda:1 or mps (default: the fastest present)")


def pipeline_from_flags(args: Namespace, checkpoint: str | list[str] | None) -> Any:
    """The pipeline of one checkpoint, or the ensemble of several."""
    from erc.hub.checkpoints import load

    revision = {"revision": args.revision} if args.revision else {}
    only = checkpoint[0] if isinstance(checkpoint, list) and len(checkpoint) == 1 else checkpoint
    return load(only, dtype=args.dtype, device=args.device, **revision)
