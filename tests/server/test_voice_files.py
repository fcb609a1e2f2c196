"""How the server treats files: voices are never opened on the event loop, and request logs are private."""

import asyncio
import sys

import pytest
from starlette.testclient import TestClient

import qtts
from qtts.server.app import application
from qtts.server.monitoring import write_request_log
from qtts.server.service import Service
from qtts.server.settings import Settings
from qtts.voices import store
from support.server_clients import recording


def test_the_store_is_never_touched_on_the_event_loop(qwen_model, tmp_path, monkeypatch):
    def watched():
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        return tmp_path

    monkeypatch.setattr(store, "folder", watched)
    speech = {"input": "A. [voice:me] B.", "voice": "me", "quote_voice": "me", "max_new_tokens": 1}
    speech["response_format"] = "wav"
    with qtts.load(qwen_model("0.6B-Base")) as model:
        web = TestClient(application(Service({"base": model}, Settings())), "http://127.0.0.1", client=("127.0.0.1", 1))
        answers = [
            web.post("/v1/audio/voices", data={"name": "me", "consent": "mine"}, files={"audio_sample": recording()}),
            *map(web.get, ["/v1/audio/voices", "/open-webui/v1/audio/voices", "/v1/models/base"]),
            web.post("/v1/audio/speech", json=speech),
            web.post("/api/tts", json={"text": "A.", "voice": "me", "max_seq_len": 1}),
        ]
        with web.websocket_connect("ws://127.0.0.1/api/tts_streaming?voice=me&format=PcmMessagePack") as socket:
            assert b"Ready" in socket.receive_bytes()
            socket.send_bytes(b"\0")
            assert socket.receive()["type"] == "websocket.close"
        answers.append(web.delete("/v1/audio/voices/me"))
    assert [each.status_code for each in answers] == [200] * 7


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_request_logs_are_private(qwen_model, tmp_path):
    with qtts.load(qwen_model()) as model:
        write_request_log(tmp_path, {}, model.speak("Hi.", max_frames=1).segments)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("tts-*")] == [0o600] * 2
