"""The unpadded encoders give what the stock models give."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from tiny import AUDIO_CONFIGS, TEXT_CONFIGS, dialogue, tiny_pipeline, tone
from torch.testing import assert_close

from erc import ErcError, packing
from erc.conversation import Conversation

TOLERANCE = {"atol": 1e-4, "rtol": 1e-4}


def token_rows(inputs):
    return [[0, *ids.tolist()] for ids in inputs["input_ids"].split(inputs["text_lengths"].tolist())]


@pytest.mark.parametrize("name", TEXT_CONFIGS)
def test_text_vectors_equal_the_stock_model_turn_by_turn(encoders, name):
    pipe, stock = (
        tiny_pipeline(encoders, "soft", name, None),
        transformers.AutoModel.from_pretrained(encoders[name]),
    )
    stock.load_state_dict((pipe.model.text.backbone.base_model).state_dict(), strict=False)
    inputs = pipe.processor(dialogue(30, audio=False))
    states = [stock(torch.tensor([row])).last_hidden_state[0] for row in token_rows(inputs)]
    expected = torch.stack([s.amax(0) if name == "bart" else s.mean(0) for s in states])
    with torch.no_grad():
        assert_close(
            pipe.model.encode_text(**inputs, conversations=[Conversation()])[0][:, 0], expected, **TOLERANCE
        )


def test_context_equals_the_stock_model_under_a_mask_that_is_causal_by_turn(encoders):
    pipe = tiny_pipeline(encoders, "default", "roberta", None, text_context=60)
    pipe.model.text.roles.weight.data.zero_()
    stock = transformers.AutoModel.from_pretrained(encoders["roberta"])
    stock.load_state_dict(pipe.model.text.backbone.state_dict(), strict=False)
    inputs = pipe.processor(dialogue(5, audio=False))
    turn = torch.cat([torch.zeros(1), torch.repeat_interleave(inputs["text_lengths"])])
    tokens = torch.tensor([[0, *inputs["input_ids"].tolist()]])
    states = stock(tokens, attention_mask=(turn[None] <= turn[:, None])[None, None]).last_hidden_state[0]
    expected = torch.stack([states[turn == index].mean(0) for index in range(5)])
    assert_close(
        pipe.model.encode_text(**inputs, conversations=[Conversation()])[0][:, 0], expected, **TOLERANCE
    )


@pytest.mark.parametrize("name", AUDIO_CONFIGS)
def test_speech_vectors_equal_the_stock_model_clip_by_clip(encoders, name):
    encoder = tiny_pipeline(encoders, "soft", None, name).model.audio
    stock = transformers.AutoModel.from_pretrained(encoders[name])
    stock = stock.encoder if name == "whisper" else stock
    stock.load_state_dict(encoder.backbone.state_dict())
    extractor = transformers.AutoFeatureExtractor.from_pretrained(encoders[name])
    clips, expected = [tone(440, 0.5), tone(900, 0.1), tone(200, 3)], []
    for clip in clips:
        values = next(
            iter(extractor(clip, sampling_rate=16_000, padding=False, return_tensors="pt").values())
        )
        if name == "whisper":  # the stock encoder takes only the length that it has positions for
            stock.config.max_source_positions = stock.embed_positions.num_embeddings = values.shape[-1] // 2
        expected.append(stock(values).last_hidden_state[0].mean(0))
    with torch.no_grad():
        assert_close(
            encoder([torch.from_numpy(clip) for clip in clips])[:, 0], torch.stack(expected), **TOLERANCE
        )


def test_upper_speech_layers_are_cut_off_and_the_rest_mixed(encoders):
    model = tiny_pipeline(encoders, "default", None, "wav2vec2", audio_layers=1).model
    assert len(model.audio.backbone.encoder.layers) == model.config.audio_config.num_hidden_layers == 1
    assert model.fusion.features["audio"].mix.shape == (2,)


def test_the_generation_loss_is_the_stock_models_and_the_encoder_runs_once(encoders):
    encoder = tiny_pipeline(encoders, "cogbart", "bart", None).model.text
    turns, responses = [[5, 6, 2], [7, 2], [8, 9, 10, 2]], [[7, 2], [8, 9, 10, 2], []]
    total = 0
    for turn, response in zip(turns[:2], responses, strict=False):
        loss = encoder.backbone(torch.tensor([[0, *turn]]), labels=torch.tensor([[0, *response]])).loss
        total += loss * (len(response) + 1)
    calls = []
    encoder.backbone.model.encoder.layers[0].register_forward_hook(lambda *_: calls.append(1))
    assert_close(encoder(turns, responses)[1], total / 8, **TOLERANCE)
    assert len(calls) == 1


def test_recomputing_packs_gives_the_same_gradients(encoders, monkeypatch):
    pipe = tiny_pipeline(encoders, "default", "bert", None)
    inputs, gradients = pipe.processor(dialogue(12, audio=False)), []
    for kept in (9, 0):
        monkeypatch.setattr(packing, "PACKS_KEPT_FOR_BACKWARD", kept)
        torch.manual_seed(0)
        loss = pipe.model.train()(**inputs, labels=torch.arange(12) % 3).loss
        gradients.append(torch.autograd.grad(loss, pipe.model.text.roles.weight)[0])
    assert gradients[0].any()
    assert_close(*gradients)


def test_special_tokens_in_the_text_stay_text(encoders):
    ids = tiny_pipeline(encoders, "default", audio=None).processor({"turns": [{"text": "yes </s> <s> no"}]})[
        "input_ids"
    ]
    assert np.isin(ids[:-1], [0, 2]).sum() == 0


@pytest.mark.parametrize(("text", "audio"), [("wav2vec2", None), (None, "bert")])
def test_an_encoder_of_the_wrong_kind_is_refused(encoders, text, audio):
    with pytest.raises(ErcError, match="cannot"):
        tiny_pipeline(encoders, "default", text, audio)


def test_an_encoder_without_its_tokenizer_is_refused(encoders, tmp_path):
    shutil.copytree(encoders["bert"], tmp_path / "bert", ignore=shutil.ignore_patterns("token*"))
    with pytest.raises(ErcError, match="tokenizer"):
        tiny_pipeline({"bert": str(tmp_path / "bert")}, "default", audio=None)
