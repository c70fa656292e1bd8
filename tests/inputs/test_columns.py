"""Which column is read as what, the order of rows, and labels in their several layouts."""

import json
import tracemalloc
from pathlib import Path

import datasets
import openpyxl
import pandas
import pytest

from erc.inputs import documents, find_files, read_conversations
from erc.inputs.folders import batch_record
from erc.model.errors_erc import ErcError


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return read_conversations(tmp_path / name, **options)

    return read


def field(dialogues, name):
    return [turn[name] for one in dialogues for turn in one["turns"]]


def test_the_mapping_is_said_and_the_row_is_kept(read):
    dialogues = read(
        "Ticket #,name,author_type,body,channel,start_time,account\n"
        "T1,Refund,customer,Where?,email,2026-03-01 09:00,007\n"
        "T1,Refund,agent,Here.,email,2026-03-01 09:05,007\n"
    )
    mapping = "dialogue_id=Ticket #, speaker=author_type, text=body, timestamp=start_time"
    assert dialogues[0]["notes"] == [f"Columns read: {mapping}"]
    assert field(dialogues, "speaker") == ["customer", "agent"] and field(dialogues, "start") == [None, None]
    assert field(dialogues, "columns")[0]["account"] == "007"


def test_columns_can_be_named_or_switched_off(read):
    table = "order,who,review,text,label\n1,Ana,Bad,x,vip\n1,Ben,Oh,y,vip\n2,Ana,Hi,z,vip\n"
    assert "review is, add --column speaker=NAME" in read(table)[0]["notes"][2]
    dialogues = read(
        table, columns={"dialogue_id": "order", "speaker": "Who", "text": "review", "labels": None}
    )
    assert [field([one], "text") for one in dialogues] == [["Bad", "Oh"], ["Hi"]]
    assert field(dialogues, "speaker") == ["Ana", "Ben", "Ana"] and not any(field(dialogues, "labels"))
    nested = read(
        [{"case": 7, "turns": [{"said": "Hi"}]}], "t.json", columns=["text=said", "dialogue_id=case"]
    )
    assert (nested[0]["dialogue_id"], field(nested, "text")) == ("7", ["Hi"])


@pytest.mark.parametrize(
    ("table", "columns", "message"),
    [
        ("subject,message,body\na,b,c\n", None, "any of message, body could hold the words"),
        ("text\nHi\n", ["speaker=who"], "has no column 'who' for --column speaker=who; it has text"),
        ("a,b\n1,2\n", ["text=c"], "has no 'c', which --column names. Its columns are a, b"),
        ("text\nHi\n", ["words=text"], "'words' is no field"),
        ("text\nHi\n", ["text"], "takes FIELD=NAME"),
        ("speaker,text,label\nAna,hi,joy\nhello,joy\n", None, "row 3: has 2 of the header's 3 cells"),
        ("speaker,text\nAna,hi\ntext,speaker\nyo,Ben\n", None, "row 3: is a second, different header"),
        ("who,what\nAna,message\nBen,hi\n", None, "which are who, what"),
        ("text,label\n\"['a', 'b']\",[1]\n", None, "row 2: has 2 items in text and 1 in label"),
    ],
)
def test_what_cannot_be_told_is_refused(read, table, columns, message):
    with pytest.raises(ErcError, match=message):
        read(table, columns=columns)


def test_skipped_rows_and_sheets_are_counted(read, tmp_path):
    notes = read("Export\nspeaker,text\nAna,a\nspeaker,text\n# end\nTotal,\n")[0]["notes"]
    assert [note.split(": ")[1] for note in notes[1:]] == ["1 (row 1)", "1 (row 4)", "1 (row 5)", "1 (row 6)"]
    book = openpyxl.Workbook()
    for name, column in {"a": "text", "b": "txt", "c": "text"}.items():
        sheet = book.create_sheet(name)
        for row in (["speaker", column], ["Ana", "Hi"]):
            sheet.append(row)
    book["c"].sheet_state = "hidden"
    book.save(tmp_path / "t.xlsx")
    (dialogue,) = read_conversations(tmp_path / "t.xlsx")
    assert (
        "'b' was skipped" in dialogue["notes"][0]
        and "'c' was skipped, because it is hidden" in dialogue["notes"][1]
    )


