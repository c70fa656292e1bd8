import sys
import tracemalloc

import numpy as np
import pytest
import soundfile

from erc.model.audio_erc import SAMPLE_RATE, clip_seconds, read_clip
from erc.model.errors_erc import ErcError
from erc.model.limits_erc import MAX_TURN_SECONDS


def sweeps(rate, seconds=3):
    """Two channels whose pitch rises, so that a clip from the wrong place or channel cannot match."""
    t = np.arange(round(rate * seconds)) / rate
    return 0.4 * np.sin(2 * np.pi * np.stack([(200 + 60 * t) * t, (500 + 30 * t) * t], axis=1))


def write(path, samples, rate):
    if path.suffix in (".m4a", ".mp4", ".aac", ".mkv"):
        av = pytest.importorskip("av")
        with av.open(str(path), "w") as container:
            stream = container.add_stream("aac", rate=rate)
            planes = np.ascontiguousarray(samples.T, np.float32)
            frame = av.AudioFrame.from_ndarray(planes, format="fltp", layout="stereo")
            frame.rate, frame.pts = rate, 0
            container.mux([*stream.encode(frame), *stream.encode()])
    else:
        soundfile.write(path, samples, rate)
    return path


@pytest.fixture
def wav(tmp_path):
    return write(tmp_path / "call.wav", sweeps(8000), 8000)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg", "m4a", "mp4"])
def test_every_format_gives_the_chosen_channel_and_span(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", sweeps(44100), 44100)
    turn = {"audio": str(path), "channel": 1, "start": 1.5, "end": 2.25}
    clip = read_clip(turn)
    assert clip.dtype == np.float32
    assert np.abs(clip - sweeps(SAMPLE_RATE)[24000:36000, 1]).mean() < 0.01
    assert clip_seconds(turn) == 0.75
    assert np.abs(read_clip({"audio": path}) - sweeps(SAMPLE_RATE).mean(axis=1)).mean() < 0.01


@pytest.mark.parametrize("suffix", ["aac", "mkv"])
def test_containers_that_state_no_length_are_measured(tmp_path, suffix):
    turn = {"audio": write(tmp_path / f"a.{suffix}", sweeps(44100), 44100)}
    assert clip_seconds(turn) == pytest.approx(3, abs=0.05)
    assert len(read_clip(turn)) / SAMPLE_RATE == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("rate", [8000, 16000, 22050, 48000])
def test_any_rate_is_resampled_without_seams_between_pieces(rate):
    clip = read_clip({"audio": (sweeps(rate, 13)[:, 0], rate)})
    np.testing.assert_allclose(clip[200:-200], sweeps(SAMPLE_RATE, 13)[200:-200, 0], atol=2e-3)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x.astype(np.float16),
        lambda x: x.tolist(),
        lambda x: (x * 2**15).astype(np.int16),
        lambda x: (x.T * 2**31).astype(np.int32),
        lambda x: (x * 128 + 128).astype(np.uint8),
        lambda x: (x * 2**15).astype(int).tolist(),
    ],
)
def test_arrays_in_any_layout_and_type(convert):
    stereo = sweeps(SAMPLE_RATE, 0.1)
    for audio in ({"array": convert(stereo), "sampling_rate": 16000}, (convert(stereo), 16000.0)):
        clip = read_clip({"audio": audio, "channel": 1})
        assert clip.dtype == np.float32
        np.testing.assert_allclose(clip, stereo[:, 1], atol=0.01)


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (np.zeros(100), "with its sampling rate"),
        ({"array": np.zeros(100)}, "with its sampling rate"),
        ([0.1, 0.2], "with its sampling rate"),
        ((16000, np.zeros(100)), "with its sampling rate"),
        ((np.zeros(100), 16), "rate is 16 Hz"),
        ((np.zeros(100), float("nan")), "whole number"),
        ((np.zeros((2, 2, 100)), 16000), "shape"),
        ((np.zeros((80, 300)), 16000), "80 channels"),
        (([[0.0], [0.0, 0.0]], 16000), "not an array of numbers"),
        ((np.zeros(0), 16000), "no samples"),
        ((np.full(100, 9000.0), 16000), "between -1 and 1"),
        ((np.r_[np.zeros(8000), np.inf], 16000), "first at 0.50 s"),
    ],
)
def test_bad_arrays_are_refused(audio, message):
    with pytest.raises(ErcError, match=message):
        read_clip({"audio": audio})


@pytest.mark.parametrize(("frames", "rate", "expected"), [(1, 48000, 1), (100, 8000, 200), (399, 16000, 399)])
def test_tiny_clips_and_digital_silence_are_valid(frames, rate, expected):
    assert read_clip({"audio": (np.zeros(frames), rate)}).tolist() == [0] * expected


@pytest.mark.parametrize("function", [read_clip, clip_seconds])
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"start": 2, "end": 1}, r"end \(1 s\) is before start \(2 s\)"),
        ({"end": 3.5}, r"end \(3.5 s\) is beyond the end of the audio \(3.00 s\)"),
        ({"start": 3}, "start .* is beyond"),
        ({"start": -1}, "start is -1"),
        ({"end": float("nan")}, "end is nan"),
        ({"start": "soon"}, "start is 'soon'"),
        ({"channel": 2}, "no channel 2"),
        ({"channel": -1}, "no channel -1"),
    ],
)
def test_bad_selections_name_the_file_and_the_cause(wav, function, fields, message):
    with pytest.raises(ErcError, match=f"call.wav: .*{message}"):
        function({"audio": wav, **fields})


def test_an_end_that_was_rounded_up_is_accepted(wav):
    assert len(read_clip({"audio": wav, "start": 2, "end": 3.05})) == SAMPLE_RATE


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.mp4"])
def test_missing_empty_and_corrupt_files(tmp_path, name):
    pytest.importorskip("av")
    with pytest.raises(ErcError, match=f"{name}: no such audio file"):
        read_clip({"audio": tmp_path / name})
    for content in (b"", b"not a sound " * 100):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ErcError, match=f"{name}: the file is corrupt"):
            clip_seconds({"audio": tmp_path / name})


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3"])
def test_half_a_file_is_not_passed_off_as_the_whole(tmp_path, suffix):
    path = write(tmp_path / f"a.{suffix}", sweeps(44100), 44100)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.warns(UserWarning, match="cut short"):
        read_clip({"audio": path})


def test_nan_samples_in_a_file(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.r_[np.zeros(16000), np.nan], 16000, subtype="FLOAT")
    with pytest.raises(ErcError, match=r"a.wav: it has NaN or infinite samples, the first at 1.00 s"):
        read_clip({"audio": tmp_path / "a.wav"})


def test_a_long_file_is_refused_whole_but_cheap_to_cut(tmp_path):
    path = write(tmp_path / "long.flac", np.zeros((MAX_TURN_SECONDS + 1) * 2000, np.int16), 2000)
    with pytest.raises(ErcError, match=f"limit is {MAX_TURN_SECONDS} s"):
        read_clip({"audio": path})
    tracemalloc.start()
    clip = read_clip({"audio": path, "start": 1500, "end": 1501})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(clip) == SAMPLE_RATE
    assert peak < 4e6  # the whole file is 14 MB as float32


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    (tmp_path / "a.mp4").touch()
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ErcError, match=r'pip install "\.\[video\]"'):
        read_clip({"audio": tmp_path / "a.mp4"})
