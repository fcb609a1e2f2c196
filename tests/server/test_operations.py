"""Starting, watching and stopping the server."""

import http.client
import socket
import sys

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import qtts
from qtts.cli import main
from qtts.server import app
from qtts.server.messages import RequestError
from support.server import running
from support.server_clients import client, metric, speak, spoken, unread_stream


def test_metrics_count_what_happened(server):
    def counts():
        return [
            metric(server, "qtts_utterances_total", protocol="openai", model="pocket", outcome="spoken"),
            metric(server, "qtts_audio_seconds_total", model="pocket"),
            metric(server, "qtts_first_audio_seconds_count", model="pocket"),
            metric(server, "qtts_real_time_factor_count", model="pocket"),
            metric(server, "qtts_refusals_total", status="400"),
        ]

    before = counts()
    spoken(server, model="pocket")
    speak(server, voice="nobody")
    assert [new - old for new, old in zip(counts(), before, strict=True)] == pytest.approx([1, 0.32, 1, 1, 1])


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGTERM")
@pytest.mark.slow
def test_sigterm_ends_it_cleanly_with_streams_open(qwen_model):
    key = {"Authorization": "Bearer from-the-environment"}
    with (
        running("-m", qwen_model(), "--wyoming-port", 0, env={"QTTS_API_KEY": "from-the-environment"}) as server,
        unread_stream(server, key) as response,
        connect(f"{server.ws_url}/v1/audio/speech/stream", additional_headers=key) as websocket,
        socket.create_connection(("127.0.0.1", server.wyoming_port)),
    ):
        assert client.get(f"{server.url}/metrics").status_code == 401
        server.process.terminate()
        assert server.process.wait(60) == 0
        with pytest.raises(http.client.IncompleteRead):  # cut audio does not pass for whole
            response.read()
        with pytest.raises(ConnectionClosed, match="1012"):
            websocket.recv(60)
        assert all(line.startswith("qtts: ") and "failed" not in line for line in server.log().splitlines())


@pytest.mark.parametrize("flag", ["--port", "--wyoming-port"])
def test_a_port_in_use_is_told_before_a_model_is_loaded(flag, tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["serve", "-m", str(tmp_path / "missing"), "--port", "0", flag, str(port)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f"Cannot listen on 127.0.0.1, port {port}" in line


@pytest.mark.parametrize(
    ("flags", "warnings"),
    [
        (["--host", "0.0.0.0"], ["Set --api-key"]),
        (["--host", "0.0.0.0", "--api-key", "k"], []),
        (["--host", "::", "--api-key", "k", "--wyoming-port", "0"], ["Wyoming has no keys"]),
        (["--host", "localhost"], []),
    ],
)
def test_listening_elsewhere_is_warned_of(flags, warnings, monkeypatch, capsys):
    def refuse(host, port):
        raise qtts.OutputError("Not in a test.")

    monkeypatch.delenv("QTTS_API_KEY", raising=False)
    monkeypatch.setattr(app, "_bind", refuse)
    assert main(["serve", "-m", "unused", *flags]) == 1
    *told, _ = capsys.readouterr().err.splitlines()
    assert all(warning in line for warning, line in zip(warnings, told, strict=True))


@pytest.mark.parametrize(
    "flags",
    [
        ["--api-key", " "],
        ["--port", "70000"],
        ["--max-queue", "0"],
        ["--allow-origin", "example.com"],
        ["--reference-dir", "no such folder"],
        ["-m", "unused"],
    ],
)
def test_wrong_usage(flags, capsys):
    assert main(["serve", "-m", "unused", "--port", "0", *flags]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize("error", [qtts.ModelError("/srv/model.gguf is damaged."), KeyError("/srv/model.gguf")])
def test_our_own_failures_go_to_the_log_and_not_to_the_client(error, caplog):
    refusal = RequestError.of(error)
    assert refusal.status == 500
    assert "/srv" not in str(refusal.body()) and "/srv/model.gguf" in caplog.text
