"""A model that scores words and tone apart, as the starter does, with tiny encoders."""

from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import LABELS, dialogue, scores, tiny_pipeline, write_rows
from transformers import pipeline

import erc
from erc.hub import starter_model
from erc.hub.encoders import audio_backbone, text_weights
from erc.hub.starter_model import load_starter, pack_starter
from erc.model.tone_erc import combined
from erc.training.halves import tone_of, words_of

YES = torch.tensor([True])
distributions = st.lists(st.floats(0.01, 1), min_size=3, max_size=3).map(lambda row: np.array(row) / sum(row))


def rule(words, tone, odds=1.0, labels=LABELS):
    config = erc.ErcConfig(id2label=dict(enumerate(labels)), tone_neutral_odds=odds)
    words, tone = (torch.tensor(np.log([row]), dtype=torch.float32) for row in (words, tone))
    return combined(config, words, tone, YES, YES).exp()[0].numpy()


def late(encoders):
    early = tiny_pipeline(encoders, "default", "roberta", "whisper")
    config = deepcopy(early.model.config)
    config.update({"audio_fusion": "late", "language_check": True, "panel_needs_audio": True})
    text, audio = text_weights(encoders["roberta"]), audio_backbone(encoders["whisper"], 1)[0]
    config.text_config, config.audio_config = text.config, audio.config
    model = erc.ErcModel(config, text, audio)
    model.language.bias.data.fill_(-50)
    return erc.ErcPipeline(model=model, processor=early.processor, dtype="float32", device="cpu")


def column(turns, name):
    return np.array([list(turn[name].values()) for turn in turns])


@given(distributions, distributions)
@settings(derandomize=True, max_examples=25, deadline=None)
def test_a_turn_is_neutral_only_if_its_words_and_its_tone_are(words, tone):
    both = rule(words, tone)
    assert both.sum() == pytest.approx(1, abs=1e-5)
    assert both[2] == pytest.approx(words[2] * tone[2], abs=1e-5)
    assert both[0] / both[1] == pytest.approx((words[0] + tone[0]) / (words[1] + tone[1]), rel=1e-4)
    np.testing.assert_allclose(rule(words, tone, labels="abc"), (words + tone) / 2, atol=1e-5)


def test_either_one_makes_a_turn_angry_and_a_doubtful_tone_does_not():
    angry, calm, doubtful = [0.85, 0.05, 0.1], [0.03, 0.03, 0.94], [0.5, 0.1, 0.4]
    pairs = [(angry, calm), (calm, angry), (calm, calm), (calm, doubtful)]
    assert [LABELS[rule(*pair, odds=3.0).argmax()] for pair in pairs] == [
        "angry",
        "angry",
        "neutral",
        "neutral",
    ]


def test_one_modality_alone_gives_its_own_scores(encoders):
    pipe, turns = late(encoders), dialogue(7)["turns"]
    both = pipe(turns)
    read, heard = (pipe([turn | {other: None} for turn in turns]) for other in ("audio", "text"))
    np.testing.assert_allclose(column(both, "text_scores"), scores(read), atol=1e-5)
    np.testing.assert_allclose(column(both, "audio_scores"), scores(heard), atol=1e-5)
    np.testing.assert_allclose(scores(both), list(map(rule, scores(read), scores(heard))), atol=1e-5)
    assert not any("text_scores" in turn or "audio_scores" in turn for turn in read + heard)
    assert {turn["agreement"] for turn in read} == {None}
    assert all(0 < turn["agreement"] <= 1 for turn in heard + both)
    assert len(pipe(turns, top_k=1)[0]["audio_scores"]) == 1


def test_text_that_cannot_be_read_is_left_out(encoders):
    pipe, turn = late(encoders), dialogue(1)["turns"][0]
    (heard,) = pipe([turn | {"text": None}])
    pipe.model.language.bias.data.fill_(50)
    (spoken,), (written,) = pipe([turn]), pipe([turn | {"audio": None}])
    assert spoken["modalities"] == ["audio"] and spoken["scores"] == pytest.approx(heard["scores"])
    assert (written["label"], written["modalities"], written["agreement"]) == (None, [], None)
    assert written["scores"] == pytest.approx(dict.fromkeys(LABELS, 1 / 3))


def test_it_streams_and_is_saved_whole(encoders, tmp_path):
    pipe, turns = late(encoders), dialogue(15)["turns"]
    turns[3]["text"] = turns[5]["audio"] = None
    pipe.save_pretrained(tmp_path)
    remote = pipeline("emotion-in-conversation", str(tmp_path), trust_remote_code=True, dtype="float32")
    twice = erc.load([tmp_path, tmp_path], dtype="float32")
    for other in (list(map(pipe.stream().push, turns)), remote(turns), twice(turns)):
        np.testing.assert_allclose(scores(other), scores(pipe(turns)), atol=1e-4)
        assert other[0]["audio_scores"] == pytest.approx(pipe(turns)[0]["audio_scores"], abs=1e-4)


def test_each_half_starts_out_with_its_own_scores(encoders):
    pipe, talk = late(encoders), dialogue(5)
    for half, name in ((words_of, "text_scores"), (tone_of, "audio_scores")):
        model, processor = half(pipe.model, pipe.processor)
        found = model.eval()(**processor(talk)).probabilities.detach()
        np.testing.assert_allclose(found, column(pipe(talk), name), atol=1e-5)


@pytest.mark.parametrize("modalities", ["text", "audio", "both"])
def test_training_continues_on_any_modality(encoders, table, tmp_path, modalities):
    late(encoders).save_pretrained(tmp_path / "late")
    if modalities == "text":  # which the data alone then decides
        rows = [{"dialogue_id": n // 2, "text": f"good {n}", "labels": "ab"[n % 2]} for n in range(40)]
        table = write_rows(tmp_path / "words.csv", rows)
    options = {"modalities": "audio"} if modalities == "audio" else {}
    erc.train(
        table, tmp_path / "run", model=tmp_path / "late", max_steps=2, use_cpu=True, bf16=False, **options
    )
    (turn,) = erc.load(tmp_path / "run/fold-1")(dialogue(1))
    assert turn["modalities"] == (["text", "audio"] if modalities == "both" else [modalities])
    assert ("text_scores" in turn) == (modalities == "both")


def test_packing_keeps_the_predictions_and_text_alone_loads_no_speech_encoder(
    encoders, tmp_path, monkeypatch
):
    monkeypatch.chdir(Path(encoders["roberta"]).parent)  # the config records only the folders' names
    pipe, talk = late(encoders), dialogue(9)
    weight = pipe.model.text.backbone.encoder.layer[0].output.dense.weight
    weight.data += 0.1 * torch.randn(len(weight), 2) @ torch.randn(2, weight.shape[1])
    pack_starter(pipe.model, pipe.processor, 2, tmp_path / "packed")
    with pytest.raises(erc.ErcError, match="not tuned by LoRA of rank 1"):
        pack_starter(pipe.model, pipe.processor, 1, tmp_path / "other")

    with monkeypatch.context() as patch:
        patch.setattr(
            starter_model, "audio_backbone", lambda *_: pytest.fail("the speech encoder was loaded")
        )
        model, processor = load_starter(tmp_path / "packed")
        packed = erc.ErcPipeline(model=model, processor=processor, dtype="float32", device="cpu")
        assert packed("good")[0]["label"] == pipe("good")[0]["label"]
    packed.save_pretrained(tmp_path / "whole")
    for other in (packed, erc.load(tmp_path / "whole", dtype="float32")):
        np.testing.assert_allclose(scores(other(talk)), scores(pipe(talk)), atol=2e-3)
