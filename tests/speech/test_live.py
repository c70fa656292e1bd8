import io
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
import soundfile
import soxr
from sounds import TINY, column, spliced, stereo
from tiny import tiny_pipeline

import erc
from erc.cli import main
from erc.model.errors_erc import ErcError
from erc.speech.streams import ENCODINGS, Blocks


@pytest.fixture(scope="module")
def pipe(encoders):
    return tiny_pipeline(encoders, "default")


def raw(samples, encoding):
    subtypes = {
        "s16le": "PCM_16",
        "s32le": "PCM_32",
        "f32le": "FLOAT",
        "u8": "PCM_U8",
        "mulaw": "ULAW",
        "alaw": "ALAW",
    }
    soundfile.write(file := io.BytesIO(), samples, 8000, subtypes[encoding], "LITTLE", "RAW")
    return file.getvalue()


def listened(pipe, chunks, *audio, **options):
    live = erc.listen(pipe, *audio, asr_model=TINY, **options)
    return [turn for chunk in chunks for turn in live.feed(chunk)] + live.close()


def test_a_turn_comes_when_its_pause_has_lasted_and_is_scored_as_in_a_stream(pipe):
    live = erc.listen(pipe, channels=2, asr_model=TINY, speakers=["agent", "customer"])
    assert live.feed(stereo()[:40_000]) == []
    [first], [], [second] = live.feed(stereo()[40_000:46_400]), live.feed(stereo()[46_400:]), live.close()
    assert (first["speaker"], second["speaker"], second["channel"]) == ("agent", "customer", 1)
    assert "morning" in first["text"] and "table" in second["text"] and json.dumps(second)
    whole = pipe([turn | {"audio": (stereo(), 16000)} for turn in (first, second)])
    assert second["scores"] == pytest.approx(whole[1]["scores"], abs=0.01)
    assert live.close() == []
    with pytest.raises(ErcError, match="closed"):
        live.feed(stereo())


def test_chunks_and_other_calls_change_nothing(pipe):
    data = raw(soxr.resample(stereo(), 16000, 8000), "s16le")
    cuts = [0, *np.sort(np.random.default_rng(0).integers(0, len(data), 300)), len(data)]
    array = np.frombuffer(data, "<i2").reshape(-1, 2)
    ways = [
        [data[first:stop] for first, stop in pairwise(cuts)],
        np.split(array.T / 32768, [3, 5, 999], axis=1),
    ]
    expected = listened(pipe, [array], 8000, 2)
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(lambda chunks: listened(pipe, chunks, 8000, 2), ways)) == [expected] * 2
    assert len(expected) == 2


def test_work_that_starts_in_a_short_pause_leaves_no_trace(pipe):
    samples = np.pad(spliced([0, 1], 0.45)[0], (0, 16000))
    expected = listened(pipe, [samples])
    assert listened(pipe, np.array_split(samples, 300)) == expected
    assert len(expected) == 2 and expected[0]["end"] == expected[1]["start"]


def test_voices_in_mono_are_named_as_they_appear_and_a_voice_model_needs_no_words(encoders):
    live = erc.listen(
        tiny_pipeline(encoders, "default", text=None), asr_model="./absent", speakers=["Ana", "Ben"]
    )
    turns = live.feed(spliced([1, 0, 3, 2], 0.8)[0]) + live.close()
    assert column(turns, "speaker") == ["Ana", "Ben", "Ana", "Ben"]
    assert column(turns, "text") == [None] * 4


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_samples(encoding):
    blocks, samples = Blocks(16000, 2, encoding), stereo()[6400:9999]
    data = raw(samples, encoding)
    decoded = np.concatenate([*blocks.feed(data[:777]), *blocks.feed(data[777:]), blocks.close()])
    np.testing.assert_allclose(decoded, samples, atol=0.02)


@pytest.mark.parametrize(
    ("chunk", "cause"),
    [
        (np.zeros((9, 3)), r"shape \(n, 2\)"),
        ("call.wav", "not str"),
        (np.full(8, np.nan), "NaN"),
        (np.full(8, 20000.0), "scale them"),
    ],
)
def test_a_bad_chunk_is_refused_and_costs_nothing(chunk, cause):
    blocks = Blocks(16000, 2, "s16le")
    assert not list(blocks.feed(stereo()[9000:9100]))
    with pytest.raises(ErcError, match=cause):
        blocks.feed(chunk)
    assert np.array_equal(blocks.close(), stereo()[9000:9100])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sampling_rate": 16}, "sampling_rate is 16"),
        ({"channels": 0}, "channels is 0"),
        ({"encoding": "mp3"}, "choose from s16le"),
        ({"language": "elvish"}, "no language"),
        ({"channels": 2, "num_speakers": 3}, "each of the 2 channels"),
    ],
)
def test_bad_options_are_refused_at_once(pipe, options, cause):
    with pytest.raises(ErcError, match=cause):
        erc.listen(pipe, asr_model=TINY, **options)


def test_the_verb_reads_mu_law_and_refuses_a_file(pipe, monkeypatch, capsys):
    def run(data):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
        flags = ["--sampling_rate", "8000", "--channels", "2", "--encoding", "mulaw", "--asr_model", TINY]
        return main(["listen", *flags]), *capsys.readouterr()

    monkeypatch.setattr("erc.cli.listen.pipeline_from_flags", lambda *_: pipe)
    status, out, _ = run(raw(soxr.resample(stereo(), 16000, 8000), "mulaw"))
    assert (status, column(map(json.loads, out.splitlines()), "speaker")) == (0, ["channel 0", "channel 1"])
    assert "No speech was found" in run(b"")[2]
    status, _, err = run(b"RIFF\0\0\0\0WAVE")
    assert status == 1 and "not raw samples" in err
