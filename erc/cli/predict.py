"""`erc predict`."""

import argparse
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from erc.cli import complain, discard_output
from erc.cli.model_flags import add_model_flags, pipeline_from_flags
from erc.files import check_writable
from erc.inputs import find_files, read_conversations
from erc.inputs.conversations import SUFFIXES
from erc.model.errors_erc import ErcError
from erc.model.windows_erc import packs
from erc.reports.text import printable
from erc.reports.writers import WRITERS

if TYPE_CHECKING:
    from erc.model.pipeline_erc import ErcPipeline

File = list[dict[str, Any]]  # its dialogues
GROUP_TURNS = 256  # small files are predicted together, which is faster


def main(argv: list[str]) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.model and not args.files:  # in `--model NAME FILE`, the flag has taken the files too
        count = next((n for n, name in enumerate(args.model) if n and _is_input(name)), len(args.model))
        args.model, args.files = args.model[:count], args.model[count:]
    if args.stream:
        if args.files not in ([], ["-"]) or args.report or args.format not in (None, "jsonl"):
            parser.error("--stream reads JSON Lines from standard input and writes JSON Lines")
        from erc.cli.stream import run_stream

        return run_stream(pipeline_from_flags(args, args.model), args.encoding)
    if not args.files and sys.stdin.isatty():
        parser.error("name a file or a folder, or pipe a conversation in")
    if args.report and Path(args.report).suffix.lower() not in (".html", ".htm"):
        parser.error(f"--report names the page to write, which must end in .html, not {args.report}")

    if args.report:
        check_writable(Path(args.report))

    failures: list[Exception] = []
    files = _read(args, failures)
    first = next(files, None)
    if first is None:  # nothing could be read, so the model is not worth loading
        return 1
    pipeline = pipeline_from_flags(args, args.model)
    writer = WRITERS[args.format or "table"](sys.stdout, pipeline.labels)
    kept = []
    for group in packs(chain([first], files), GROUP_TURNS, lambda file: sum(len(d["turns"]) for d in file)):
        for dialogue in _predicted(pipeline, group, failures):
            try:
                writer.write(dialogue)
            except (
                BrokenPipeError
            ):  # the reader, such as `head`, has seen enough, but the report is still wanted
                if not args.report:
                    raise
                discard_output()
            if args.format in ("jsonl", "csv"):
                for note in dialogue.get("notes", ()):
                    print(printable(f"{dialogue['source']}: {note}"), file=sys.stderr)
            if args.report:
                kept.append(dialogue)
    if kept:
        from erc.hub.pretrained import public_name
        from erc.reports.page import write_page

        name = " + ".join(map(public_name, args.model)) if args.model else "erc starter model"
        write_page(kept, args.report, model_name=name)
        print(printable(f"Wrote {args.report}"), file=sys.stderr)
    return 1 if failures else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="erc predict", description="Predict the emotions of each turn.")
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a table, transcript, subtitle file, recording or folder; - is standard input",
    )
    parser.add_argument("--format", choices=WRITERS, help="how to print the predictions (default: table)")
    parser.add_argument("--report", metavar="PAGE.html", help="also write a self-contained page")
    parser.add_argument(
        "--stream", action="store_true", help="answer each JSON line of standard input as it arrives"
    )
    parser.add_argument("--audio", help="the recording that a timed transcript belongs to")
    parser.add_argument(
        "--encoding", default="utf-8", help="the encoding of text files (default: %(default)s)"
    )
    parser.add_argument("--asr_model", help="the Whisper model that transcribes recordings")
    parser.add_argument("--language", help="the language of recordings, such as en (default: detected)")
    add_model_flags(
        parser,
        nargs="+",
        help="a checkpoint folder or Hub id (default: the starter model); several are averaged",
    )
    return parser


def _is_input(name: str) -> bool:
    path = Path(name)
    if path.is_dir():
        return not ((path / "config.json").exists() or (path / "run.json").exists())
    return name == "-" or path.exists() or path.suffix.lower() in SUFFIXES


def _read(args: argparse.Namespace, failures: list[Exception]) -> Iterator[File]:
    paths = []
    for name in args.files or ["-"]:
        try:
            paths += find_files([name], encoding=args.encoding)
        except (ErcError, OSError) as error:
            _fail(error, failures)
    if args.audio and len(paths) > 1:
        raise ErcError(f"--audio belongs to one transcript, and there are {len(paths)}")
    options = {
        name: getattr(args, name)
        for name in ("audio", "encoding", "asr_model", "language", "device", "dtype")
        if getattr(args, name)
    }
    for path in paths:
        try:
            yield read_conversations(path, **options)
        except (ErcError, OSError) as error:
            _fail(error, failures)


def _predicted(pipeline: "ErcPipeline", files: list[File], failures: list[Exception]) -> File:
    """The files' dialogues with their predictions. If one file fails, the others are tried without it."""
    dialogues = [dialogue for file in files for dialogue in file]
    try:
        predictions = pipeline(dialogues)
        return [{**dialogue, "turns": turns} for dialogue, turns in zip(dialogues, predictions, strict=True)]
    except ErcError as error:
        if len(files) > 1:
            return [dialogue for file in files for dialogue in _predicted(pipeline, [file], failures)]
        _fail(error, failures)
        return []


def _fail(error: Exception, failures: list[Exception]) -> None:
    complain(error)
    failures.append(error)
