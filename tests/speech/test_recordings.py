import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from huggingface_hub import hf_hub_download

from erc.cli import main
from erc.inputs import read_conversations
from erc.model.audio_decoding_erc import open_audio
from erc.model.audio_erc import SAMPLE_RATE, read_clip
from erc.model.errors_erc import ErcError
from erc.speech import voice_activity as speech
from erc.speech.transcription import best_path, pack, transcribe
from erc.speech.voice_activity import Segment, distinct_channels, find_speech
from erc.speech.whisper import _MAX_TOKENS_PER_SECOND, Hypothesis, Whisper, _Decoder, load_whisper

TINY = "openai/whisper-tiny"
CALL = Path(__file__).parents[3] / "shared/data/calls/01cefd6f5c044a6f.wav"
needs_vad = pytest.mark.skipif(not find_spec("silero_vad"), reason="needs the recordings extra")


@pytest.fixture(scope="module")
def call():
    """The caller (right) wants a new password, and then the agent (left) asks him to repeat that."""
    if not CALL.exists():
        pytest.skip("the Harper Valley calls are not in ../shared/data/calls")
    return np.stack([read_clip({"audio": CALL, "channel": c, "start": 12.5, "end": 21}) for c in (0, 1)], 1)


def heard(path, samples, rate=SAMPLE_RATE, **options):
    soundfile.write(path, samples, rate)
    [conversation] = read_conversations(path, asr_model=TINY, **options)
    return conversation["turns"], " ".join(conversation["notes"])


def noise(seconds, seed=0):
    return np.random.default_rng(seed).normal(0, 0.05, seconds * SAMPLE_RATE)


@needs_vad
def test_two_channels_are_two_speakers(tmp_path, call):
    (caller, agent), notes = heard(tmp_path / "a.wav", call)
    assert [(turn["speaker"], turn["channel"]) for turn in (caller, agent)] == [
        ("channel 1", 1),
        ("channel 0", 0),
    ]
    assert "password" in caller["text"] and "repeat" in agent["text"]
    times = [turn[edge] for turn in (caller, agent) for edge in ("start", "end")]
    assert times == pytest.approx([0.59, 2.51, 5.45, 7.79], abs=0.4)
    assert "language: en" in notes and "unknown" not in notes


@needs_vad
def test_identical_channels_are_mono_and_each_turn_keeps_its_own_words(tmp_path, call):
    mix = call.sum(axis=1).repeat(3)
    (first, second), notes = heard(tmp_path / "a.mp3", np.stack([mix, mix / 2], 1), 48000, language="English")
    assert first["speaker"] is None and second["speaker"] is None
    assert first["text"].rstrip(".").endswith("password") and second["text"].startswith("Okay")
    assert "The channels are identical, so the speakers are unknown" in notes


@needs_vad
def test_a_voice_that_leaks_into_the_other_microphone_is_counted_once(call):
    with open_audio((call + 0.2 * np.roll(call[:, ::-1], 40, axis=0), SAMPLE_RATE)) as source:
        segments, echoes = find_speech(source, distinct_channels(source))
    assert ([segment.channel for segment in segments], echoes) == ([1, 0], 2)


@needs_vad
def test_unbroken_speech_is_split_and_none_of_it_is_lost(call):
    with open_audio((np.tile(call[9500:40000, 1], 32), SAMPLE_RATE)) as source:
        segments, _ = find_speech(source, [0])
    assert max(segment.seconds for segment in segments) < 29
    assert sum(segment.seconds for segment in segments) == pytest.approx(61, abs=0.5)


@needs_vad
def test_reading_in_pieces_gives_silero_s_own_probabilities():
    samples = noise(40)[:-77].astype(np.float32)
    with open_audio((samples, SAMPLE_RATE)) as source:
        [probabilities], _ = speech._score_frames(source, [0])
    whole = speech._silero().load_silero_vad(sequence=True).audio_forward(samples)
    np.testing.assert_allclose(probabilities, whole, atol=1e-5)


@needs_vad
@pytest.mark.parametrize("samples", [np.zeros((32000, 2)), np.zeros(1), noise(3)])
def test_silence_and_noise_give_no_turns(tmp_path, samples):
    assert heard(tmp_path / "a.wav", samples, 22050) == ([], "No speech was found.")


@needs_vad
def test_loading_silero_leaves_torch_its_threads():
    script = "import torch; torch.set_num_threads(2); import erc.speech.voice_activity as s; s._silero()"
    output = subprocess.check_output([sys.executable, "-c", f"{script}; print(torch.get_num_threads())"])
    assert output == b"2\n"


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    speech._session.cache_clear()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ErcError, match=r'a.wav: .*pip install "\.\[recordings\]"'):
        heard(tmp_path / "a.wav", noise(1))


def test_a_wrong_language_or_model_is_named(tmp_path):
    with pytest.raises(ErcError, match="no language 'elvish'; it has: af, am"):
        load_whisper(TINY).language_code("elvish")
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(ErcError, match="not a Whisper model"):
        load_whisper(str(tmp_path))


def test_the_decoder_matches_the_stock_model():
    whisper, samples = load_whisper(TINY, "cpu", "float32"), noise(1).astype(np.float32)
    with torch.inference_mode():
        encoded = whisper._encode(samples)
        tokens = [50258, 50259, 50359, 50363, 2425, 456]
        ids = torch.tensor([tokens], device=encoded.device)
        expected = whisper.model(encoder_outputs=(encoded,), decoder_input_ids=ids).logits[0].float()
        decoder = _Decoder(whisper.model, torch.cat([encoded.flip(1), encoded]), whisper.alignment_heads)
        decoder.step([tokens[:1]] * 2)
        prompted, _ = decoder.step([tokens[1:5]] * 2)
        decoder.keep([1])
        last, attention = decoder.step([tokens[5:]])
    tolerance = 1e-3 if encoded.dtype == torch.float32 else 0.2
    torch.testing.assert_close(torch.stack([prompted[1], last[0]]), expected[4:], atol=tolerance, rtol=0)
    assert attention.sum().item() == pytest.approx(1, abs=0.01)


