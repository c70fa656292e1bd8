"""Publish a finished run, or one checkpoint, on the Hugging Face Hub."""

import argparse
from collections.abc import Sequence


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="erc push", description=__doc__)
    parser.add_argument("folder", metavar="RUN_DIR", help="a run's --output_dir, or a checkpoint's folder")
    parser.add_argument("--hub_model_id", required=True, metavar="ID", help="such as your-name/your-model")
    parser.add_argument(
        "--public", action="store_true", help="make a new repository public (default: private)"
    )
    arguments = parser.parse_args(argv)

    from erc.training.publishing import publish

    print(publish(arguments.folder, arguments.hub_model_id, private=not arguments.public))
    return 0
