"""Labelled tables as a corpus: classes, panel and splits."""

import json

import pytest
from corpus_fixtures import shared_data, turns_in

from erc.datasets_scripts.corpus import read_corpus
from erc.datasets_scripts.stats import corpus_stats
from erc.model.errors_erc import ErcError
from erc.model.votes_erc import Panel


def write(path, rows, header="dialogue_id,text,labels"):
    path.write_text("\n".join([header, *rows]))
    return path


def ids(path, **options):
    splits = read_corpus("table", path, **options).splits
    return {split: sorted(one["dialogue_id"] for one in rows) for split, rows in splits.items()}


def sizes(path):
    return {split: len(names) for split, names in ids(path).items()}


def test_classes_panel_and_majority(tmp_path):
    path = write(tmp_path / "t.csv", ["1,a,Sad;sad;glad", "1,b,sad;glad;mad", "1,c,", "1,d,mad"])
    contents = read_corpus("table", path)
    assert (contents.classes, contents.panel) == (("glad", "mad", "sad"), Panel(3))
    assert [turn["majority"] for turn in turns_in(contents.splits["train"])] == ["sad", None, None, "mad"]
    assert contents.notes == (
        "Columns read: dialogue_id, text, labels",
        "Turns without a label, kept as context: 1",
    )
    assert read_corpus("table", path, classes=["Sad,mad", "glad", "x"]).classes == (
        "sad",
        "mad",
        "glad",
        "x",
    )
    with pytest.raises(ErcError, match=r"t\.csv, row 3: unknown label 'mad'"):
        read_corpus("table", path, classes=["sad", "glad"])


def test_single_labels_have_no_panel_and_na_is_pointed_out(tmp_path):
    contents = read_corpus("table", write(tmp_path / "t.csv", ["1,a,sad", "1,b,NA"]))
    assert (contents.classes, contents.panel) == (("na", "sad"), None)
    assert "'na' is read as a class" in contents.notes[0]


def test_seeded_split_is_by_dialogue_and_ignores_row_order(tmp_path):
    rows = [f"{number},{text},sad" for number in range(30) for text in "ab"]
    path = write(tmp_path / "t.csv", rows)
    drawn = ids(path)
    assert sizes(path) == {"train": 24, "validation": 3, "test": 3}
    assert len({name for names in drawn.values() for name in names}) == 30
    assert ids(path, split_seed=1) != drawn
    assert ids(write(path, rows[::-1])) == drawn


@pytest.mark.parametrize("count", [1, 2, 3])
def test_few_dialogues_fill_train_first(tmp_path, count):
    path = write(tmp_path / "t.csv", [f"{number},a,sad" for number in range(count)])
    assert sizes(path) == dict.fromkeys(("train", "validation", "test")[:count], 1)


def test_validation_is_carved_from_train_only(tmp_path):
    rows = [f"{number},a,sad,{'train' if number else 'test'}" for number in range(11)]
    path = write(tmp_path / "t.csv", rows, "dialogue_id,text,labels,split")
    assert sizes(path) == {"train": 9, "validation": 1, "test": 1}
    assert ids(path)["test"] == ["0"]


def test_split_files_keep_reused_ids_apart(tmp_path):
    for name in ("train", "dev", "my_test", "notes"):
        write(tmp_path / f"{name}.csv", ["0,a,sad"])
    assert ids(tmp_path) == {"train": ["train-0"], "validation": ["validation-0"], "test": ["test-0"]}
    assert "(notes.csv): 1" in read_corpus("table", tmp_path).notes[-1]


def test_a_folder_of_conversations(tmp_path):
    for name in "abc":
        write(tmp_path / f"{name}.csv", ["x,sad", "y,sad"], "text,labels")
    assert sorted(name for names in ids(tmp_path).values() for name in names) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("run", "turns", "note"), [(1, 10, "parts of 10 turns"), (50, 1, "each row is a dialogue")]
)
def test_without_ids_a_conversation_is_cut_and_a_list_is_taken_apart(tmp_path, run, turns, note):
    rows = [f"{'AB'[number // run % 2]},{number},sad" for number in range(100)]
    contents = read_corpus("table", write(tmp_path / "t.csv", rows, "speaker,text,labels"))
    assert [len(turns_in(split)) for split in contents.splits.values()] == [80, 10, 10]
    assert {len(one["turns"]) for split in contents.splits.values() for one in split} == {turns}
    assert note in contents.notes[0]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["1,a,sad,train", "2,b,sad,holdout"], "row 3: unknown split 'holdout'"),
        (["1,a,sad,train", "2,b,sad,"], "row 3: has no split"),
        (["1,a,,train"], "no turn has a label"),
        ([f"1,a,class{number},train" for number in range(300)], "row 258: over 256 different labels"),
    ],
)
def test_errors(tmp_path, rows, message):
    with pytest.raises(ErcError, match=message):
        read_corpus("table", write(tmp_path / "t.csv", rows, "dialogue_id,text,labels,split"))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["1", "2.5", "4"], "ratings are not classes"),
        (["-2", "-1", "0", "1", "2"], "ratings are not classes"),
        (['"3,5"', '"4,0"'] * 5, "ratings are not classes"),
        (["-1", "0", "1"], "--labels -1 0 1 or --labels 0 1"),
    ],
)
def test_numbers_that_may_not_be_classes_are_refused(tmp_path, labels, message):
    with pytest.raises(ErcError, match=message):
        read_corpus("table", write(tmp_path / "t.csv", [f"1,a,{label}" for label in labels]))


