"""The HTTP API gives the library's results, to any number of clients at once."""

import base64
import gc
import http.client
import io
import json
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from serving import Client, eventually, held, refusal, serving
from tiny import dialogue, scores, tiny_pipeline, tone

import erc
from erc.server import conversations

TURNS = dialogue(40, audio=False)["turns"]
TABLE = "dialogue_id,speaker,body\na,Ana,good\na,Ben,awful\nb,Cy,the bus left\n"


@pytest.fixture(scope="module")
def pipe(encoders):
    return tiny_pipeline(encoders, "default")


@pytest.fixture(scope="module")
def client(pipe):
    with serving(lambda: pipe) as client:
        yield client


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    """Lists what is in the folder that uploads are saved to."""
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path / "temporary"))
    folder.mkdir()
    return lambda: list(folder.iterdir())


def wav(samples, rate=16_000):
    soundfile.write(file := io.BytesIO(), samples, rate, format="WAV", subtype="FLOAT")
    return file.getvalue()


def assert_same(ours, library):
    np.testing.assert_allclose(scores(ours), scores(library), atol=1e-5)


def post(client, path, turn):
    with Client(client.url, None) as own:
        return own.post(path, json=turn)


def test_a_conversation_gets_the_librarys_turns_summaries_and_report(client, pipe):
    body, expected = {"dialogue_id": 7, "turns": TURNS}, pipe(TURNS)
    answer = client.post("/v1/predict", json=body).json()
    assert_same(answer["turns"], expected)
    assert answer["turns"][0].keys() == expected[0].keys()
    rows = client.post("/v1/predict?per=speaker&watch=happy", json=body).json()["summaries"]
    assert rows == erc.summarize(answer, "speaker", ["happy"])
    assert client.post("/v1/review", json=answer).json()["summaries"] == erc.summarize(answer)
    for path, sent in (("predict", body), ("review", answer)):
        assert client.post(f"/v1/{path}?format=html", json=sent).text.count("<article") == 40


def test_turns_may_be_strings_chat_messages_or_clips_and_keep_their_own_fields(client, pipe):
    turns = ["good", {"role": "user", "content": "bad", "tags": [1]}, {"text": "no", "text_scores": 3}]
    clip = {"text": "yes", "audio_base64": base64.b64encode(wav(tone(300))).decode()}
    expected = pipe([*turns, {"text": "yes", "audio": (tone(300), 16_000)}])
    path = client.start()
    pushed = [client.post(path, json=turn).json() for turn in [*turns, clip]]
    for results in (pushed, client.post("/v1/predict", json={"turns": [*turns, clip]}).json()["turns"]):
        assert_same(results, expected)
        assert (results[1]["tags"], results[3]["modalities"]) == ([1], ["text", "audio"])
        assert not {"audio", "audio_base64", "text_scores"} & {*results[2], *results[3]}


def test_a_chats_messages_need_no_conversion(client, pipe):
    messages = [{"role": "system", "content": "bad"}, {"role": "user", "content": "good"}]
    for body in (messages, {"messages": messages}, {"turns": messages}):
        (turn,) = client.post("/v1/predict", json=body).json()["turns"]
        assert_same([turn], pipe(messages))


def test_concurrent_conversations_never_mix_even_when_their_caches_are_released(client, pipe, monkeypatch):
    monkeypatch.setattr(conversations, "CACHED_CONVERSATIONS", 3)

    def talk(seed):
        with Client(client.url, None) as own:
            path, turns = own.start(), dialogue(10, seed, audio=False)["turns"]
            return turns, [own.post(path, json=turn).json() for turn in turns]

    with ThreadPoolExecutor(8) as clients:
        for turns, results in list(clients.map(talk, range(8))):
            assert_same(results, pipe(turns))
            assert [result["turn"] for result in results] == list(range(1, 11))


