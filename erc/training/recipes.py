"""Recipes are data: named sets of settings, each of which is also a flag of `erc train`."""

import math
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any

from erc.model.errors_erc import ErcError

TUNINGS = ("frozen", "lora", "full")


def _setting(
    default: Any,
    help: str,
    choices: tuple[Any, ...] | None = None,
    *,
    least: float = 0,
    most: float = math.inf,
    shape: bool = False,
) -> Any:
    """`shape` marks what a checkpoint given by `--model` has already fixed."""
    return field(
        default=default, metadata={"help": help, "choices": choices, "range": (least, most), "shape": shape}
    )


@dataclass(frozen=True)
class Settings:
    """The defaults are the `default` recipe."""

    modalities: str | None = _setting(
        None, "what the model reads (default: what the data holds)", ("text", "audio", "both"), shape=True
    )
    classes: int | None = _setting(
        None, "IEMOCAP's task (default: 5, or 4 for utterance and 6 for cogbart)", (4, 5, 6)
    )
    raw_votes: bool = _setting(True, "train on the unmerged classes, and merge only for reporting")
    drop_unscored: bool = _setting(
        False, "remove turns without a majority label, rather than keep them as context"
    )
    max_train_dialogues: int | None = _setting(
        None, "train on a seeded sample of this many dialogues", least=1
    )

    text_encoder: str = _setting("FacebookAI/roberta-base", "the text encoder's Hub id or folder", shape=True)
    text_tuning: str = _setting("lora", "how the text encoder is trained", TUNINGS)
    text_context: int = _setting(
        384, "tokens in the text encoder's window of turns; 0 reads each turn alone", shape=True
    )
    speaker_prefix: str = _setting(
        "none",
        "what to put before each turn's text; a model that reads names is not anonymous",
        ("none", "letter", "name"),
        shape=True,
    )
    audio_encoder: str = _setting("openai/whisper-base", "the speech encoder's Hub id or folder", shape=True)
    audio_tuning: str = _setting(
        "frozen",
        "how the speech encoder is trained; staged tunes it on single utterances, then freezes it",
        (*TUNINGS, "staged"),
    )
    audio_layers: float | None = _setting(
        2 / 3,
        "keep this many of the speech encoder's lowest layers, or this fraction",
        least=0.01,
        shape=True,
    )
    audio_trim: bool = _setting(True, "leave out the silence at both ends of each clip", shape=True)
    audio_pooled_layers: int = _setting(
        3,
        "read the mean and deviation of this many of the top kept layers; 0 reads the last one's mean",
        shape=True,
    )
    lora_rank: int = _setting(16, "rank of the LoRA updates", least=1)
    standardise: bool = _setting(True, "standardise a tuned encoder's vectors, as a frozen one's always are")
    encoder_dropout: bool = _setting(False, "keep the dropout that a tuned encoder was pretrained with")

    dialogue_model: str = _setting(
        "relative",
        "the model that relates the turns of a dialogue",
        ("relative", "seq2seq", "plain", "none"),
        shape=True,
    )
    dialogue_layers: int = _setting(2, "the dialogue model's number of blocks", shape=True)
    dialogue_heads: int = _setting(4, "the dialogue model's number of attention heads", least=1, shape=True)
    hidden_size: int | None = _setting(
        256, "the dialogue model's width (cogbart uses BART's)", least=1, shape=True
    )
    feedforward_size: int = _setting(512, "the dialogue model's feed-forward width", least=1, shape=True)
    window: int = _setting(32, "the most turns that the dialogue model sees at once", least=1)
    two_sided: bool = _setting(
        False, "let CoG-BART's window see later turns; such a model cannot stream", shape=True
    )
    dropout: float = _setting(0.1, "dropout in the dialogue model", most=0.9)
    input_dropout: float = _setting(0.1, "dropout on the encoders' vectors", most=0.9)
    audio_dropout: float | None = _setting(
        0.6, "dropout on the speech vector, in place of --input_dropout", most=0.9
    )
    modality_dropout: float = _setting(
        0.15, "the share of training dialogues whose text is hidden, and of those whose audio is", most=0.5
    )

    loss: str = _setting("soft", "the emotion loss", ("hard", "soft", "dpn-kl"))
    kl_weight: float = _setting(20.0, "λ, the weight of the KL term in the dpn-kl loss")
    alpha: float = _setting(0.0, "weight of the supervised contrastive loss", most=1)
    beta: float = _setting(0.0, "weight of the next-utterance generation loss (BART only)", most=1)
    generation_share: float = _setting(
        1.0, "estimate the generation loss from this random share of a batch's turns", least=0.01, most=1
    )
    tau: float = _setting(0.07, "temperature of the contrastive loss", least=1e-3)
    calibrate: bool = _setting(True, "fit temperature scaling and logit adjustment on validation data")

    sampling: str = _setting(
        "exponential", "how teacher forcing decays", ("exponential", "linear", "inverse-sigmoid")
    )
    forcing_start: float = _setting(0.75, "teacher-forcing ratio at the first step", least=1e-6, most=1)
    forcing_end: float = _setting(0.01, "teacher-forcing ratio at the last step", least=1e-6, most=1)
    subsequences: bool = _setting(False, "train on random sub-sequences of each dialogue")

    batch_turns: int = _setting(48, "turns in a batch, on average, over all processes", least=1)
    training_turns: int = _setting(30_000, "turns to train on in all, which sets the epochs", least=1)
    min_epochs: float = _setting(2.0, "the fewest epochs, however large the corpus", least=0.01)
    max_epochs: float = _setting(30.0, "the most epochs, however small the corpus", least=0.01)
    stage_epochs: float = _setting(5.0, "epochs of the utterance-level stage", least=0.01)
    learning_rate: float = _setting(2.5e-4, "peak learning rate of everything but the encoders")
    encoder_learning_rate: float | None = _setting(
        None, "peak learning rate of the encoders (default: 2e-4 for lora, 3e-5 for full)"
    )
    weight_decay: float = _setting(0.01, "AdamW's weight decay")
    max_grad_norm: float = _setting(1.0, "the norm that gradients are clipped to")

    def __post_init__(self) -> None:
        for setting in fields(self):
            _check(setting, getattr(self, setting.name))
        if self.alpha + self.beta >= 1:
            raise ErcError("--alpha and --beta must add up to less than 1")
        if self.two_sided and self.dialogue_model != "plain":
            raise ErcError("--two_sided needs --dialogue_model plain, as in the cogbart recipe")

    @property
    def modality_names(self) -> list[str]:
        return ["text", "audio"] if self.modalities == "both" else [str(self.modalities)]

    def tuning(self, modality: str) -> str:
        return getattr(self, f"{modality}_tuning")


