"""EmotionLines, MELD, EmoryNLP and DailyDialog: the published files, and invented ones with their flaws."""

import io
import json
import zipfile

import numpy as np
import pytest
from corpus_fixtures import private_cache, shared_data, turns_in  # noqa: F401

from erc.datasets_scripts.corpus import read_corpus
from erc.model.errors_erc import ErcError


@pytest.mark.parametrize(
    ("name", "folder", "counts"),
    [
        ("emotionlines", "emotionlines", {"train": 10_561, "validation": 1_178, "test": 2_764}),
        ("meld", "meld", {"train": 9_989, "validation": 1_109, "test": 2_610}),
        ("emorynlp", "emorynlp", {"train": 9_934, "validation": 1_344, "test": 1_328}),
        ("dailydialog", "dailydialog", {"train": 87_170, "validation": 8_069, "test": 7_740}),
        ("table", "ravdess", {"train": 840, "validation": 120, "test": 240}),
    ],
)
def test_turn_counts_are_the_published_ones(name, folder, counts):
    splits = read_corpus(name, shared_data(folder)).dialogues
    assert {split: len(turns_in(rows)) for split, rows in splits.items()} == counts
    assert all(turn["labels"] for rows in splits.values() for turn in turns_in(rows))
    ids = [dialogue["dialogue_id"] for rows in splits.values() for dialogue in rows]
    assert len(ids) == len(set(ids))


@pytest.mark.parametrize(
    ("name", "one", "other"),
    [
        ("emorynlp", "emorynlp/official", "emorynlp/dialogue-lists/dev_data.json"),
        ("meld", "meld/pre-2020", "meld/dev_sent_emo.csv"),
    ],
)
def test_both_forms_of_a_corpus_agree(name, one, other):
    forms = [turns_in(read_corpus(name, shared_data(path)).splits["validation"]) for path in (one, other)]
    first, second = ([(turn["text"].split(), turn["labels"]) for turn in turns] for turns in forms)
    assert first == second


@pytest.mark.parametrize("name", ["iemocap", "emotionlines", "meld", "emorynlp", "dailydialog", "table"])
def test_wrong_folder(name, tmp_path):
    with pytest.raises(ErcError, match="check --data_dir and --corpus"):
        read_corpus(name, tmp_path)
    with pytest.raises(ErcError, match="no such file or folder"):
        read_corpus(name, tmp_path / "absent")


def test_unknown_corpus_lists_the_known_ones(tmp_path):
    with pytest.raises(ErcError, match="choose from iemocap, emotionlines"):
        read_corpus("friends", tmp_path)


def test_emotionlines_votes_decide(tmp_path):
    records = [
        {"speaker": "A", "utterance": "It\x92s late", "emotion": "non-neutral", "annotation": "2110100"},
        {"speaker": "B", "utterance": "", "emotion": "neutral", "annotation": "2000003"},
    ]
    (tmp_path / "push.dev.json").write_text(json.dumps([records]))
    contents = read_corpus("emotionlines", tmp_path)
    first, second = turns_in(contents.splits["validation"])
    assert first["labels"] == ["neutral", "neutral", "joy", "sadness", "anger"]
    assert (first["text"], first["majority"]) == ("It’s late", None)
    assert (second["text"], second["majority"]) == ("", "disgust")
    assert [note[-3:] for note in contents.notes] == [": 1", ": 1"]

    (tmp_path / "friends.dev.json").write_text(json.dumps([[{**records[0], "annotation": "5"}]]))
    with pytest.raises(ErcError, match="both hold a validation split"):
        read_corpus("emotionlines", tmp_path)
    with pytest.raises(ErcError, match="row 1: annotation '5' is not seven digits"):
        read_corpus("emotionlines", tmp_path / "friends.dev.json")


def test_emorynlp_forms(tmp_path):
    said = {"speakers": ["Ana", "Ben"], "transcript": "Hi!", "emotion": "Joyful"}
    official = {"episodes": [{"scenes": [{"utterances": [said]}]}]}
    (tmp_path / "emotion-detection-trn.json").write_text(json.dumps(official))
    (tmp_path / "test_data.json").write_text('[[{"text": "Hm."}, {"text": "No!", "label": "Mad"}]]')
    splits = read_corpus("emorynlp", tmp_path).splits
    assert [(turn["speaker"], turn["majority"]) for turn in turns_in(splits["train"])] == [
        ("Ana, Ben", "joyful")
    ]
    assert [turn["labels"] for turn in turns_in(splits["test"])] == [[], ["mad"]]

    (tmp_path / "test_data.json").write_text('[[{"text": "No!", "label": "Cross"}]]')
    with pytest.raises(ErcError, match="row 1: unknown label 'cross'"):
        read_corpus("emorynlp", tmp_path)


