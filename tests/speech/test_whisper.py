import json
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from sounds import TINY, noise, script
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration

from erc.model.errors_erc import ErcError
from erc.speech import products
from erc.speech.whisper import _MAX_TOKENS_PER_SECOND, Whisper, _looped, load_whisper
from erc.speech.whisper_network import Decoder


def texts(whisper, clips):
    hypotheses = whisper.decode([whisper.encode(clip) for clip in clips], ["en"] * len(clips))
    return [whisper.text(hypothesis.tokens).strip() for hypothesis in hypotheses]


@torch.inference_mode()
def test_the_network_matches_the_stock_model():
    network, samples = load_whisper(TINY, "cpu", "float32").network, np.pad(script()[0]["clip"], 800)
    mel = WhisperFeatureExtractor()(samples, sampling_rate=16000, return_tensors="pt").input_features
    tokens = [50258, 50259, 50359, 50363, 2205, 2446]
    stock = WhisperForConditionalGeneration.from_pretrained(TINY)
    expected = stock(mel, decoder_input_ids=torch.tensor([tokens])).logits[0]
    decoder = Decoder(network, [network.encode(noise(1)), network.encode(samples, stride=1)], 6)
    prompted = decoder.step([tokens[:5]] * 2)[1]
    decoder.drop(0)
    states = torch.cat([prompted, decoder.step([tokens[5:]])[0]])
    torch.testing.assert_close(network.logits(states), expected, atol=5e-3, rtol=0)
    assert decoder.attention(0, 3).sum(1).tolist() == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("dtype", ["auto", "float32"])
def test_windows_of_any_length_share_a_batch(dtype):
    heard = texts(load_whisper(TINY, "cpu", dtype), [script()[number]["clip"] for number in (0, 1, 2)])
    assert [text.lower().rstrip(".?").split()[-1] for text in heard] == ["you", "may", "again"]


def test_floating_point_takes_over_where_the_int8_operators_fail(monkeypatch):
    monkeypatch.delattr(torch, "quantize_per_channel")
    assert not products.int8_works.__wrapped__()


def test_a_wrong_language_or_model_is_named(tmp_path):
    assert [load_whisper(TINY).language_code(name) for name in ("German", "pt-BR", "EN")] == [
        "de",
        "pt",
        "en",
    ]
    with pytest.raises(ErcError, match="no language 'elvish'; it has: af, am"):
        load_whisper(TINY).language_code("elvish")
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ErcError, match="not a Whisper model"):
        load_whisper(str(tmp_path))


@pytest.mark.parametrize(
    ("settings", "language"),
    [
        ({"language": "german"}, "de"),
        ({"forced_decoder_ids": [[1, 50262], [2, 50359]]}, "es"),
        ({"eos_token_id": [50257, 50256]}, "en"),
    ],
)
def test_a_fine_tuned_checkpoints_bare_settings_and_pinned_language(tmp_path, settings, language):
    load_whisper(TINY)
    for file in Path(hf_hub_download(TINY, "config.json")).parent.iterdir():
        if file.name != "generation_config.json":
            (tmp_path / file.name).symlink_to(file)
    bare = {"decoder_start_token_id": 50258, "eos_token_id": 50257}
    (tmp_path / "generation_config.json").write_text(json.dumps(bare | settings))
    whisper = Whisper(str(tmp_path), dtype="bfloat16" if language == "en" else "float32")
    assert whisper.pinned_language == language
    assert language != "en" or "morning" in texts(whisper, [script()[0]["clip"][:12_000]])[0]


def test_a_loop_is_cut_but_a_person_may_repeat_a_word():
    assert _looped([9, *[1, 2] * 8]) == _looped(list(range(100))) == 0
    assert _looped([9, *[1, 2] * 16]) == 28
    assert _looped(list(range(12)) * 4) == 24


def test_a_short_sentence_in_an_indic_script_fits_the_token_limit():
    sentence = "নমস্কার, আমি আমার অর্ডারের ব্যাপারে ফোন করছি, সেটা এখনও আসেনি"  # about four seconds
    tokens = load_whisper(TINY).tokenizer.encode(sentence)
    assert 20 * 5 < len(tokens) < _MAX_TOKENS_PER_SECOND * 4