def _check(setting: Field[Any], value: Any) -> None:
    choices, (least, most) = setting.metadata["choices"], setting.metadata["range"]
    if value is not None and choices and value not in choices:
        raise ErcError(f"--{setting.name} is {value!r}; choose from {', '.join(map(str, choices))}")
    if isinstance(value, int | float) and not least <= value <= most:
        limit = f"at least {least}" if most == math.inf else f"between {least} and {most}"
        raise ErcError(f"--{setting.name} is {value}, and must be {limit}")


_PUBLISHED = Settings(
    raw_votes=False,
    text_context=0,
    audio_trim=False,
    audio_pooled_layers=0,
    audio_dropout=None,
    audio_layers=None,
    modality_dropout=0.0,
    standardise=False,
    encoder_dropout=True,
    calibrate=False,
    training_turns=40_000,
    learning_rate=5e-4,
    audio_encoder="facebook/wav2vec2-base",
)
_WU = replace(
    _PUBLISHED,
    text_encoder="google-bert/bert-base-uncased",
    text_tuning="frozen",
    audio_tuning="staged",
    dialogue_model="seq2seq",
    dialogue_layers=4,
    feedforward_size=256,
    window=24,
    input_dropout=0.4,
    subsequences=True,
    batch_turns=192,
    training_turns=100_000,
    max_epochs=60.0,
    max_grad_norm=0.5,
)
RECIPES = {
    "default": Settings(),
    "dpn-kl": replace(_WU, loss="dpn-kl"),
    "soft": replace(_WU, loss="soft"),
    "hard": replace(_WU, loss="hard"),
    "utterance": replace(
        _PUBLISHED,
        text_encoder=_WU.text_encoder,
        text_tuning="full",
        audio_tuning="full",
        dialogue_model="none",
        hidden_size=128,
        window=1,
        loss="hard",
        batch_turns=8,
        max_epochs=10.0,
        training_turns=25_000,
        encoder_learning_rate=5e-5,
    ),
    "cogbart": replace(
        _PUBLISHED,
        text_encoder="facebook/bart-large",
        text_tuning="full",
        speaker_prefix="letter",
        audio_tuning="frozen",
        dialogue_model="plain",
        dialogue_layers=1,
        dialogue_heads=8,
        hidden_size=None,
        feedforward_size=2048,
        window=8,
        input_dropout=0.0,
        loss="hard",
        alpha=0.2,
        beta=0.1,
        batch_turns=32,
        learning_rate=1e-4,
    ),
}
# The default recipe's schedule for a frozen speech encoder alone, whose steps on cached vectors are cheap.
SPEECH_ALONE = {"training_turns": 120_000, "max_epochs": 60.0, "batch_turns": 96, "weight_decay": 0.1}
SETTING_NAMES = tuple(setting.name for setting in fields(Settings))
SHAPE_NAMES = tuple(setting.name for setting in fields(Settings) if setting.metadata["shape"])


def recipe_settings(recipe: str, **changes: Any) -> Settings:
    if recipe not in RECIPES:
        raise ErcError(f"there is no recipe {recipe!r}; choose from {', '.join(RECIPES)}")
    if unknown := sorted(changes.keys() - SETTING_NAMES):
        raise ErcError(f"there is no setting {unknown[0]!r}; `erc train --help` lists them")
    if "input_dropout" in changes:  # it then applies to the speech vector too
        changes = {"audio_dropout": None, **changes}
    return replace(RECIPES[recipe], **changes)
