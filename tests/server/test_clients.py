"""Live audio over the WebSocket, and the clients that docs/server.md shows."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import fields

import numpy as np
import pytest
import soundfile
from serving import ROOT, WHISPER, eventually, serving, spoken
from tiny import scores, tiny_pipeline

import erc
from erc.server.limits import Limits

pytest.importorskip("silero_vad", reason="needs the recordings extra")

MANUAL = (ROOT / "docs/server.md").read_text(encoding="utf-8")
SAMPLES, RATE = spoken()
PROGRAMS = {
    "sh": ("curl", ["bash", "-e", "client.sh"]),
    "py": (sys.executable, [sys.executable, "client.py"]),
    "js": ("node", ["node", "--experimental-websocket", "client.mjs"]),
}


@pytest.fixture(scope="module")
def pipe(encoders):
    return tiny_pipeline(encoders, "default")


@pytest.fixture(scope="module")
def client(pipe):
    with serving(lambda: pipe, asr_model=WHISPER, max_calls=2) as client:
        yield client


def last_word(call):
    """The error that a WebSocket ends with, and its closing code."""
    while (message := json.loads(call.recv(60)))["type"] != "error":
        pass
    eventually(lambda: call.close_code)
    return call.close_code, message["error"]


def test_live_audio_gets_the_librarys_turns_while_other_clients_leave_or_send_rubbish(client, pipe):
    live = erc.listen(pipe, sampling_rate=RATE, channels=2, asr_model=WHISPER, language="en")
    expected, sound = [*live.feed(SAMPLES), *live.close()], SAMPLES.tobytes()
    with client.listen(f"sampling_rate={RATE}&channels=2&language=en") as call:
        call.send(sound[:100_001])  # which ends in the middle of a sample
        with client.listen() as other:
            other.send("my samples")
            assert last_word(other) == (1008, 'send samples in binary messages, and then the text "close"')
        with client.listen() as other:
            other.send(np.random.default_rng(0).bytes(9_999))
            other.recv(60)
            with client.listen() as surplus:
                assert last_word(surplus)[0] == 1013
            other.socket.shutdown(2)
        call.send(sound[100_001:])
        call.send("close")
        loading, ready, *turns, closed = map(json.loads, call)
    assert [message["type"] for message in (loading, ready, closed)] == ["loading", "ready", "closed"]
    assert len(turns) == 2
    for name in ("speaker", "start", "end", "text", "modalities"):
        assert [turn[name] for turn in turns] == [turn[name] for turn in expected]
    np.testing.assert_allclose(scores(turns), scores(expected), atol=1e-5)
    eventually(lambda: not client.service.slots.taken.total())


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("sampling_rate=1", "sampling_rate"),
        ("sampling_rate=8000&channels=1000000", "channels"),
        ("sampling_rate=8000&encoding=mp3", "mp3"),
        ("sampling_rate=8000&language=Klingon", "Klingon"),
        ("sampling_rate=8000&asr_model=./mine", "asr_model: Extra inputs"),
    ],
)
def test_a_wrong_query_gets_its_cause(client, query, cause):
    with client.listen(query) as call:
        code, message = last_word(call)
    assert code == 1008
    assert cause in message


@pytest.mark.parametrize(
    ("language", "number", "printed"),
    [
        ("sh", 0, r'"label": "\w+".*"review_score": 0\.\d'),
        ("py", 0, r"agent \w+ \{.*customer \w+ \{'angry': 0"),
        ("py", 1, r"agent \w+ Good morning.*customer \w+ .*table"),
        ("js", 0, r"customer \w+ \{\s+angry: 0"),
        ("js", 1, r"Good morning.*table"),
    ],
    ids=["curl", "python", "python-audio", "javascript", "javascript-audio"],
)
def test_the_manuals_clients_run(client, tmp_path, language, number, printed):
    needed, command = PROGRAMS[language]
    if not shutil.which(needed):
        pytest.skip(f"there is no {needed} on the PATH")
    examples = re.findall(rf"(?ms)^```{language}\n(.*?)^```", MANUAL.partition("## Clients")[2])
    (tmp_path / command[-1]).write_text(examples[number].replace("//127.0.0.1:8000", client.url[5:]))
    (tmp_path / "examples").mkdir()
    shutil.copy(ROOT / "examples/conversation.txt", tmp_path / "examples")
    soundfile.write(tmp_path / "examples/call.ogg", SAMPLES, RATE)
    done = subprocess.run(command, cwd=tmp_path, input=SAMPLES.tobytes(), capture_output=True, timeout=180)
    assert done.returncode == 0, done.stderr.decode()
    assert re.search(f"(?s){printed}", done.stdout.decode()), done.stdout
    if language == "sh":
        assert re.search("(?s)customer.*table", (tmp_path / "call.html").read_text(encoding="utf-8"))


def test_the_manual_states_the_default_limits():
    for limit in fields(Limits):
        assert re.search(rf"\| {limit.default:,}( \w+)? \| `--{limit.name}` \|", MANUAL)
