import shutil

import av
import numpy as np
import pytest
import soundfile
from sounds import TINY, column, noise, read, script, shared, spliced, stereo

from erc.cli import main
from erc.model.audio_erc import SAMPLE_RATE
from erc.model.errors_erc import ErcError
from erc.speech import recordings


def test_two_channels_are_two_speakers(tmp_path):
    turns, notes = read(tmp_path / "a.wav", stereo() * 0.3 + 0.5)
    assert (column(turns, "speaker"), column(turns, "channel")) == (["channel 0", "channel 1"], [0, 1])
    assert "morning" in turns[0]["text"] and "table" in turns[1]["text"]
    assert column(turns, "start") == pytest.approx(column(script()[:2], "start"), abs=0.3)
    assert "language: en" in notes and "voices" not in notes


def test_identical_channels_are_mono_and_each_turn_keeps_its_own_words(tmp_path):
    mix = spliced([0, 1, 2], 0.15)[0].repeat(3)
    turns, notes = read(
        tmp_path / "a.mp3", np.stack([mix, mix / 2], 1), 48000, language="English", num_speakers=2
    )
    assert column(turns, "speaker") == ["speaker 1", "speaker 2", "speaker 1"]
    assert [text.split()[0] for text in column(turns, "text")] == ["Good", "I", "It"]
    assert "The channels are identical, so speakers were told apart by their voices" in notes


def test_each_audio_track_is_a_speaker(tmp_path):
    with av.open(tmp_path / "a.mka", "w") as container:
        streams = [container.add_stream("pcm_f32le", SAMPLE_RATE, layout="stereo") for _ in range(2)]
        for stream, samples in zip(streams, stereo().T, strict=True):
            frame = av.AudioFrame.from_ndarray(samples.repeat(2)[None], "flt", "stereo")
            frame.sample_rate, frame.pts = SAMPLE_RATE, 0
            container.mux(stream.encode(frame))
    turns, _ = read(tmp_path / "a.mka", speakers=["agent", "customer"], transcribe=False)
    assert (column(turns, "speaker"), column(turns, "channel")) == (["agent", "customer"], [0, 2])


def test_names_go_to_channels_by_position_and_to_voices_as_they_appear(tmp_path):
    def speakers(samples, **options):
        turns, notes = read(tmp_path / "a.wav", samples, transcribe=False, **options)
        assert column(turns, "text") == [None] * len(turns)
        return column(turns, "speaker"), notes

    names, mix = ["agent", "customer"], stereo().sum(axis=1)
    assert speakers(stereo()[:, ::-1], speakers=names)[0] == ["customer", "agent"]
    assert speakers(mix, speakers=names)[0] == names
    assert speakers(mix, speakers=["agent"])[0] == ["agent", "speaker 2"]
    assert speakers(mix, num_speakers=1)[0] == ["speaker 1"] * 2
    assert speakers(np.stack([mix * 0, mix], 1), speakers=names)[0] == names
    alone, notes = speakers(stereo() * [0, 1], speakers=names)
    assert alone == ["customer"] and "No speech was found for agent" in notes
    together, notes = speakers(stereo(), num_speakers=1)
    assert together == ["speaker 1"] * 2 and "2 channels have speech and num_speakers is 1" in notes


@pytest.mark.parametrize("samples", [np.zeros((32000, 2)), np.zeros(1), noise(3)])
def test_silence_and_noise_give_no_turns(tmp_path, samples):
    assert read(tmp_path / "a.wav", samples, 22050) == ([], "No speech was found.")


def test_a_greeting_in_spanish_leaves_the_english_after_it_alone():
    turns, notes = read(shared("cases/recordings/language.flac"))
    assert "racias" in turns[0]["text"] and "last night" in turns[-2]["text"] and "sorry" in turns[-1]["text"]
    assert "language: es, en" in notes


def test_a_transcript_is_cached_by_content_and_options(tmp_path, monkeypatch):
    monkeypatch.setenv("ERC_CACHE", str(tmp_path / "cache"))
    read(tmp_path / "a.wav", stereo(2.6))
    assert not (tmp_path / "cache").exists()
    first, notes = read(tmp_path / "a.wav", cache=True)
    [entry] = (tmp_path / "cache/transcripts").iterdir()
    assert entry.stat().st_mode & 0o077 == 0
    entry.write_text(entry.read_text()[:-9])
    assert read(tmp_path / "a.wav", cache=True) == (first, notes)

    monkeypatch.setattr(recordings, "_add_words", None)
    [again], _ = read(shutil.copy(tmp_path / "a.wav", tmp_path / "b.wav"), cache=True, speakers=["Ana"])
    assert again == first[0] | {"speaker": "Ana", "audio": str(tmp_path.resolve() / "b.wav")}
    for samples, options in ((None, {"language": "de"}), (None, {"asr_model": "a/b"}), (stereo(2.5), {})):
        with pytest.raises(TypeError, match="not callable"):
            read(tmp_path / "a.wav", samples, cache=True, **options)


def test_a_cache_that_cannot_be_written_costs_only_a_note(tmp_path, monkeypatch):
    monkeypatch.setenv("ERC_CACHE", str(tmp_path / "a.wav"))
    turns, notes = read(tmp_path / "a.wav", stereo(2.6), cache=True)
    assert len(turns) == 1 and "could not be cached" in notes


def test_the_device_reaches_the_recogniser(tmp_path, capsys):
    soundfile.write(tmp_path / "a.wav", stereo(), SAMPLE_RATE)
    with pytest.raises(ErcError, match="there is no device"):
        read(tmp_path / "a.wav", device="nowhere")
    assert main(["predict", str(tmp_path / "a.wav"), "--asr_model", TINY, "--num_speakers", "0"]) == 1
    assert "num_speakers is 0" in capsys.readouterr().err
