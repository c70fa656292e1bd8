"""Saving, loading, publishing, and loading where the package is not installed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hub_stand_in import HubStandIn
from safetensors.torch import load_file, save_file
from tiny import dialogue, scores, tiny_pipeline, train, train_flags
from transformers import AutoModel, AutoProcessor
from transformers.utils.hub import hf_api

import erc
from erc.cli import main

FORMAT_1 = Path(__file__).parents[1] / "format-1"
WITHOUT_THE_PACKAGE = """
import json, sys
for library in ("erc", "datasets", "peft", "evaluate", "matplotlib"):
    sys.modules[library] = None
import torch
from transformers import AutoModel, AutoProcessor, pipeline

local, again, dialogue = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
options = {"trust_remote_code": True}
model = AutoModel.from_pretrained("ana/model", revision="fold-1-seed-1", **options)
inputs = AutoProcessor.from_pretrained("ana/model", revision="fold-1-seed-1", **options)(dialogue)
pipe = pipeline("emotion-in-conversation", model="ana/model", dtype="float32", **options)
pipe.save_pretrained(again)
stream = pipeline("emotion-in-conversation", model=again, dtype="float32", **options).stream()
print(json.dumps({
    "branch": model(**inputs).probabilities.tolist(),
    "main": pipe(dialogue),
    "stream": [stream.push(turn) for turn in dialogue["turns"]],
    "response": pipeline("emotion-in-conversation", model=local, **options).respond(dialogue),
}))
"""


@pytest.mark.parametrize(
    "system",
    [
        ("dpn-kl", "bert", "wav2vec2"),
        ("default", "roberta", "whisper"),
        ("cogbart", "bart", None),
        ("utterance", None, "wavlm"),
        *(("default", name, None) for name in ("modernbert", "deberta-v3", "qwen", "t5")),
    ],
    ids=lambda system: system[1] or system[2],
)
def test_saving_and_loading_change_nothing(encoders, tmp_path, system):
    pipe = tiny_pipeline(encoders, *system)
    pipe.save_pretrained(tmp_path)
    turns = dialogue(9)
    loaded = erc.load(tmp_path, dtype="float32", device="cpu")
    torch.testing.assert_close(loaded.model.state_dict(), pipe.model.state_dict(), rtol=0, atol=0)
    np.testing.assert_allclose(scores(loaded(turns)), scores(pipe(turns)), atol=1e-6)
    model, processor = AutoModel.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)
    np.testing.assert_allclose(
        model(**processor(turns)).probabilities.detach(), scores(pipe(turns)), atol=1e-5
    )


def test_push_then_load_without_the_package(encoders, table, tmp_path, capsys):
    turns = {
        "turns": [{"speaker": "Ana", "text": "good", "audio": str(table.parent / "0.wav")}, {"text": "bad"}]
    }
    train(encoders, table, tmp_path / "bart", "cogbart", "bart", None)
    response = erc.load(tmp_path / "bart/fold-1").respond(turns)
    arguments = [
        "train",
        *train_flags(encoders, table, tmp_path / "run", seeds=[0, 1]),
        "--push_to_hub",
        "--hub_model_id",
        "ana/model",
    ]
    with HubStandIn() as hub:
        hub.fail = True
        assert main(arguments) == 1
        assert "erc push" in capsys.readouterr().err
        hub.fail = False
        assert main(["push", str(tmp_path / "run"), "--hub_model_id", "ana/model"]) == 0
        assert main(arguments) == 0
        command = [
            sys.executable,
            "-c",
            WITHOUT_THE_PACKAGE,
            tmp_path / "bart/fold-1",
            tmp_path / "again",
            json.dumps(turns),
        ]
        done = subprocess.run(
            command, env=hub.env, cwd=tmp_path, capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
    assert done.returncode == 0, done.stderr[-3000:]

    repo = hub.repos["ana/model"]
    assert repo.private and set(repo.branches) == {"main", "fold-1", "fold-1-seed-1"}
    for name, content in repo.branches["main"].items():
        assert not name.endswith((".jsonl", ".bin", ".pt", ".wav"))
        assert str(tmp_path.parent).encode() not in content, name
    remote = json.loads(done.stdout)
    first, second = (
        erc.load(tmp_path / "run" / fold, dtype="float32")(turns) for fold in ("fold-1", "fold-1-seed-1")
    )
    np.testing.assert_allclose(remote["branch"], scores(second), atol=1e-5)
    np.testing.assert_allclose(scores(remote["main"]), scores(first), atol=1e-5)
    np.testing.assert_allclose(scores(remote["stream"]), scores(first), atol=1e-5)
    assert remote["response"] == response != ""


@pytest.mark.parametrize("name", ["1/default", "1/dpn-kl", "1/cogbart", "2/default", "3/default"])
def test_a_checkpoint_of_each_format_gives_its_recorded_outputs(name):
    checkpoint = FORMAT_1.parent / f"format-{name}"
    turns = json.loads((checkpoint / "expected.json").read_text())
    found = erc.load(checkpoint, dtype="float32")(
        {"turns": [{**t, "audio": checkpoint.parent / t["audio"]} for t in turns]}
    )
    np.testing.assert_allclose(scores(found), scores(turns), atol=1e-4)
    assert [t["agreement"] for t in found] == pytest.approx([t["agreement"] for t in turns], abs=1e-4)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda weights, config: weights.pop("dialogue.head.weight"),
            "1 missing, such as dialogue.head.weight",
        ),
        (lambda weights, config: config.update(vote_classes=["a", "b"]), "mismatched"),
        (lambda weights, config: config.update(dialogue_layers=1), "unexpected"),
        (lambda weights, config: config.update(format_version=99), "format version 99.*upgrade"),
        (lambda weights, config: config.update(model_type="bert"), "not an erc checkpoint"),
    ],
)
def test_a_damaged_checkpoint_fails_loudly(tmp_path, damage, message):
    folder = Path(shutil.copytree(FORMAT_1 / "default", tmp_path / "model"))
    weights, config = (
        load_file(FORMAT_1 / "default/model.safetensors"),
        json.loads((folder / "config.json").read_text()),
    )
    damage(weights, config)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(erc.ErcError, match=message):
        erc.load(folder)


def test_pickled_or_truncated_weights_and_absent_folders_are_refused(tmp_path):
    folder = Path(shutil.copytree(FORMAT_1 / "default", tmp_path / "fold-1"))
    torch.save(load_file(FORMAT_1 / "default/model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(erc.ErcError, match="cannot load"):
        erc.load(folder)
    (folder / "model.safetensors").unlink()
    for name, message in (
        (folder, "model.safetensors"),
        (tmp_path, "did you mean"),
        (tmp_path / "x", "no such folder"),
    ):
        with pytest.raises(erc.ErcError, match=message):
            erc.load(name)


IN_ITS_FOLDER = """
import json, sys
import torch
sys.modules["erc"] = None
for name in ("_linear_pointwise", "_reorder_linear_weight", "_convolution_pointwise"):
    setattr(torch.ops.mkldnn, name, None)
