import csv
import datetime
import io
import json
import math
import statistics
from pathlib import Path

import numpy as np
import pytest
from rich.cells import cell_len

from erc.evaluate_metrics.scores import score
from erc.reports.results import comparison_table, mean_and_deviation, results_table
from erc.reports.text import printable
from erc.reports.writers import WRITERS, json_line

CLASSES = ["neutral", "joy", "anger"]
HOSTILE = "\x1b[2J\x9b31m\u202e\ud800[bold]</script><img src=x>"


def turn(text="Hello.", p=(0.7, 0.2, 0.1), classes=CLASSES, **fields):
    return {
        "speaker": "Ana",
        "text": text,
        "label": classes[int(np.argmax(p))],
        "scores": dict(zip(classes, p, strict=True)),
        "entropy": -sum(x * math.log(x) for x in p if x),
        "agreement": None,
        "modalities": ["text"],
    } | fields


def heard(words, tone, **fields):
    sides = {"text_scores": turn(p=words)["scores"], "audio_scores": turn(p=tone)["scores"]}
    return turn(p=np.mean([words, tone], 0).tolist(), modalities=["text", "audio"], **sides | fields)


UNREAD = turn("Sawubona", [1 / 3] * 3, label=None, modalities=[])


def dialogue(*turns, **fields):
    return {"dialogue_id": "d1", "source": "calls.csv", "notes": [], "turns": list(turns)} | fields


def written(name, *dialogues, classes=CLASSES, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding, newline="")
    writer = WRITERS[name](stream, classes)
    for item in dialogues:
        writer.write(item)
    return stream.buffer.getvalue().decode(encoding)


def test_printable_spells_out_control_codes_and_keeps_languages():
    assert printable("a\x1b[0m\r\nb\tc\u202e") == r"a\x1b[0m b c\u202e"
    assert printable("é 日本語 می\u200cخواهم 👩\u200d💻") == "é 日本語 می\u200cخواهم 👩\u200d💻"


def test_table_shows_likely_classes_with_bars():
    shown = written("table", dialogue(turn(), turn("Yes!", (0, 1, 0), speaker=0), notes=["A note."]))
    assert shown.splitlines() == [
        "calls.csv, dialogue d1",
        "A note.",
        "The model read the words, not the tone of voice.",
        "",
        "#  Speaker  Text    Emotion",
        "1  Ana      Hello.  neutral  70% █████▋",
        "                    joy      20% █▋",
        "2  0        Yes!    joy     100% ████████",
    ]


def test_table_says_what_was_read_once_and_again_when_it_changes():
    heard = turn(modalities=["text", "audio"])
    shown = written("table", dialogue(), dialogue(turn()), dialogue(turn()), dialogue(heard, heard, turn()))
    assert shown.count("No turns.") == 1
    assert shown.count("The model read") == 2
    assert "the words and the voice (2 turns)" in shown


def test_table_marks_where_words_and_tone_disagree_and_what_was_not_read():
    calm, glad, angry, cross = (0.9, 0, 0.1), (0, 1, 0), (0.1, 0, 0.9), (0.45, 0, 0.55)
    alike = [heard(glad, calm), heard(angry, cross), heard((0.55, 0, 0.45), cross)]
    assert "!" not in written("table", dialogue(*alike))
    shown = written("table", dialogue(heard(calm, angry, agreement=0.5), heard(angry, calm), UNREAD))
    assert [line for line in squeezed(shown) if line.startswith("!")] == [
        "! marks a turn whose words and tone disagree.",
        *("! words neutral 90%", "! tone anger 90%", "! words anger 90%", "! tone neutral 90%"),
    ]
    assert squeezed(shown)[-1] == "3 Ana Sawubona not read"


def test_table_fits_80_columns_and_cuts_nothing():
    texts = ["talk " * 100, "日本語" * 40, "z" * 200]
    turns = [turn(text, speaker="Wolfeschlegelsteinhausen", start=3723.5, agreement=0.8) for text in texts]
    shown = written("table", dialogue(*turns))
    assert max(map(cell_len, shown.splitlines())) <= 80
    assert (shown.count("talk"), shown.count("語"), shown.count("z")) == (100, 40, 200)
    assert "1:02:03" in shown
    assert len({cell_len(line) for line in shown.splitlines() if line.endswith("80%")}) == 1


def test_table_leaves_out_empty_columns():
    shown = written("table", dialogue(turn(None, speaker=None, modalities=["audio"])))
    assert "#  Emotion" in shown


