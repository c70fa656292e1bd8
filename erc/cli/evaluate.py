"""`erc evaluate`."""

import argparse
import json
from functools import cache
from pathlib import Path
from typing import Any

from erc.cli.corpus_flags import add_corpus_flags, corpus_options
from erc.cli.model_flags import add_model_flags, pipeline_from_flags
from erc.datasets_scripts import Corpus, read_corpus
from erc.datasets_scripts.corpus import print_notes
from erc.evaluation import comparison
from erc.evaluation.prediction_files import PredictionFile, read_predictions
from erc.evaluation.scoring import Predictions
from erc.files import check_not_an_input, check_writable, write_json
from erc.model.errors_erc import ErcError, located
from erc.model.turns_erc import Dialogue
from erc.reports.results import FORMATS, comparison_table


def main(argv: list[str]) -> int:
    args = _arguments(argv)
    files = {str(path): read_predictions(path, args.encoding) for path in args.predictions}
    corpus, dialogues, split = _data(args, list(files.values()))
    label_map, systems, known = dict(args.label_map), {}, set(corpus.classes)
    for name in args.model:
        pipeline = pipeline_from_flags(args, name)
        known.update(pipeline.labels)
        with located(name):
            systems[name] = comparison.predictions_of_model(pipeline, corpus, dialogues, label_map)
    for name, file in files.items():
        known.update(file.labels)
        systems[name] = comparison.predictions_of_file(file, corpus, dialogues, label_map)
    if unknown := [old for old in label_map if old not in known]:
        raise ErcError(f"--label_map names {unknown[0]!r}, which is a label of neither the data nor a model")
    for name, system in systems.items():
        if renamings := [*map("=".join, label_map.items()), *system.task.reported.renamings()]:
            print_notes([f"Labels mapped for {name}: {' '.join(dict.fromkeys(renamings))}"])
    if args.ensemble:
        systems = {"ensemble": comparison.ensemble_of(list(systems.values())), **systems}

    reports = comparison.compared(systems)
    if args.output_dir:
        _write(args, systems, next(iter(reports.values())))
    if args.json:
        print(
            *(json.dumps({"model": name, "split": split, **one}) for name, one in reports.items()), sep="\n"
        )
    else:
        labels = {name: system.task.reported.names for name, system in systems.items()}
        print(comparison_table(f"{corpus.name}, {split}", reports, labels, args.format))
    return 0


def _arguments(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="erc evaluate", description="Score checkpoints or saved predictions on the same labelled turns."
    )
    add_corpus_flags(parser)
    add_model_flags(
        parser, nargs="+", default=[], help="checkpoint folders or Hub ids (default: the starter model)"
    )
    parser.add_argument(
        "--predictions",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="any system's predictions, as JSON Lines or CSV",
    )
    parser.add_argument(
        "--ensemble", action="store_true", help="also score the mean of the systems' probabilities"
    )
    parser.add_argument(
        "--split",
        help="test, validation, train, session1 and so on, or all (default: the checkpoint's own test data, "
        "or else the data's test split, or else the whole table)",
    )
    parser.add_argument(
        "--label_map",
        type=_renaming,
        nargs="+",
        default=[],
        metavar="OLD=NEW",
        help="rename a label of the data or of a model; OLD= leaves it unscored",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--format", choices=FORMATS, default="table", help="how to print the scores (default: table)"
    )
    output.add_argument(
        "--json", action="store_true", help="print the scores as JSON, a line for each system"
    )
    parser.add_argument(
        "--output_dir",
        type=Path,
        help="write the figures here, and the first system's scores and predictions",
    )
    parser.add_argument("--dialogue", help="the id of the dialogue to draw (default: the first)")
    parser.add_argument(
        "--tsne", action="store_true", help="also draw the t-SNE of the dialogue model's states"
    )
    args = parser.parse_args(argv)
    args.model = args.model or ([] if args.predictions else ["starter"])
    if (args.tsne or args.dialogue) and not args.output_dir:
        parser.error("--tsne and --dialogue need --output_dir")
    if args.tsne and not args.model:
        parser.error("--tsne needs a --model")
    if args.ensemble and len({*args.model, *args.predictions}) < 2:
        parser.error("--ensemble needs at least two systems")
    if args.output_dir:
        if (args.output_dir / "config.json").exists():
            parser.error("--output_dir is a checkpoint, whose own predictions would be overwritten")
        outputs = [args.output_dir / name for name in ("scores.json", "predictions.jsonl")]
        is_read_whole = args.corpus == "table" or Path(args.data_dir).is_file()
        check_not_an_input(outputs, [*args.predictions, *[args.data_dir] * is_read_whole])
        check_writable(outputs[0])
    return args


def _renaming(text: str) -> tuple[str, str]:
    old, equals, new = text.lower().partition("=")
    if not (old and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not OLD=NEW")
    return old.strip(), new.strip()


def _data(args: argparse.Namespace, files: list[PredictionFile]) -> tuple[Corpus, list[Dialogue], str]:
    """The corpus, the dialogues to score and their name."""
    read = cache(lambda **draw: read_corpus(args.corpus, args.data_dir, **corpus_options(args) | draw))
    split = args.split or ("test" if args.split_seed is not None or args.group_by else None)
    if args.model:
        from erc.evaluation.held_out import History, choose_dialogues

        histories = [History.of(name, args.revision) for name in args.model]
        redraws = args.split_seed is None and not args.group_by
        corpus, dialogues, split, notes = choose_dialogues(histories, read, split, args.ensemble, redraws)
    else:
        corpus, notes = read(), []
        if split is None and "test" in corpus.dialogues and "test" not in corpus.drawn:
            split = "test"
        if split is not None:
            dialogues = corpus.split(split)
        else:  # without a test split of its own, the data is scored wherever the files predict it
            named = {name for name, _ in files[0].places or ()}
            corpus = (
                corpus
                if named & {one["dialogue_id"] for one in corpus.split("all")}
                else read(split_seed=None)
            )
            dialogues = [one for one in corpus.split("all") if one["dialogue_id"] in named] or corpus.split(
                "all"
            )
            split = f"{len(dialogues):,} of {len(corpus.split('all')):,} dialogues"
    print_notes([*(note for note in corpus.notes if split != "all" or "drawn" not in note), *notes])
    return corpus, dialogues, split


def _write(args: argparse.Namespace, systems: dict[str, Predictions], report: dict[str, Any]) -> None:
    from erc.evaluation.figures import draw_figures

    write_json(args.output_dir / "scores.json", report)
    next(iter(systems.values())).write(args.output_dir / "predictions.jsonl")
    print_notes(f"Wrote {path}" for path in draw_figures(systems, args.output_dir, args.dialogue, args.tsne))
