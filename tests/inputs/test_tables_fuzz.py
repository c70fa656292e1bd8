"""Whatever the input, a reader gives well-formed turns or an `ErcError`."""

import csv
import io
import json
import re
from contextlib import suppress
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
from corpus_fixtures import turns_in, write_iemocap
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from erc.datasets_scripts.arrow import to_table
from erc.datasets_scripts.corpus import read_corpus
from erc.datasets_scripts.schema import corpus_turn
from erc.inputs import read_conversations
from erc.inputs.cells import parse_time
from erc.inputs.conversations import dialogues_from_records
from erc.inputs.documents import Document
from erc.inputs.formats import read_document
from erc.model.errors_erc import ErcError

quick = settings(
    max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
KEYS = [
    "text",
    "audio",
    "speaker",
    "start",
    "end",
    "channel",
    "labels",
    "rater1",
    "split",
    "dialogue_id",
    "turns",
]
KEYS += ["id", "role", "path", "conversations", "episodes", "utterance", "annotation"]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5)
DOCUMENTS = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=10,
)
PIECES = st.sampled_from([*KEYS, *',;\t|"\n\0 1:.', "\x1f", "é", ",", "\n"])
EDITS = st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=4)


def dialogues_from_csv(text):
    return read_document(Document("fuzz.csv", text.encode(), Path()))


def assert_well_formed(dialogues):
    assert all(dialogue["turns"] for dialogue in dialogues)
    dialogues = [{"turns": [corpus_turn(turn) for turn in one["turns"]]} for one in dialogues]
    for turn in turns_in(dialogues):
        turn.pop("columns", None)
    assert all(turn["text"] is not None or turn["audio"] for turn in turns_in(dialogues))
    assert turns_in(to_table(dialogues).to_pylist()) == turns_in(dialogues)


def damage(path, data, edits):
    data = bytearray(data)
    for position, byte in edits:
        data[position % len(data)] = byte
    path.write_bytes(data)


@quick
@given(DOCUMENTS, st.dictionaries(st.sampled_from(KEYS), DOCUMENTS, max_size=2))
def test_any_records(document, fields):
    for records in (document, [{"text": "Hi", **fields}]):
        with suppress(ErcError):
            assert_well_formed(dialogues_from_records(records, "fuzz", "."))


@quick
@given(st.sampled_from(["", "text,start,labels\n", "speaker\taudio\n"]), st.lists(PIECES, max_size=20))
def test_any_delimited_text(header, pieces):
    with suppress(ErcError):
        assert_well_formed(dialogues_from_csv(header + "".join(pieces)))


@quick
@given(st.lists(st.text("ab ,;\t|\"'\né=", max_size=12), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_what_the_csv_module_writes_is_read_back(texts, delimiter):
    assume(delimiter != "\t" or not any(re.search("\n.+\t", text) for text in texts))  # may be two rows
    file = io.StringIO()
    rows = [("speaker", "text"), *(("Ana", text) for text in texts)]
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)
    turns = turns_in(dialogues_from_csv(file.getvalue()))
    assert [turn["text"] for turn in turns] == [text.strip() for text in texts]


@quick
@given(st.integers(0, 10**8))
def test_clock_times_equal_seconds(ms):
    clock = f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02},{ms % 1000:03}"
    assert parse_time(clock) == parse_time(str(ms / 1000)) == ms / 1000


def test_damaged_binary_tables(tmp_path):
    book = openpyxl.Workbook()
    for row in (["speaker", "text"], ["Ana", "Hi"]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    pyarrow.parquet.write_table(pyarrow.table({"speaker": ["Ana"], "text": ["Hi"]}), tmp_path / "t.parquet")
    originals = {path: path.read_bytes() for path in sorted(tmp_path.iterdir())}

    @quick
    @given(st.sampled_from(list(originals)), EDITS)
    def check(path, edits):
        damage(path, originals[path], edits)
        with suppress(ErcError):
            assert_well_formed(read_conversations(path))

    check()


def test_parquet_with_a_damaged_footer(tmp_path):
    """Reading the column metadata of such a file through pyarrow can abort the process."""
    path = tmp_path / "t.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"text": ["Hi"]}), path, store_schema=False)
    data = path.read_bytes()
    refused = 0
    for position in range(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), len(data)):
        damage(path, data, [(position, 0)])
        try:
            assert_well_formed(read_conversations(path))
        except ErcError:
            refused += 1
    assert refused


def test_damaged_iemocap_files(tmp_path):
    root = write_iemocap(tmp_path, audio=False, sessions=[1])
    originals = {path: path.read_bytes() for path in sorted(root.rglob("Ses01F_impro01.txt"))}

    @quick
    @given(st.sampled_from(list(originals)), EDITS)
    def check(path, edits):
        damage(path, originals[path], edits)
        with suppress(ErcError):
            assert_well_formed(read_corpus("iemocap", root, encoding="latin-1").splits["session1"])
        path.write_bytes(originals[path])

    check()


@quick
@given(st.sampled_from(["emotionlines", "emorynlp"]), DOCUMENTS)
def test_any_json_as_a_corpus(tmp_path, name, document):
    (tmp_path / "train.json").write_text(json.dumps(document))
    with suppress(ErcError):
        assert_well_formed(read_corpus(name, tmp_path).splits["train"])
