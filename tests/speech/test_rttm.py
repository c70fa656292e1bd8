import numpy as np
import pytest
import soundfile
from sounds import column, noise, read, spliced

from erc.model.errors_erc import ErcError


def lines(*spans, name="call"):
    return "".join(
        f"SPEAKER {name} 1 {start} {length} <NA> <NA> {who} <NA> <NA>\n" for start, length, who in spans
    )


@pytest.fixture
def turns_of(tmp_path):
    soundfile.write(tmp_path / "call.wav", np.r_[noise(20), np.zeros(1600), noise(20)], 16000)

    def turns_of(text, rttm="call.rttm", **options):
        (tmp_path / "call.rttm").write_bytes(text.encode())
        turns, _ = read(tmp_path / "call.wav", rttm=tmp_path / rttm, transcribe=False, **options)
        return [(turn["start"], turn["end"], turn["speaker"]) for turn in turns]

    return turns_of


def test_the_file_says_who_spoke_and_whisper_what(tmp_path):
    samples, (first, second) = spliced([0, 2], 0.3)
    (tmp_path / "x.rttm").write_text(lines((first, 1.74, "A"), (second, 2.49, "B"), name="another-name"))
    turns, _ = read(tmp_path / "call.wav", samples, rttm=tmp_path / "x.rttm")
    assert column(turns, "speaker") == ["A", "B"]
    assert "help you" in turns[0]["text"] and "delivery" in turns[1]["text"]


def test_spans_are_sorted_joined_and_split(turns_of):
    text = lines((3.2, 1, "Ana Lu"), (1, 2, "Ana Lu"), (4, 0.5, "B"), (4.6, 36, "Ana Lu"), (9, 0, "B"))
    expected = [(1, 4.2, "Ana Lu"), (4, 4.5, "B"), (4.6, 20.05, "Ana Lu"), (20.05, 40.1, "Ana Lu")]
    assert turns_of(text) == turns_of(text, rttm="") == expected
    assert (
        turns_of("\ufeff;; a comment\r\n" + text.replace("\n", "\r\n") + lines((0, 1, "C"), name="b"))
        == expected
    )
    assert [turn[2] for turn in turns_of(text, speakers=["x", "y"])] == ["x", "y", "x", "x"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "has no lines of the form"),
        ("0.5 1.5 A\n", "line 1: expected SPEAKER"),
        (lines((0, 1, "A"), ("0,5", 1, "A")), "line 2: the start and duration are 0,5 and 1"),
        (lines((500, 1660, "A")), "it lasts 40.1 s, but the RTTM file has speech until 2160.0 s"),
        (lines((0, 1, "A"), name="a") + lines((0, 1, "A"), name="b"), "has no lines for call; it has a, b"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(turns_of, text, cause):
    with pytest.raises(ErcError, match=cause):
        turns_of(text)