def test_waiting_turns_share_a_pass_and_a_bad_one_fails_alone(client, pipe, monkeypatch):
    turns, paths = [*TURNS[:4], {"speaker": "Ana"}], [client.start() for _ in range(5)]
    with ThreadPoolExecutor(5) as clients, held(monkeypatch, pipe, "push_together") as passes:
        answers = [clients.submit(post, client, paths[0], turns[0])]
        eventually(lambda: passes)
        answers += [clients.submit(post, client, *pair) for pair in zip(paths[1:], turns[1:], strict=True)]
        eventually(lambda: len(client.service.engine._batchers[False]._waiting) == 4)
    assert [len(streams) for streams, _ in passes[:2]] == [1, 4]
    assert refusal(answers[4].result()) == (422, "turn 1: the turn needs `text` or `audio`")
    assert_same([answer.result().json() for answer in answers[:4]], [pipe([turn])[0] for turn in turns[:4]])
    assert client.post(paths[4], json=TURNS[0]).json()["turn"] == 1


def test_conversations_are_limited_and_end_when_asked_or_idle(pipe):
    with serving(lambda: pipe, max_conversations=2) as client:
        ended, idle = client.start(), client.start()
        full = client.post("/v1/conversations")
        assert refusal(full) == (503, "the server is at its limit of 2 open conversations; try again soon")
        assert full.headers["Retry-After"] == "1"
        assert client.delete(ended.removesuffix("/turns")).status_code == 204
        busy = client.start()
        for one in client.service.conversations._open.values():
            one.used -= 899
        assert client.post(busy, json=TURNS[0]).ok
        time.sleep(1.05)
        assert [client.post(path, json=TURNS[0]).status_code for path in (ended, idle, busy)] == [
            404,
            404,
            200,
        ]
    with serving(lambda: pipe, idle_seconds=0.05) as client:
        client.start()
        eventually(lambda: not len(client.service.conversations))


def test_a_conversation_does_not_expire_while_its_turn_waits(client, pipe, monkeypatch):
    path = client.start()
    with ThreadPoolExecutor(1) as other, held(monkeypatch, pipe, "push_together") as passes:
        other.submit(post, client, path, TURNS[0])
        eventually(lambda: passes)
        for one in client.service.conversations._open.values():
            one.used -= 901
        client.start()
    assert client.post(path, json=TURNS[1]).json()["turn"] == 2


def test_memory_is_flat_over_10000_conversations(pipe):
    """One in forty gets a turn, to keep this quick. In benchmarks/server.py they all do."""
    with serving(lambda: pipe, idle_seconds=0.2) as client:
        connection = http.client.HTTPConnection(client.url.removeprefix("http://"))

        def call(method, path, body=None):
            connection.request(method, f"/v1/conversations{path}", body, {"Content-Type": "application/json"})
            return connection.getresponse().read()

        def blocks_after(count):
            for number in range(count):
                name = json.loads(call("POST", ""))["id"]
                if number % 80 < 2:
                    call("POST", f"/{name}/turns", '"good"')
                if number % 20 == 0:  # the others are abandoned
                    call("DELETE", f"/{name}")
            eventually(lambda: not len(client.service.conversations))
            gc.collect()
            return sys.getallocatedblocks()

        before = blocks_after(500)
        assert blocks_after(9_500) - before < 1_000


