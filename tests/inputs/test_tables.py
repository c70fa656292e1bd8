"""Tables as people save them."""

import datetime
import json
import zipfile

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from erc.inputs import read_conversations
from erc.inputs import text_files as sources
from erc.inputs.cells import parse_time
from erc.inputs.conversations import dialogues_from_records
from erc.inputs.text_files import read_text
from erc.model.errors_erc import ErcError
from erc.model.limits_erc import MAX_TURN_CHARACTERS

CLEAN = 'speaker,text,start,labels\n007,"Well, café?",1.5,sad;sad\nNone,NA,83.5,angry\n'
EXPECTED = [("007", "Well, café?", 1.5, ["sad", "sad"]), ("None", "NA", 83.5, ["angry"])]
FIELDS = ("speaker", "text", "start", "labels")
RECORDS = [dict(zip(FIELDS, values, strict=True)) for values in EXPECTED]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def values(dialogues, fields=FIELDS):
    return [tuple(turn[field] for field in fields) for dialogue in dialogues for turn in dialogue["turns"]]


def table(folder, text, name="t.csv"):
    (folder / name).write_bytes(text.encode())
    return read_conversations(folder / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", CLEAN),
        ("t.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("t.csv", CLEAN.replace("\n", "\r")),
        ("t.csv", "Transcript\nCall 4, Monday\n\n" + CLEAN.replace("\n", ",\n,,,,\n") + "Total,,85,\n"),
        ("t.csv", CLEAN.replace("None", "speaker,text,start,labels\nNone")),
        (
            "t.csv",
            "sep=;\n Speaker ;UTTERANCE;Start (s);Emotion\n"
            '007;Well, café?;1,5;"Sad; sad"\nNone;NA;83,5;angry.',
        ),
        (
            "t.tsv",
            "name\ttext\tstart_ms\trater_1\trater_2\n"
            "007\tWell, café?\t1500\tsad\tsad\nNone\tNA\t83500\tangry\t",
        ),
        ("t.csv", CLEAN.replace("83.5", '"00:01:23,500"').replace("sad;sad", "\"['sad', 'sad']\"")),
        ("t.json", json.dumps(RECORDS, indent=1)),
        ("t.json", json.dumps([RECORDS])),
        ("t.json", json.dumps({"turns": RECORDS})),
        ("t.json", json.dumps({"version": 2, "dialogues": [{"utterances": RECORDS}]})),
        ("t.json", LINES),
        ("t.jsonl", LINES + "\n"),
        ("t.jsonl", json.dumps(RECORDS, indent=1)),
    ],
)
def test_every_form_gives_the_clean_result(tmp_path, name, text):
    dialogues = table(tmp_path, text, name)
    assert values(dialogues) == EXPECTED
    assert [dialogue["dialogue_id"] for dialogue in dialogues] == ["t"]


def test_parquet(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), tmp_path / "t.parquet")
    assert values(read_conversations(tmp_path / "t.parquet")) == EXPECTED


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook_with_cover_title_times_and_formula(tmp_path):
    rows = [
        ["Call 4"],
        [],
        FIELDS,
        ["007", "Well, café?", 1.5, "sad;sad"],
        ["None", "NA", datetime.time(0, 1, 23, 500_000), "angry"],
        [7, "=1+1", datetime.timedelta(seconds=90)],
    ]
    dialogues = read_conversations(
        write_workbook(tmp_path / "t.xlsx", cover=[["Transcript"], ["By Ana"]], call=rows)
    )
    assert values(dialogues) == [*EXPECTED, ("7", "=1+1", 90.0, None)]
    assert values(dialogues, ["row"]) == [(4,), (5,), (6,)]


def test_sheets_are_conversations_or_splits(tmp_path):
    rows = [["speaker", "text"], ["Ana", "Hi"]]
    calls = read_conversations(write_workbook(tmp_path / "a.xlsx", monday=rows, friday=rows))
    assert [dialogue["dialogue_id"] for dialogue in calls] == ["monday", "friday"]
    splits = read_conversations(write_workbook(tmp_path / "b.xlsx", Train=rows, Dev=rows))
    assert [dialogue["dialogue_id"] for dialogue in splits] == ["b-train", "b-validation"]


def test_dialogues_are_grouped_by_split_and_id_in_order(tmp_path):
    dialogues = table(tmp_path, 'dialogue_id,split,text\n07,Dev,a\n7,dev,"b\nb"\n07,,c\n07,test,d\n')
    assert [(one["dialogue_id"], values([one], ["text", "row"])) for one in dialogues] == [
        ("07", [("a", 2), ("c", 5)]),
        ("7", [("b\nb", 3)]),
        ("07", [("d", 6)]),
    ]


def test_audio_is_relative_to_the_table_and_empty_text_is_kept(tmp_path):
    dialogues = table(tmp_path, "speaker,text,path,channel\nAna,,clips\\a.wav,right\nBen,,,#general\n")
    assert values(dialogues, ["text", "audio", "channel"]) == [
        ("", str(tmp_path / "clips" / "a.wav"), 1),
        ("", None, None),
    ]


