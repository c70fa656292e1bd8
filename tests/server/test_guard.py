"""Who may use the server, and how much."""

import http.client
import json
import os
import socket
from contextlib import suppress
from urllib.parse import quote

import pytest
from serving import TOKEN, eventually, refusal, serving
from tiny import tiny_pipeline
from websockets.exceptions import InvalidStatus

from erc.cli import main


@pytest.fixture(scope="module")
def pipe(encoders):
    return tiny_pipeline(encoders, "default", audio=None)


def unfinished(client, path, length):
    connection = http.client.HTTPConnection(client.url.removeprefix("http://"), timeout=60)
    kind = "multipart/form-data; boundary=b" if "files" in path else "application/json"
    connection.request("POST", path, headers={"Content-Length": str(length), "Content-Type": kind})
    return connection


def raw_socket(client):
    return socket.create_connection(("127.0.0.1", int(client.url.rpartition(":")[2])), timeout=30)


def is_closed(connection):
    with suppress(ConnectionError):
        return connection.recv(100) == b""
    return True


def answer(connection):
    response = connection.getresponse()
    return response.status, json.load(response)["error"]


def test_another_sites_page_is_refused_even_under_its_own_name_for_this_machine(pipe):
    with serving(lambda: pipe) as client:
        port = client.url.rpartition(":")[2]
        for headers in (
            {"Origin": "https://other.example"},
            {"Origin": "null"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": f"http://other.example:{port}", "Host": f"other.example:{port}"},
            {"Host": "127.0.0.1.other.example"},
            {"X-Forwarded-For": "192.0.2.1"},  # as from a proxy on this machine
        ):
            assert client.post("/v1/conversations", headers=headers).status_code == 403, headers
        with pytest.raises(InvalidStatus, match="403"):
            client.listen(origin="https://other.example").__enter__()
        for host in (f"localhost:{port}", f"[::1]:{port}", "localhost"):
            assert client.post("/v1/conversations", headers={"Host": host, "Origin": f"http://{host}"}).ok
        assert client.get("/").headers["X-Frame-Options"] == "DENY"


def test_a_token_guards_the_whole_api(pipe):
    with serving(lambda: pipe, token=TOKEN) as client:
        for path, operations in client.get("/openapi.json").json()["paths"].items():
            for method, operation in operations.items():
                assert (
                    (client.request(method, path).status_code == 401)
                    == ("security" in operation)
                    == (path != "/health")
                )
        wrong = client.post("/v1/conversations", headers={"Authorization": f"Bearer {TOKEN}é"})
        assert refusal(wrong) == (401, "the token is wrong")
        right = {"Authorization": f"Bearer {TOKEN}"}
        assert client.post("/v1/conversations", headers=right | {"Host": "erc.example"}).ok
        with pytest.raises(InvalidStatus, match="401"):
            client.listen(subprotocols=["bearer", "wrong"]).__enter__()
        for options in ({"additional_headers": right}, {"subprotocols": ["bearer", quote(TOKEN, safe="")]}):
            with client.listen("", **options) as call:
                assert json.loads(call.recv())["error"] == "sampling_rate: Field required"


def test_too_much_is_refused_before_it_is_sent(pipe):
    with serving(
        lambda: pipe, max_json_mb=0.001, max_upload_mb=1, max_uploads=1, max_connections=2
    ) as client:
        assert answer(unfinished(client, "/v1/predict", 1001)) == (
            413,
            "the request is larger than the limit of 0.001 MB",
        )
        assert answer(unfinished(client, "/v1/files", 10**12))[0] == 413
        assert (
            refusal(client.post("/v1/predict", data=iter([b" " * 600] * 2)))[0] == 413
        )  # of no stated length

        slow = [unfinished(client, "/v1/files", 1000)]
        eventually(lambda: client.service.slots.taken["uploads"])
        assert "limit of 1 uploads" in refusal(client.upload("a.txt", "Ana: good"))[1]
        slow.append(unfinished(client, "/v1/predict", 1000))
        eventually(lambda: client.service.slots.taken["connections"] == 2)
        assert "limit of 2 connections" in refusal(client.post("/v1/conversations"))[1]
        assert client.get("/health").ok
        for connection in slow:
            connection.close()
        eventually(lambda: not client.service.slots.taken.total())


def test_a_client_that_stalls_or_speaks_no_http_costs_nothing(pipe, caplog):
    with serving(lambda: pipe, stall_seconds=0.3) as client:
        assert answer(unfinished(client, "/v1/predict", 10)) == (408, "the request's body stopped for 0.3 s")
        with raw_socket(client) as stranger:
            stranger.sendall(b"my secret\0\r\n\r\n")
            assert b"400" in stranger.recv(100)
        for start in (b"", b"GET /health HTTP/1.1\r\nHo"):
            with raw_socket(client) as silent:
                silent.sendall(start)
                assert is_closed(silent)
        assert client.post("/v1/conversations").ok
        assert "secret" not in caplog.text


def test_sockets_and_headers_are_limited_but_a_refused_upload_still_gets_its_answer(pipe):
    with serving(lambda: pipe, max_connections=1, max_upload_mb=1) as client:
        assert refusal(client.upload("a.wav", bytes(8_000_000)))[0] == 413
        with raw_socket(client) as second, raw_socket(client), raw_socket(client) as fourth:
            assert is_closed(fourth)
            with suppress(ConnectionError):
                second.sendall(b"GET /health HTTP/1.1\r\nHost: " + b"a" * 2_000_000)
            assert is_closed(second)
            assert client.post("/v1/conversations").ok


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "so the server needs a token"),
        (["--token", "short"], "at least 16"),
        (["--port", "70000"], "cannot listen on 127.0.0.1, port 70000"),
        (["--model", "./missing"], "missing: no such folder"),
    ],
)
def test_the_command_refuses_to_start_badly(flags, cause, capsys, monkeypatch):
    monkeypatch.setattr("os.environ", {name: os.environ[name] for name in os.environ.keys() - {"ERC_TOKEN"}})
    monkeypatch.setattr("sys.setswitchinterval", lambda seconds: None)
    assert main(["serve", "--port", "0", *flags]) == 1
    assert cause in capsys.readouterr().err
