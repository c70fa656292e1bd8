"""Every format gives back the conversation that was written in it."""

import json
from pathlib import Path

import pytest
from format_writers import WRITERS
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from erc.inputs import documents, read_conversations, text_files
from erc.model.errors_erc import ErcError
from erc.model.table_rows_erc import file_rows

CASES = Path(__file__).parents[3] / "shared/cases/transcripts"
NAMES = ["Ana", "Téo Vance", "Holt, Mira", "Speaker 2", "小明", "O'Neil"]
WORDS = [
    "no!",
    "Well,",
    "café",
    "007",
    '"so"',
    "a;b",
    "it's",
    "😭",
    "x<y",
    "R&D",
    "text",
    "50%",
    "да",
    "so|so",
]


@st.composite
def conversations(draw):
    """Two or three people who take turns, so that formats which store words can tell the turns apart."""
    names = draw(st.lists(st.sampled_from(NAMES), min_size=2, max_size=3, unique=True))
    turns, end = [], draw(st.sampled_from([0, 59_000, 3_000_000]))
    for number in range(draw(st.integers(2, 7))):
        start = end + draw(st.integers(500, 4000))
        end = start + draw(st.integers(600, 6000))
        text = " ".join(draw(st.lists(st.sampled_from(WORDS), min_size=1, max_size=6)))
        turns.append((names[number % len(names)], text, start, end))
    return turns


def voices(speakers):
    return [speakers.index(speaker) for speaker in speakers]


def read(folder, name, content, **options):
    if not isinstance(content, str | bytes):
        content = json.dumps(content, ensure_ascii=False, indent=1)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_conversations(folder / name, **options)


def said(dialogues, names="speaker text"):
    return [tuple(turn[name] for name in names.split()) for one in dialogues for turn in one["turns"]]