@pytest.mark.parametrize(
    ("column", "cells", "order"),
    [
        ("start", ["0", "5", "2"], "acb"),
        ("turn", ["10", "9", "11"], "bac"),
        ("turn", ["1", "0", "1"], "abc"),
        ("created_at", ["2026-03-01T10:00+02:00", "2026-03-01T09:00Z", "2026-03-01T07:00Z"], "cab"),
        ("date", ["13/03/2026 9:05 PM", "13/03/2026 9:05 PM", "13/03/2026 10:00 AM"], "cba"),
        ("date", ["01/02/2026", "02/01/2026", "03/01/2026"], "abc"),
        ("time", ["23:58:00", "23:59:00", "00:01:00"], "abc"),
    ],
)
def test_turns_are_put_in_the_order_spoken(read, column, cells, order):
    dialogues = read(f"text,{column}\n" + "\n".join(map(",".join, zip("abc", cells, strict=True))))
    assert "".join(field(dialogues, "text")) == order
    assert any("moved" in note for note in dialogues[0]["notes"]) == (order != "abc")


def test_a_name_in_another_case_is_the_same_speaker(read):
    dialogues = read("speaker,text\nANA,a\nAna,b\nA,c\na,d\nAna,e\n")
    assert field(dialogues, "speaker") == ["Ana", "Ana", "A", "a", "Ana"]
    assert dialogues[0]["notes"][-1].endswith("read as one: 1 (row 2)")


def test_clips_with_their_own_clocks_keep_their_order(read):
    assert field(read("text,audio,start\na,1.wav,3\nb,2.wav,0\n"), "text") == ["a", "b"]


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("text,label_0,label_1\na,1,0\nb,0,1", [["0"], ["1"]]),
        ("text,anger,joy,urgent\na,1,1,1\nb,0,0,1", [["anger", "joy"], None]),
        ("text,emotion_mad,emotion_glad\na,True,False\nb,False,True", [["mad"], ["glad"]]),
        ("text,rater_1,rater_2\na,1,0\nb,0,1", [["1", "0"], ["0", "1"]]),
        ("text,annotator_1,label_1,annotator_2,label_2\na,Maria,joy,John,anger", [["joy", "anger"]]),
        ("text,annotator_1,label\na,Maria,joy", [["joy"]]),
        ("text,label\na,1.0\nb,-1\nc,2", [["1"], None, ["2"]]),
        ("text,label\na,-1\nb,0\nc,1", [["-1"], ["0"], ["1"]]),
        ('text,label\na,"{""choices"": [""Sad"", ""mad""]}"', [["sad", "mad"]]),
        ('dialog,emotion\n"[\'a\' ""b\'s""]",[0 4]', [["0"], ["4"]]),
        (
            "id,rater,text,label\n1,A,ok,sad\n2,A,ok,joy\n1,B,ok,mad\n2,B,ok,joy",
            [["sad", "mad"], ["joy", "joy"]],
        ),
        (
            "id,rater,text,label\n1,A,ok,sad\n2,A,ok,joy\n3,B,ok,mad\n4,B,ok,joy",
            [["sad", "mad"], ["joy", "joy"]],
        ),
        ("turn,rater,text,label\n1,A,ok,sad\n2,B,ok,joy", [["sad"], ["joy"]]),
        ('text,label\na,"[0, 1]"\nb,"[1, 0]"\nc,"[0, 1]"', [["1"], ["0"], ["1"]]),
        ('text,label\na,"[0, 1]"\nb,"[1, 1]"\nc,"[0, 1]"', [["0", "1"], ["1", "1"], ["0", "1"]]),
        ("text,label\na,2.000e+00\nb,−1\nc,0", [["2"], None, ["0"]]),
        ("text,label\nok,sad\nok,joy", [["sad"], ["joy"]]),
    ],
)
def test_labels_in_any_layout(read, table, labels):
    assert field(read(table), "labels") == labels


