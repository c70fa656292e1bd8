"""Runs that are stopped, repeated or shared among processes end as one plain run does."""

import errno
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from safetensors.torch import load_file
from tiny import train, train_flags, write_table
from torch.testing import assert_close

from erc.cli import main
from erc.training import cache, features, run, trainer

OPTIONS = {
    "max_steps": 9,
    "eval_steps": 3,
    "save_steps": 2,
    "seeds": [0, 1],
    "text_tuning": "lora",
    "audio_tuning": "frozen",
    "dialogue_layers": 1,
    "batch_turns": 24,
}
REPOSITORY = Path(__file__).parents[1].parent


def weights(output):
    return {fold.name: load_file(fold / "model.safetensors") for fold in output.glob("fold-*")}


@pytest.fixture(scope="module")
def uninterrupted(encoders, table, tmp_path_factory):
    output = tmp_path_factory.mktemp("uninterrupted")
    return train(encoders, table, output, "dpn-kl", **OPTIONS), weights(output)


def fail_on_call(monkeypatch, owner, name, call, error):
    real, calls = getattr(owner, name), []

    def failing(*args, **kwargs):
        calls.append(1)
        if len(calls) == call:
            raise error
        return real(*args, **kwargs)

    monkeypatch.setattr(owner, name, failing)


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (features.FeatureStore, "_encode", 2),
        (trainer.ErcTrainer, "training_step", 6),
        (trainer.ErcTrainer, "_save_rng_state", 3),
        (run, "write_card", 1),
        (run, "fit", 2),
    ],
    ids=["extraction", "mid-epoch", "saving a step", "saving the fold", "between folds"],
)
def test_an_interrupted_run_resumes(encoders, table, tmp_path, monkeypatch, uninterrupted, owner, name, call):
    monkeypatch.setenv("ERC_CACHE", str(tmp_path / "cache"))
    fail_on_call(monkeypatch, owner, name, call, KeyboardInterrupt)
    output = tmp_path / "run"
    assert main(["train", *train_flags(encoders, table, output, "dpn-kl", **OPTIONS)]) == 130
    assert len(list(output.rglob("checkpoint-*/trainer_state.json"))) <= 2
    assert train(encoders, table, output, "dpn-kl", **OPTIONS) == uninterrupted[0]
    assert_close(weights(output), uninterrupted[1], rtol=0, atol=0)
    assert not list(output.rglob("checkpoint-*"))


def test_a_killed_run_resumes(encoders, table, tmp_path, uninterrupted, capsys):
    script = (
        "import os, erc.cli, erc.training.run as r; r.write_card = lambda *_: os._exit(9); erc.cli.main()"
    )
    arguments = train_flags(encoders, table, tmp_path, "dpn-kl", **OPTIONS)
    assert (
        subprocess.run([sys.executable, "-c", script, "train", *arguments], capture_output=True).returncode
        == 9
    )
    assert not (tmp_path / "fold-1").exists()
    assert train(encoders, table, tmp_path, "dpn-kl", **OPTIONS) == uninterrupted[0]
    assert "Resuming from step 9" in capsys.readouterr().err
    assert not list(tmp_path.glob(".partial*"))


