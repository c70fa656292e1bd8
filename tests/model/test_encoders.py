"""The unpadded encoders give what the stock models give."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from tiny import AUDIO_CONFIGS, TEXT_CONFIGS, dialogue, tiny_pipeline, tone
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from erc import ErcError
from erc.model import packing_erc as packing
from erc.model import waveforms_erc as waveforms
from erc.model.conversation_erc import Conversation
from erc.model.encoder_text_erc import TextEncoder
from erc.training.recipes import Settings
from erc.training.tuning import tuning

TOLERANCE = {"atol": 1e-4, "rtol": 1e-4}


def token_rows(inputs):
    return [[0, *ids.tolist()] for ids in inputs["input_ids"].split(inputs["text_lengths"].tolist())]


@pytest.mark.parametrize("name", TEXT_CONFIGS)
def test_text_vectors_equal_the_stock_model_turn_by_turn(encoders, name):
    pipe, stock = (
        tiny_pipeline(encoders, "soft", name, None),
        transformers.AutoModel.from_pretrained(encoders[name]),
    )
    stock = stock.encoder if name == "t5" else stock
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
    ours, stock = waveforms.convolve(extractor, [clip], clip.device)[0], extractor(clip[None])[0].T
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


def test_each_family_takes_the_fastest_route_that_is_causal(encoders):
    routes = {
        name: tiny_pipeline(encoders, "default", name, None).model.config.text_route for name in TEXT_CONFIGS
    }
    assert {name: route for name, route in routes.items() if route != "packed"} == {
        "deberta-v3": "windows",
        **dict.fromkeys(("mpnet", "convbert", "t5"), "prefixes"),
    }


def test_an_encoder_that_looks_ahead_is_refused(encoders, monkeypatch):
    def leaking(encoder, pack, encode=TextEncoder._encode):
        return encode(encoder, pack) + sum(sum(sequence.tokens) for sequence in pack)

    monkeypatch.setattr(TextEncoder, "_encode", leaking)
    with pytest.raises(ErcError, match="depend on later turns"):
        tiny_pipeline(encoders, "default", audio=None)


def test_the_top_speech_layers_give_their_mean_and_deviation(encoders):
    encoder = tiny_pipeline(
        encoders, "default", None, "wav2vec2", audio_layers=2, audio_pooled_layers=2
    ).model.audio
    stock = transformers.AutoModel.from_pretrained(encoders["wav2vec2"])
    stock.load_state_dict(encoder.backbone.state_dict())
    clip = torch.from_numpy(tone(440, 0.5))
    layers = stock(
        ((clip - clip.mean()) / clip.std(correction=0))[None], output_hidden_states=True
    ).hidden_states[1:]
    expected = torch.cat(
        [part for states in layers for part in (states[0].mean(0), states[0].std(0, correction=0))]
    )
    assert_close(encoder([clip[:900], clip])[1, 0], expected, atol=1e-3, rtol=1e-3)
    cut = tiny_pipeline(encoders, "default", None, "wav2vec2", audio_layers=1).model
    assert len(cut.audio.backbone.encoder.layers) == cut.config.audio_config.num_hidden_layers == 1


def gradients_of(model, inputs):
    torch.manual_seed(0)
    model.train().zero_grad()
    model(**inputs, labels=torch.arange(len(inputs["speakers"])) % 3).loss.backward()
    return {name: weight.grad.clone() for name, weight in model.named_parameters() if weight.grad is not None}


@pytest.mark.parametrize(
    "turn_on",
    [
        lambda model: model.activation_checkpointing_enable({"use_reentrant": True}),
        lambda model: model.audio.backbone.activation_checkpointing_enable(),
        lambda model: model.audio.backbone.activation_checkpointing_enable({"use_reentrant": True}),
        lambda model: model.text.backbone.activation_checkpointing_enable({"preserve_rng_state": False}),
    ],
)
def test_gradients_are_right_however_checkpointing_is_turned_on(encoders, turn_on):
    pipe = tiny_pipeline(encoders, "soft")
    with tuning(pipe.model, Settings(audio_tuning="lora", encoder_dropout=True)):
        inputs = pipe.processor(dialogue(4))
        expected = gradients_of(pipe.model, inputs)
        turn_on(pipe.model)
        assert_close(gradients_of(pipe.model, inputs), expected)
    assert any("audio.backbone.encoder.layers.0" in name for name in expected)


def test_an_encoder_with_pickled_weights_and_checkpointing_in_its_config_loads_and_trains_right(
    encoders, tmp_path
):
    folder = shutil.copytree(encoders["wav2vec2"], tmp_path / "w2v")
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    config = json.loads((folder / "config.json").read_text()) | {"gradient_checkpointing": True}
    (folder / "config.json").write_text(json.dumps(config))
    pipes = [tiny_pipeline(source, "soft", None) for source in (encoders, {"wav2vec2": str(folder)})]
    assert_close(*(gradients_of(pipe.model, pipe.processor(dialogue(4))) for pipe in pipes))

    torch.save({"weight": Path("not a tensor")}, folder / "pytorch_model.bin")
    with pytest.raises(ErcError, match="cannot load"):
        tiny_pipeline({"wav2vec2": str(folder)}, "soft", None)


def test_random_draws_are_repeated_on_a_device_that_torch_does_not_repeat_them_on(monkeypatch):
    generator = torch.Generator().manual_seed(
        0
    )  # stands for the device's, which `checkpoint` knows nothing of
    device = SimpleNamespace(
        get_rng_state=lambda device: generator.get_state(),
        set_rng_state=lambda state, device: generator.set_state(state),
    )
    monkeypatch.setattr(torch, "get_device_module", lambda name: device)
    ones, options = (
        torch.ones(50, requires_grad=True),
        packing.recomputation_options(lambda: torch.device("mps")),
    )
    result = checkpoint(lambda values: values * torch.rand(50, generator=generator), ones, **options)
    after = generator.get_state()
    assert_close(torch.autograd.grad(result.sum(), ones)[0], result.detach())
    assert generator.get_state().equal(after)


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
