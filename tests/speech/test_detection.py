import subprocess
import sys

import numpy as np
import pytest
import torch
from sounds import noise, script, shared, stereo

from erc.model.audio_decoding_erc import open_audio
from erc.model.audio_erc import SAMPLE_RATE, read_clip
from erc.model.errors_erc import ErcError
from erc.speech import detection
from erc.speech.channels import distinct_channels
from erc.speech.detection import VoiceDetector


def utterances(samples, cuts=(), **options):
    detector = VoiceDetector(samples.shape[1], **options)
    ended = [one for piece in np.split(samples, cuts) for one in detector.feed(piece)]
    return ended + detector.close(), detector


def distinct(*channels):
    with open_audio((np.stack(channels, axis=1), SAMPLE_RATE)) as source:
        return distinct_channels(source)


@pytest.mark.parametrize("seed", range(3))
def test_the_pieces_that_audio_comes_in_change_nothing(seed):
    cuts = np.sort(np.random.default_rng(seed).integers(0, len(stereo()), 40))
    whole, pieces = utterances(stereo())[0], utterances(stereo(), cuts)[0]
    assert [one.segment.channel for one in whole] == [0, 1]
    for one, other in zip(whole, pieces, strict=True):
        assert one.segment == other.segment and np.array_equal(one.samples, other.samples)


def test_a_voice_that_leaks_into_the_other_microphone_is_counted_once():
    found, detector = utterances(stereo() + 0.2 * np.roll(stereo()[:, ::-1], 40, axis=0))
    assert ([one.segment.channel for one in found], detector.echoes) == ([0, 1], 2)


def test_unbroken_speech_is_split_and_none_of_it_is_lost_or_kept():
    samples = np.tile(script()[1]["clip"], 10)[:, None]
    found, detector = utterances(samples, range(0, len(samples), 8000), longest=8)
    assert max(one.segment.seconds for one in found) <= 8
    assert sum(len(one.samples) for one in found) == pytest.approx(len(samples), abs=2000)
    assert len(detector.kept) * detection.FRAME < 9 * SAMPLE_RATE


def test_a_sentence_after_digital_silence_is_found():
    samples = read_clip({"audio": shared("cases/recordings/dropped-greeting.wav"), "channel": 0})
    assert any(one.segment.start < 8.6 and one.segment.end > 9.7 for one in utterances(samples[:, None])[0])


@pytest.mark.parametrize("gain", [1, 0.01])
def test_quiet_speech_is_found_as_loud_speech_is(gain):
    times = [edge for one in utterances(stereo() * gain)[0] for edge in (one.segment.start, one.segment.end)]
    assert times == pytest.approx([turn[edge] for turn in script()[:2] for edge in ("start", "end")], abs=0.4)


def test_channels_are_compared_without_their_offset_delay_or_phase():
    left, right = stereo().T
    mix = left + right
    assert distinct(left * 0.1 + 0.4, right * 0.1 + 0.4) == [0, 1]
    assert distinct(mix, np.roll(mix, 800)) == distinct(mix + 0.3, -mix) == [0]
    assert distinct(mix * 0.1, mix) == [1]
    assert distinct(left, left, right, right) == [0, 2]


def test_a_short_reply_keeps_a_channel_that_otherwise_echoes():
    talk = np.r_[np.tile(script()[1]["clip"], 20), np.zeros(SAMPLE_RATE, np.float32)]
    echo = talk * 0.3
    echo[-12_000:] += script()[0]["clip"][:12_000]
    assert distinct(talk, echo) == [0, 1]


def test_the_detector_does_not_import_silero_which_would_take_torch_s_threads():
    code = "import sys, erc.speech.detection as d; d.VoiceDetector(1); print('silero_vad' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_probabilities_are_silero_s_own(monkeypatch):
    threads = torch.get_num_threads()
    import silero_vad

    torch.set_num_threads(threads)
    monkeypatch.setattr(detection, "_DITHER", detection._DITHER * 0)
    samples = script()[0]["clip"][: 50 * 512] + noise(1.6) / 10
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(samples, (64, 0)), 576)[None, ::512]
    whole = silero_vad.load_silero_vad(sequence=True).audio_forward(samples)
    np.testing.assert_allclose(VoiceDetector(1)._probabilities(frames)[0], whole, atol=0.05)


def test_a_missing_extra_names_its_install_command(monkeypatch):
    detection._session.cache_clear()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ErcError, match=r'pip install "\.\[recordings\]"'):
        VoiceDetector(1)
