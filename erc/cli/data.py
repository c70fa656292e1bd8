"""`erc data`: count a corpus, or export it as Parquet."""

import json
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from erc.cli.corpus_flags import add_corpus_flags, corpus_from_flags
from erc.datasets_scripts.exports import write_export
from erc.datasets_scripts.stats import corpus_stats
from erc.reports.text import encodable, printable


def main(argv: list[str]) -> int:
    parser = ArgumentParser(prog="erc data", description="Count a corpus, or export it as Parquet.")
    actions = parser.add_subparsers(dest="action", required=True)
    stats = actions.add_parser("stats", help="count dialogues, turns, votes and classes")
    stats.add_argument("--json", action="store_true", help="print JSON instead of a table")
    export = actions.add_parser("export", help="write Parquet that load_dataset and --corpus table read")
    export.add_argument("--output_dir", type=Path, required=True, help="a new or empty folder")
    for action in (stats, export):
        add_corpus_flags(action)
    args = parser.parse_args(argv)

    corpus = corpus_from_flags(args)
    if args.action == "export":
        print(*write_export(corpus, args.output_dir), sep="\n")
    else:
        counts = corpus_stats(corpus)
        print(json.dumps(counts, indent=2) if args.json else encodable(_table(counts), sys.stdout))
    return 0


def _table(stats: dict[str, Any]) -> str:
    """One column per split and one for them all. A class's row counts the turns where it is the majority."""
    columns = {**stats["splits"], "all": stats}
    keys = [key for key, value in next(iter(columns.values())).items() if isinstance(value, int)]
    rows = [(stats["corpus"], list(columns))]
    rows += [(key, [f"{counts[key]:,}" for counts in columns.values()]) for key in keys]
    rows.append(("turns by class", []))
    for name in stats["classes"]:
        rows.append((f"  {printable(name)}", [f"{counts['classes'][name]:,}" for counts in columns.values()]))
    width = max(len(title) for title, _ in rows)
    return "\n".join(
        (title.ljust(width) + "".join(cell.rjust(12) for cell in cells)).rstrip() for title, cells in rows
    )
