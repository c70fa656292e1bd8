"""The flags that name a corpus, shared by every verb that reads one."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from erc.datasets_scripts.corpus import CORPORA, Corpus, print_notes, read_corpus


def add_corpus_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    group.add_argument("--corpus", choices=CORPORA, default="table", help="the reader (default: %(default)s)")
    group.add_argument("--data_dir", required=True, help="the corpus's folder, or a table")
    group.add_argument("--encoding", default="utf-8", help="of text files (default: %(default)s)")
    group.add_argument(
        "--split_seed", type=int, default=0, help="draws the splits that a table lacks (default: %(default)s)"
    )
    group.add_argument(
        "--labels", nargs="+", metavar="CLASS", help="a table's classes; any other label is then an error"
    )


def corpus_options(args: Namespace) -> dict[str, Any]:
    return {"encoding": args.encoding, "split_seed": args.split_seed, "classes": args.labels}


def corpus_from_flags(args: Namespace, sessions: Sequence[int] | None = None) -> Corpus:
    """Read the corpus that the flags name, and print its notes on standard error."""
    corpus = read_corpus(args.corpus, args.data_dir, sessions=sessions, **corpus_options(args))
    print_notes(corpus.notes)
    return corpus
