"""`erc train`."""

import argparse
from dataclasses import fields
from typing import Any, get_args

from erc.cli.corpus_flags import add_corpus_flags, corpus_from_flags
from erc.model.errors_erc import ErcError
from erc.reports.results import results_table
from erc.training.recipes import RECIPES, SETTING_NAMES, Settings


def main(argv: list[str]) -> int:
    args, rest = _parser().parse_known_args(argv)
    if args.push_to_hub and not args.hub_model_id:
        raise ErcError("--push_to_hub needs --hub_model_id, such as your-name/erc-meld")
    if args.sessions and args.corpus != "iemocap":
        raise ErcError("--sessions applies to --corpus iemocap")
    corpus = corpus_from_flags(args, args.sessions)

    from erc import processes
    from erc.training.publishing import check_access, publish
    from erc.training.run import train

    options = {name: value for name, value in vars(args).items() if name in SETTING_NAMES}
    options |= _training_arguments(rest)
    if args.push_to_hub:
        check_access(args.hub_model_id, args.hub_token)
    results = train(
        corpus, args.output_dir, args.recipe, model=args.model, folds=args.folds, seeds=args.seeds, **options
    )
    if processes.is_main():
        print(results_table(results), flush=True)
        if args.push_to_hub:
            url = publish(args.output_dir, args.hub_model_id, private=not args.public, token=args.hub_token)
            processes.say(f"Published at {url}")
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="erc train",
        description="Train a recipe, score each fold and save it. Repeating the command resumes it.",
        epilog="Any flag of transformers' TrainingArguments, such as --num_train_epochs, works too.",
        allow_abbrev=False,
    )
    add_corpus_flags(parser)
    parser.add_argument("--output_dir", required=True, help="gets fold-N/ and results.json")
    parser.add_argument("--recipe", choices=RECIPES, default="default")
    parser.add_argument("--model", help="start from this checkpoint, or from `starter`")
    parser.add_argument("--folds", type=int, nargs="+", help="IEMOCAP sessions to test on (default: all)")
    parser.add_argument(
        "--sessions", type=int, nargs="+", help="IEMOCAP sessions to use (default: those present)"
    )
    parser.add_argument(
        "--seeds", "--seed", type=_seed, nargs="+", default=[0], help="train each fold with each"
    )
    hub = parser.add_argument_group("publishing")
    hub.add_argument("--push_to_hub", action="store_true", help="publish each fold as a branch")
    hub.add_argument("--hub_model_id")
    hub.add_argument("--hub_token", help="default: the one from `hf auth login`")
    hub.add_argument("--public", action="store_true", help="a new repository is private without this")
    group = parser.add_argument_group("settings (each recipe's values: docs/training.md)")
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
    given = vars(parser.parse_args(flags))
    if unsupported := [name for name in given if name.startswith("hub_") or name == "resume_from_checkpoint"]:
        raise ErcError(
            f"--{unsupported[0]} is not used: a run resumes by itself, and is private unless --public"
        )
    return given