def test_an_upload_gets_the_librarys_results_and_leaves_nothing(client, pipe, tmp_path, uploads):
    (tmp_path / "chats.csv").write_text(TABLE)
    expected = pipe(erc.read_conversations(tmp_path / "chats.csv", columns={"text": "body"}))
    answer = client.upload("../../chats.csv", TABLE, column="text=body")
    for one, turns in zip(answer.json()["dialogues"], expected, strict=True):
        assert_same(one["turns"], turns)
        assert one["source"] == "chats.csv"
    rows = client.upload("chats.csv", TABLE, "?per=dialogue", column="text=body").json()["summaries"]
    assert rows == erc.summarize(answer.json()["dialogues"])

    files = {"file": ("a.csv", "text,start,end\ngood,0,0.1\n"), "audio": ("a.wav", wav(tone(300)))}
    heard = client.post("/v1/files", files=files)
    assert_same(heard.json()["dialogues"][0]["turns"], pipe([{"text": "good", "audio": (tone(300), 16_000)}]))
    assert "data-mp3=" in client.post("/v1/files?format=html", files=files).text
    status, cause = refusal(client.upload("broken.wav", b"RIFF rubbish"))
    assert (status, cause[:11]) == (422, "broken.wav:")
    assert str(tmp_path) not in answer.text + heard.text + cause
    assert not uploads()


def test_a_recording_past_the_limit_is_refused_under_any_name(client):
    soundfile.write(file := io.BytesIO(), np.zeros(14_401_000, np.int16), 1000, format="FLAC")
    for name in ("night.flac", "night.txt"):
        answer = client.upload(name, file.getvalue())
        assert refusal(answer) == (422, f"{name}: lasts longer than the limit of 4 hours")


def test_no_request_can_name_a_local_file(client, tmp_path):
    (path := tmp_path / "private.wav").write_bytes(wav(tone(300)))
    for audio in (str(path), {"path": str(path)}, path.as_uri()):
        turn = {"text": "good", "audio": audio}
        for answer in (
            client.post("/v1/predict", json={"turns": [turn]}),
            client.post(client.start(), json=turn),
            client.post("/v1/review?format=html", json={"turns": [turn]}),
        ):
            assert "cannot name a file or a URL" in refusal(answer)[1]
    (only,) = client.post("/v1/predict", json={"turns": [str(path)]}).json()["turns"]
    (row,) = client.upload("a.csv", f"text,audio\ngood,{path}\n").json()["dialogues"][0]["turns"]
    assert only["modalities"] == row["modalities"] == ["text"]
    for playlist in (
        f"ffconcat version 1.0\nfile '{path}'\n",
        f"#EXTM3U\n#EXTINF:1,\n{path}\n#EXT-X-ENDLIST\n",
    ):
        assert "not audio" in refusal(client.upload("a.mp4", playlist))[1]
    for field in ("audio", "rttm", "asr_model"):
        assert client.upload("a.txt", "Ana: good", **{field: str(path)}).status_code == 422


def test_a_long_upload_holds_up_no_live_turn_and_stops_when_its_client_leaves(
    client, pipe, monkeypatch, uploads
):
    passes, gate, forward = [], threading.Event(), pipe._forward

    def slow_for_uploads(batch):
        if len(batch["turns"]) > 1:
            passes.append(batch)
            assert gate.wait(60)
        return forward(batch)

    monkeypatch.setattr(pipe, "_forward", slow_for_uploads)
    leaving = unanswered_upload(client, "long.txt", b"Ana: good\nBen: bad\n" * 500)
    eventually(lambda: passes)
    assert client.post(client.start(), json=TURNS[0]).json()["turn"] == 1
    assert uploads()
    leaving.close()
    eventually(lambda: not uploads())
    gate.set()
    assert client.post("/v1/predict", json={"turns": TURNS[:1]}).ok
    assert len(passes) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="it stops the reading process with a signal")
def test_a_reader_is_killed_when_its_client_leaves_and_replaced_when_it_crashes(client, uploads):
    import signal

    readers = client.service.readers
    for crashes in (False, True):
        assert client.upload("a.txt", "Ana: good").ok
        (reader,) = readers._idle
        reader.send_signal(signal.SIGSTOP)
        connection = unanswered_upload(client, "a.txt", b"Ana: good")
        eventually(lambda: not readers._idle)
        if crashes:
            reader.kill()
            assert b"a.txt: reading it crashed" in connection.getresponse().read()
        connection.close()
        eventually(lambda reader=reader: not Path(f"/proc/{reader.pid}").exists() and not uploads())