@pytest.mark.parametrize("name", ["table", "jsonl", "csv"])
@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
def test_no_control_code_reaches_a_terminal(name, encoding):
    classes = [HOSTILE, "é", "語"]
    odd = turn(HOSTILE + " é語", classes=classes, speaker=HOSTILE, labels=[HOSTILE], **{HOSTILE: HOSTILE})
    odd_dialogue = dialogue(odd, dialogue_id=HOSTILE, source=HOSTILE, notes=[HOSTILE])
    shown = written(name, odd_dialogue, classes=classes, encoding=encoding)
    assert shown.replace("\n", "").isprintable()
    assert "[bold]" in shown
    if name == "jsonl":
        assert json.loads(shown)["text"] == odd["text"]


def test_jsonl_has_every_field_and_the_turns_place():
    lines = written("jsonl", dialogue(turn(), turn("B", mood="x"))).splitlines()
    assert json.loads(lines[1]) == {
        "source": "calls.csv",
        "dialogue_id": "d1",
        "turn": 2,
        **turn("B", mood="x"),
    }


def test_json_line_takes_any_field_and_leaves_out_samples():
    fields = {"n": np.int64(3), "gap": np.float32("nan"), "day": datetime.date(2020, 1, 2)}
    parsed = json.loads(json_line(turn(audio={"array": np.zeros(9), "sampling_rate": 8000}, **fields)))
    assert parsed == turn(n=3, gap=None, day="2020-01-02")
    assert json.loads(json_line(turn(audio=Path("a.wav"))))["audio"] == "a.wav"


def test_csv_has_one_header_and_loses_no_field():
    first, second = turn('a, "b"\nc', labels=["joy", "anger"], team="x"), turn(team="y", late=-1)
    rows = list(csv.DictReader(io.StringIO(written("csv", dialogue(first), dialogue(), dialogue(second)))))
    assert [row["text"] for row in rows] == ['a, "b"\nc', "Hello."]
    assert [row["team"] for row in rows] == ["x", "y"]
    assert [row["other_fields"] for row in rows] == ["", '{"late": -1}']
    assert (rows[0]["labels"], rows[0]["p_joy"], rows[0]["agreement"]) == ("joy;anger", "0.2", "")


@pytest.mark.parametrize("formula", ["=1+1", "+1", "-A1", "@SUM(A1)", "\t=1", " =1"])
def test_csv_formulas_stay_text(formula):
    odd = turn(formula, speaker=formula, labels=[formula], balance=-5, **{formula: 1})
    header, row = csv.reader(io.StringIO(written("csv", dialogue(odd, dialogue_id=formula))))
    assert [cell for cell in header + row if cell.lstrip().startswith(tuple("=+-@"))] == ["-5"]


def results(*folds):
    mean, std = mean_and_deviation(folds)
    return {"folds": folds, "mean": mean, "std": std}


def squeezed(table):
    return [" ".join(line.split()) for line in table.splitlines()]


def test_results_table_has_deviations_chance_and_subsets():
    common = {"seed": 0, "aupr_entropy": 0.8, "aupr_chance": 0.75, "kl": 0.5}
    folds = [
        {"fold": n, "wa": wa, "subsets": {"chat": {"wa": wa / 2, "turns_per_score": {"wa": 4}}}} | common
        for n, wa in [(1, 0.6), (2, 0.8)]
    ]
    assert results(*folds)["std"]["wa"] == statistics.stdev([0.6, 0.8])
    assert squeezed(results_table(results(*folds))) == [
        "Mean ± deviation over 2 folds",
        "Score Test",
        "WA, % 70.00 ± 14.14",
        "AUPR (entropy), % 80.00 ± 0.00",
        "AUPR by chance, % 75.00 ± 0.00",
        "KL 0.500 ± 0.000",
        "",
        "By subset",
        "Subset Turns WA",
        "Test: chat 8 35.00 ± 7.07",
    ]
    assert "±" not in results_table(results(folds[0]))


def test_scores_table_has_classes_and_confusion():
    scores = score([[0.8, 0.1, 0.1], [0.8, 0.1, 0.1], [0.1, 0.8, 0.1]], [0, 1, 1], CLASSES)
    lines = squeezed(comparison_table("test", {"model": scores}, {"model": CLASSES}, "table"))
    assert {"WA, % 66.67", "joy 2 66.67", "anger 0 -", "neutral joy anger", "joy 1 1 0"} <= set(lines)
