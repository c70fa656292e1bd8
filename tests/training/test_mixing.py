"""Training on several corpora at once."""

import json
from dataclasses import replace

import pytest
import torch
from tiny import dialogue, tiny_pipeline, train, write_rows

import erc
from erc.evaluation.tasks import training_task
from erc.training.examples import Collator, Segments
from erc.training.mixing import borrowed_dialogues, widened


def words(path, labels, count=30):
    """Single turns, in which each word has its own votes."""
    rows = [
        {"dialogue_id": f"{word}{number}", "text": f"{word} {path.stem}{number}", "labels": votes}
        for number in range(count)
        for word, votes in labels.items()
    ]
    return write_rows(path, rows)


def test_a_shared_label_is_learnt_from_the_other_corpus_and_its_own_labels_are_not_reported(
    encoders, tmp_path
):
    main = words(tmp_path / "main.csv", {"good": "happy", "bad": "angry"})
    other = words(
        tmp_path / "other.csv", {"won": "joy;joy;bored", "why": "anger;anger;anger", "bus": "bored"}
    )
    options = {"max_steps": 60, "learning_rate": 0.02, "batch_turns": 16}
    train(encoders, main, tmp_path / "run", "default", "roberta", None, also=other, **options)
    pipe = erc.load(tmp_path / "run/fold-1")
    assert [pipe(f"{word} x")[0]["label"] for word in ("good", "bad", "won", "why")] == ["happy", "angry"] * 2
    assert sorted(pipe.labels) == ["angry", "happy"] and pipe.model.config.head_size == 2
    assert pipe.model.config.panel is None
    record = json.loads((tmp_path / "run/fold-1/training.json").read_text())
    assert record["also"][0]["dialogues"] == {"train": 90} and record["corpus"]["dialogues"]["train"] < 60


def test_a_turn_says_nothing_about_labels_that_its_annotators_could_not_choose(encoders, table, tmp_path):
    pipe, main = tiny_pipeline(encoders, "default", "roberta", None), erc.read_corpus("table", table)
    other = erc.read_corpus(
        "table", words(tmp_path / "o.csv", {"won": "joy", "bus": "bored"}), split_seed=None
    )
    classes, before = training_task(main, None, True).learned, pipe(dialogue(3))
    segments = Segments(borrowed_dialogues(main, [other], classes, []), classes, 6, False, 0)
    with widened(pipe.model, segments.classes):
        pipe.model(**Collator(pipe.processor, segments.classes, is_mixed=True)([segments[0]])).loss.backward()
        moved = pipe.model.dialogue.head.bias.grad.ne(0).tolist()
    assert {name for name, did in zip(segments.classes.names, moved, strict=True) if did} == {
        "happy",
        "also:bored",
    }
    assert [turn["scores"] for turn in pipe(dialogue(3))] == [turn["scores"] for turn in before]
    assert torch.Size([3]) == pipe.model.dialogue.head.bias.shape


def test_held_out_data_never_comes_back_through_another_corpus(table):
    main = erc.read_corpus("table", table)
    classes, everything = (
        training_task(main, None, True).learned,
        replace(main, dialogues={"train": main.split("all")}),
    )
    borrowed = borrowed_dialogues(main, [everything], classes, main.split("test"))
    assert len(borrowed) == len(main.split("all")) - len(main.split("test"))
    with pytest.raises(erc.ErcError, match="emorynlp would leak test data"):
        borrowed_dialogues(replace(main, name="meld"), [replace(main, name="emorynlp")], classes, [])