@settings(
    max_examples=8,
    phases=[Phase.generate],
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(conversations(), st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["", "\ufeff", "\n"]))
def test_what_was_written_is_read_back(tmp_path, turns, line_end, opening):
    speakers, texts, starts, _ = zip(*turns, strict=True)
    for name, (write, step, keeps_names) in WRITERS.items():
        content = write(turns)
        if not isinstance(content, bytes):
            content = content if isinstance(content, str) else json.dumps(content, indent=1)
            content = (opening + content).replace("\n", line_end)
        (dialogue,) = read(tmp_path, name, content)
        found = list(zip(*said([dialogue], "speaker text start"), strict=True))
        assert (name, found[1]) == (name, texts)
        assert (name, voices(found[0])) == (name, voices(speakers))
        assert found[0] == speakers or not keeps_names, name
        assert found[2] == pytest.approx([step and start // step * step / 1000 for start in starts]), name


@pytest.mark.skipif(not CASES.exists(), reason="needs the shared cases")
def test_files_that_were_once_misread():
    for name, expected in json.loads((CASES / "expected.json").read_text()).items():
        if name == "late-header.csv":
            with pytest.raises(ErcError, match="row 4"):
                read_conversations(CASES / name)
            continue
        found = list(zip(*said(read_conversations(CASES / name), "speaker text start"), strict=True))
        speakers, texts, starts = zip(*expected["turns"], strict=True)
        assert (name, voices(found[0]), found[1]) == (name, voices(speakers), texts)
        assert all(start in (None, own) for start, own in zip(starts, found[2], strict=True)), name


def test_in_whatsapp_only_a_dated_line_starts_a_message(tmp_path):
    chat = (
        "03/05/2026, 19:03 - Messages and calls are end-to-end encrypted. Tap to learn more.\n"
        "03/05/2026, 19:03 - Ana: She wrote\nBen: never again\n[01/05/2026, 10:00:00] Cy: ever\n"
        '03/05/2026, 19:04 - Ben changed the subject to "Plan: B"\n'
        "03/05/2026, 19:05 - Ben: <Medien ausgeschlossen>\n"
        "03/05/2026, 19:05 - Ben: IMG-1.jpg (file attached)\nLook!\n"
        "03/05/2026, 19:06 - Ana: \u200eimage omitted\n"
        "03/05/2026, 19:07 - Ana: No <This message was edited>\n"
    )
    dialogues = read(tmp_path, "chat.txt", chat)
    assert said(dialogues) == [
        ("Ana", "She wrote Ben: never again [01/05/2026, 10:00:00] Cy: ever"),
        ("Ben", "Look!"),
        ("Ana", "No"),
    ]
    assert dialogues[0]["notes"][-1].endswith("skipped: 4 (the first is row 1)")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.vtt",
            "WEBVTT\n\n00:01.000 --> 00:02.000\nBorn in\n1984\n\n00:03.000 --> 00:04.000\nOh",
            ["Born in 1984", "Oh"],
        ),
        (
            "a.vtt",
            "WEBVTT\n00:01.000 --> 00:02.000\nBorn in\n1984\n00:03.000 --> 00:04.000\nOh",
            ["Born in 1984", "Oh"],
        ),
        (
            "a.srt",
            "1\n00:00:01,000 --> 00:00:02,000\n1984\n\n2\n00:00:03,000 --> 00:00:04,000\n7\n",
            ["1984", "7"],
        ),
        ("a.sbv", "0:00:01.000,0:00:02.000\nHi\n\n0:00:03.000,0:00:04.000\nOh\n", ["Hi", "Oh"]),
        ("a.txt", "Note: a\nb\nc\nNote: d\ne", ["Note: a", "b", "c", "Note: d", "e"]),
        (
            "a.txt",
            "Ana: Come at\n10:30\nBen: See you at 10:30\nor 11:30",
            ["Come at 10:30", "See you at 10:30 or 11:30"],
        ),
        (
            "a.txt",
            "Ana  0:01\nSee you at 10:30\nListen: no\nBen  0:09\nOh",
            ["See you at 10:30 Listen: no", "Oh"],
        ),
        ("a.txt", "Ana: Bring\n- Eggs: two\nBen: Fine", ["Bring - Eggs: two", "Fine"]),
        (
            "a.txt",
            "Hint: a\nB.\nC.\nD.\nHint: e\nF.\nG.",
            ["Hint: a", "B.", "C.", "D.", "Hint: e", "F.", "G."],
        ),
        ("a.txt", "Subject: Flat\nAna: It shows\n00:00:00\nBen: Oh\nAna: Yes", ["It shows", "Oh", "Yes"]),
        ("a.txt", "Doctor: Well?\nSubject: No\nDoctor: Why?\nSubject: So", ["Well?", "No", "Why?", "So"]),
        ("a.txt", "Ana\nHi\n\nBen\nOkay\n\nAna\nBye\n", ["Hi", "Okay", "Bye"]),
        ("a.md", "## User\n\nHi\n\n## Bot\n\nOkay\n\n## User\n\nBye\n", ["Hi", "Okay", "Bye"]),
        ("a.txt", "ana 0:01\nHi\nben 0:03\nOh\nana 0:05\nSo\nana Transkription beendet", ["Hi", "Oh", "So"]),
        ("a.txt", "Ana - Hi - you\nBen - Oh\nAna - So", ["Hi - you", "Oh", "So"]),
        ("a.txt", '0:02:10\tAna:\tHi\n0:02:14\tBen:\tReacted to "Hi" with 👍', ["Hi"]),
        ("a.txt", "\u200e[3/5/26, 19:03:10] Ana: Look \u200eimage omitted", ["Look"]),
        ("a.txt", "| speaker | text |\n|---|---|\n| Ana | Hi |", ["Hi"]),
        ("a.txt", "[0:01] Hello\n[0:04] I was thinking.", ["Hello", "I was thinking."]),
        ("a.txt", "0:01\nhello\n0:04\nthere\n", ["hello", "there"]),
        (
            "a.json",
            {
                "text": "Hi. Oh.",
                "words": [{"word": w, "start": s, "end": s + 0.5} for s, w in ((0.0, "Hi."), (3.0, "Oh."))],
            },
            ["Hi.", "Oh."],
        ),
    ],
)
def test_words_that_look_like_layout_stay_words(tmp_path, name, content, expected):
    assert [text for (text,) in said(read(tmp_path, name, content), "text")] == expected


def test_teams_milliseconds_are_not_padded(tmp_path):
    text = "0:0:2.90 --> 0:0:2.480\nAna\nHi\n0:0:7.0 --> 0:0:8.180\nBen\nOh"
    assert said(read(tmp_path, "a.txt", text), "start end") == [(2.09, 2.48), (7, 8.18)]


def test_a_second_agent_is_another_speaker(tmp_path):
    items = [{"ParticipantId": one, "ParticipantRole": "AGENT", "Content": "Hi"} for one in "aba"]
    assert said(read(tmp_path, "a.json", {"Transcript": items}), "speaker") == [
        ("AGENT",),
        ("AGENT 2",),
        ("AGENT",),
    ]


