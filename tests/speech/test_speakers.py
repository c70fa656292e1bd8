import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file
from sounds import column, read, script, shared, spliced

from erc.speech import speakers, voice_training
from erc.speech.segments import Segment
from erc.speech.speakers import LiveSpeakers, diarize
from erc.speech.voiceprints import VoiceEnsemble, Voiceprints


def utterance(start, voices, chance, pause=0.3):
    """Three pieces of half a second for each of `voices`, around that voice's own direction."""
    owners = np.repeat(voices, 3)
    starts = start + np.arange(len(owners)) * 0.5 + np.arange(len(owners)) // 3 * pause
    vectors = np.eye(64)[owners] + chance.normal(0, 0.08, (len(owners), 64))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return Voiceprints(Segment(start, starts[-1] + 0.5, 0), np.c_[starts, starts + 0.5], vectors)


def in_order(voices):
    return [list(dict.fromkeys(voices)).index(voice) for voice in voices]


@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_voices_are_counted_and_every_moment_keeps_one_owner(count):
    chance = np.random.default_rng(count)
    casts = [chance.permutation(count)[:3] for _ in range(12)]
    utterances = [utterance(10.0 * number, cast, chance) for number, cast in enumerate(casts)]
    live, expected = LiveSpeakers(), in_order(np.concatenate(casts).tolist())
    for segments in (diarize(utterances), [segment for one in utterances for segment in live.assign(one)]):
        assert in_order([segment.voice for segment in segments]) == expected
        assert sum(s.seconds for s in segments) == pytest.approx(sum(u.segment.seconds for u in utterances))
    assert len({segment.voice for segment in diarize(utterances, min(count, 2))}) == min(count, 2)


def test_more_speakers_than_there_is_speech_for_are_not_made_up():
    assert len(diarize([utterance(0, [0], np.random.default_rng(0))], 5)) == 1


def test_a_stream_s_memory_is_bounded_and_still_knows_a_silent_speaker(monkeypatch):
    monkeypatch.setattr(speakers, "_LIVE_RUNS", 12)
    live, chance, order = LiveSpeakers(), np.random.default_rng(0), [0, 0, *[1, 2] * 20, 0]
    voices = [live.assign(utterance(3.0 * n, [voice], chance))[0].voice for n, voice in enumerate(order)]
    assert voices == order and len(live.voices) == 12


@pytest.mark.parametrize("gap", [0.1, 0.4])
def test_two_voices_in_quick_turns(tmp_path, gap):
    samples, starts = spliced(range(6), gap)
    turns, _ = read(tmp_path / "a.wav", samples, transcribe=False)
    assert column(turns, "speaker") == ["speaker 1", "speaker 2"] * 3
    assert np.sum(abs(starts - column(turns, "start")) < 0.4) >= 5


@pytest.mark.parametrize("lines", [(0, 2, 4), (1, 3, 5)])
def test_one_voice_stays_one_speaker(tmp_path, lines):
    turns, _ = read(tmp_path / "a.wav", spliced(lines, 0.3)[0], transcribe=False)
    assert set(column(turns, "speaker")) == {"speaker 1"}


def test_a_telephone_call_with_short_gaps():
    turns, _ = read(shared("cases/recordings/mono-300ms-gaps.wav"), transcribe=False)
    assert column(turns, "speaker") == ["speaker 1", "speaker 2"] * 4


def test_the_weights_can_be_rebuilt(tmp_path, monkeypatch):
    for number, turn in enumerate(script() * 2):
        soundfile.write(tmp_path / f"1{turn['channel']}01_{number}.wav", turn["clip"][:24_000], 16000)
    monkeypatch.setattr(voice_training, "STEPS", 30)
    folder, output = str(tmp_path), tmp_path / "weights.safetensors"
    voice_training.main(["--cremad", folder, "--emodb", folder, "--output", str(output)])
    ensemble = VoiceEnsemble().eval()
    ensemble.load_state_dict(load_file(output))
    prints = [voice_training.voiceprints(one, ensemble) for _, one in voice_training.spoken(tmp_path, 2)]
    means = torch.tensor(np.array([one.vectors.mean(0) for one in prints]))
    distances = torch.cdist(means, means)
    assert distances[:6, 6:].min() > max(distances[:6, :6].max(), distances[6:, 6:].max())