def test_noise_that_passes_for_speech_gets_no_words():
    with open_audio((noise(3), SAMPLE_RATE)) as source:
        texts, _ = transcribe(source, [Segment(0, 3, 0)], load_whisper(TINY), "en")
    assert texts == {Segment(0, 3, 0): ""}


def test_windows_hold_one_channel_and_at_most_thirty_seconds():
    a, b, c, d = Segment(0, 20, 0), Segment(5, 6, 1), Segment(40, 49, 0), Segment(60, 61, 0)
    assert list(pack([a, b, c, d])) == [[a, c], [d], [b]]


def test_words_never_go_back_in_time_or_break_apart():
    scores = np.array([[1, 0, 0], [0, 0, 0.6], [0.1, 1, 0], [0, 0, 0.2], [0, 0, 1]])
    assert best_path(scores, [True, True, True, False, True])[2:] == [1, 1, 2]


class Scripted:
    """Stands in for Whisper: each window gets the next reply, a list of (piece of text, second)."""

    def __init__(self, *replies):
        self.replies, self.pieces = list(replies), []

    def text(self, tokens):
        return "".join(self.pieces[token] for token in tokens)

    def transcribe(self, windows, language):
        return [self.hypothesis(self.replies.pop(0)) for _ in windows], language

    def hypothesis(self, reply):
        hypothesis = Hypothesis(no_speech=0.0, finished=reply != "loop")
        for piece, second in [] if reply == "loop" else reply:
            hypothesis.tokens.append(len(self.pieces))
            hypothesis.attention.append(np.eye(1, 1500, int(second * 50))[0])
            self.pieces.append(piece)
        return hypothesis


@pytest.mark.parametrize(
    ("language", "replies", "expected"),
    [
        ("en", [[(" No", 1), (".", 3), (" Why", 3), ("?", 20)]], ["No.", "Why?"]),
        ("en", [[(" 715", 1), ("-", 1), ("139", 3)]], ["715-", "139"]),
        ("zh", [[("好", 1), ("。", 3), ("再见", 3)]], ["好。", "再见"]),
        ("en", [[(" Why", 3)], [(" Skipped", 1)]], ["Skipped", "Why"]),
        ("en", [[(" Why", 3)], []], ["", "Why"]),
        ("en", ["loop", [(" No", 1)], "loop"], ["No", ""]),
    ],
)
def test_words_return_to_their_segments_and_failures_are_heard_again(language, replies, expected):
    whisper = Scripted(*replies)
    with open_audio((noise(9), SAMPLE_RATE)) as source:
        texts, _ = transcribe(source, [Segment(0, 2, 0), Segment(6, 8, 0)], whisper, language)
    assert (list(texts.values()), whisper.replies) == (expected, [])


def test_a_long_segment_that_loops_is_split_at_its_pause():
    samples = np.r_[noise(5), np.zeros(1600), noise(7)]
    with open_audio((samples, SAMPLE_RATE)) as source:
        texts, _ = transcribe(source, [Segment(0, 12, 0)], Scripted("loop", [(" a", 1)], [(" b", 1)]), "en")
    assert texts == {Segment(0, 5.05, 0): "a", Segment(5.05, 12, 0): "b"}


@pytest.mark.parametrize(
    ("settings", "language"),
    [
        ({"language": "german"}, "de"),
        ({"forced_decoder_ids": [[1, 50262], [2, 50359]]}, "es"),
        ({"eos_token_id": [50257, 50256]}, "en"),
    ],
)
def test_a_fine_tuned_checkpoints_bare_settings_and_pinned_language(tmp_path, call, settings, language):
    source = Path(hf_hub_download(TINY, "config.json")).parent
    load_whisper(TINY)
    for file in source.iterdir():
        if file.name != "generation_config.json":
            (tmp_path / file.name).symlink_to(file)
    bare = {"decoder_start_token_id": 50258, "eos_token_id": 50257}
    (tmp_path / "generation_config.json").write_text(json.dumps(bare | settings))
    (hypothesis,), found = Whisper(str(tmp_path)).transcribe([call[:48_000, 1]], None)
    assert found == language and hypothesis.tokens
    assert hypothesis.finished or language != "en"


@needs_vad
def test_the_device_and_the_dtype_reach_the_recogniser(tmp_path, call, capsys):
    assert load_whisper(TINY, "cpu", "bfloat16").model.dtype == torch.bfloat16
    soundfile.write(tmp_path / "a.wav", call, SAMPLE_RATE)
    assert main(["predict", str(tmp_path / "a.wav"), "--asr_model", TINY, "--device", "nowhere"]) == 1
    assert "there is no device" in capsys.readouterr().err


def test_a_short_sentence_in_an_indic_script_fits_the_token_limit():
    sentence = "নমস্কার, আমি আমার অর্ডারের ব্যাপারে ফোন করছি, সেটা এখনও আসেনি"  # about four seconds
    tokens = load_whisper(TINY).processor.tokenizer.encode(sentence)
    assert 20 * 5 < len(tokens) < _MAX_TOKENS_PER_SECOND * 4
