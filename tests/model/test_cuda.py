"""On a real GPU, where there is one."""

import warnings
from copy import deepcopy

import numpy as np
import pytest
import torch
from tiny import (
    AUDIO_CONFIGS,
    TEXT_CONFIGS,
    dialogue,
    saved_predictions,
    scores,
    tiny_pipeline,
    tiny_settings,
)

import erc
from erc.training.recipes import Settings
from erc.training.tuning import tuning

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
SYSTEMS = [
    *(("default", text, None) for text in TEXT_CONFIGS if text != "bart"),
    *(("default", "roberta", audio) for audio in AUDIO_CONFIGS),
    ("dpn-kl", "bert", "wav2vec2"),
    ("cogbart", "bart", None),
]


def on_cuda(pipe, dtype):
    return erc.ErcPipeline(model=deepcopy(pipe.model), processor=pipe.processor, dtype=dtype, device="cuda")


@pytest.mark.parametrize("system", SYSTEMS, ids=str)
def test_batches_and_streams_equal_the_cpus(encoders, system):
    pipe, turns = tiny_pipeline(encoders, *system), dialogue(14)["turns"]
    expected = scores(pipe(turns))
    for dtype, tolerance in (("float32", 1e-4), ("bfloat16", 0.02), ("float16", 0.02)):
        other = on_cuda(pipe, dtype)
        found = scores(other(turns))
        np.testing.assert_allclose(found, expected, atol=3 * tolerance, err_msg=dtype)
        np.testing.assert_allclose(
            scores(map(other.stream().push, turns)), found, atol=tolerance, err_msg=dtype
        )


@pytest.mark.parametrize("audio", ["whisper", "wav2vec2"])
def test_forty_turns_wait_for_the_gpu_at_most_ten_times(encoders, audio):
    pipe, turns = on_cuda(tiny_pipeline(encoders, "default", "roberta", audio), "auto"), dialogue(40)
    pipe(turns)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            pipe(turns)
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waits = [f"{one.filename}:{one.lineno}" for one in caught if "called a synchronizing" in str(one.message)]
    assert 0 < len(waits) <= 10, waits


def test_checkpointing_gives_the_same_gradients_under_dropout(encoders):
    pipe, gradients = on_cuda(tiny_pipeline(encoders, "soft"), "float32"), []
    inputs = {**pipe.processor(dialogue(6)), "labels": torch.arange(6) % 3}
    for recomputes in (False, True):
        model = deepcopy(pipe.model).train()
        if recomputes:
            model.activation_checkpointing_enable()
        with tuning(model, Settings(text_tuning="full", audio_tuning="full", encoder_dropout=True)):
            torch.manual_seed(0)
            weight = model.audio.backbone.feature_projection.projection.weight
            gradients.append(torch.autograd.grad(model(**inputs).loss, weight))
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize(
    ("system", "options"),
    [
        (("default", "roberta", "whisper"), {}),
        (("default", "roberta", "whisper"), {"fp16": True, "audio_tuning": "lora"}),
        (("dpn-kl", "bert", "wav2vec2"), {"stage_epochs": 0.1}),
        (("cogbart", "bart", None), {}),
    ],
    ids=str,
)
def test_a_run_saves_a_checkpoint_that_repeats_its_predictions_on_a_cpu(
    encoders, table, tmp_path, system, options
):
    erc.train(table, tmp_path, system[0], **tiny_settings(encoders, *system, max_steps=4, **options))
    turns = erc.load(tmp_path / "fold-1", device="cpu", dtype="float32")(
        erc.read_corpus("table", table).split("test")
    )
    found = np.concatenate(list(map(scores, turns)))
    np.testing.assert_allclose(found, scores(saved_predictions(tmp_path / "fold-1")), atol=0.05)
