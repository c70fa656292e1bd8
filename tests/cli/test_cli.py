import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from tiny import dialogue, scores, train

import erc
from erc.cli import VERBS, main, stream


@pytest.fixture(scope="module")
def checkpoint(encoders, table, tmp_path_factory):
    output = tmp_path_factory.mktemp("run")
    train(encoders, table, output, "cogbart", "bart", None, loss="soft")
    return str(output / "fold-1")


def give_input(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))


def test_help_never_imports_torch():
    script = """
import contextlib, sys
from erc.cli import VERBS, main
for verb in [[], *([verb] for verb in VERBS)]:
    with contextlib.suppress(SystemExit):
        main([*verb, "--help"])
sys.exit("torch" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.count("usage:") == 1 + len(VERBS)


def test_predict_writes_each_format_and_a_report(checkpoint, tmp_path, capsys, monkeypatch):
    expected = erc.load(checkpoint)(
        {"turns": [{"speaker": "Ana", "text": "yes"}, {"speaker": "Ben", "text": "no"}]}
    )
    outputs = {}
    for form in ("table", "jsonl", "csv"):
        give_input(monkeypatch, "Ana: yes\nBen: no\n")
        assert (
            main(
                [
                    "predict",
                    "-",
                    "--model",
                    checkpoint,
                    "--format",
                    form,
                    "--report",
                    str(tmp_path / "page.html"),
                ]
            )
            == 0
        )
        outputs[form] = capsys.readouterr().out
    np.testing.assert_allclose(
        scores(map(json.loads, outputs["jsonl"].splitlines())), scores(expected), atol=1e-6
    )
    assert "tone of voice" in outputs["table"] and expected[0]["label"] in outputs["table"]
    assert len(outputs["csv"].splitlines()) == 3
    assert "Ben" in (tmp_path / "page.html").read_text()


def test_the_stream_keeps_conversations_apart_and_survives_bad_lines(checkpoint, capsys, monkeypatch):
    dialogues = {name: dialogue(12, seed, audio=False)["turns"] for seed, name in enumerate("abc")}
    lines = [
        json.dumps({"dialogue_id": name, "note": n, **turns[n]})
        for n in range(12)
        for name, turns in dialogues.items()
    ]
    lines[5:5] = ["{broken", "", '{"speaker": "Ana"}', "x" * 900]
    monkeypatch.setattr(stream, "CACHED_CONVERSATIONS", 2)
    monkeypatch.setattr(stream, "MAX_STREAM_LINE_BYTES", 400)
    give_input(monkeypatch, "\r\n".join(lines))
    assert main(["predict", "--stream", "--model", checkpoint, "--dtype", "float32"]) == 1
    output, errors = capsys.readouterr()
    assert [line.split(",")[1].split(":")[0] for line in errors.splitlines()] == [
        " line 6",
        " line 8",
        " line 9",
    ]
    results, pipe = [json.loads(line) for line in output.splitlines()], erc.load(checkpoint, dtype="float32")
    assert [result["line"] for result in results if "error" in result] == [6, 8, 9]
    assert len(results) == len(lines) - 1
    for name, turns in dialogues.items():
        own = [turn for turn in results if turn.get("dialogue_id") == name]
        assert [turn["note"] for turn in own] == list(range(12))
        np.testing.assert_allclose(scores(own), scores(pipe({"turns": turns})), atol=1e-5)


def test_respond_generates_the_next_turn(checkpoint, capsys, monkeypatch):
    give_input(monkeypatch, "Ana: yes\nBen: we won\n")
    assert main(["respond", "-", "--model", checkpoint]) == 0
    turns = [{"speaker": "Ana", "text": "yes"}, {"speaker": "Ben", "text": "we won"}]
    assert capsys.readouterr().out.strip() == erc.load(checkpoint).respond({"turns": turns}) != ""


def test_evaluate_draws_the_figures(checkpoint, table, tmp_path, capsys):
    arguments = ["evaluate", "--model", checkpoint, "--data_dir", str(table), "--output_dir", str(tmp_path)]
    assert main([*arguments, "--tsne", "--dialogue", "d9"]) == 0
    assert "AUPR" in capsys.readouterr().out
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        "dialogue",
        "confusion",
        "precision-recall",
        "tsne",
    }
    assert main([*arguments, "--dialogue", "nowhere"]) == 1
    assert "no dialogue 'nowhere'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "message"), [("--device", "no device './x'"), ("--model", "no such folder")]
)
def test_a_wrong_device_or_model_gets_one_message(checkpoint, capsys, monkeypatch, flag, message):
    give_input(monkeypatch, "Ana: yes\n")
    assert main(["predict", "-", "--model", checkpoint, flag, "./x"]) == 1
    assert message in capsys.readouterr().err


def test_a_streamed_conversation_can_be_closed(checkpoint, capsys, monkeypatch):
    turn = {"dialogue_id": "a", "speaker": "Ana", "text": "yes"}
    lines = [
        turn,
        turn,
        {"dialogue_id": "a", "close": True},
        turn | {"close": True},
        turn,
        {"dialogue_id": "b"},
    ]
    give_input(monkeypatch, "\n".join(map(json.dumps, [lines[0] | {"text": "no"}, *lines[1:]])))
    assert main(["predict", "--stream", "--model", checkpoint]) == 1
    _, continued, closed, afresh, again, refused = map(json.loads, capsys.readouterr().out.splitlines())
    assert closed["closed"] and afresh["closed"] and refused["dialogue_id"] == "b" and refused["error"]
    assert afresh["scores"] == again["scores"] != continued["scores"]


def test_an_unwritable_report_is_found_before_any_work(tmp_path, capsys, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("erc.cli.predictor.read_conversations", None)
    assert main(["predict", "-", "--report", str(tmp_path / "file/page.html")]) == 1
    assert "cannot write" in capsys.readouterr().err


def test_a_reader_that_stops_early_does_not_lose_the_report(checkpoint, tmp_path):
    (tmp_path / "chat.txt").write_text("Ana: yes\nBen: no\n" * 20)
    command = ["predict", "--model", checkpoint, tmp_path / "chat.txt", "--report", tmp_path / "page.html"]
    with subprocess.Popen([sys.executable, "-m", "erc.cli", *command], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0 and "Ben" in (tmp_path / "page.html").read_text()


def test_redirected_output_is_utf_8_whatever_the_systems_code_page():
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [sys.executable, "-m", "erc.cli", "train", "--help"], env=environment, capture_output=True
    )
    assert done.returncode == 0 and "λ" in done.stdout.decode()
