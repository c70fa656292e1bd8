"""`erc predict` on users' tables and on folders: their columns, their order, and batches that resume."""

import csv
import io
import json
import os
import signal
import socket
import subprocess
import sys

import pandas
import pyarrow.parquet
import pytest
from tiny import train

import erc
from erc.cli import main, predictor

TABLE = (
    "ticket_id,created_at,author_type,body,label,account,source,p_x\n"
    "T1,2026-03-01T09:05Z,agent,no,-1,007,web,\n"
    "T2,2026-03-01T09:01Z,customer,we won,joy,008,mail,\n"
    "T1,2026-03-01T09:00Z,customer,yes,,007,web,\n"
    "T2,2026-03-01T09:02Z,agent,,joy,008,mail,\n"
)


@pytest.fixture(scope="module")
def checkpoint(encoders, table, tmp_path_factory):
    output = tmp_path_factory.mktemp("run")
    train(encoders, table, output, "default", "bert", None)
    return str(output / "fold-1")


@pytest.fixture
def predict(checkpoint, capsys):
    def predict(*arguments, status=0):
        assert main(["predict", *map(str, arguments), "--model", checkpoint]) == status
        return capsys.readouterr()

    return predict


@pytest.fixture
def calls(tmp_path):
    for name in ("a.txt", "a.md", "b.txt", "monday/a.txt"):
        (tmp_path / "calls" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "calls" / name).write_text(f"Ana: yes\nBen: no {name}\n")
    return tmp_path / "calls"


def results(folder):
    return {
        str(path.relative_to(folder)): path.stat().st_mtime_ns
        for path in folder.rglob("*.jsonl")
        if ".erc" not in path.parts
    }


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_table_keeps_its_columns_and_its_order(predict, tmp_path, form):
    (tmp_path / "t.csv").write_text(TABLE)
    errors = predict(tmp_path / "t.csv", "--format", form, "--output_dir", tmp_path / "out").err
    path = tmp_path / f"out/t.csv.{form}"
    rows = {
        "csv": lambda: list(csv.DictReader(io.StringIO(path.read_text()))),
        "jsonl": lambda: list(map(json.loads, path.read_text().splitlines())),
        "parquet": lambda: pyarrow.parquet.read_table(path).to_pylist(),
    }[form]()
    given = list(csv.DictReader(io.StringIO(TABLE)))
    assert [{name: row[name] for name in given[0]} for row in rows] == given
    assert [int(row["turn"]) for row in rows] == [2, 1, 1, 2] and rows[0]["erc_source"].endswith("t.csv")
    assert [bool(row["erc_label"]) for row in rows] == [True, True, True, False] and not rows[3]["entropy"]
    assert "text=body" in errors and "Turns moved" in errors and "neither words nor sound: 1" in errors


def test_parquet_results_can_be_joined(predict, tmp_path):
    (tmp_path / "a.txt").write_text("yes\n")
    (tmp_path / "b.txt").write_text("[0:01 - 0:02] Ana: no\n")
    predict(tmp_path, "--format", "parquet", "--output_dir", tmp_path / "out")
    assert pyarrow.parquet.read_table(tmp_path / "out")["start"].to_pylist() == [None, 1]


def test_python_keeps_the_columns_too(checkpoint, tmp_path):
    (tmp_path / "t.csv").write_text(TABLE.replace("body", "said"))
    pipe, frame = erc.load(checkpoint), pandas.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    for table in (tmp_path / "t.csv", frame):
        rows = pipe(table, columns={"text": "said"})
        assert [{name: row[name] for name in frame} for row in rows] == frame.to_dict("records")
        assert rows[0]["erc_label"] in pipe.labels


def test_each_rater_keeps_a_row_and_later_files_lose_no_column(predict, tmp_path):
    (tmp_path / "a.txt").write_text("Ana: yes\n")
    (tmp_path / "b.csv").write_text("id,rater,text,label\n1,A,yes,sad\n2,A,no,sad\n1,B,yes,mad\n")
    _, *rows = csv.DictReader(io.StringIO(predict(tmp_path, "--format", "csv").out))
    assert [row["labels"] for row in rows] == ["sad;mad", "sad", "sad;mad"]
    assert json.loads(rows[2]["other_fields"]) == {"id": "1", "rater": "B", "label": "mad"}


def test_notes_go_to_standard_error_in_every_format(predict, tmp_path):
    (tmp_path / "a.txt").write_text("A call\nAna: yes\n")
    (tmp_path / "a.pdf").touch()
    for flags in ([], ["--format", "csv"], ["--per", "dialogue", "--watch", erc_label(predict, tmp_path)]):
        output, errors = predict(tmp_path, *flags)
        assert "skipped as titles" in errors and "a.pdf" in errors and "skipped" not in output


