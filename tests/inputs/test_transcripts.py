import io
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from erc.inputs import find_files, read_conversations
from erc.inputs.documents import Document
from erc.inputs.formats import read_document
from erc.model.errors_erc import ErcError

SRT = """1
00:00:01,000 --> 00:00:02,500
Ana: You <i>lost</i>
it?

2
00:00:03,000 --> 00:00:04,000
Ben: 007
"""
VTT = """WEBVTT - a call
Kind: captions

STYLE
::cue { color: red }

NOTE checked
twice

opening
00:01.000 --> 00:02.500 align:start
<v.loud Ana>You <c.x>lost</c> <00:02.000>it?</v>

00:03.000 --> 00:04.000
<v Ben>007
"""
EXPECTED = [("Ana", "You lost it?", 1.0, 2.5), ("Ben", "007", 3.0, 4.0)]
RECORDS = [dict(zip(("speaker", "text", "start", "end"), turn, strict=True)) for turn in EXPECTED]
FORMATS = {
    "a.srt": SRT,
    "a.vtt": VTT,
    "a.txt": "[0:01 - 0:02.5] Ana: You lost it?\nBen (00:00:03 - 00:00:04): 007\n",
    "a.csv": "Speaker;Text;Start;End\nAna;You lost it?;1;2,5\nBen;007;3;4\n",
    "a.json": json.dumps({"text": "You lost it? 007", "segments": RECORDS, "language": "en"}, indent=1),
    "a.jsonl": "\n".join(map(json.dumps, RECORDS)),
}