def test_a_large_list_is_read_an_item_at_a_time(tmp_path, monkeypatch):
    turns = [("Ana", "Hi]", 0, 900), ("Ben", '"Oh",', 1000, 1900)]
    lists = {name: value for name in WRITERS if isinstance(value := WRITERS[name][0](turns), list)}
    whole = {name: read(tmp_path, name, value) for name, value in lists.items()}
    monkeypatch.setattr(documents, "LARGE_LIST_BYTES", 0)
    monkeypatch.setattr(text_files, "_BLOCK_CHARACTERS", 7)
    assert len(whole) > 4 and {name: read(tmp_path, name, value) for name, value in lists.items()} == whole
    for text, message in {
        '[{"text": "a"}, {"text"': "item 2 is not valid",
        '[{"text": "a"}] x': "follows",
    }.items():
        with pytest.raises(ErcError, match=message):
            read(tmp_path, "a.json", text)


def test_chatgpt_gives_the_branch_that_was_shown(tmp_path):
    def node(parent, role, text):
        return {"parent": parent, "message": {"author": {"role": role}, "content": {"parts": [text]}}}

    mapping = {"s": node(None, "system", "Hi"), "u": node("s", "user", "Help")}
    mapping |= {"new": node("u", "assistant", "Gladly"), "old": node("u", "assistant", "No")}
    dialogues = read(
        tmp_path, "a.json", [{"id": name, "mapping": mapping, "current_node": "new"} for name in "ab"]
    )
    assert [one["dialogue_id"] for one in dialogues] == ["a", "b"]
    assert said(dialogues[:1]) == [("user", "Help"), ("assistant", "Gladly")]
    assert "regenerated away, skipped: 2" in dialogues[0]["notes"][1]


def test_tweets_are_grouped_into_threads(tmp_path):
    rows = ["3,c,2.0,19:02", "9,z,,19:05", "2,b,1.0,19:01", "1,a,,19:00"]
    text = "tweet_id,text,in_response_to_tweet_id,created_at\n" + "\n".join(
        f"{row[:-5]}Sun May 03 {row[-5:]}:00 +0000 2026" for row in rows
    )
    dialogues = read(tmp_path, "a.csv", text)
    assert [(one["dialogue_id"], said([one], "text")) for one in dialogues] == [
        ("1", [("a",), ("b",), ("c",)]),
        ("9", [("z",)]),
    ]
    assert [columns["tweet_id"] for columns, _ in file_rows(dialogues)] == ["1", "2", "3", "9"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", {"Transcript": [{"Who": "A", "Said": "Hi"}]}, "keys, which are Who, Said.*--column text="),
        ("a.json", {"text": "Hi", "monologues": [{"elements": []}]}, "no format .* text, monologues"),
        ("a.json", {"status": "error", "error": "bad file"}, "keys, which are status, error"),
        ("a.json", {"results": {"transcripts": [{"transcript": "Hi"}]}}, "Amazon Transcribe.* lacks 'items'"),
        ("a.txt", "<!DOCTYPE html><p>Ana: hi", "is a web page"),
        ("a.txt", "{\\rtf1 Ana: hi}", "is an RTF document"),
        ("a.json", {"status": "queued", "text": None}, "is one object.* status='queued'"),
        ("a.json", {"text": "Hi", "result": {"parts": [{"said": "Hi"}]}}, "Its keys are text, result"),
        ("a.json", [{"text": "Hi", "start": 250, "end": 900}], "--column start_ms=start --column end_ms=end"),
        ("a.txt", "who,said\nAna,hi\nBen,yo", "columns, which are who, said"),
        ("a.txt", "A [1.5-2.5]: Hi\nB [3.0-4.0]: Oh", "row 1: has times in a layout that erc does not know"),
        ("a.txt", "=" * 62 + "\nGuild: Clay\n", "is a Discord export as text"),
        ("a.pdf", b"%PDF-1.7\0", "is a PDF"),
        ("a.py", "print('Ana: hi')", "no format that erc knows"),
    ],
)
def test_what_no_format_claims_is_refused(tmp_path, name, content, message):
    with pytest.raises(ErcError, match=message):
        read(tmp_path, name, content)


def test_a_damaged_export_gives_turns_or_a_message(tmp_path):
    """Each value in turn is replaced by one of another type."""

    def damaged(value, odd):
        yield odd
        for key in (
            value if isinstance(value, dict) else range(min(2, len(value))) if isinstance(value, list) else ()
        ):
            for inner in damaged(value[key], odd):
                yield (
                    value | {key: inner}
                    if isinstance(value, dict)
                    else [*value[:key], inner, *value[key + 1 :]]
                )

    refused = 0
    for name, (write, _, _) in WRITERS.items():
        document = write([("Ana", "Hi", 0, 900), ("Ben", "Oh", 1000, 1900)])
        for odd in (None, [{}]) if name.endswith(".json") else ():
            for variant in damaged(document, odd):
                try:
                    assert all(
                        isinstance(text, str)
                        for (text,) in said(read(tmp_path, name, json.dumps(variant)), "text")
                    )
                except ErcError:
                    refused += 1
    assert refused
