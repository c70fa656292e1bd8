"""`erc evaluate`."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from erc.cli.corpus_flags import add_corpus_flags, corpus_from_flags
from erc.cli.model_flags import add_model_flags, pipeline_from_flags
from erc.files import read_json, write_json
from erc.model.errors_erc import ErcError
from erc.reports.results import scores_table
from erc.reports.text import printable


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="erc evaluate", description="Score checkpoints on labelled data.")
    add_corpus_flags(parser)
    add_model_flags(
        parser,
        nargs="+",
        default=["starter"],
        help="checkpoints (default: the starter model); several share the PR curves",
    )
    parser.add_argument(
        "--split", help="test, validation, train, session1… or all (default: the checkpoint's test data)"
    )
    parser.add_argument("--json", action="store_true", help="print the scores as JSON, a line for each model")
    parser.add_argument(
        "--output_dir", type=Path, help="write the figures here, and the first model's scores and predictions"
    )
    parser.add_argument("--dialogue", help="the id of the dialogue to draw (default: the first)")
    parser.add_argument("--tsne", action="store_true", help="also draw the t-SNE of the dialogue states")
    args = parser.parse_args(argv)
    if (args.tsne or args.dialogue) and not args.output_dir:
        parser.error("--tsne and --dialogue need --output_dir")
    if args.output_dir and (args.output_dir / "config.json").exists():
        parser.error("--output_dir is a checkpoint, whose own predictions would be overwritten")
    corpus = corpus_from_flags(args)

    from erc.evaluation.comparison import draw_figures, evaluate

    systems = {}
    for name in args.model:
        pipeline, record = pipeline_from_flags(args, name), _training_record(name, args.revision)
        same_corpus = record.get("corpus", {}).get("name") == corpus.name
        if args.split is None and corpus.name == "iemocap" and not same_corpus:
            raise ErcError(f"{name} is not a fold of IEMOCAP: choose --split session5, or all")
        split = args.split or (f"session{record['fold']}" if corpus.name == "iemocap" else "test")
        outputs = systems[name] = evaluate(
            pipeline, corpus, split, same_corpus and record["settings"]["drop_unscored"]
        )
        scores = outputs.all_scores()
        if not scores:
            raise ErcError(f"no turn of the {split} split has a label")
        table = f"{printable(name)} on {corpus.name}, {split}\n" + scores_table(
            scores, pipeline.model.config.labels
        )
        print(json.dumps(scores) if args.json else table, flush=True)
    if args.output_dir:
        first = systems[args.model[0]]
        write_json(args.output_dir / "scores.json", first.all_scores())
        first.write_predictions(args.output_dir / "predictions.jsonl")
        for path in draw_figures(systems, args.output_dir, args.dialogue, args.tsne):
            print(printable(f"Wrote {path}"), file=sys.stderr)
    return 0


def _training_record(name: str, revision: str | None) -> dict[str, Any]:
    """The checkpoint's `training.json`, which says what it was tested on."""
    from transformers.utils import cached_file

    from erc.hub.checkpoints import is_starter

    if is_starter(name):
        return {}
    path = cached_file(name, "training.json", revision=revision, _raise_exceptions_for_missing_entries=False)
    return read_json(Path(path)) if path else {}