@pytest.fixture
def read(tmp_path):
    def read(name, text, **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        [conversation] = read_conversations(tmp_path / name, **options)
        return conversation

    return read


def read_transcript(text, name, folder):
    return read_document(Document(name, text.encode(), folder))


def fields(conversation, names="speaker text start end"):
    return [tuple(turn[name] for name in names.split()) for turn in conversation["turns"]]


def pipe(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_from_a_file_from_windows_and_from_standard_input(read, monkeypatch, name):
    assert fields(read(name, FORMATS[name])) == EXPECTED
    assert fields(read(name, "\ufeff\r\n" + FORMATS[name].replace("\n", "\r\n"))) == EXPECTED
    assert fields(read("saved-as.txt", FORMATS[name])) == EXPECTED
    pipe(monkeypatch, FORMATS[name].encode())
    assert fields(read_conversations("-")[0]) == EXPECTED


def test_the_shape_of_a_conversation(read, tmp_path):
    turn = dict.fromkeys(["audio", "channel", "start", "end", "labels"])
    assert read("call.txt", "\nAna: NA\n") == {
        "dialogue_id": "call",
        "source": str(tmp_path / "call.txt"),
        "notes": [],
        "turns": [{"speaker": "Ana", "text": "NA", "row": 2, **turn}],
    }


@pytest.mark.parametrize(
    "document",
    [
        {"text": " Hi Bye", "segments": [{"id": 0, "start": 0, "end": 1.5, "text": " Hi", "tokens": [1]}]},
        {"text": " Hi", "chunks": [{"timestamp": [0.0, 1.5], "text": " Hi"}]},
        {"transcription": [{"offsets": {"from": 0, "to": 1500}, "text": " Hi"}]},
    ],
)
def test_whisper_json(read, document):
    assert fields(read("a.json", json.dumps(document))) == [(None, "Hi", 0, 1.5)]


def test_chat_messages(read):
    messages = [{"role": "user", "content": "Help!"}, {"role": "assistant", "content": "Gladly."}]
    for document in (messages, {"model": "m", "messages": messages}):
        turns = fields(read("a.json", json.dumps(document)), "speaker text")
        assert turns == [("user", "Help!"), ("assistant", "Gladly.")]


@pytest.mark.parametrize(
    ("line", "speaker", "text"),
    [
        ("Ana : at 10:30, see https://a.example", "Ana", "at 10:30, see https://a.example"),
        ("\x1b[32mAna\x1b[0m: hi", "Ana", "hi"),
        ("Ana:hi", "Ana", "hi"),
        ("**Ana:** hi", "Ana", "hi"),
        ("**Ana**: hi", "Ana", "hi"),
        ("[SPEAKER_00]: hi", "SPEAKER_00", "hi"),
        ("Speaker 1: 2 of them", "Speaker 1", "2 of them"),
        ("Dr. Ana de la Cruz: hi", "Dr. Ana de la Cruz", "hi"),
        ("小明：你好", "小明", "你好"),
        ("31/12/2026, 21:41 - Ana: hi", "Ana", "hi"),
        ("[12/31/26, 9:41:02\u202fPM] Ana: hi", "Ana", "hi"),
        ("Ana: <b>=1+1</b> \x1b[31m", "Ana", "<b>=1+1</b> \x1b[31m"),
        ("Ana: hi, text, name", "Ana", "hi, text, name"),
        ("Ana:", "Ana", ""),
        ("See you at 10:30", None, "See you at 10:30"),
        ("10:30 is too late", None, "10:30 is too late"),
        ("The reason is simple: money", None, "The reason is simple: money"),
    ],
)
def test_one_named_line(read, line, speaker, text):
    assert fields(read("a.txt", line)) == [(speaker, text, None, None)]


def test_titles_and_wrapped_lines_are_counted_aloud(read):
    conversation = read(
        "a.txt", "Call 7\n\nAna: I left.\nThe reason is simple: money.\n[door]\nBen:\n  Oh.\n"
    )
    assert fields(conversation, "speaker text row") == [
        ("Ana", "I left. The reason is simple: money.", 3),
        ("Ben", "Oh.", 6),
    ]
    assert conversation["notes"] == [
        "Lines without a speaker, skipped as titles or directions: 2 (the first is row 1)",
        "Lines without a speaker, joined to the turn above: 2 (the first is row 4)",
    ]


def test_lines_without_names_are_turns_of_unknown_speakers(read):
    conversation = read("a.txt", "Hello.\nHi.\nListen: no.\nWhy not?\n")
    assert fields(conversation, "text") == [("Hello.",), ("Hi.",), ("Listen: no.",), ("Why not?",)]
    assert "unknown speaker" in conversation["notes"][0]


@pytest.mark.parametrize(
    ("name", "cue", "voices"),
    [
        ("a.srt", "- Hi.\n- Go\naway.", [(None, "Hi."), (None, "Go away.")]),
        ("a.srt", '{\\an8}<font color="red">ANA: Hi.</font>', [("ANA", "Hi.")]),
        ("a.srt", "a --> b <script>1 < 2</script> &amp;", [(None, "a --> b <script>1 < 2</script> &amp;")]),
        ("a.srt", "-5 degrees", [(None, "-5 degrees")]),
        ("a.srt", "42", [(None, "42")]),
        ("a.vtt", "<v Ana>Hi.</v> <v Ben &amp; Jo>Go.", [("Ana", "Hi."), ("Ben & Jo", "Go.")]),
        ("a.vtt", "<v Ana>Ben: &lt;i&gt;no", [("Ana", "Ben: <i>no")]),
    ],
)
def test_one_cue(read, name, cue, voices):
    assert fields(read(name, f"00:00:01.000 --> 00:00:02.000\n{cue}\n"), "speaker text") == voices


@pytest.mark.parametrize(
    "change", [("\n\n", "\n"), ("\n", "\n\n"), (" --> ", "-->"), (",", "."), ("\n", " \n")]
)
def test_loosely_written_srt(read, change):
    assert fields(read("a.srt", SRT.replace(*change))) == EXPECTED


def test_scrolling_captions_are_read_once(read):
    cues = [" \nwell<00:00.500><c> then</c>", "well then\n ", "well then\nno<00:02.500><c> way</c>"]
    text = "".join(f"\n00:0{i}.000 --> 00:0{i + 1}.000\n{cue}\n" for i, cue in enumerate(cues))
    assert fields(read("a.vtt", "WEBVTT\n" + text), "text start") == [("well then", 0), ("no way", 2)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.srt", SRT.replace("04,000", "02,000"), r"a.srt, row 7: end \(2 s\) is before start"),
        ("a.srt", SRT.replace("00:03,000", "00:O3,000"), "a.srt, row 7: start: .* is not a time"),
        ("a.srt", SRT.replace("03,000 --> ", "03,000 "), "a.srt, row 6: expected a cue's times"),
        ("a.vtt", VTT.replace("03.000 --> ", "03.000 "), "a.vtt, row 14: expected a cue's times"),
        ("a.srt", "Ana: hi", "a.srt, row 1: expected a cue's times"),
        ("a.vtt", "WEBVTT\n", "a.vtt: holds no turns"),
        ("a.txt", " \n", "a.txt: holds no turns"),
        ("a.txt", "Ana: café".encode("cp1252"), "a.txt: .*--encoding"),
        ("a.txt", "Ana: hi".encode("utf-16-le"), "a.txt: .*--encoding"),
        ("a.json", '{"chunks": [{"timestamp": 3, "text": "a"}]}', "a.json: looks like Whisper's JSON, but"),
        ("a.json", '{"segments": [', "a.json: not valid JSON"),
        ("a.doc", b"\xd0\xcf\x11\xe0", "a.doc: is an old or locked Office file.* save it as"),
    ],
)
def test_errors_name_the_file_the_line_and_the_cause(read, name, text, message):
    with pytest.raises(ErcError, match=message):
        read(name, text)


def test_another_encoding_can_be_named(read):
    assert fields(read("a.srt", SRT.encode("utf-16"), encoding="utf-16")) == EXPECTED


def silence(path, seconds):
    soundfile.write(path, np.zeros(int(seconds * 8000)), 8000)
    return path


def test_a_recording_on_standard_input_is_refused(tmp_path, monkeypatch):
    pipe(monkeypatch, silence(tmp_path / "a.wav", 1).read_bytes())
    with pytest.raises(ErcError, match=r"stdin: .* by its path"):
        read_conversations("-")


def test_audio_is_attached_and_checked(read, tmp_path):
    wav = silence(tmp_path / "call.wav", 3.5)
    conversation = read("a.srt", SRT, audio=wav)
    assert fields(conversation, "audio start end") == [(str(wav), 1, 2.5), (str(wav), 3, 3.5)]
    assert conversation["notes"] == ["Turns that end after the audio, cut to its 3.5 s: 1 (row 7)"]
    timed = read("a.txt", "[0:00] Ana: hi\n[0:02] Ben: bye", audio=wav)
    assert fields(timed, "start end") == [(0, 2), (2, None)]
    with pytest.raises(ErcError, match=r"a.srt, row 7: .*call.wav: end \(40 s\) is beyond"):
        read("a.srt", SRT.replace("04,000", "40,000"), audio=wav)
    with pytest.raises(ErcError, match="row 1: has no start time"):
        read("a.txt", "Ana: hi\nBen: bye", audio=wav)
    with pytest.raises(ErcError, match=r"gone.wav: no such audio file"):
        read("a.srt", SRT, audio=tmp_path / "gone.wav")


def test_folders_leave_out_hidden_files_and_the_clips_of_tables(tmp_path):
    for name in [
        "b.srt",
        "c.WAV",
        "clips/1.wav",
        "deep/a.txt",
        ".git/a.txt",
        "._b.srt",
        "LICENSE.txt",
        "a.png",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a.csv").write_text("text,audio\nhi,clips/1.wav\n")
    inside = [str(tmp_path / name) for name in ("a.csv", "b.srt", "c.WAV", "deep/a.txt")]
    assert find_files(["-", tmp_path, "missing.txt"]) == ["-", *inside, "missing.txt"]
    (tmp_path / "empty").mkdir()
    with pytest.raises(ErcError, match="empty: holds no conversations"):
        find_files([tmp_path / "empty"])


def test_reading_text_imports_nothing_heavy(tmp_path):
    for name, text in FORMATS.items():
        (tmp_path / name).write_text(text)
    script = (
        "import sys; from erc.inputs import *;"
        "print(len([*map(read_conversations, find_files(sys.argv[1:]))]),"
        "{'torch', 'transformers', 'datasets', 'pandas'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "6 set()\n"


@pytest.mark.parametrize("filler", [" ", "<", "<v ", "<rt>", "{\\", "[", "1:", "-", "a ", "{}", "}\t"])
def test_long_odd_lines_take_little_time(filler):
    began = time.process_time()
    for prefix in ("Ana: x", "00:01.0 --> 00:02.0\nx"):
        [dialogue] = read_transcript(f"{prefix}{filler * 30_000}x", "a", Path())
        assert dialogue["turns"][0]["text"].endswith("x")
    assert time.process_time() - began < 1


PIECES = [
    *"\n\n\n :：-<>[](){}*\"',;\t1²é\x00\x1c",
    "WEBVTT",
    "NOTE",
    "Ana",
    "text",
    "<v ",
    "<i>",
    "&#0;",
    "-->",
]
PIECES += ["00:01.000", "\n00:00:01,000 --> 00:00:02,000\n", "\nAna: ", "<00:01.000><c>", "1/2/26, 9:41 - "]
JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["text", "timestamp", "offsets", "from", "to", "start"]), inner)
    ),
    max_leaves=6,
)


@settings(derandomize=True, database=None, max_examples=200, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
    | st.lists(JSON, max_size=2).map(lambda segments: json.dumps({"chunks": segments})),
    st.sampled_from(["a.txt", "a.srt", "a.vtt"]),
)
def test_any_text_gives_turns_or_a_message(text, name):
    try:
        dialogues = read_transcript(text, name, Path())
    except ErcError as error:
        assert str(error).startswith(name)
    else:
        assert all(isinstance(turn["text"], str) for dialogue in dialogues for turn in dialogue["turns"])
