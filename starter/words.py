"""The starter's words: xlm-roberta-base, tuned on MELD, GoEmotions and the model-written conversations."""

import random
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import erc
from erc.datasets_scripts import Corpus
from erc.datasets_scripts.folds import sample
from erc.model.turns_erc import Dialogue

CONVERSATIONS = Path(__file__).parent / "conversations"
SETTINGS = {
    "text_encoder": "FacebookAI/xlm-roberta-base",
    "lora_rank": 32,
    "encoder_learning_rate": 2.5e-4,
    "num_train_epochs": 1,  # the data below already holds each source several times
}
# Only labels whose meaning in a conversation is clear. Curiosity is not surprise, nor approval joy.
GOEMOTIONS_LABELS = {
    **{name: name for name in ("neutral", "joy", "sadness", "fear", "anger", "surprise", "disgust")},
    **dict.fromkeys(("amusement", "excitement", "love", "relief"), "joy"),
    **dict.fromkeys(("disappointment", "grief"), "sadness"),
    **{"annoyance": "anger", "nervousness": "fear"},
}
GOEMOTIONS_EACH = {"neutral": 1200, "joy": 800, "sadness": 1200, "anger": 1500}  # and 450 of each other


def train_words(data: Path, output: Path) -> Path:
    """Train the text model, or resume doing so, and return its checkpoint."""
    meld, written = erc.read_corpus("meld", data / "meld"), written_conversations()
    scenes = meld.split("train")
    scenes = [
        *scenes * 3,
        *_restyled(scenes[::4], as_recognised),
        *_restyled(scenes[2::4], without_exclamations),
    ]
    lines = written.split("all")
    lines = [*lines, *_restyled(lines, as_recognised), *_restyled(lines, with_random_exclamations)]
    also = [replace(written, dialogues={"train": lines}), _goemotions(data / "goemotions")]
    erc.train(replace(meld, dialogues=meld.dialogues | {"train": scenes}), output, also=also, **SETTINGS)
    return output / "fold-1"


def written_conversations() -> Corpus:
    tables = [erc.read_corpus("table", path, split_seed=None) for path in sorted(CONVERSATIONS.glob("*.tsv"))]
    return Corpus(
        "table",
        {"train": [dialogue for table in tables for dialogue in table.split("all")]},
        tuple(sorted({name for table in tables for name in table.classes})),
        credit="Model-written and model-labelled conversations, in erc's repository",
        licence="Apache-2.0",
    )


def as_recognised(text: str, chance: random.Random) -> str:
    """In lower case and without punctuation, as many speech recognisers write. Emoticons stay."""
    return " ".join(re.sub(r"[.,!?¡¿…。，！？،؟।]", " ", text).lower().split()) or text


def without_exclamations(text: str, chance: random.Random) -> str:
    return re.sub(r"!+", ".", re.sub(r"\?!+|!+\?", "?", text))


def with_random_exclamations(text: str, chance: random.Random) -> str:
    """Whether a turn ends in an exclamation mark then says nothing of its emotion."""
    if chance.random() < 0.5 and re.search(r"[\w.]$", text):
        return text.rstrip(".") + "!"
    return without_exclamations(text, chance)


def _restyled(dialogues: list[Dialogue], style: Callable[[str, random.Random], str]) -> list[Dialogue]:
    chance = random.Random(0)
    return [
        one
        | {
            "dialogue_id": f"{one['dialogue_id']} {style.__name__}",
            "turns": [turn | {"text": style(turn["text"], chance)} for turn in one["turns"]],
        }
        for one in dialogues
    ]


def _goemotions(folder: Path) -> Corpus:
    """A sample of the comments whose labels all mean one of the starter's."""
    corpus = erc.read_corpus("goemotions", folder)
    by_label: dict[str, list[Dialogue]] = {}
    for comment in corpus.split("train"):
        (turn,) = comment["turns"]
        label, *others = {GOEMOTIONS_LABELS.get(name) for name in turn["labels"]}
        if label and not others:
            renamed = comment | {"turns": [turn | {"labels": [label], "majority": label}]}
            by_label.setdefault(label, []).append(renamed)
    kept = [one for label, own in by_label.items() for one in sample(own, GOEMOTIONS_EACH.get(label, 450))]
    return replace(corpus, dialogues={"train": kept}, classes=tuple(by_label))
