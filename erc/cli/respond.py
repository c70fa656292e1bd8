"""`erc respond`."""

import argparse
import sys

from erc.cli.file_flags import add_file_flags
from erc.cli.model_flags import add_model_flags, pipeline_from_flags
from erc.inputs import read_conversations
from erc.reports.text import printable


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="erc respond", description="Generate the turn after each dialogue's last."
    )
    parser.add_argument(
        "file", help="a conversation in any form that `erc predict` reads; - is standard input"
    )
    add_file_flags(parser)
    parser.add_argument(
        "--max_new_tokens", type=int, default=48, help="the longest response (default: %(default)s)"
    )
    parser.add_argument(
        "--num_beams", type=int, default=4, help="the width of the beam search (default: %(default)s)"
    )
    add_model_flags(parser, required=True, help="a checkpoint of the cogbart recipe")
    args = parser.parse_args(argv)
    if min(args.max_new_tokens, args.num_beams) < 1:
        parser.error("--max_new_tokens and --num_beams must be at least 1")
    dialogues = read_conversations(
        args.file, encoding=args.encoding, columns=args.column, device=args.device, dtype=args.dtype
    )
    for note in dialogues[0]["notes"]:
        print(printable(f"{dialogues[0]['source']}: {note}"), file=sys.stderr)
    pipeline = pipeline_from_flags(args, args.model)
    for dialogue in dialogues:
        print(printable(pipeline.respond(dialogue, args.max_new_tokens, args.num_beams)))
    return 0