def test_commas_and_quotes_that_are_only_text(tmp_path):
    assert values(table(tmp_path, "text\nWell, no\n"), ["text"]) == [("Well, no",)]
    assert values(table(tmp_path, 'speaker\ttext\nAna\t"No" he said\n'), ["text"]) == [('"No" he said',)]


def test_chat_messages(tmp_path):
    parts = [{"type": "text", "text": "Look"}, {"type": "image"}, {"type": "text", "text": "here"}]
    messages = [{"role": "user", "name": "Ana", "content": parts}, {"role": "assistant", "content": "Oh"}]
    messages.insert(1, {"role": "assistant", "content": None})
    dialogues = dialogues_from_records(
        [{"id": "a", "messages": messages}, {"messages": messages}], "chat", "."
    )
    assert [dialogue["dialogue_id"] for dialogue in dialogues] == ["a", "2"]
    assert values(dialogues[:1], ["speaker", "text"]) == [("Ana", "Look here"), ("assistant", "Oh")]


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (83.5, 83.5),
        ("83,5", 83.5),
        ("1:23.5", 83.5),
        ("01:01:23,456", 3683.456),
        ("1.234,5", 1234.5),
        ("2 s", 2),
    ],
)
def test_times(value, seconds):
    assert parse_time(value) == seconds


@pytest.mark.parametrize("value", ["", "-1", "nan", "1e999", "1:75", "1,234,567", "1:2:3:4", True, None, [1]])
def test_what_is_not_a_time(value):
    with pytest.raises(ErcError, match="is not a time"):
        parse_time(value)


BAD = {
    "t.csv: holds no turns": "speaker,text\n",
    "t.csv: found neither `text` nor `audio` .* who, what. .* --column text=NAME": "who,what\nAna,Hi\n",
    "t.csv, row 1: two columns are named": "text,Text\na,b\n",
    "t.csv, row 2: has more cells": "speaker,text\nAna,Well, no\n",
    "t.csv, row 3: unbalanced quotes": 'speaker,text\nAna,Hi\nBen,"No\nAna,Yes\n',
    "t.csv, row 3: has no dialogue_id": "dialogue_id,text\n1,Hi\n,Yo\n",
    "t.csv, row 2: start: 'soon' is not a time": "text,start\nHi,soon\n",
    r"t.csv, row 2: end \(1 s\) is before start": "text,start,end\nHi,2,1\n",
    "t.csv, row 2: the turn lasts 4000 s": "text,start,end\nHi,0,4000\n",
    "t.csv, row 3: channel: 'both' is not a channel": "audio,channel\na.wav,0\na.wav,both\n",
    "t.csv, row 2: a turn needs `text` or `audio`": "speaker,audio\nAna,\n",
    "t.csv, row 2: text: 200,001 characters is over": "text\n" + "a" * (MAX_TURN_CHARACTERS + 1),
    "t.csv, row 2: a cell is over the limit": "text\n" + "a" * (3 * MAX_TURN_CHARACTERS),
    "t.json: the JSON is nested too deeply": "[" * 100_000,
    "t.json: expected a list of turns": "3",
    "t.json, row 2: expected a turn": '[{"text": "Hi"}, 3]',
    "t.json, row 1: text: .* surrogate": '[{"text": "\\ud83d"}]',
    "t.jsonl, row 3: not valid JSON": LINES + "{",
    "t.parquet: not a readable Parquet file": "text",
    "t.xlsx: damaged": "text",
    "t.xls: is no format that erc knows": "text",
}


@pytest.mark.parametrize("message", BAD)
def test_errors_name_file_row_and_cause(tmp_path, message):
    with pytest.raises(ErcError, match=message):
        table(tmp_path, BAD[message], message.split(":")[0].split(",")[0])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_the_flag(tmp_path, encoding):
    (tmp_path / "t.csv").write_text(CLEAN, encoding=encoding)
    with pytest.raises(ErcError, match=r"t\.csv: not UTF-8 text.*--encoding"):
        read_conversations(tmp_path / "t.csv")
    assert values(read_conversations(tmp_path / "t.csv", encoding=encoding)) == EXPECTED
    with pytest.raises(ErcError, match="not a known text encoding"):
        read_conversations(tmp_path / "t.csv", encoding="base64")


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(ErcError, match=r"t\.csv: cannot be read"):
        read_text(tmp_path / "t.csv")
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(sources.MAX_TEXT_FILE_BYTES + 1)
    with pytest.raises(ErcError, match="over the limit"):
        read_text(tmp_path / "t.csv")


def test_files_that_unpack_too_far(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(sources.SMALL_ARCHIVE_BYTES + 1))
    with pytest.raises(ErcError, match="over 100 times its size"):
        read_conversations(tmp_path / "t.xlsx")
    pyarrow.parquet.write_table(pyarrow.table({"text": pyarrow.nulls(5_000_001)}), tmp_path / "t.parquet")
    with pytest.raises(ErcError, match="limit of 5,000,000 rows"):
        read_conversations(tmp_path / "t.parquet")
