"""A real server on loopback, in a thread of the test's process."""

import threading
import time
from contextlib import contextmanager
from pathlib import Path

import requests
import soundfile
from websockets.sync.client import connect

from erc.server import running
from erc.server.app import create_app
from erc.server.limits import Limits

TOKEN = "not-a-secret/(only+a=test)"
WHISPER = "openai/whisper-tiny"
ROOT = Path(__file__).parents[2]


class Client(requests.Session):
    def __init__(self, url, service):
        super().__init__()
        self.url, self.service, self.trust_env = url, service, False

    def request(self, method, path, **options):
        return super().request(method, self.url + path, **{"timeout": 120} | options)

    def start(self):
        """The path that a new conversation's turns go to."""
        return f"/v1/conversations/{self.post('/v1/conversations').json()['id']}/turns"

    def upload(self, name, content, query="", **form):
        return self.post(f"/v1/files{query}", files={"file": (name, content)}, data=form)

    def listen(self, query="sampling_rate=8000", **options):
        return connect(f"ws{self.url[4:]}/v1/listen?{query}", proxy=None, **options)


@contextmanager
def serving(load, token=None, asr_model=None, **limits):
    app = create_app(
        load, token=token, limits=Limits(**limits), **{"asr_model": asr_model} if asr_model else {}
    )
    server = running.make_server(app, log_config=None)
    with (
        running.bind(app, "127.0.0.1", 0) as listener,
        Client(running.address(listener), app.state.service) as client,
    ):
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield client
        finally:
            client.close()
            server.should_exit = True
            thread.join(60)


def spoken():
    """The example call's first two turns, one in each channel, and its rate."""
    samples, rate = soundfile.read(ROOT / "examples/call.ogg", dtype="int16")
    return samples[: int(6.4 * rate)], rate


def refusal(response):
    return response.status_code, response.json()["error"]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def held(monkeypatch, owner, name):
    """Makes calls of a method wait until the block is left. Yields the calls' arguments, as they come."""
    calls, gate, original = [], threading.Event(), getattr(owner, name)

    def waiting(*arguments, **options):
        calls.append(arguments)
        assert gate.wait(60)
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, waiting)
    try:
        yield calls
    finally:
        gate.set()