def erc_label(predict, path):
    return json.loads(predict(path, "--format", "jsonl").out.splitlines()[0])["label"]


def test_a_batch_lists_failures_and_repeats_only_what_is_missing(predict, calls):
    out = calls / "out"
    (calls / "bad.csv").write_text("who,what\nAna,hi\n")
    assert "left" in predict(calls, "--output_dir", out, status=1).err
    before = results(out)
    assert sorted(before) == ["a.md.jsonl", "a.txt.jsonl", "b.txt.jsonl", "monday/a.txt.jsonl"]
    assert "bad.csv: found neither" in (out / "failures.txt").read_text()
    (calls / "bad.csv").write_text("speaker,text\nAna,hi\n")
    (calls / "b.txt").write_text("Ana: we won\n")
    flags = "--per", "dialogue", "--watch", erc_label(predict, calls / "a.txt"), "--report", out / "page.html"
    assert "predict: 2; skipped as finished: 3" in predict(calls, "--output_dir", out, *flags).err
    assert {name for name, time in results(out).items() if before.get(name) != time} == {
        "b.txt.jsonl",
        "bad.csv.jsonl",
        "dialogues.jsonl",
    }
    scores = [json.loads(line)["review_score"] for line in (out / "dialogues.jsonl").read_text().splitlines()]
    assert len(scores) == 5 and scores == sorted(scores, reverse=True)
    assert "monday/a.txt" in (out / "page.html").read_text() and not (out / "failures.txt").exists()
    assert predict(calls, "--format", "jsonl").out.count("\n") == 8


def test_a_batch_replaces_nothing_but_its_own_results(predict, calls, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "b.txt.jsonl").write_text("mine")
    assert "is not erc's" in predict(calls, "--output_dir", out, status=1).err
    assert "is the result of" in predict(calls / "monday", "--output_dir", out, status=1).err
    assert "another --language" in predict(calls, "--output_dir", out, "--language", "de", status=1).err
    (out / "dialogues.jsonl").write_text("mine")
    assert "dialogues.jsonl exists" in predict(calls, "--output_dir", out, "--per", "dialogue", status=1).err
    assert (out / "b.txt.jsonl").read_text() == "mine" and "monday" not in (
        out / "a.txt.jsonl"
    ).read_text().replace(str(tmp_path), "")


@pytest.mark.parametrize("folder", [".", "out"])
def test_a_batch_never_reads_its_own_output(predict, calls, folder):
    flags = "--output_dir", calls / folder, "--format", "table", "--per", "speaker", "--watch"
    flags += (erc_label(predict, calls / "a.txt"),)
    assert "predict: 4; skipped as finished: 0" in predict(*calls.iterdir(), *flags).err
    for inputs in ([calls], [path for path in calls.iterdir() if path.name != ".erc"]):
        assert "predict: 0; skipped as finished: 4" in predict(*inputs, *flags).err


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_batch_that_was_killed_goes_on(predict, calls, checkpoint, tmp_path, monkeypatch):
    def read(path, **options):
        if path.endswith("b.txt"):
            os.kill(os.getpid(), signal.SIGKILL)
        return erc.read_conversations(path, **options)

    if not (child := os.fork()):
        try:
            monkeypatch.setattr(predictor, "read_conversations", read)
            monkeypatch.setattr(predictor, "GROUP_TURNS", 1)
            main(["predict", str(calls), "--output_dir", str(tmp_path / "out"), "--model", checkpoint])
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    before = results(tmp_path / "out")
    assert "skipped as finished: 2" in predict(calls, "--output_dir", tmp_path / "out").err
    assert len(before) == 2 and before.items() < results(tmp_path / "out").items()


def test_two_processes_share_the_files(calls, checkpoint, tmp_path):
    (calls / "a.srt").write_text("broken")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = f"launch --multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port}"
    command = [sys.executable, "-m", "accelerate.commands.accelerate_cli", *launch.split(), "-m", "erc.cli"]
    done = subprocess.run(
        [*command, "predict", calls, "--output_dir", tmp_path / "out", "--model", checkpoint],
        env=os.environ | {"ACCELERATE_USE_CPU": "true", "GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert "Process 1 of 2: 1 of 3" in done.stderr and "Process 2 of 2: 2 of 2" in done.stderr
    assert done.returncode and len(results(tmp_path / "out")) == 4
    assert "a.srt" in (tmp_path / "out/failures.txt").read_text()