def test_labels_settles_what_minus_one_means(tmp_path):
    path = write(tmp_path / "t.csv", ["1,a,-1", "1,b,0", "1,c,1.0"])
    for classes, first in ((["-1", "0", "1"], "-1"), (["0", "1"], None)):
        turns = turns_in(read_corpus("table", path, classes=classes).split("all"))
        assert [turn["majority"] for turn in turns] == [first, "0", "1"]


def test_splits_that_json_names_are_kept(tmp_path):
    splits = {
        name: [[{"text": name, "label": "sad"}]] * size
        for name, size in {"test": 3, "dev": 2, "train": 1}.items()
    }
    (tmp_path / "t.json").write_text(json.dumps(splits))
    assert sizes(tmp_path / "t.json") == {"train": 1, "validation": 2, "test": 3}


@pytest.mark.parametrize("layout", ["a table a split", "one table", "no table"])
def test_hugging_face_audio_folders(tmp_path, layout):
    names = [
        f"{split}/{label}/0.wav" for split in ("train", "validation", "test") for label in ("sad", "glad")
    ]
    for name in names:
        (tmp_path / "data" / name).parent.mkdir(parents=True)
        (tmp_path / "data" / name).touch()
    if layout == "one table":
        write(
            tmp_path / "metadata.csv",
            [f"data/{name},{name.split('/')[1]}" for name in names],
            "file_name,label",
        )
    for folder in (tmp_path / "data").iterdir() if layout == "a table a split" else ():
        write(folder / "metadata.csv", ["sad/0.wav,sad", "glad/0.wav,glad"], "file_name,label")
    corpus = read_corpus("table", tmp_path)
    found = {
        (split, turn["majority"], turn["audio"])
        for split, rows in corpus.dialogues.items()
        for turn in turns_in(rows)
    }
    assert found == {(*name.split("/")[:2], str(tmp_path / "data" / name)) for name in names}
    assert len(corpus.split("all")) == 6


def test_columns_reach_the_corpus(tmp_path):
    path = write(tmp_path / "t.csv", ["1,a,sad,mad"], "order,review,first,second")
    corpus = read_corpus(
        "table", path, columns={"dialogue_id": "order", "text": "review", "labels": ["first", "second"]}
    )
    assert turns_in(corpus.split("all"))[0]["labels"] == ["sad", "mad"]
    with pytest.raises(ErcError, match="--column is for --corpus table"):
        read_corpus("meld", path, columns={"text": "review"})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("row-per-rater.csv", {"votes": 30, "classes": {"angry": 2, "happy": 3, "neutral": 2, "sad": 3}}),
        ("label-studio.json", {"votes": 30, "classes": {"angry": 2, "happy": 3, "neutral": 2, "sad": 3}}),
        ("label-studio-choices.csv", {"class_votes": {"angry": 2, "happy": 3, "neutral": 6, "sad": 3}}),
        ("minus-one.csv", {"unlabelled": 10, "classes": {"0": 2, "1": 3, "2": 2, "3": 3}}),
        ("float-label.csv", {"classes": {"0": 2, "1": 2}}),
        ("rater-id.csv", {"class_votes": {"anger": 3, "joy": 3}}),
        ("onehot.csv", {"votes": 3, "classes": {"0": 1, "1": 1, "2": 1}}),
        ("hf-rows.jsonl", {"dialogues": 2, "turns": 5, "votes": 5}),
        ("audiofolder", {"with_audio": 6}),
    ],
)
def test_tables_that_were_once_misread(name, expected):
    counts = corpus_stats(read_corpus("table", shared_data("../cases/tables") / name))
    assert {key: counts[key] for key in expected} == expected
