"""Everything needed to rebuild a model, its encoders included."""

from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import AutoConfig, PreTrainedConfig
from transformers.configuration_utils import SubConfigSpec

from .errors_erc import ErcError
from .votes_erc import Panel

FORMAT_VERSION = 3
TASK = "emotion-in-conversation"
DIALOGUE_MODELS = ("relative", "seq2seq", "plain", "none")
LOSSES = ("hard", "soft", "dpn-kl")
TEXT_ROUTES = ("packed", "windows", "prefixes")


@strict
class ErcConfig(PreTrainedConfig):
    """The defaults are the system of Wu, Zhang and Woodland. docs/model.md explains each field."""

    model_type = "erc"
    sub_configs_defaults = {
        "text_config": SubConfigSpec(AutoConfig, model_type="bert", optional=True),
        "audio_config": SubConfigSpec(AutoConfig, model_type="wav2vec2", optional=True),
    }

    format_version: int = FORMAT_VERSION

    text_config: Any = None  # a PreTrainedConfig, or its dict
    text_encoder_id: str | None = None
    text_start_token: int = 0
    text_route: str = "packed"  # how the backbone is run: see `TextEncoder`
    text_context: int = 0  # tokens in a window of turns; 0 encodes each turn alone
    audio_config: Any = None
    audio_encoder_id: str | None = None
    audio_normalize: bool = True
    audio_trim: bool = False  # leave out the silence at both ends of a clip
    audio_pooled_layers: int = (
        0  # read the mean and deviation of this many top layers; 0: the last one's mean
    )
    audio_mix: bool = False  # read a learned mix of every layer's, as checkpoints of formats 1 and 2 may
    audio_fusion: str = "early"  # "late" scores the voice apart from the words, and combines the scores
    tone_neutral_odds: float | int = 1.0  # late fusion multiplies the voice's odds of neutral by this
    language_check: bool = False  # late fusion leaves out text in a language that the model cannot read

    dialogue_model: str = "seq2seq"
    hidden_size: int = 256
    feedforward_size: int = 256
    dialogue_layers: int = 4
    dialogue_heads: int = 4
    window: int = 24  # turns
    causal: bool = True
    dropout: float | int = 0.1
    input_dropout: float | int = 0.0
    audio_dropout: float | int | None = None  # in place of `input_dropout`, on the speech vector
    modality_dropout: float | int = 0.0

    loss: str = "dpn-kl"
    kl_weight: float | int = 20.0
    contrast_weight: float | int = 0.0
    contrast_temperature: float | int = 0.07
    generation_weight: float | int = 0.0

    # The head predicts `vote_classes`; `class_map` sends each to a label of `id2label`, or to -1.
    vote_classes: list[str] | None = None
    class_map: list[int] | None = None
    panel_size: int | None = None
    panel_min_votes: int = 1
    panel_needs_audio: bool = False  # only the voice was learnt from votes, so text alone has no agreement

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ErcError(
                f"this checkpoint has format version {self.format_version}, and this release of erc "
                f"reads up to {FORMAT_VERSION}: upgrade erc"
            )
        if self.format_version < 3 and self.loss == "dirichlet-multinomial":
            self.loss = "soft"  # which has the same targets; a loss plays no part in prediction
        self.format_version = FORMAT_VERSION
        for name, allowed in (
            ("dialogue_model", DIALOGUE_MODELS),
            ("loss", LOSSES),
            ("text_route", TEXT_ROUTES),
            ("audio_fusion", ("early", "late")),
        ):
            if getattr(self, name) not in allowed:
                raise ErcError(f"{name} is {getattr(self, name)!r}; choose from {', '.join(allowed)}")
        super().__post_init__(**kwargs)
        self.custom_pipelines = {TASK: {"impl": "pipeline_erc.ErcPipeline", "pt": ["AutoModel"]}}

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Any:
        """As for any config. Asking for other labels also drops what belonged to the stored ones."""
        stored = len(config_dict.get("id2label") or ())
        if kwargs.get("num_labels", len(kwargs.get("id2label") or ()) or stored) != stored:
            stale = ("id2label", "label2id", "vote_classes", "class_map", "panel_size", "panel_min_votes")
            config_dict = {name: value for name, value in config_dict.items() if name not in stale}
        elif "id2label" in kwargs and config_dict.get("class_map") is None:  # the same head, renamed
            config_dict = config_dict | {"vote_classes": None}
        return super().from_dict(config_dict, **kwargs)

    @property
    def labels(self) -> list[str]:
        return [self.id2label[index] for index in range(self.num_labels)]

    @property
    def head_size(self) -> int:
        return len(self.vote_classes or self.id2label)

    @property
    def panel(self) -> Panel | None:
        return Panel(self.panel_size, self.panel_min_votes) if self.panel_size else None

    @property
    def modalities(self) -> list[str]:
        return [name for name in ("text", "audio") if getattr(self, f"{name}_config") is not None]


ErcConfig.register_for_auto_class()