def unanswered_upload(client, name, content):
    connection = http.client.HTTPConnection(client.url.removeprefix("http://"))
    head = f'--b\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'.encode()
    body = head + content + b"\r\n--b--\r\n"
    connection.request("POST", "/v1/files", body, {"Content-Type": "multipart/form-data; boundary=b"})
    return connection


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("predict", '{"turns": [', "not valid JSON: Expecting value at character 11"),
        ("predict", '{"turns": [{"text": 5}]}', "turns[0].text: Input should be a valid string"),
        ("predict", '{"text": "Hi"}', "turns: Field required"),
        ("predict", '{"turns": [{"text": "\\ud800"}]}', "unicode"),
        ("predict", '{"turns": [{"text": "a", "start": NaN}]}', "turns[0].start"),
        ("predict", json.dumps({"turns": ["a" * 10_001]}), "at most 10000 characters"),
        ("predict", json.dumps({"turns": ["a"] * 10_001}), "at most 10000 items"),
        ("predict", '{"turns": ["a", {"audio_base64": "AAAA"}]}', "turn 2: audio:"),
        ("predict", '{"turns": [{"audio_base64": "A"}]}', "not base64"),
        ("predict", '{"turns": [{"content": [{"text": 1}]}]}', "turns[0]"),
        ("predict?watch=rage", '{"turns": ["a"]}', "cannot watch 'rage'"),
        ("predict?watch_speaker=Zoe&per=dialogue", '{"turns": ["a"]}', "'Zoe', who has no turn"),
        ("predict?pre=speaker", '{"turns": ["a"]}', "pre: Extra inputs"),
        (
            "review",
            '{"turns": [{"label": "x", "scores": {"x": 1}, "entropy": 0, "modalities": []}]}',
            "labels are",
        ),
    ],
    ids=range(14),
)
def test_rubbish_gets_its_cause(client, path, body, cause):
    status, message = refusal(
        client.post(f"/v1/{path}", data=body, headers={"Content-Type": "application/json"})
    )
    assert status == 422
    assert cause in message


def test_other_mistakes_are_json_too(client):
    assert "Content-Type: application/json" in refusal(client.post("/v1/predict", data='{"turns": []}'))[1]
    assert refusal(client.get("/v1/nothing")) == refusal(client.get("/static/app.py")) == (404, "Not Found")
    assert "curl -F file=@" in refusal(client.post("/v1/files", data={"file": "call.wav"}))[1]
    long_clip = base64.b64encode(wav(np.zeros(61 * 8000), 8000)).decode()
    assert "60 s" in refusal(client.post(client.start(), json={"audio_base64": long_clip}))[1]


def test_a_fault_is_logged_without_what_was_said(client, pipe, monkeypatch, caplog):
    monkeypatch.setattr(pipe, "push_together", lambda streams, turns: {}[turns[0]["text"]])
    status, cause = refusal(client.post(client.start(), json={"text": "my secret"}))
    assert (status, "KeyError" in cause, "KeyError" in caplog.text) == (500, True, True)
    assert "secret" not in caplog.text


def test_the_server_answers_while_the_model_loads_and_requests_wait_for_it(pipe):
    gate = threading.Event()
    with serving(lambda: gate.wait(60) and pipe) as client, ThreadPoolExecutor(1) as other:
        waiting = other.submit(post, client, "/v1/predict", {"turns": ["good"]})
        health = client.get("/health")
        assert (health.status_code, health.json()["status"], client.get("/").ok) == (503, "loading", True)
        gate.set()
        assert waiting.result().ok
        assert client.get("/health").json()["labels"] == pipe.labels


def test_the_openapi_docs_cover_every_route_and_need_no_other_site(client):
    assert len(client.get("/openapi.json").json()["paths"]) == 7
    assert "://" not in client.get("/docs").text