DAILY_FILES = {
    "dialogues_test.txt": "Hi . __eou__ Yo . __eou__\nA __eou__ B __eou__ C __eou__\nSo\x85 sad __eou__\n",
    "dialogues_emotion_test.txt": "0 4 \n1 1 \n5 \n",
}


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(f"folder/{name}", data)
    return buffer.getvalue()


@pytest.mark.parametrize("form", ["unpacked", "zip", "download"])
def test_dailydialog_mismatch_shifts_no_label(form, tmp_path):
    files = {name: text.encode() for name, text in DAILY_FILES.items()}
    if form != "unpacked":
        files = {"test.zip": zipped(files)}
    if form == "download":
        files = {"ijcnlp_dailydialog.zip": zipped(files)}
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    contents = read_corpus("dailydialog", tmp_path / name if form == "download" else tmp_path)
    turns = turns_in(contents.splits["test"])
    assert [turn["majority"] for turn in turns] == ["neutral", "happiness", None, None, None, "sadness"]
    assert "".join(turn["speaker"] for turn in turns) == "ABABAA"
    assert contents.notes == ("Dialogues with unequal numbers of turns and labels, kept without labels: 1",)


def test_dailydialog_damaged_zip(tmp_path):
    (tmp_path / "test.zip").write_bytes(zipped(DAILY_FILES)[:100])
    with pytest.raises(ErcError, match=r"test\.zip: damaged"):
        read_corpus("dailydialog", tmp_path)


def write_meld(folder, split, keys):
    rows = [f"Line {utterance},Ana,joy,{dialogue},{utterance}" for dialogue, utterance in keys]
    header = "Utterance,Speaker,Emotion,Dialogue_ID,Utterance_ID"
    (folder / f"{split}_sent_emo.csv").write_text("\r\n".join([header, *rows]))


def write_mp4(path, seconds):
    av = pytest.importorskip("av")
    path.parent.mkdir(exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("aac", rate=8_000, layout="mono")
        samples = np.zeros((1, int(8_000 * seconds)), np.float32)
        frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout="mono")
        frame.sample_rate = 8_000
        container.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.fixture
def meld(tmp_path):
    write_meld(tmp_path, "train", [(0, 10), (0, 2), (0, 3), (4, 0)])
    write_meld(tmp_path, "dev", [(0, 2)])
    write_mp4(tmp_path / "train_splits" / "dia0_utt2.mp4", 0.5)
    write_mp4(tmp_path / "train_splits" / "dia0_utt3.mp4", 61)
    (tmp_path / "train_splits" / "dia0_utt10.mp4").write_bytes(b"not a video")
    write_mp4(tmp_path / "renamed" / "dia0_utt2.mp4", 0.5)
    return tmp_path


def test_meld_flawed_clips_are_counted_and_their_turns_kept(meld):
    contents = read_corpus("meld", meld)
    turns = turns_in(contents.splits["train"])
    assert [turn["text"] for turn in turns] == ["Line 2", "Line 3", "Line 10", "Line 0"]
    assert [turn["audio"] for turn in turns] == [
        str(meld / "train_splits" / "dia0_utt2.mp4"),
        None,
        None,
        None,
    ]
    assert turns_in(contents.splits["validation"])[0]["audio"] == str(meld / "renamed" / "dia0_utt2.mp4")
    assert sorted(note.partition("clip is ")[2] for note in contents.notes) == [
        "corrupt: 1 (train dia0_utt10)",
        "longer than 60 s: 1 (train dia0_utt3)",
        "missing: 1 (train dia4_utt0)",
    ]
    assert read_corpus("meld", meld) == contents

    write_mp4(meld / "train_splits" / "dia0_utt10.mp4", 0.5)
    assert turns_in(read_corpus("meld", meld).splits["train"])[2]["audio"]


def test_meld_without_pyav_is_text(meld, monkeypatch):
    monkeypatch.setattr("erc.datasets_scripts.meld_clips.find_spec", lambda name: None)
    contents = read_corpus("meld", meld)
    assert not any(turn["audio"] for turn in turns_in(contents.splits["train"]))
    assert "pip install av" in contents.notes[0]


def test_meld_clips_of_no_clear_split_are_not_guessed(meld):
    write_meld(meld, "test", [(0, 2)])
    contents = read_corpus("meld", meld)
    assert turns_in(contents.splits["validation"])[0]["audio"] is None
    assert "renamed are not used" in contents.notes[0]
