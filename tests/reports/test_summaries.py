import argparse
import io
import random

import pandas as pd
import pytest
from test_reports import CLASSES, HOSTILE, UNREAD, dialogue, turn

from erc.cli.summary_flags import Summaries, add_summary_flags
from erc.model.errors_erc import ErcError
from erc.reports.summaries import summarize
from erc.reports.terminal import TableWriter


def angry(p, text="Hm.", **fields):
    return turn(text, (1 - p, 0, p), **fields)


CALL = dialogue(
    turn("Hello!", (0, 1, 0), speaker="agent", start=0),
    angry(0.9, "Thieves!", speaker="customer", start=65, end=67),
    UNREAD | {"speaker": "customer"},
    angry(0, "Bye.", speaker="customer", start=90),
)


def table(rows):
    TableWriter(stream := io.StringIO(), CLASSES).write_summaries(rows)
    return stream.getvalue()


def test_a_dialogues_row():
    (row,) = summarize(CALL)
    assert row.pop("scores") == pytest.approx({"neutral": 1.1 / 3, "joy": 1 / 3, "anger": 0.3})
    assert row == {
        **{"source": "calls.csv", "dialogue_id": "d1", "review_score": 0.9},
        **{"turns": 4, "unscored_turns": 1, "label": "neutral"},
        **{"worst_turn": 2, "worst_start": 65, "worst_end": 67, "worst_speaker": "customer"},
        **{"worst_text": "Thieves!", "worst_label": "anger", "worst_probability": 0.9},
        **{"opening_label": "joy", "opening_probability": 0},
        **{"closing_label": "neutral", "closing_probability": 0},
    }


def test_the_table_of_summaries():
    assert table(summarize([CALL, dialogue(dialogue_id="empty")])).splitlines() == [
        "Review  Dialogue",
        "  0.90  calls.csv, dialogue d1 (4 turns, 1 not read)",
        '        Worst at 1:05, customer (anger): "Thieves!"',
        "        Went from joy to neutral, and the watched labels from 0% to 0%",
        "        Mean: neutral 37%, joy 33%, anger 30%",
        "",
        "     -  calls.csv, dialogue empty (0 turns)",
    ]
    odd = dialogue(angry(0.9, HOSTILE * 9, speaker=HOSTILE), source=HOSTILE)
    for per in ("speaker", "dialogue"):
        assert all(line.isprintable() and len(line) <= 80 for line in table(summarize(odd, per)).splitlines())


def test_speakers_stay_with_their_dialogue_and_keep_its_numbering():
    rows = summarize([dialogue(angry(0.5), dialogue_id="mild"), CALL], per="speaker")
    assert [(row["speaker"], row["turns"], row["worst_turn"]) for row in rows] == [
        *(("agent", 1, 1), ("customer", 3, 2), ("Ana", 1, 1))
    ]


def test_watch_chooses_the_labels_and_the_speaker():
    assert summarize(CALL, watch="Happy")[0]["worst_text"] == "Hello!"
    first, second = summarize([dialogue(angry(1)), CALL], watch_speaker="Agent")
    assert (first["review_score"], first["closing_label"], second["review_score"]) == (0, "joy", None)


@pytest.mark.parametrize("seed", range(20))
def test_calm_turns_never_dilute_a_score_and_a_long_mild_call_stays_below_an_outburst(seed):
    chance = random.Random(seed)
    calm = [angry(chance.uniform(0, 0.3)) for _ in range(chance.randint(1, 500))]
    burst, cut = [angry(chance.uniform(0.7, 1))], chance.randint(0, len(calm))
    rows = summarize([calm * 3, calm[:cut] + burst + calm[cut:], burst])
    assert [row["dialogue_id"] for row in rows] == [2, 3, 1]
    assert rows[0]["worst_turn"] == cut + 1
    assert all(0 <= row["review_score"] <= 1 for row in rows)


def test_every_shape_that_a_pipeline_returns():
    flat = [angry(p, dialogue_id=name) for name, p in zip("abab", (0.1, 0.2, 0.3, 0.9), strict=True)]
    assert [(row["dialogue_id"], row["turns"]) for row in summarize(flat)] == [("b", 2), ("a", 2)]
    assert summarize(pd.DataFrame(flat)) == summarize(flat)
    assert [row["dialogue_id"] for row in summarize(iter([flat[:2], flat[2:], []]))] == [2, 1, 3]
    assert summarize([turn | {"label": None, "erc_label": turn["label"]} for turn in flat]) == summarize(flat)
    assert summarize([]) == []


def test_a_tables_rows_are_summarised_as_spoken_and_once_however_many_raters_they_have():
    spoken = [turn | {"turn": number} for number, turn in enumerate(CALL["turns"], 1)]
    assert summarize(spoken[::-1] * 2) == summarize(CALL["turns"])


@pytest.mark.parametrize(
    ("predictions", "options", "message"),
    [
        (CALL, {"watch": ["rage"]}, "cannot watch 'rage': the model's labels are neutral, joy, anger"),
        (CALL, {"watch_speaker": "client"}, "the speakers include agent, customer"),
        (CALL, {"per": "turn"}, "speaker, dialogue"),
        ([turn(classes="abc")], {}, r"\(a, b, c\) is known to be negative"),
        ([turn(scores={"neutral": 0.7})], {}, "without top_k"),
        ([{"text": "Hi"}], {}, "what the pipeline returns"),
        ("calls.csv", {}, "not a str"),
    ],
)
def test_mistakes_are_named(predictions, options, message):
    with pytest.raises(ErcError, match=message):
        summarize(predictions, **options)


def test_the_flags_give_the_rows_of_the_function():
    add_summary_flags(parser := argparse.ArgumentParser())
    flags = parser.parse_args(["--per", "speaker", "--watch", "joy", "--watch_speaker", "agent"])
    summaries = Summaries(flags, CLASSES)
    summaries.add(dialogue(turn(), dialogue_id="other"))
    with pytest.raises(ErcError, match="speakers include Ana"):
        summaries.check()
    summaries.add(CALL)
    summaries.check()
    assert summaries.rows() == summarize(
        [dialogue(turn(), dialogue_id="other"), CALL], "speaker", "joy", "agent"
    )
