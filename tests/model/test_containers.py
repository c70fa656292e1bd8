"""Recordings as recorders, phones and editors leave them."""

import io
import os

import av
import numpy as np
import pytest
import soundfile

from erc.model import audio_decoding_erc, containers_erc
from erc.model.audio_decoding_erc import mix_down, open_audio
from erc.model.errors_erc import ErcError

RATE = 16000


def sweep(seconds=4, rate=RATE, pitch=200):
    """Its pitch rises, so that sound from the wrong place cannot match."""
    t = np.arange(round(rate * seconds)) / rate
    return (0.4 * np.sin(2 * np.pi * (pitch + 40 * t) * t)).astype(np.float32)


def encode(path, tracks, codec="flac", form=None, rate=RATE, picture=False, **options):
    """Each track is a list of (start, samples)."""
    with av.open(str(path), "w", format=form, options=options) as container:
        streams = [container.add_stream(codec, rate=rate, layout="mono") for _ in tracks]
        if picture:
            video = container.add_stream("mpeg4", rate=1, width=16, height=16)
            for _ in range(7):
                container.mux(video.encode(av.VideoFrame(16, 16, "yuv420p")))
            container.mux(video.encode())
        for stream, parts in zip(streams, tracks, strict=True):
            for start, samples in parts:
                frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
                frame.rate, frame.pts = rate, round(start * rate)
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
    return path


def read(path, start=0):
    with open_audio(path) as source:
        samples = np.concatenate(list(source.read(round(start * source.rate))))
    assert len(samples) == source.frames - round(start * source.rate)
    return samples, source


def likeness(first, second):
    length = min(len(first), len(second))
    return np.corrcoef(first[:length], second[:length])[0, 1]


def test_an_mp3_is_as_long_as_what_decodes(tmp_path):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, RATE).astype(np.float32)
    for name, samples in {
        "loud": np.r_[noise, np.zeros(5 * RATE)],
        "quiet": np.r_[np.zeros(5 * RATE), noise],
    }.items():
        soundfile.write(tmp_path / "a.mp3", samples, RATE, bitrate_mode="VARIABLE", compression_level=0.5)
        with av.open(str(tmp_path / "a.mp3")) as container:
            packets = [bytes(packet) for packet in container.demux()]  # without the header of its length
        (tmp_path / f"{name}.mp3").write_bytes(b"".join(packets))
        _, source = read(tmp_path / f"{name}.mp3")
        assert source.frames / RATE == pytest.approx(6, abs=0.15) and not source.notes


@pytest.mark.parametrize("suffix", ["mp3", "ogg", "wav", "flac"])
def test_files_that_were_joined_are_read_to_the_end(tmp_path, suffix):
    parts = [tmp_path / f"{pitch}.{suffix}" for pitch in (200, 900)]
    for path in parts:
        soundfile.write(path, sweep(pitch=int(path.stem)), RATE)
    (tmp_path / f"both.{suffix}").write_bytes(b"".join(path.read_bytes() for path in parts))
    samples, source = read(tmp_path / f"both.{suffix}")
    assert source.frames / RATE == pytest.approx(8, abs=0.25) and source.promised is None
    assert np.abs(np.fft.rfft(samples[5 * RATE : 6 * RATE, 0])).argmax() > 900
    np.testing.assert_allclose(read(tmp_path / f"both.{suffix}", 6)[0], samples[6 * RATE :], atol=1e-3)


@pytest.mark.parametrize(("form", "codec"), [("matroska", "flac"), ("ogg", "flac"), ("ipod", "aac")])
def test_the_content_chooses_the_decoder(tmp_path, form, codec):
    path = encode(tmp_path / "a.wav", [[(0, sweep())]], codec, form)
    for audio in (path, {"bytes": path.read_bytes()}):
        assert likeness(read(audio, 2)[0][:, 0], sweep()[2 * RATE :]) > 0.9
    soundfile.write(tmp_path / "b.mp4", sweep(), RATE, format="WAV")
    assert likeness(read(tmp_path / "b.mp4")[0][:, 0], sweep()) > 0.999


@pytest.mark.parametrize(("form", "subtype"), [("WAV", "GSM610"), ("WAV", "G721_32"), ("AU", "G721_32")])
def test_telephone_codecs_can_be_cut_anywhere(tmp_path, form, subtype):
    soundfile.write(tmp_path / "a.wav", sweep(rate=8000), 8000, subtype, format=form)
    assert likeness(read(tmp_path / "a.wav", 2)[0][:, 0], sweep(rate=8000)[16000:]) > 0.9


def test_amr_and_bare_gsm(tmp_path):
    silent_frame = b"\x3c" + bytes(31)  # 20 ms at 12.2 kbit/s
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + silent_frame * 150)
    assert read(tmp_path / "a.amr", 1)[1].frames == 3 * 8000
    soundfile.write(tmp_path / "a.gsm", sweep(rate=8000), 8000, "GSM610", format="RAW")
    assert likeness(read(tmp_path / "a.gsm")[0][:, 0], sweep(rate=8000)) > 0.9


def test_every_track_is_a_channel(tmp_path):
    path = encode(tmp_path / "a.mkv", [[(0, sweep())], [(1, sweep(2, pitch=700))]])
    samples, source = read(path, 1.5)
    assert source.tracks == (1, 1) and "Audio tracks" in source.notes[0]
    assert likeness(samples[:, 0], sweep()[24000:]) > 0.99
    assert likeness(samples[:, 1], sweep(2, pitch=700)[8000:]) > 0.99
    assert not samples[25000:, 1].any()


