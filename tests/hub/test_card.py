import ast

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

from erc.evaluate_metrics.scores import score
from erc.hub.cards import card_text, write_card


def record(**changes):
    labels = changes.get("labels", ["neutral", "joy"])
    scores = score([[0.9, 0.1], [0.6, 0.4], [0.3, 0.7]], [0, 1, 1], labels, has_majority=[1, 0, 1])
    return {
        "recipe": "dpn-kl",
        "corpus": {
            "name": "Toy Talks",
            "credit": "Toy et al., 2020",
            "licence": "CC BY 4.0",
            "dialogues": {"train": 1200, "validation": 10, "test": 20},
        },
        "fold": 1,
        "seed": 42,
        "labels": labels,
        "modalities": ["text", "audio"],
        "encoders": {"text": "google-bert/bert-base-uncased", "audio": "my-encoder"},
        "causal": True,
        "anonymous": True,
        "settings": {"learning_rate": 0.0005},
        "scores": scores,
        "validation": {"wa": 0.5},
        "versions": {"torch": "2.13.0"},
        "format_version": 1,
    } | changes


def test_card_has_hub_metadata_and_every_fact(tmp_path):
    write_card(tmp_path, record())
    card = ModelCard.load(tmp_path / "README.md")
    assert card.data.base_model == ["google-bert/bert-base-uncased"]
    assert {result.metric_type: result.metric_value for result in card.data.eval_results}["wa"] == 0.6667
    for fact in (
        "neutral, joy",
        "Toy et al., 2020",
        "CC BY 4.0",
        "1,200 train",
        "| WA, % | 66.67 | 50.00 |",
        "| AUPR by chance, % | 66.67 | - |",
        "| joy | 2 | 66.67 |",
        "| learning_rate | 0.0005 |",
        "my-encoder",
        "torch 2.13.0",
        "perceived, not what the speaker felt",
    ):
        assert fact in card.text


@pytest.mark.parametrize(
    ("key", "warning"), [("causal", "Two-sided context"), ("anonymous", "Real speaker names")]
)
def test_departures_from_the_protocol_come_first(key, warning):
    assert warning not in card_text(record())
    assert f"> **{warning}.**" in card_text(record(**{key: False})).partition("## Usage")[0]


@pytest.mark.parametrize("modalities", [["text"], ["audio"], ["text", "audio"]])
def test_example_passes_what_the_model_reads(modalities):
    code = card_text(record(modalities=modalities)).split("```python\n")[1].split("```")[0]
    turns = ast.literal_eval(ast.parse(code).body[2].value)
    assert list(turns[0]) == ["speaker", *modalities]


def test_a_run_without_scores_still_gets_a_card():
    card = ModelCard(card_text(record(scores={}, validation=None, encoders={"text": "local", "audio": None})))
    assert card.data.eval_results is None
    assert "## Scores" not in card.text


def test_markup_in_labels_and_names_stays_text():
    odd = record(labels=["<b>a|b</b>", "![x](y) __z__ \x1b[2J"])
    odd["corpus"]["name"] = "calls\n---\nlicense: mit"
    card = ModelCard(card_text(odd))
    html = MarkdownIt("commonmark").enable("table").render(card.text)
    assert card.data.license is None
    assert "<td>&lt;b&gt;a|b&lt;/b&gt;</td>" in html
    assert r"<td>![x](y) __z__ \x1b[2J</td>" in html
