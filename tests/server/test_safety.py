"""Keys, origins, limits, and clients that misbehave."""

import contextlib
import http.client
import http.server
import json
import re
import threading
import time

import psutil
import pytest
from safetensors.numpy import load_file
from starlette.routing import WebSocketRoute
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from qtts.server.app import ROUTES
from support.server import eventually, running
from support.server_clients import FRAME, client, metric, recording, refusal, speak, spoken, unread_stream

KEY, FRIEND = "a-key-for-tests", "https://friend.example"
AUTH = {"Authorization": f"Bearer {KEY}"}
OPEN = {"/", "/page/{name}", "/health", "/api/build_info"}
WAYS_IN = [
    (method, route.path)
    for route in ROUTES
    for method in (["WS"] if isinstance(route, WebSocketRoute) else sorted(route.methods - {"HEAD"}))
]


@contextlib.contextmanager
def recording_host():
    """Serves a recording on loopback, and redirects /moved to it."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            host.asked.append(self.path)
            self.send_response({"/a.wav": 200, "/moved": 302}.get(self.path, 404))
            self.send_header("Location", "/a.wav")
            self.end_headers()
            with contextlib.suppress(OSError):
                self.wfile.write(recording())

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as host:
        host.asked, host.name = [], f"127.0.0.1:{host.server_port}"
        threading.Thread(target=host.serve_forever, args=[0.02], daemon=True).start()
        yield host
        host.shutdown()


@pytest.fixture(scope="module")
def keyed(qtts_home, qwen_model, tmp_path_factory):
    """With two keys, small limits, and all that an operator can allow."""
    folder = tmp_path_factory.mktemp("keyed")
    (folder / "allowed").mkdir()
    for name in ("allowed/a b.wav", "private.wav"):
        (folder / name).write_bytes(recording())
    flags = ["--api-key", KEY, "--api-key", "second", "--allow-origin", FRIEND, "--max-queue", 2]
    flags += ["--reference-dir", folder / "allowed", "--request-logs", folder / "logs"]
    with (
        recording_host() as host,
        running("-m", qwen_model("0.6B-Base"), *flags, "--reference-host", host.name, env={"no_proxy": "*"}) as server,
    ):
        server.folder, server.host = folder, host
        yield server


def status(server, method, path, headers=None):
    path = re.sub(r"\{.*\}", "page.js", path)
    if method != "WS":
        return client.request(method, server.url + path, headers=headers).status_code
    try:
        with connect(server.ws_url + path, additional_headers=headers):
            return 101
    except InvalidStatus as error:
        return error.response.status_code


def idle(server, headers=None):
    return eventually(lambda: metric(server, "qtts_utterances_active", headers) == 0)


def test_it_listens_on_loopback(server):
    assert server.url.startswith("http://127.0.0.1:") and "Anyone" not in server.log()


@pytest.mark.parametrize(("method", "path"), WAYS_IN)
def test_every_route_needs_the_key(keyed, method, path):
    for wrong in (None, {"Authorization": f"Bearer {KEY[:-1]}"}, {"kyutai-api-key": ""}):
        assert status(keyed, method, path, wrong) == (200 if path in OPEN else 401)
    for right in (AUTH, {"kyutai-api-key": "second"}):
        assert status(keyed, method, path, right) in (101, 200, 400, 404)


def test_only_a_websocket_may_have_its_key_in_the_query(keyed):
    assert status(keyed, "WS", f"/v1/audio/speech/stream?auth_id={KEY}") == 101
    assert status(keyed, "WS", f"/v1/audio/speech/stream?auth_id={KEY}", {"kyutai-api-key": "wrong"}) == 401
    assert status(keyed, "GET", f"/v1/models?auth_id={KEY}") == 401
    assert status(keyed, "GET", "/v1/models", {"Authorization": "Bearer clé".encode()}) == 401


@pytest.mark.parametrize(("method", "path"), WAYS_IN)
def test_no_route_serves_another_origin(server, method, path):
    for origin in (FRIEND, "null", "http://127.0.0.1:1"):
        assert status(server, method, path, {"Origin": origin}) == 403
    assert status(server, method, path, {"Origin": server.url}) in (101, 200, 400, 404)


def test_a_page_cannot_pass_under_a_name_of_its_own(server):
    assert "not known as" in refusal(speak(server, {"Host": "other.example", "Origin": "http://other.example"}), 403)
    assert speak(server, {"Host": f"localhost:{server.port}"}).is_success


def test_an_allowed_origin(keyed):
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    assert status(keyed, "OPTIONS", "/v1/audio/speech", {"Origin": FRIEND, **asking}) == 200
    assert status(keyed, "OPTIONS", "/v1/audio/speech", {"Origin": "https://other.example", **asking}) == 400
    response = speak(keyed, {"Origin": FRIEND, **AUTH})
    assert response.is_success and response.headers["access-control-allow-origin"] == FRIEND
    assert refusal(speak(keyed, {"Origin": "https://other.example", **AUTH}), 403)


def clone(server, address):
    return speak(server, AUTH, ref_audio=address, x_vector_only_mode=True)


def test_by_default_nothing_is_opened_or_fetched(server, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(recording())
    with recording_host() as host:
        for address in (path.as_uri(), str(path), f"http://{host.name}/a.wav"):
            assert "--reference-dir" in refusal(clone(server, address))
        assert host.asked == []
    assert "no voice" in refusal(speak(server, model="base", voice=str(path)))


def test_files_open_in_the_allowed_folder_only(keyed):
    allowed, private = keyed.folder / "allowed", keyed.folder / "private.wav"
    assert clone(keyed, (allowed / "a b.wav").as_uri()).is_success
    with contextlib.suppress(OSError):  # Windows may not allow it
        (allowed / "link.wav").symlink_to(private)
    outside = (private, allowed / ".." / "private.wav", allowed / "link.wav", allowed / "missing.wav", allowed)
    (message,) = {refusal(clone(keyed, path.as_uri())) for path in outside}  # so nobody learns what exists
    assert str(keyed.folder) not in message


def test_urls_are_fetched_from_the_allowed_host_only(keyed):
    assert clone(keyed, f"http://{keyed.host.name}/a.wav").is_success
    assert refusal(clone(keyed, f"http://{keyed.host.name}/moved"))
    assert keyed.host.asked == ["/a.wav", "/moved"]
    with recording_host() as other:
        assert refusal(clone(keyed, f"http://{other.name}/a.wav"))
        assert refusal(clone(keyed, f"http://{keyed.host.name}@{other.name}/a.wav"))
        assert other.asked == []


def test_a_large_body_is_refused_before_it_is_sent(server):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
        connection.request("POST", "/v1/audio/speech", headers={"Content-Length": str(17 << 20)})
        assert connection.getresponse().status == 413


def test_a_large_body_of_unstated_length(server):
    parts = (bytes(1 << 20) for _ in range(17))
    assert "16 MiB" in refusal(client.post(f"{server.url}/v1/audio/speech", content=parts), 413)


def test_a_long_text(server):
    assert "20000 characters" in refusal(speak(server, input="a " * 10_001))


def test_a_full_queue_empties_when_its_clients_leave(keyed):
    idle(keyed, AUTH)
    with unread_stream(keyed, AUTH), unread_stream(keyed, AUTH):
        response = speak(keyed, AUTH)
        assert "limit of 2" in refusal(response, 429) and response.headers["retry-after"] == "1"
        assert client.get(f"{keyed.url}/health").json() == {"status": "ok"}
    idle(keyed, AUTH)
    assert metric(keyed, "qtts_utterances_total", AUTH, outcome="abandoned") == 2
    assert speak(keyed, AUTH).is_success


@pytest.mark.parametrize("path", ["/v1/audio/speech", "/v1/audio/speech/batch"])
def test_leaving_before_the_first_byte_frees_the_slots(server, path):
    long = {"input": "It goes on. " * 500, "max_new_tokens": 4096, "word_timestamps": True}
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request("POST", path, json.dumps(long | {"items": [{}, {}]}))
        eventually(lambda: metric(server, "qtts_utterances_active"))
    idle(server)


@pytest.mark.slow
def test_a_client_that_stops_reading_holds_up_nobody(server):
    process = psutil.Process(server.process.pid)

    def rests():
        before = sum(process.cpu_times()[:2])
        time.sleep(0.2)
        return sum(process.cpu_times()[:2]) - before < 0.02

    with unread_stream(server) as response:
        eventually(rests)  # its buffers are full
        assert len(spoken(server)) == 2 * 4 * FRAME
        assert metric(server, "qtts_utterances_active") == 1
        assert len(response.read(1 << 20)) == 1 << 20
    idle(server)


def test_request_logs_hold_text_and_tokens_and_no_key(keyed):
    assert speak(keyed, AUTH, input="Logged.", seed=9, api_key=KEY).is_success
    with connect(f"{keyed.ws_url}/v1/audio/speech/stream?auth_id={KEY}") as socket:
        for kind in ("session.config", "input.text", "input.done"):
            socket.send(json.dumps({"type": kind, "text": "Streamed.", "max_new_tokens": 3}))
        socket.recv(60), socket.recv(60)

    def log_of(text):
        logs = keyed.folder.glob("logs/tts-*.json")
        return next((path for path in logs if json.loads(path.read_bytes())["text"] == text), None)

    path, _ = eventually(lambda: log_of("Logged.")), eventually(lambda: log_of("Streamed."))
    assert json.loads(path.read_bytes())["options"]["seed"] == 9
    batch, _, frames = load_file(path.with_suffix(".safetensors"))["audio"].shape
    assert (batch, frames) == (1, 4)
    assert not any(KEY.encode() in each.read_bytes() for each in keyed.folder.glob("logs/tts-*"))
    assert KEY not in keyed.log()