def test_a_gap_in_the_timestamps_is_silence(tmp_path):
    path = encode(tmp_path / "a.mkv", [[(0, sweep(1)), (3, sweep(2))]], "pcm_s16le")
    samples, source = read(path)
    assert source.notes == ("Gaps in the timestamps, read as silence: 1",)
    np.testing.assert_allclose(samples[:, 0], np.r_[sweep(1), np.zeros(2 * RATE), sweep(2)], atol=1e-3)
    for start in (0.5, 2, 4):
        np.testing.assert_array_equal(read(path, start)[0], samples[round(start * RATE) :])


def test_a_gap_in_an_ogg_file_does_not_shift_what_follows(tmp_path):
    path = encode(
        tmp_path / "a.opus", [[(0, sweep(2)), (5, sweep(3, pitch=900))]], "libopus", page_duration="1"
    )
    samples, source = read(path)
    assert len(samples) / source.rate == pytest.approx(8, abs=0.1)
    assert np.abs(samples[3 * source.rate : 4 * source.rate]).max() < 0.01 < samples[7 * source.rate :].std()


@pytest.mark.parametrize("suffix", ["mkv", "mov"])
def test_times_count_from_the_start_of_the_picture(tmp_path, suffix):
    path = encode(tmp_path / f"a.{suffix}", [[(2, sweep())]], "pcm_s16le", picture=True)
    assert not read(path)[0][: 2 * RATE].any()
    assert likeness(read(path, 5.1)[0][:, 0], sweep()[round(3.1 * RATE) :]) > 0.99


def test_a_wav_whose_header_was_never_finished(tmp_path):
    file = io.BytesIO()
    soundfile.write(file, sweep(), RATE, format="WAV")
    for whole, stated in ((0, 0), (RATE, RATE), (8 * RATE, RATE), (0xFFFFFFFF - 36,) * 2):
        data = bytearray(file.getvalue())
        data[4:8], data[40:44] = (whole + 36).to_bytes(4, "little"), stated.to_bytes(4, "little")
        samples, source = read({"bytes": bytes(data)})
        np.testing.assert_allclose(samples[:, 0], sweep(), atol=1e-3)
        assert source.promised is None


@pytest.mark.parametrize("suffix", ["wav", "aiff", "flac", "mp3"])
def test_half_a_file_is_read_with_a_note(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    soundfile.write(path, sweep(8), RATE)
    assert not read(path)[1].notes
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    samples, source = read(path)
    assert 3 < len(samples) / RATE < 5.5 and likeness(samples[:, 0], sweep(8)) > 0.99
    assert "cut short" in source.notes[0] and "promises 8.0 s" in source.notes[0]


@pytest.mark.parametrize(
    "text",
    ["ffconcat version 1.0\nfile real.wav\n", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nreal.wav\n"],
)
def test_a_playlist_is_never_followed(tmp_path, text):
    soundfile.write(tmp_path / "real.wav", sweep(), RATE)
    for name in ("a.mp4", "a.m3u8"):
        (tmp_path / name).write_text(text)
        with pytest.raises(ErcError, match="is not audio"):
            read(tmp_path / name)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "pcm_s16le"), ("a.webm", "libopus"), ("a.mp3", "mp3")])
def test_a_clip_decodes_little_though_the_recorders_clock_ran_slow(tmp_path, monkeypatch, name, codec):
    parts = [(0.495 * n, part) for n, part in enumerate(np.split(sweep(30), 60))]
    path, decoded = encode(tmp_path / name, [parts], codec), []
    samples, source = read(path)
    every = containers_erc._decoded
    monkeypatch.setattr(
        containers_erc, "_decoded", lambda *given: (decoded.append(x[2]) or x for x in every(*given))
    )
    np.testing.assert_allclose(read(path, 28)[0], samples[28 * source.rate :], atol=0.01)
    assert 2 <= sum(frame.samples / frame.rate for frame in decoded) < 7


def test_a_recording_is_surveyed_once_for_all_its_clips(tmp_path, monkeypatch):
    path = encode(tmp_path / "a.mkv", [[(0, sweep())]])
    read(path)
    with monkeypatch.context() as patch:
        patch.setattr(audio_decoding_erc, "survey", None)
        assert len(read(path, 3)[0]) == RATE
    assert read(encode(path, [[(0, sweep(1))]]))[1].frames == RATE


@pytest.mark.parametrize("suffix", ["wav", "mp3"])
def test_a_name_that_is_not_utf_8(tmp_path, suffix):
    soundfile.write(tmp_path / f"a.{suffix}", sweep(), RATE)
    path = (tmp_path / f"a.{suffix}").rename(tmp_path / os.fsdecode(b"caf\xe9." + suffix.encode()))
    assert likeness(read(path)[0][:, 0], sweep()) > 0.99


def test_an_inverted_channel_does_not_cancel():
    np.testing.assert_allclose(mix_down(np.stack([sweep(), -sweep()], 1)), sweep(), atol=1e-6)
    two_voices = np.stack([sweep(), sweep(pitch=700)], 1)
    np.testing.assert_allclose(mix_down(two_voices), two_voices.mean(1), atol=1e-6)
