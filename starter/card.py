"""The starter model's card."""

from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData
from tone import ENCODER
from words import SETTINGS

from erc.reports.grid import markdown_grid

_PARTS = {
    "meld": "Words",
    "table": "Words, language check",
    "goemotions": "Words",
    "cremad": "Tone",
    "calls": "Tone, with every turn assumed to be calm",
}
_TEMPLATE = Path(__file__).with_suffix(".md")


def card_text(record: dict[str, Any], scores: dict[str, list[Any]], cross_validated: dict[str, float]) -> str:
    encoders = {"text_encoder": SETTINGS["text_encoder"], "audio_encoder": ENCODER["audio_encoder"]}
    metadata = ModelCardData(
        library_name="transformers",
        tags=["erc", "emotion-recognition", "conversation", "custom_code", "text", "audio"],
        pipeline_tag="text-classification",
        base_model=list(encoders.values()),
        base_model_relation="finetune",
    )
    sources = [
        [one["credit"], one["licence"], _PARTS[one["name"]]] for one in [record["corpus"], *record["also"]]
    ]
    return _TEMPLATE.read_text(encoding="utf-8").format(
        metadata=metadata.to_yaml(),
        sources=markdown_grid([["Source", "Licence", "Teaches"], *sources]),
        versions=", ".join(f"{name} {version}" for name, version in record["versions"].items()),
        seen=_table(scores["meld"] + scores["cremad"]),
        unseen=_table(scores["chats"] + scores["voices"]),
        calls=_table(scores["calls"]),
        **encoders,
        **cross_validated,
    )


def _table(rows: list[Any]) -> str:
    cells = [
        [title, f"{count:,}", "; ".join(f"{name} {value:.3f}" for name, value in scores.items())]
        for title, count, scores in rows
    ]
    return markdown_grid([["Data", "Turns", "Scores"], *cells])