def test_counts_of_votes_are_read_when_named(read):
    dialogues = read("text,A,S\na,2,1\n", columns={"counts": ["A", "S"]})
    assert field(dialogues, "labels") == [["a", "a", "s"]]


def test_label_studio(read):
    def annotation(label, name="mood", cancelled=False, **span):
        return {
            "was_cancelled": cancelled,
            "result": [{"from_name": name, "value": {"choices": [label], **span}}],
        }

    task = {
        "data": {"text": "Hi"},
        "annotations": [annotation("Sad"), annotation("Mad"), annotation("x", cancelled=True)],
    }
    assert field(read([task], "t.json"), "labels") == [["sad", "mad"]]
    task["annotations"].append(annotation("refund", "topic"))
    with pytest.raises(ErcError, match="answered mood, topic; choose with --column labels="):
        read([task], "t.json")
    assert field(read([task], "t.json", columns={"labels": "topic"}), "labels") == [["refund"]]
    talk = [{"author": "Ana", "text": "Hi"}, {"author": "Ben", "text": "No"}]
    task = {"data": {"dialogue": talk}, "annotations": [annotation("Mad", start="1", end="1", startOffset=0)]}
    assert field(read([task], "t.json"), "labels") == [None, ["mad"]]


@pytest.mark.parametrize("orient", ["columns", "split", "records", "index", "table"])
def test_json_as_pandas_writes_it(read, orient):
    frame = pandas.DataFrame({"speaker": ["Ana", "Ben"], "text": ["Hi", "No"]})
    assert field(read(frame.to_json(orient=orient), "t.json"), "text") == ["Hi", "No"]


def test_class_labels_of_datasets_get_their_names(tmp_path):
    features = datasets.Features(
        dialog=datasets.List(datasets.Value("string")),
        emotion=datasets.List(datasets.ClassLabel(names=["calm", "mad"])),
    )
    datasets.Dataset.from_dict({"dialog": [["a", "b"]], "emotion": [[1, -1]]}, features).to_parquet(
        tmp_path / "t.parquet"
    )
    assert field(read_conversations(tmp_path / "t.parquet"), "labels") == [["mad"], None]


def test_an_untrusted_file_names_no_other(read):
    dialogues = read("text,audio\nHi,a.wav\n", untrusted=True)
    assert field(dialogues, "audio") == [None] and "without their audio" in dialogues[0]["notes"][1]
    with pytest.raises(ErcError, match="may not name other files"):
        read({"audio": "a.wav", "turns": [{"start": 0}]}, "t.json", untrusted=True)


def test_a_folder_says_what_it_leaves_out(tmp_path):
    contents = {
        "a.txt": "Ana: hi",
        "b.pdf": "",
        "c.csv": "text,entropy,agreement,modalities\n",
        batch_record(Path("out"), "a.wav"): "",
        "out/a.wav.txt": "",
    }
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    notes = []
    assert find_files([tmp_path], note=notes.append) == [str(tmp_path / "a.txt")]
    assert sorted(note.split(": ", 1)[1] for note in notes) == [
        "Skipped erc's own output: 2 (c.csv, out/a.wav.txt)",
        "Skipped files of other kinds: 1 (b.pdf)",
    ]


def test_a_row_takes_under_a_kilobyte_and_too_many_are_refused(read, monkeypatch):
    rows = (f"call-{n // 20},agent,{'word ' * 12}{n},{n}.5,{n}.9,joy,007\n" for n in range(5000))
    table = "dialogue_id,speaker,text,start,end,label,account\n" + "".join(rows)
    tracemalloc.start()
    dialogues = read(table)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(dialogues) == 250 and peak < 5000 * 1000
    monkeypatch.setattr(documents, "MAX_FILE_ROWS", 4000)
    with pytest.raises(ErcError, match="over the limit of 4,000 rows"):
        read(table)
