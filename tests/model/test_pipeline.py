"""The forms of input that the pipeline takes, its options, and ensembles."""

import io
import json
from types import SimpleNamespace

import datasets
import numpy as np
import pandas
import pytest
import soundfile
import torch
from tiny import dialogue, scores, tiny_pipeline, tone, write_rows

import erc
from erc.cli import main

TURNS = [{"speaker": "user", "text": "the bus left"}, {"speaker": "assistant", "text": "sorry"}]


@pytest.fixture(scope="module")
def pipe(encoders):
    return tiny_pipeline(encoders, "default", "roberta", "whisper")


def same(first, second):
    np.testing.assert_allclose(scores(first), scores(second), atol=1e-4)


def test_a_list_of_turns_is_one_conversation_and_a_list_of_conversations_a_batch(pipe):
    expected = pipe({"turns": TURNS})
    messages = [
        {"role": "system", "content": "good"},
        {"role": "user", "content": [{"type": "text", "text": "the bus left"}]},
        {"role": "assistant", "content": None, "tool_calls": []},
        {"role": "assistant", "content": "sorry"},
    ]
    for inputs in (TURNS, messages, {"messages": messages}, pandas.DataFrame(TURNS)):
        same(pipe(inputs), expected)
    same(pipe("the bus left"), expected[:1])
    same(pipe(["the bus left", "sorry"]), pipe([{"text": turn["text"]} for turn in TURNS]))
    for batch in ([TURNS, ["sorry"]], iter([messages, "sorry"])):
        first, second = pipe(batch)
        same(first + second, expected + pipe("sorry"))
    assert pipe([]) == []


def test_tables_and_files_are_grouped_by_dialogue(pipe, tmp_path):
    rows = [{"dialogue_id": name, **turn} for turn in TURNS for name in "ab"]
    first, second = pipe(TURNS)
    for table in (pandas.DataFrame(rows).assign(audio=np.nan), datasets.Dataset.from_list(rows)):
        same(pipe(table), [first, first, second, second])
    path = write_rows(tmp_path / "my turns.csv", rows)
    for name in (path, str(path)):
        same(found := pipe(name), [first, first, second, second])
        assert [turn["dialogue_id"] for turn in found] == list("abab")
    renamed = pandas.DataFrame(rows).rename(columns={"text": "body"})
    same(pipe(renamed, columns={"text": "body"}), [first, first, second, second])
    assert pipe([str(path)])[0]["text"] == str(path)  # inside a list, a string is always text
    with pytest.raises(erc.ErcError, match=r"absent\.csv"):
        pipe("absent.csv")


def test_every_form_of_datasets_audio(pipe, encoders, tmp_path):
    samples, data = tone(440, 0.3), io.BytesIO()
    soundfile.write(data, samples, 16_000, "FLOAT", format="WAV")
    (tmp_path / "a.wav").write_bytes(data.getvalue())
    decoded = SimpleNamespace(data=torch.from_numpy(samples)[None], sample_rate=16_000)
    expected = pipe([{"audio": (samples, 16_000)}])
    for audio in (
        {"array": samples, "sampling_rate": 16_000, "path": "gone.wav"},
        {"bytes": data.getvalue(), "path": None},
        {"bytes": None, "path": str(tmp_path / "a.wav")},
        SimpleNamespace(get_all_samples=lambda: decoded),
    ):
        same(pipe(audio), expected)
        same(pipe({"audio": audio}), expected)
    column = datasets.Dataset.from_dict({"audio": [str(tmp_path / "a.wav")] * 2})
    for turns in pipe(column.cast_column("audio", datasets.Audio(decode=False))):
        same(turns, expected)
    listener = tiny_pipeline(encoders, "default", None, "whisper")
    same(listener(tmp_path / "a.wav"), listener((samples, 16_000)))


def test_the_usual_options(pipe):
    whole = pipe(TURNS)[1]["scores"]
    assert list(pipe(TURNS, top_k=2)[1]["scores"]) == sorted(whole, key=whole.get, reverse=True)[:2]
    turn = pipe(TURNS, return_tensors=True, output_hidden_states=True)[1]
    inputs = pipe.processor({"turns": TURNS})
    output = pipe.model(**inputs, output_hidden_states=True)
    torch.testing.assert_close(
        (turn["scores"], turn["embedding"]), (output.probabilities[1], output.hidden_states[-1][1])
    )
    assert pipe.model(**inputs).hidden_states is None
    assert pipe.model(**inputs, return_dict=False)[0].equal(output.logits)
    assert isinstance(pipe.processor({"turns": TURNS}, return_tensors="np")["input_ids"], np.ndarray)
    assert (
        len(type(pipe)(model=pipe.model, processor=pipe.processor, top_k=1).stream().push("yes")["scores"])
        == 1
    )
    with pytest.raises(TypeError, match="topk"):
        pipe(TURNS, topk=1)


def test_batch_size_is_the_most_turns_in_a_pass(pipe):
    sizes, turns = [], dialogue(10)
    with pipe.model.register_forward_hook(lambda model, _, output: sizes.append(len(output.logits))):
        same(pipe(turns, batch_size=4), pipe(turns))
    assert sizes == [4, 4, 2, 10]


def test_an_ensemble_averages_batches_streams_and_the_command_line(encoders, tmp_path, capsys):
    names = [tmp_path / name for name in ("roberta", "llama")]
    for name, audio in zip(names, ("whisper", None), strict=True):
        tiny_pipeline(encoders, "default", name.name, audio).save_pretrained(name)
    turns, ensemble = dialogue(9, audio=False)["turns"], erc.load(names, dtype="float32")
    members = [erc.load(name, dtype="float32")(turns) for name in names]
    expected, stream = np.mean(list(map(scores, members)), 0), ensemble.stream()
    with pytest.raises(erc.ErcError, match="has no text"):  # only the second member refuses it
        stream.push({"speaker": "Dee", "audio": (tone(440), 16_000)})
    path = write_rows(tmp_path / "turns.csv", turns)
    assert (
        main(["predict", "--format", "jsonl", "--dtype", "float32", "--model", *map(str, names), str(path)])
        == 0
    )
    printed = list(map(json.loads, capsys.readouterr().out.splitlines()))
    for found in (ensemble(turns), next(ensemble(iter([turns]))), list(map(stream.push, turns)), printed):
        np.testing.assert_allclose(scores(found), expected, atol=1e-5)
        assert found[0]["agreement"] == pytest.approx(
            np.mean([one[0]["agreement"] for one in members]), abs=1e-4
        )
        assert [turn["label"] for turn in found] == [ensemble.labels[n] for n in expected.argmax(1)]
    ensemble.members[1].model.config.id2label[0] = "other"
    with pytest.raises(erc.ErcError, match="same labels"):
        type(ensemble)(ensemble.members)
