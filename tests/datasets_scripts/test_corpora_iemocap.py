import shutil
from collections import Counter

import pytest
from corpus_fixtures import private_cache, turns_in, write_iemocap  # noqa: F401

from erc.datasets_scripts import load_corpus, read_corpus
from erc.model.audio_erc import clip_seconds
from erc.model.errors_erc import ErcError
from erc.model.votes_erc import Panel


@pytest.fixture
def root(tmp_path):
    return write_iemocap(tmp_path, sessions=(1, 3))


def first_turns(root):
    return read_corpus("iemocap", root).splits["session1"][0]["turns"]


def edit(root, folder, old, new):
    path = root / "Session1" / "dialog" / folder / "Ses01F_impro01.txt"
    path.write_text(path.read_text().replace(old, new, 1))


def test_sessions_dialogues_and_classes(root):
    corpus = read_corpus("iemocap", root)
    assert list(corpus.splits) == ["session1", "session3"]
    assert (corpus.panel, corpus.has("text"), corpus.has("audio")) == (Panel(3), True, True)
    session = corpus.splits["session3"]
    assert list(session["dialogue_id"]) == ["Ses03F_impro01", "Ses03M_impro05a", "Ses03M_script01_1b"]
    assert list(session["subset"]) == ["improvised", "improvised", "scripted"]
    assert Counter(turn["majority"] for turn in turns_in(session)) == {
        **{"neutral": 4, "happy": 3, "excited": 2, "sad": 3, "angry": 3, "frustrated": 3},
        **{"surprised": 1, "fearful": 1, None: 4},
    }
    assert corpus.notes == ("Transcript lines that belong to no rated turn, left out: 18",)


def test_turns_follow_the_transcript_and_keep_every_vote(root):
    turns = first_turns(root)
    assert "".join(turn["speaker"] for turn in turns) == "FMMFFMMF"
    assert [turn["majority"] for turn in turns[:5]] == ["frustrated", "neutral", "happy", "excited", None]
    assert turns[0]["labels"] == ["frustrated", "angry", "frustrated", "other"]
    assert [turn["self_labels"] for turn in turns[:2]] == [["neutral"], []]
    assert turns[4]["text"] == "Well: if you say so."


def test_audio_is_the_clip_then_the_recording_then_none(root):
    turn = first_turns(root)[1]
    assert turn["audio"].endswith("Ses01F_impro01_M000.wav") and turn["start"] is turn["end"] is None
    shutil.rmtree(root / "Session1" / "sentences")
    turn = first_turns(root)[1]
    assert turn["audio"].endswith("Ses01F_impro01.wav") and (turn["start"], turn["end"]) == (0.35, 0.65)
    assert clip_seconds(turn) == pytest.approx(0.3)
    shutil.rmtree(root / "Session1" / "dialog" / "wav")
    assert not read_corpus("iemocap", root, sessions=[1]).has("audio")


def test_a_missing_clip_keeps_its_path_for_the_check_before_training(root):
    shutil.rmtree(root / "Session1" / "dialog" / "wav")
    next(root.rglob("Ses01F_impro01_F000.wav")).unlink()
    with pytest.raises(ErcError, match="Ses01F_impro01_F000"):
        clip_seconds(first_turns(root)[0])


def test_folder_above_and_single_session(root, capsys):
    assert list(load_corpus("iemocap", root.parent)) == ["session1", "session3"]
    assert "left out: 18" in capsys.readouterr().err
    assert list(load_corpus("iemocap", root / "Session3")) == ["session3"]


def test_absent_session_and_wrong_folder(root):
    with pytest.raises(ErcError, match="lacks IEMOCAP session 5; it holds session1, session3"):
        read_corpus("iemocap", root, sessions=[1, 5])
    with pytest.raises(ErcError, match="Session1 to Session5"):
        read_corpus("iemocap", root / "Session1" / "dialog")


@pytest.mark.parametrize(
    ("folder", "old", "new", "message"),
    [
        ("EmoEvaluation", "Frustration;", "Boredom;", r"impro01.txt, row 4: unknown label 'Boredom'"),
        ("EmoEvaluation", "[0.1000 -", "[soon -", "row 3: neither a turn's header"),
        ("transcriptions", "impro01_F000", "impro01_FXX0", "no line for Ses01F_impro01_F000"),
        ("transcriptions", "impro01_F001", "impro01_F000", "F000 occurs twice"),
    ],
)
def test_damaged_files_are_named(root, folder, old, new, message):
    edit(root, folder, old, new)
    with pytest.raises(ErcError, match=message):
        read_corpus("iemocap", root)


def test_votes_overrule_the_header(root):
    edit(root, "EmoEvaluation", "\tfru\t", "\tang\t")
    assert first_turns(root)[0]["majority"] == "frustrated"
    assert any("contradicts" in note for note in read_corpus("iemocap", root).notes)


def test_digest_survives_a_move_but_not_a_change(root, tmp_path):
    digest = read_corpus("iemocap", root).digest
    moved = root.rename(tmp_path / "moved")
    assert read_corpus("iemocap", moved).digest == digest
    assert first_turns(moved)[0]["audio"].startswith(str(moved))
    next(moved.rglob("Ses01F_impro01_F000.wav")).write_bytes(b"other")
    changed = read_corpus("iemocap", moved).digest
    edit(moved, "transcriptions", "bus", "cab")
    assert len({digest, changed, read_corpus("iemocap", moved).digest}) == 3
    assert first_turns(moved)[0]["text"] == "The cab left without me."


def test_a_damaged_cache_entry_is_rebuilt(root, private_cache):  # noqa: F811
    expected = first_turns(root)
    entries = list(private_cache.rglob("*.arrow"))
    assert len(entries) == 2
    for entry in entries:
        entry.write_bytes(b"\0" * entry.stat().st_size)
    assert first_turns(root) == expected
    assert read_corpus("iemocap", root).splits["session1"].cache_files
