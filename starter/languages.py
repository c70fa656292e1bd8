"""The starter's language check: a linear classifier that finds text which its encoder cannot read."""

import csv
import random
import string
from collections.abc import Sequence
from pathlib import Path

import torch
from tone import logistic_regression
from torch import Tensor, nn
from words import as_recognised, written_conversations

from erc.datasets_scripts.folds import sample
from erc.model.pipeline_erc import ErcPipeline
from erc.model.precision_erc import autocast
from erc.model.turns_erc import Dialogue

LINES = Path(__file__).parent / "languages.tsv"
PENALTY = 0.01
CAUTION = 2.0  # in log odds. Declining a line that can be read is the worse mistake.
FOLDS = 4


def fit_language_check(layer: nn.Linear, words: ErcPipeline, scenes: Sequence[Dialogue]) -> dict[str, float]:
    """Fit `layer`, and return the shares of lines that are declined in languages held out from the fit."""
    examples = labelled_examples(scenes)
    rows = torch.cat([_vectors(words, texts)[-count:] for texts, count, _, _ in examples])
    foreign = torch.tensor([is_foreign for _, count, is_foreign, _ in examples for _ in range(count)])
    names = sorted({name for *_, name in examples if name})
    folds = torch.tensor(
        [names.index(name) % FOLDS if name else -1 for _, n, _, name in examples for _ in range(n)]
    )
    declined = torch.zeros_like(foreign)
    for fold in range(FOLDS):
        _fit(layer, rows[folds != fold], foreign[folds != fold])
        declined[folds == fold] = layer(rows[folds == fold])[:, 0] > 0
    _fit(layer, rows, foreign)
    shares = {"unreadable": declined[(folds >= 0) & foreign], "readable": declined[(folds >= 0) & ~foreign]}
    return {name: float(own.float().mean()) for name, own in shares.items()}


def labelled_examples(scenes: Sequence[Dialogue]) -> list[tuple[list[str], int, bool, str | None]]:
    """Each has some turns, how many of the last count, whether those are unreadable, and their language."""
    with LINES.open(encoding="utf-8", newline="") as file:
        lines = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    chance, conversations = random.Random(0), written_conversations().split("all")
    english = [turn["text"] for one in scenes for turn in one["turns"] if len(turn["text"]) > 25]
    examples = []
    for name in dict.fromkeys(line["language"] for line in lines):
        own = [line for line in lines if line["language"] == name]
        texts, is_foreign = [line["text"] for line in own], own[0]["readable"] == "no"
        examples.append(([as_recognised(text, chance) for text in texts], len(texts), is_foreign, name))
        examples += [
            ([*chance.sample(english, n % 2), text], 1, is_foreign, name) for n, text in enumerate(texts)
        ]
    examples += [([_enciphered(text, chance)], 1, True, None) for text in chance.sample(english, 150)]
    emoji = [one for one in conversations if one["dialogue_id"].startswith("emoji")]
    for one in [*sample(conversations, 350), *emoji, *sample(list(scenes), 50)]:
        examples.append(([turn["text"] for turn in one["turns"]], len(one["turns"]), False, None))
    return examples


def _enciphered(text: str, chance: random.Random) -> str:
    """With its vowels and its consonants each shuffled, so that it looks like some other language."""
    groups = ["aeiou", "".join(sorted(set(string.ascii_lowercase) - set("aeiou")))]
    shuffled = "".join("".join(chance.sample(group, len(group))) for group in groups)
    return text.lower().translate(str.maketrans("".join(groups), shuffled)).capitalize()


def _vectors(words: ErcPipeline, texts: list[str]) -> Tensor:
    turns = [{"speaker": number % 2, "text": text} for number, text in enumerate(texts)]
    with torch.no_grad(), autocast(words.device, words.compute_dtype):
        return words.model.encode_text(**words.processor({"turns": turns}))[0][:, 0].float().cpu()


@torch.no_grad()
def _fit(layer: nn.Linear, rows: Tensor, foreign: Tensor) -> None:
    mean, deviation = rows.mean(0), rows.std(0)
    with torch.enable_grad():
        shares = nn.functional.one_hot(foreign.long(), 2).float()
        weight, bias = logistic_regression((rows - mean) / deviation, shares, PENALTY)
    layer.weight.copy_((weight[1] - weight[0]) / deviation)
    layer.bias.copy_(bias[1] - bias[0] - layer.weight @ mean - CAUTION)
