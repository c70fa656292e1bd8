"""`erc respond`."""

import argparse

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
    parser.add_argument(
        "--encoding", default="utf-8", help="the encoding of text files (default: %(default)s)"
    )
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
    dialogues = read_conversations(args.file, encoding=args.encoding, device=args.device, dtype=args.dtype)
    pipeline = pipeline_from_flags(args, args.model)
    for dialogue in dialogues:
        print(printable(pipeline.respond(dialogue, args.max_new_tokens, args.num_beams)))
    return 0
