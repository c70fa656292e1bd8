"""The unpadded encoders give what the stock models give."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from tiny import AUDIO_CONFIGS, TEXT_CONFIGS, dialogue, tiny_pipeline, tone
from torch.testing import assert_close

from erc import ErcError
from erc.model import packing_erc as packing
from erc.model import waveforms_erc as waveforms
from erc.model.conversation_erc import Conversation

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


@pytest.mark.parametrize("samples", [400, 719, 720, 24_000, 70_001])
def test_chunked_convolutions_equal_the_stock_ones_with_their_gradients(samples):
    torch.manual_seed(samples)
    extractor = transformers.AutoModel.from_config(AUDIO_CONFIGS["wav2vec2"]).feature_extractor
    norm = extractor.conv_layers[0].layer_norm
    norm.weight.data.normal_(1, 0.3), norm.bias.data.normal_(0, 0.3)
    clip = torch.from_numpy(tone(300, samples / 16_000)) + 0.2
    ours, stock = waveforms.convolve(extractor, clip), extractor(clip[None])[0].T
    assert_close(ours, stock, **TOLERANCE)
    weight = extractor.conv_layers[0].conv.weight
    assert_close(*(torch.autograd.grad(f.mean(), weight)[0] for f in (ours, stock)), **TOLERANCE)


def test_silence_around_a_clip_changes_nothing_and_a_pause_stays(encoders):
    def padded(*seconds):
        first, pause, last = (np.zeros(round(16_000 * s), np.float32) for s in seconds)
        return torch.from_numpy(np.concatenate([first, tone(440, 0.2), pause, tone(900, 0.2) / 20, last]))

    assert len(waveforms.without_silence(padded(1, 0.5, 2))) == 16_000 * 1.1  # a tenth stays at each end
    clips = [padded(0.2, 0.5, 0.2), padded(3, 0.5, 30), torch.zeros(900), torch.zeros(9)]
    for trim in (True, False):
        vectors = tiny_pipeline(encoders, "default", None, "whisper", audio_trim=trim).model.audio(clips)
        assert vectors.isfinite().all()
        assert torch.allclose(vectors[0], vectors[1], atol=1e-5) == trim


@pytest.mark.parametrize(("recipe", "name"), [("default", "roberta"), ("cogbart", "bart")])
def test_stock_encoders_train_with_the_cheap_dropout(encoders, recipe, name):
    pipe = tiny_pipeline(encoders, recipe, name, None)
    inputs, model = pipe.processor(dialogue(3, audio=False)), pipe.model.train()
    with torch.profiler.profile() as profile:
        first, second = (model.encode_text(**inputs, conversations=[Conversation()])[0] for _ in range(2))
    assert not torch.allclose(first, second)
    assert "aten::bernoulli_" not in {event.key for event in profile.key_averages()}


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