del torch.cpu._is_avx512_bf16_supported
from transformers import pipeline

turns = json.loads(sys.argv[1])
options = {"trust_remote_code": True, "dtype": "float32"}
pipes = [pipeline("emotion-in-conversation", model=folder, **options) for folder in sys.argv[2:]]
print(json.dumps([[pipe(turns), list(map(pipe.stream().push, turns))] for pipe in pipes]))
"""


def test_stored_code_predicts_from_inside_its_folder_without_private_operators(encoders, tmp_path):
    stored = FORMAT_1.parent / "format-3/default"  # it keeps the code that it was saved with
    expected = [json.loads((stored / "expected.json").read_text())]
    turns = [
        {"speaker": t["speaker"], "text": t["text"], "audio": str(stored.parent / t["audio"])}
        for t in expected[0]
    ]
    names = ("modernbert", "deberta-v3", "llama", "qwen", "mpnet")
    for name in names:
        pipe = tiny_pipeline(encoders, "default", name, "whisper")
        pipe.save_pretrained(tmp_path / name)
        expected.append(pipe(turns))
    assert all(path.stem.endswith("_erc") for path in (tmp_path / "llama").glob("*.py"))
    command = [
        sys.executable,
        "-B",
        "-c",
        IN_ITS_FOLDER,
        json.dumps(turns),
        stored,
        *(tmp_path / name for name in names),
    ]
    environment = {**os.environ, "HF_MODULES_CACHE": str(tmp_path / "modules")}
    done = subprocess.run(command, cwd=tmp_path / "llama", env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    for results, wanted in zip(json.loads(done.stdout), expected, strict=True):
        for found in results:
            np.testing.assert_allclose(scores(found), scores(wanted), atol=1e-4)


@pytest.fixture(scope="module")
def saved(encoders, tmp_path_factory):
    folder, pipe = tmp_path_factory.mktemp("saved"), tiny_pipeline(encoders, "default", "roberta", "whisper")
    pipe.model.fusion.features["text"].mean.normal_()
    pipe.model.calibration.bias.normal_()
    pipe.save_pretrained(folder)
    return folder


def test_loading_and_predicting_in_inference_mode(saved):
    with torch.inference_mode():
        pipe = erc.load(saved, dtype="bfloat16")
        inside = pipe(dialogue(5))
    np.testing.assert_array_equal(scores(inside), scores(erc.load(saved, dtype="bfloat16")(dialogue(5))))
    pipe.model(**pipe.processor(dialogue(5)), labels=torch.arange(5) % 3).loss.backward()


def test_a_16_bit_dtype_casts_only_what_autocast_would(saved):
    model = AutoModel.from_pretrained(saved, dtype=torch.bfloat16)
    assert model.text.backbone.encoder.layer[0].output.dense.weight.dtype == torch.bfloat16
    assert {value.dtype for name, value in model.state_dict().items() if ".backbone." not in name} == {
        torch.float32
    }
    found = model(**model.processor(dialogue(5))).probabilities.detach()
    np.testing.assert_allclose(found, scores(erc.load(saved, dtype="bfloat16")(dialogue(5))), atol=3e-3)


@pytest.mark.parametrize("labels", [{"num_labels": 5}, {"id2label": dict(enumerate("abcde"))}])
def test_other_labels_get_a_new_head_or_the_reason(saved, labels):
    with pytest.raises(erc.ErcError, match="pass ignore_mismatched_sizes=True"):
        AutoModel.from_pretrained(saved, **labels)
    model = AutoModel.from_pretrained(saved, **labels, ignore_mismatched_sizes=True)
    probabilities = model(**model.processor(dialogue(4))).probabilities
    assert probabilities.shape == (4, 5) and probabilities.isfinite().all() and probabilities.std() > 0
    assert not model.calibration.bias.any()
    assert model.fusion.product.weight.equal(erc.load(saved).model.fusion.product.weight)


def test_a_model_that_pushes_itself_can_be_loaded(saved):
    hf_api()  # as any earlier download does, this makes transformers' shared client
    with HubStandIn() as hub:
        assert hf_api().endpoint == hub.url
        AutoModel.from_pretrained(saved).push_to_hub("ana/own")
        np.testing.assert_array_equal(*(scores(erc.load(name)(dialogue(3))) for name in ("ana/own", saved)))


def test_weights_are_as_readable_as_the_other_files_and_a_missing_processor_is_named(saved, tmp_path):
    assert (saved / "model.safetensors").stat().st_mode == (saved / "config.json").stat().st_mode
    folder = shutil.copytree(saved, tmp_path / "copy", ignore=shutil.ignore_patterns("processor_config.json"))
    with pytest.raises(erc.ErcError, match=r"processor_config\.json"):
        erc.load(folder)


def test_a_checkpoint_that_was_trained_with_a_loss_that_is_gone_still_opens(tmp_path):
    folder = Path(shutil.copytree(FORMAT_1 / "default", tmp_path / "model"))
    config = json.loads((folder / "config.json").read_text()) | {"loss": "dirichlet-multinomial"}
    (folder / "config.json").write_text(json.dumps(config))
    np.testing.assert_array_equal(*(scores(erc.load(name)("yes")) for name in (folder, FORMAT_1 / "default")))
