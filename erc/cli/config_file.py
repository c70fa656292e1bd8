"""A YAML or JSON file of flags for `erc train`."""

import argparse
import json
from dataclasses import fields
from typing import Any

import yaml

from erc.inputs.text_files import parse_json, read_text
from erc.model.errors_erc import ErcError
from erc.training.recipes import Settings

_OFF_UNLESS_GIVEN = ("push_to_hub", "public")
_OFF_WITH_A_PREFIX = [setting.name for setting in fields(Settings) if setting.type is bool]


def with_config(argv: list[str]) -> list[str]:
    """The file's flags, followed by the command line's own, which override them.

    The file follows `--config` or, as in Hugging Face's example scripts, is the first argument.
    """
    parser = argparse.ArgumentParser(prog="erc train", add_help=False, allow_abbrev=False)
    parser.add_argument("--config")
    comes_first = bool(argv) and argv[0].endswith((".json", ".yaml", ".yml")) and argv[0][0] != "-"
    args, rest = parser.parse_known_args(["--config", *argv] if comes_first else argv)
    if args.config is None:
        return rest
    text = read_text(args.config)
    try:
        values = parse_json(text, args.config) if args.config.endswith(".json") else yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise ErcError(f"{args.config}: not valid YAML: {error}") from error
    if not isinstance(values, dict):
        raise ErcError(f"{args.config}: expected flags and their values, such as `recipe: soft`")
    return [*(word for name, value in values.items() for word in _words(str(name).lstrip("-"), value)), *rest]


def _words(name: str, value: Any) -> list[str]:
    if value is None or (value is False and name in _OFF_UNLESS_GIVEN):
        return []
    if value is True:
        return [f"--{name}"]
    if value is False and name in _OFF_WITH_A_PREFIX:
        return [f"--no-{name}"]
    if value is False:  # YAML reads the `no` of `eval_strategy: no` as false
        return [f"--{name}=no"]
    if name == "column" and isinstance(value, list | dict):  # the flag takes one value, and is repeated
        pairs = [f"{field}={column}" for field, column in value.items()] if isinstance(value, dict) else value
        return [f"--column={pair}" for pair in pairs]
    if isinstance(value, list):
        return [f"--{name}", *map(str, value)]
    return [f"--{name}={json.dumps(value) if isinstance(value, dict) else value}"]
