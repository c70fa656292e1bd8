"""`erc train`."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from erc.cli.config_file import with_config
from erc.cli.corpus_flags import add_corpus_flags, corpus_from_flags
from erc.datasets_scripts.corpus import CORPORA, Corpus, print_notes, read_corpus
from erc.files import check_not_an_input
from erc.model.errors_erc import ErcError
from erc.reports.results import FORMATS, results_table
from erc.training.recipes import RECIPES, SETTING_NAMES, Settings


def main(argv: list[str]) -> int:
    args, rest = _parser().parse_known_args(with_config(argv))
    if args.push_to_hub != bool(args.hub_model_id) or (
        (args.public or args.hub_token) and not args.push_to_hub
    ):
        raise ErcError(
            "--push_to_hub needs --hub_model_id, such as your-name/erc-meld, and the Hub's flags need both"
        )
    corpus = corpus_from_flags(
        args, bool(args.kfold), sessions=args.sessions, **({"group_by": None} if args.kfold else {})
    )
    if args.corpus == "table":
        check_not_an_input(
            [Path(args.output_dir, name) for name in ("results.json", "run.json")], [args.data_dir]
        )

    others = [_further_corpus(text, args.encoding) for text in args.also]

    from erc import processes
    from erc.hub.repositories import check_access
    from erc.training.publishing import publish
    from erc.training.run import train

    options = {
        name: value
        for name, value in vars(args).items()
        if name in (*SETTING_NAMES, "model", "folds", "kfold", "seeds")
    }
    options |= _training_arguments(rest) | ({"group_by": args.group_by} if args.kfold else {})
    if args.push_to_hub:
        check_access(args.hub_model_id, args.hub_token)
    results = train(corpus, args.output_dir, args.recipe, also=others, **options)
    if not processes.is_main():
        return 0
    if curves := sorted(Path(args.output_dir).glob("fold-*/learning-curve.png")):
        processes.say(f"Learning curves: {', '.join(map(str, curves))}")
    try:
        print(results_table(results, args.format), flush=True)
    finally:  # a reader that has gone, such as `head`, does not cancel the upload
        if args.push_to_hub:
            url = publish(args.output_dir, args.hub_model_id, private=not args.public, token=args.hub_token)
            processes.say(f"Published at {url}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="erc train",
        description="Train a recipe, score each fold and save it. Repeating the command resumes it.",
        epilog="The flags of transformers' TrainingArguments, such as --num_train_epochs, work too. "
        "One that would have no effect is refused.",
        allow_abbrev=False,
    )
    add_corpus_flags(parser)
    parser.add_argument(
        "--config", metavar="FILE", help="a YAML or JSON file of flags, which the command line overrides"
    )
    parser.add_argument(
        "--output_dir", required=True, help="gets a checkpoint for each fold, and results.json"
    )
    parser.add_argument(
        "--recipe", choices=RECIPES, default="default", help="a named set of the settings below"
    )
    parser.add_argument("--model", help="start from this checkpoint, or from `starter`")
    parser.add_argument(
        "--also",
        nargs="+",
        default=[],
        metavar="[CORPUS=]PATH",
        help="further tables or corpora to train on, each with its own label set, such as goemotions=DIR",
    )
    parser.add_argument(
        "--kfold", type=int, metavar="K", help="pool all splits and cross-validate in K folds"
    )
    parser.add_argument(
        "--folds", type=int, nargs="+", help="the folds to train; IEMOCAP's are its sessions (default: all)"
    )
    parser.add_argument(
        "--sessions", type=int, nargs="+", help="the IEMOCAP sessions to use (default: those present)"
    )
    parser.add_argument(
        "--seeds",
        "--seed",
        type=_seed,
        nargs="+",
        default=[0],
        help="train each fold with each of these seeds",
    )
    parser.add_argument(
        "--format", choices=FORMATS, default="table", help="how to print the scores (default: table)"
    )
    hub = parser.add_argument_group("publishing")
    hub.add_argument("--push_to_hub", action="store_true", help="publish each fold as a branch")
    hub.add_argument("--hub_model_id", help="the repository, such as your-name/erc-meld")
    hub.add_argument("--hub_token", help="a token that may write (default: the one from `hf auth login`)")
    hub.add_argument("--public", action="store_true", help="make a new repository public (default: private)")
    group = parser.add_argument_group("settings (docs/training.md lists each recipe's values)")
    for setting in fields(Settings):
        kind = (get_args(setting.type) or [setting.type])[0]
        how: dict[str, Any] = {"type": kind, "choices": setting.metadata["choices"]}
        if kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        elif not how["choices"]:
            how["metavar"] = "ID" if kind is str else "N"
        group.add_argument(
            f"--{setting.name}", default=argparse.SUPPRESS, help=setting.metadata["help"], **how
        )
    return parser


def _further_corpus(text: str, encoding: str) -> Corpus:
    name, equals, path = text.partition("=")
    name, path = (name, path) if equals and name in CORPORA else ("table", text)
    corpus = read_corpus(name, path, encoding=encoding, split_seed=None)
    print_notes(corpus.notes)
    return corpus


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError("a seed is a whole number from 0 to 4294967295")
    return int(text)


def _training_arguments(flags: list[str]) -> dict[str, Any]:
    """Only those that the user gave, so that the recipe decides the rest."""
    from transformers import HfArgumentParser, TrainingArguments

    parser = HfArgumentParser(
        TrainingArguments, prog="erc train", usage="see erc train --help", allow_abbrev=False
    )
    for action in parser._actions:
        action.default = argparse.SUPPRESS
    return vars(parser.parse_args(flags))