def test_a_stored_run_with_settings_that_are_gone_takes_another_seed(encoders, table, tmp_path):
    train(encoders, table, tmp_path, audio=None)
    run = json.loads((tmp_path / "run.json").read_text())
    run["identity"] |= {"audio_mix": True, "audio_encoder": "openai/whisper-base"}
    del run["identity"]["kfold"], run["identity"]["kfold_groups"]
    (tmp_path / "run.json").write_text(json.dumps(run))
    (tmp_path / "fold-1/resamples.json").unlink()
    respelt = {"bert": f"{encoders['bert']}/"}
    assert len(train(respelt, table, tmp_path, audio=None, seeds=[0, 1])["folds"]) == 2


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("run.json", "", "not valid JSON"),
        ("run.json", "[]", "does not describe a run"),
        ("config.json", "{}", "is a checkpoint"),
    ],
)
def test_a_folder_that_is_not_a_run_is_refused(encoders, table, tmp_path, capsys, file, content, message):
    (tmp_path / file).write_text(content)
    assert main(["train", *train_flags(encoders, table, tmp_path, audio=None)]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == [file]


def test_the_launcher_does_not_leave_a_cpu_run_on_one_thread(tmp_path):
    script = tmp_path / "threads.py"
    script.write_text(
        "import torch, erc.processes as p; p.use_all_cores('cpu'); print(torch.get_num_threads())"
    )
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    command = [sys.executable, "-m", "accelerate.commands.launch", "--num_processes", "1", script]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert int(done.stdout) == min(psutil.cpu_count(logical=False), len(psutil.Process().cpu_affinity()))


def test_other_settings_or_data_are_refused(encoders, tmp_path, capsys):
    table, output = write_table(tmp_path, 10), tmp_path / "run"
    train(encoders, table, output, audio=None)
    before = (output / "results.json").read_bytes()
    assert main(["train", *train_flags(encoders, table, output, audio=None, learning_rate=0.1)]) == 1
    assert "learning_rate was 0.00025, and is now 0.1" in capsys.readouterr().err
    table.write_text(table.read_text().replace("good", "great", 1))
    assert main(["train", *train_flags(encoders, table, output, audio=None)]) == 1
    assert "data was" in capsys.readouterr().err
    assert (output / "results.json").read_bytes() == before


def test_a_full_disk_and_a_nan_loss_stop_with_their_cause(encoders, table, tmp_path, monkeypatch, capsys):
    assert (
        main(["train", *train_flags(encoders, table, tmp_path / "nan", audio=None, learning_rate=1e30)]) == 1
    )
    assert "the loss is nan at step" in capsys.readouterr().err
    fail_on_call(monkeypatch, trainer, "save_file", 1, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
    assert main(["train", *train_flags(encoders, table, tmp_path / "full", audio=None)]) == 1
    assert "the disk is full" in capsys.readouterr().err


def test_the_cache_follows_its_inputs_and_rebuilds_damaged_entries(encoders, tmp_path, monkeypatch):
    monkeypatch.setenv("ERC_CACHE", str(tmp_path / "cache"))
    table, runs = write_table(tmp_path, 5), iter(range(9))

    def entries(encoders=encoders, **options):
        train(encoders, table, tmp_path / f"run{next(runs)}", text=None, max_steps=1, **options)
        return {path: cache.is_whole(path) for path in (tmp_path / "cache/features").iterdir()}

    first = entries()
    truncated, flipped, _ = first
    truncated.write_bytes(truncated.read_bytes()[:50])
    flipped.write_bytes(flipped.read_bytes()[:-4] + b"oops")
    assert not cache.is_whole(truncated) and not cache.is_whole(flipped)
    assert entries() == first == dict.fromkeys(first, True)
    assert len(entries(audio_layers=2)) == 6
    other = Path(shutil.copytree(encoders["wav2vec2"], tmp_path / "other"))
    (other / "model.safetensors").write_bytes((other / "model.safetensors").read_bytes()[:-4] + b"\0\0\x80?")
    assert len(entries({"wav2vec2": str(other)})) == 9
    for take in range(1, 8):
        shutil.copy(tmp_path / "0.wav", tmp_path / f"{take}.wav")
    assert len(entries()) == 12


def test_two_ranks_and_accumulation_match_one_process(encoders, table, tmp_path):
    text = Path(shutil.copytree(encoders["bert"], tmp_path / "bert"))
    config = json.loads((text / "config.json").read_text())
    (text / "config.json").write_text(json.dumps({**config, "hidden_dropout_prob": 0.0}))
    encoders = {**encoders, "bert": str(text)}
    options = {
        "dropout": 0,
        "input_dropout": 0,
        "modality_dropout": 0,
        "optim": "sgd",
        "learning_rate": 0.3,
        "encoder_learning_rate": 0.3,
    }
    one = train(encoders, table, tmp_path / "one", per_device_train_batch_size=6, **options)

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = f"-m accelerate.commands.launch --multi_gpu --num_processes 2 --main_process_port {port}"
    launch += " --main_process_ip 127.0.0.1"
    arguments = train_flags(
        encoders,
        table,
        tmp_path / "two",
        per_device_train_batch_size=1,
        gradient_accumulation_steps=3,
        **options,
    )
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = {
        **os.environ,
        "ACCELERATE_USE_CPU": "true",
        "GLOO_SOCKET_IFNAME": loopback,
        "ERC_CACHE": str(tmp_path / "cache"),
    }
    command = [sys.executable, *launch.split(), str(REPOSITORY / "train.py"), *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]

    assert json.loads((tmp_path / "two/fold-1/training.json").read_text())["settings"]["world_size"] == 2
    assert done.stdout.count("WA") == 1
    assert json.loads((tmp_path / "two/results.json").read_text())["mean"] == pytest.approx(
        one["mean"], abs=2e-3
    )
    learned = [
        {k: v for k, v in weights(tmp_path / run)["fold-1"].items() if "calibration" not in k}
        for run in ("one", "two")
    ]
    assert_close(*learned, atol=1e-4, rtol=1e-4)
