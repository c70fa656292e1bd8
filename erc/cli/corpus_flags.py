"""The flags that name a corpus, shared by every verb that reads one."""

from argparse import ArgumentParser, Namespace
from typing import Any

from erc.cli.file_flags import add_file_flags
from erc.datasets_scripts.corpus import CORPORA, Corpus, print_notes, read_corpus
from erc.datasets_scripts.groups import GROUPINGS
from erc.model.errors_erc import ErcError


def add_corpus_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("data")
    group.add_argument(
        "--corpus", choices=CORPORA, default="table", help="a public corpus, or your own table (the default)"
    )
    group.add_argument("--data_dir", required=True, help="the corpus's folder, or a table")
    add_file_flags(group)
    group.add_argument(
        "--split_seed", type=int, help="the seed that draws the splits that a table lacks (default: 0)"
    )
    group.add_argument(
        "--group_by",
        choices=GROUPINGS,
        help="what a drawn split keeps on one side "
        "(default: the speaker if there is audio and the speakers are people, else the dialogue)",
    )
    group.add_argument(
        "--labels", nargs="+", metavar="CLASS", help="a table's classes; any other label is then an error"
    )


def corpus_options(args: Namespace) -> dict[str, Any]:
    return {
        "encoding": args.encoding,
        "columns": args.column,
        "split_seed": args.split_seed or 0,
        "group_by": args.group_by,
        "classes": args.labels,
    }


def corpus_from_flags(args: Namespace, redrawn: bool = False, **options: Any) -> Corpus:
    """Read the corpus that the flags name, and print its notes. It is `redrawn` if k-fold will divide it."""
    corpus = read_corpus(args.corpus, args.data_dir, **corpus_options(args) | options)
    if (args.split_seed or args.group_by) and not (corpus.drawn or redrawn):
        flag = "--group_by" if args.group_by else "--split_seed"
        raise ErcError(f"{flag} would have no effect, because the data names its own splits; leave it out")
    print_notes(
        note for note in corpus.notes if not (redrawn and "split" in note and "Columns read" not in note)
    )
    return corpus
