"""`erc predict`."""

import argparse
import os
import sys
from contextlib import suppress
from pathlib import Path

from erc.cli import discard_output
from erc.cli.file_flags import add_file_flags
from erc.cli.model_flags import add_model_flags, pipeline_from_flags
from erc.cli.predictor import Predictor, write_report
from erc.cli.progress import Progress
from erc.cli.speech_flags import add_speech_flags
from erc.cli.summary_flags import add_summary_flags
from erc.files import check_writable
from erc.inputs.columns import parse_columns
from erc.inputs.conversations import SUFFIXES
from erc.reports.writers import WRITERS


def main(argv: list[str]) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    _recover_files(args)
    chosen = parse_columns(args.column)
    if args.stream:
        others = args.report or args.output_dir or args.per != "turn"
        if args.files not in ([], ["-"]) or args.format not in (None, "jsonl") or others:
            parser.error("--stream reads JSON Lines from standard input and writes JSON Lines, a turn a line")
        from erc.cli.stream import run_stream

        return run_stream(pipeline_from_flags(args, args.model), args.encoding, chosen)
    if not args.files and sys.stdin.isatty():
        parser.error("name a file or a folder, or pipe a conversation in")
    if args.report and Path(args.report).suffix.lower() not in (".html", ".htm"):
        parser.error(f"--report names the page to write, which must end in .html, not {args.report}")
    if args.report:
        check_writable(Path(args.report))
    if args.output_dir:
        if not args.files or "-" in args.files:
            parser.error("--output_dir names each result after its file, so it does not read standard input")
        from erc.cli.batch import run_batch

        return run_batch(args)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ:
        parser.error("several processes need an --output_dir to share the files")
    if args.format == "parquet" and sys.stdout.isatty():
        parser.error("Parquet is not text: add > turns.parquet, or --output_dir")
    return _print_predictions(args)


def _print_predictions(args: argparse.Namespace) -> int:
    predictor = Predictor(args)
    writer, kept = None, []
    is_table = args.format in (None, "table")
    scrolls = sys.stdout.isatty() and args.per == "turn"  # and so shows progress by itself
    with Progress(predictor.paths, shown=len(predictor.paths) == 1 or not scrolls) as progress:
        for _, dialogues in predictor.predict(predictor.paths, progress):
            writer = writer or WRITERS[args.format or "table"](sys.stdout, predictor.labels, predictor.hears)
            for dialogue in dialogues:
                predictor.summaries.add(dialogue)
            if args.report:
                kept += dialogues
            try:
                if args.per == "turn":  # The notes have gone to standard error.
                    writer.write(*([one | {"notes": []} for one in dialogues] if is_table else dialogues))
            except BrokenPipeError:  # The reader, such as `head`, has seen enough.
                if not args.report:
                    raise
                discard_output()
    if writer is None:
        return 1
    if kept:
        write_report(kept, args)
    with suppress(*[BrokenPipeError] * bool(kept)):
        if args.per != "turn":
            writer.write_summaries(predictor.summaries.rows())
        writer.close()
    predictor.summaries.check()
    return 1 if predictor.failures else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="erc predict", description="Predict the emotions of each turn.")
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a table, transcript, chat export, subtitle file, recording or folder; - is standard input",
    )
    parser.add_argument(
        "--format",
        choices=WRITERS,
        help="how to write the results (default: table, or jsonl in --output_dir)",
    )
    parser.add_argument(
        "--output_dir",
        type=Path,
        help="write a result for each file here as it finishes; a repeated command skips those that are done",
    )
    parser.add_argument("--report", metavar="PAGE.html", help="also write a self-contained page")
    parser.add_argument(
        "--stream", action="store_true", help="answer each JSON line of standard input as it arrives"
    )
    parser.add_argument("--audio", help="the recording that a timed transcript belongs to")
    add_file_flags(parser)
    add_summary_flags(parser)
    add_speech_flags(parser)
    add_model_flags(
        parser,
        nargs="+",
        help="a checkpoint folder or Hub id (default: the starter model); several are averaged",
    )
    return parser


def _recover_files(args: argparse.Namespace) -> None:
    """In `--speakers agent customer calls/`, the flag has taken the files too."""
    for flag in ("model", "speakers", "watch"):
        values = getattr(args, flag) or []
        if values and not args.files:
            count = next((n for n, name in enumerate(values) if n and _is_input(name)), len(values))
            args.files = values[count:]
            setattr(args, flag, values[:count])


def _is_input(name: str) -> bool:
    path = Path(name)
    if path.is_dir():
        return not ((path / "config.json").exists() or (path / "run.json").exists())
    return name == "-" or path.exists() or path.suffix.lower() in SUFFIXES or name.endswith(os.sep)
