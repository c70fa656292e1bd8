"""Splits and folds that keep a voice on one side."""

import pytest
from corpus_fixtures import write_iemocap
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import write_rows

from erc import ErcError, read_corpus
from erc.datasets_scripts import Corpus
from erc.datasets_scripts.folds import make_folds
from erc.datasets_scripts.groups import overlap
from erc.datasets_scripts.schema import all_turns, new_dialogue
from erc.model.turns_erc import new_turn


def table(folder, casts, audio=True, **options):
    rows = [
        {
            "dialogue_id": n,
            "speaker": name,
            "text": f"line {n % 3}",
            "audio": "a.wav" * audio,
            "labels": "ab"[n % 2],
        }
        for n, cast in enumerate(casts)
        for name in cast
    ]
    return read_corpus("table", write_rows(folder / "turns.csv", rows), **options)


def voices(dialogues):
    return {turn["speaker"] for turn in all_turns(dialogues)}


@pytest.mark.parametrize("name", ["Actor {}", "{}", "speaker_{}"])
def test_recorded_people_are_drawn_by_speaker_unless_overridden(tmp_path, name):
    casts = [[name.format(n % 20)] for n in range(200)]
    corpus = table(tmp_path, casts)
    assert corpus.group_by == "speaker" and [len(voices(part)) for part in corpus.dialogues.values()] == [
        16,
        2,
        2,
    ]
    assert overlap(corpus.split("train"), corpus.split("test"), corpus.conventions) == {
        "test_speakers": 2,
        "shared_speakers": 0,
        "test_texts": 20,
        "shared_texts": 20,
    }
    for other in (table(tmp_path, casts, group_by="dialogue"), table(tmp_path, casts, audio=False)):
        assert overlap(other.split("train"), other.split("test"), other.conventions)["shared_speakers"] > 2
    assert table(tmp_path, casts, audio=False, group_by="speaker").group_by == "speaker"


@pytest.mark.parametrize(
    "roles", [("Agent", "customer"), ("A", "B"), ("SPEAKER_00", "SPEAKER_01"), ("0", "1")]
)
def test_roles_are_not_people(tmp_path, roles):
    corpus = table(tmp_path, [roles] * 30)
    assert corpus.group_by == "dialogue" and not any("flatter" in note for note in corpus.notes)
    with pytest.raises(ErcError, match="not only roles"):
        table(tmp_path, [roles] * 30, group_by="speaker")


def test_named_agents_stay_apart_though_every_call_has_a_customer(tmp_path):
    corpus = table(tmp_path, [("customer", f"Agent {n % 5}") for n in range(30)])
    assert voices(corpus.split("train")) & voices(corpus.split("test")) == {"customer"}


def test_people_who_link_all_dialogues_are_noted_or_refused(tmp_path):
    casts = [("Ana", f"Guest {n}") for n in range(30)]
    assert any("flatter new voices" in note for note in table(tmp_path, casts).notes)
    with pytest.raises(ErcError, match="impossible"):
        table(tmp_path, casts, group_by="speaker")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.integers(2, 9), min_size=6, max_size=15), st.integers(2, 6), st.integers(0, 9))
def test_k_folds_test_each_dialogue_once_and_share_no_speaker(sizes, count, seed):
    dialogues = [
        new_dialogue(
            f"{person}-{n}", "t", [new_turn(1, speaker=f"Person {person}.", audio="a.wav", labels=["a"])]
        )
        for person, size in enumerate(sizes)
        for n in range(size)
    ]
    folds = make_folds(Corpus("table", {"train": dialogues}, ("a",), "", "", split_seed=seed), kfold=count)
    assert sorted(one["dialogue_id"] for fold in folds for one in fold.test) == sorted(
        d["dialogue_id"] for d in dialogues
    )
    for fold in folds:
        parts = [voices(part) for part in (fold.train, fold.validation, fold.test)]
        assert all(parts) and sum(map(len, parts)) == len(sizes) and len(fold.all) == len(dialogues)


def test_iemocaps_speakers_are_people_within_a_session(tmp_path):
    for fold in make_folds(read_corpus("iemocap", write_iemocap(tmp_path)), kfold=5):
        assert fold.group_by == "speaker" and len({one["dialogue_id"][:5] for one in fold.test}) == 1
