"""Causal, anonymous, and the same in batches and streams, for every kind of model."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import dialogue, scores, tiny_pipeline

from erc import ErcError
from erc.model import batching_erc as batching
from erc.model.conversation_erc import Conversation
from erc.model.windows_erc import fill_windows

SYSTEMS = {
    "paper": ("dpn-kl", "bert", "wav2vec2"),
    "default": ("default", "roberta", "whisper"),
    "default-wavlm": ("default", "albert", "wavlm"),
    "cogbart": ("cogbart", "bart", None),
    **{
        name: ("default", name, None) for name in ("modernbert", "deberta-v3", "llama", "qwen", "mpnet", "t5")
    },
    "audio": ("soft", None, "hubert"),
}


@pytest.fixture(scope="module", params=SYSTEMS)
def pipe(request, encoders):
    return tiny_pipeline(encoders, *SYSTEMS[request.param])


def same(first, second):
    np.testing.assert_allclose(scores(first), scores(second), atol=1e-5)


def test_later_turns_change_nothing(pipe):
    turns = dialogue(20)["turns"]
    whole = pipe({"turns": turns})
    for length in (1, 5, 6, 7, 15):
        same(pipe({"turns": turns[:length]}), whole[:length])


def test_an_earlier_turn_changes_a_prediction(pipe):
    turns = dialogue(3)["turns"]
    other = [{**dialogue(1, seed=9)["turns"][0], "speaker": turns[0]["speaker"]}, *turns[1:]]
    assert np.abs(scores(pipe({"turns": turns}))[-1] - scores(pipe({"turns": other}))[-1]).max() > 1e-5


def test_batch_companions_and_their_padding_change_nothing(pipe):
    dialogues = [dialogue(length, seed=length) for length in (2, 17, 0, 1, 6)]
    for one, together in zip(dialogues, pipe(dialogues), strict=True):
        same(pipe(one), together)


def test_the_size_of_batches_changes_nothing(pipe, monkeypatch):
    dialogues = [dialogue(length, seed=length) for length in (23, 3, 9)]
    expected = pipe(dialogues)
    monkeypatch.setattr(batching, "BATCH_TURNS", 7)
    for found, wanted in zip(pipe(iter(dialogues)), expected, strict=True):
        same(found, wanted)


def test_renaming_speakers_changes_nothing(pipe):
    turns = dialogue(12)["turns"]
    names = {"Ana": "Cy", "Ben": 7, "Cy": "Ana"}
    same(pipe({"turns": turns}), pipe({"turns": [{**t, "speaker": names[t["speaker"]]} for t in turns]}))


def test_interleaved_streams_equal_the_batch_far_past_the_window(pipe):
    dialogues = [dialogue(30, seed=seed) for seed in (1, 2)]
    dialogues[0]["turns"][8]["text"] = "the bus left again " * 40  # longer than any window
    streams, pushed = [pipe.stream(), pipe.stream()], [[], []]
    for index in range(30):
        for stream, one, results in zip(streams, dialogues, pushed, strict=True):
            results.append(stream.push(one["turns"][index]))
        if index % 7 == 0:
            streams[1].release_cache()
    for results, batch in zip(pushed, pipe(dialogues), strict=True):
        same(results, batch)
        assert [t["agreement"] for t in results] == pytest.approx([t["agreement"] for t in batch], abs=1e-4)
    state = streams[0].conversation
    assert len(state.turns) <= 6
    assert sum(len(piece.tokens) for piece in state.text) <= 24
    assert all(keys.shape[2] <= 24 for keys, _ in state.text_cache.values())


def test_a_refused_turn_leaves_the_stream_as_it_was(pipe):
    turns, stream = dialogue(2)["turns"], pipe.stream()
    first = stream.push(turns[0])
    with pytest.raises(ErcError, match="turn 2: `text` must be a string"):
        stream.push({"speaker": "Dee", "text": 7})
    same([first, stream.push(turns[1])], pipe({"turns": turns}))


def test_no_turn_is_scored_beyond_the_window(pipe):
    widths = []
    hook = pipe.model.dialogue.register_forward_pre_hook(
        lambda _, args: widths.append(args[0].vectors.shape[1])
    )
    assert len(pipe(dialogue(40))) == 40
    hook.remove()
    assert max(widths) == pipe.model.config.window


def test_bfloat16_stays_close_to_float32(pipe, monkeypatch):
    exact = scores(pipe(dialogue(8)))
    monkeypatch.setattr(pipe, "compute_dtype", torch.bfloat16)
    assert 0 < np.abs(scores(pipe(dialogue(8))) - exact).max() < 0.05


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_in_16_bits_later_turns_companions_and_streams_change_only_the_rounding(pipe, monkeypatch, dtype):
    monkeypatch.setattr(pipe, "compute_dtype", dtype)
    turns, stream = dialogue(9)["turns"], pipe.stream()
    whole = scores(pipe(turns))
    for other in (pipe(turns[:4]), pipe([dialogue(7, seed=3), turns])[1], list(map(stream.push, turns))):
        np.testing.assert_allclose(scores(other), whole[: len(other)], atol=0.02)


def test_with_gradients_on_the_whole_state_is_continued(pipe):
    turns, state = dialogue(14)["turns"], Conversation(text_cache={})
    found = []
    for start in range(0, 14, 2):
        with torch.set_grad_enabled(start % 6 > 0):
            inputs = pipe.processor({"turns": turns[start : start + 2]}, [state])
            found += pipe.model(**inputs, conversations=[state]).probabilities.tolist()
    np.testing.assert_allclose(found, scores(pipe(turns)), atol=1e-5)


def test_a_turn_that_the_model_cannot_read_does_not_number_its_speaker(encoders):
    pipe = tiny_pipeline(encoders, "cogbart", "bart", None)
    turns, stream = [{"speaker": "Ana", "text": "yes"}, {"speaker": "Ben", "text": "no"}], pipe.stream()
    with pytest.raises(ErcError, match="has no text"):
        stream.push({"speaker": "Dee", "audio": dialogue(1)["turns"][0]["audio"]})
    same(list(map(stream.push, turns)), pipe(turns))


@pytest.mark.parametrize(
    "edit",
    [
        lambda layer: layer.weight.data.mul_(3),
        lambda layer: layer.bias.data.add_(torch.linspace(-1, 1, 24)),
        lambda layer: setattr(layer.weight, "data", layer.weight.data * 3),
        lambda layer: setattr(layer, "bias", torch.nn.Parameter(torch.linspace(-1, 1, 24))),
        lambda layer: layer.load_state_dict({name: -value for name, value in layer.state_dict().items()}),
    ],
)
def test_changed_weights_reach_the_prepared_layers(encoders, edit):
    pipe = tiny_pipeline(encoders, "default", audio=None)
    pipe.compute_dtype = torch.bfloat16  # in which every layer keeps a copy
    before = scores(pipe(dialogue(3)))
    edit(pipe.model.text.backbone.encoder.layer[0].output.dense)
    fresh = type(pipe)(model=deepcopy(pipe.model), processor=pipe.processor, dtype="bfloat16", device="cpu")
    assert np.abs(scores(fresh(dialogue(3))) - before).max() > 1e-3
    same(pipe(dialogue(3)), fresh(dialogue(3)))


def test_an_encoder_that_loses_the_layout_fails_and_never_sees_ahead(encoders):
    pipe = tiny_pipeline(encoders, "default", audio=None)
    pipe.model.text.backbone.encoder.register_forward_pre_hook(
        lambda _, args, kwargs: (args, {k: v for k, v in kwargs.items() if k != "layout"}), with_kwargs=True
    )
    with pytest.raises(ErcError, match="turns would see later ones"):
        pipe(dialogue(3))


def test_the_two_sided_window_looks_ahead_and_cannot_stream(encoders, monkeypatch):
    pipe = tiny_pipeline(encoders, "cogbart", "bart", None, two_sided=True)
    turns = dialogue(14)["turns"]
    whole = pipe({"turns": turns})
    assert np.abs(scores(pipe({"turns": turns[:2]})) - scores(whole[:2])).max() > 1e-4
    monkeypatch.setattr(batching, "BATCH_TURNS", 8)
    same(pipe([dialogue(1), {"turns": turns}])[1], whole)
    with pytest.raises(ErcError, match="two-sided"):
        pipe.stream()


def test_real_names_reach_the_model_when_asked_for(encoders):
    pipe = tiny_pipeline(encoders, "cogbart", "bart", None, speaker_prefix="name")
    ana, ben = (scores(pipe({"turns": [{"speaker": name, "text": "yes"}]})) for name in ("Ana", "Ben"))
    assert np.abs(ana - ben).max() > 1e-4


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.integers(1, 10), max_size=40), st.integers(0, 10), st.integers(0, 40))
def test_windows_are_bounded_and_do_not_depend_on_how_items_arrive(costs, carry, cut):
    def seen(windows):
        return [w.items[: index + 1] for w in windows for index in range(w.context, len(w.items))]

    items = range(len(costs))
    whole = fill_windows([], items, 10, carry, costs.__getitem__)
    assert [view[-1] for view in seen(whole)] == list(items)
    assert all(sum(costs[item] for item in window.items) <= 10 for window in whole)
    first = fill_windows([], items[:cut], 10, carry, costs.__getitem__)
    rest = fill_windows(first[-1].items if first else [], items[cut:], 10, carry, costs.__getitem__)
    assert seen(first) + seen(rest) == seen(whole)


def test_choosing_another_attention_does_not_let_turns_see_ahead(encoders):
    pipe = tiny_pipeline(encoders, "default", audio=None)
    expected = pipe(dialogue(5))
    pipe.model.set_attn_implementation("sdpa")
    same(pipe(dialogue(5)), expected)


def test_a_model_cast_to_bfloat16_still_predicts(pipe):
    cast = type(pipe)(
        model=deepcopy(pipe.model).bfloat16(), processor=pipe.processor, dtype="bfloat16", device="cpu"
    )
    np.testing.assert_allclose(scores(cast(dialogue(8))), scores(pipe(dialogue(8))), atol=0.08)
