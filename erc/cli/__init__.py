"""The `erc` command. Each verb is a module with a `main`, imported only when it is used."""

import argparse
import atexit
import errno
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from erc import __version__
from erc.model.errors_erc import ErcError
from erc.reports.text import printable_lines

VERBS = {
    "predict": "score your own transcripts and recordings",
    "listen": "score live audio from standard input, turn by turn",
    "serve": "serve a model over HTTP and WebSocket, with a page to try it on",
    "train": "train a recipe on a corpus or a table, and score it",
    "evaluate": "score checkpoints or saved predictions on labelled data",
    "respond": "generate the next turn with a CoG-BART checkpoint",
    "data": "count or export a corpus",
    "push": "publish a finished run on the Hugging Face Hub",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):  # Windows would use its code page for files and pipes
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=stream.encoding if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    parser = argparse.ArgumentParser(prog="erc", description="Emotion recognition in conversation.")
    parser.add_argument("--version", action="version", version=f"erc {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for verb, summary in VERBS.items():
        verbs.add_parser(verb, help=summary, add_help=False)
    verb = parser.parse_args(argv[:1]).verb
    if verb == "train":  # huge pages for large tensors, which torch must hear of before it is imported
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Importing torch and transformers makes a million lasting objects, which are not worth collecting.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        return import_module(f"erc.cli.{verb}").main(argv[1:])
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        discard_output()
        return 141
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if _is_full_disk(error):
            complain("the disk is full: free some space and repeat the command; nothing finished is lost")
        elif isinstance(error, ErcError | OSError):
            complain(error)
        else:
            raise
        return 1


def discard_output() -> None:
    """Send what is still written to standard output nowhere, once its reader has gone."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def complain(problem: object) -> None:
    print(f"erc: error: {printable_lines(str(problem))}", file=sys.stderr)


def _is_full_disk(error: BaseException | None) -> bool:
    """safetensors and torch report it with error types of their own."""
    signs = (
        os.strerror(errno.ENOSPC),
        "Disk quota exceeded",
        "file write failed",
        "enforce fail at inline_container",
    )
    while error is not None:
        if any(sign in str(error) for sign in signs):
            return True
        error = error.__cause__ or error.__context__
    return False
