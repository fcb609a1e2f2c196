"""A model hub on loopback that can refuse, cut off or damage what it serves."""

import contextlib
import hashlib
import http.server
import json
import re
import tempfile
import threading
import types
import urllib.parse

from support.links import link_or_copy


class Hub:
    def __init__(self):
        self.repositories = {}  # (id, revision) -> {name: bytes}; any other is refused
        self.refusal = 403
        self.reason = None  # the hub's own words for a refusal
        self.stale_token = None  # which gets 401 for everything
        self.storage = None  # the address of another server, to which downloads are redirected
        self.takes_ranges = True
        self.authorizations = set()
        self.cut = {}  # name -> offset past which no byte is sent
        self.damaged = set()
        self.downloads = []  # (name, first byte)
        self.requests = 0
        self.faults = []  # the statuses of the next answers; None hangs up
        self.pauses = []  # the seconds that the client would have slept

    def publish(self, repository, revision, folder):
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
        self.repositories[repository, revision] = files

    def starts_of(self, name):
        return [start for each, start in self.downloads if each == name]


class _Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def _answer(self, status, headers):
        self.send_response(status)
        for name, value in {"Content-Length": 0, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _refuse(self):
        hub = self.server.hub
        self._answer(hub.refusal, {"X-Error-Message": hub.reason} if hub.reason else {})

    def _list(self, repository, revision):
        files = self.server.hub.repositories.get((repository, revision))
        if files is None:
            return self._refuse()
        body = json.dumps({"id": repository, "siblings": [{"rfilename": name} for name in files]}).encode()
        self._answer(200, {"Content-Length": len(body)})
        self.wfile.write(body)

    def do_GET(self):
        hub = self.server.hub
        hub.requests += 1
        hub.authorizations.add(self.headers.get("Authorization"))
        if hub.faults:
            status = hub.faults.pop(0)
            return status and self._answer(status, {"Retry-After": 30} if status == 429 else {})
        if self.headers.get("Authorization") == f"Bearer {hub.stale_token}":
            return self._answer(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        if asked := re.fullmatch(r"/api/models/(.+?)/revision/([^/?]+)(\?.*)?", self.path):
            return self._list(asked[1], asked[2])
        asked = re.fullmatch(r"/(.+?)/resolve/([^/]+)/(.+)", urllib.parse.unquote(self.path))
        files = hub.repositories.get(asked.group(1, 2)) if asked else None
        if files is None:
            return self._refuse()
        name = asked[3]
        if name not in files:
            return self._answer(404, {"X-Error-Code": "EntryNotFound"})
        data = files[name]
        start = int(re.search(r"\d+", self.headers.get("Range", "0"))[0]) if hub.takes_ranges else 0
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Repo-Commit": asked[2]}
        if hub.storage:
            linked = {"X-Linked-ETag": headers["ETag"], "X-Linked-Size": len(data)}
            return self._answer(302, {**headers, **linked, "Location": hub.storage + self.path})
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self._answer(206 if start else 200, {**headers, "Content-Length": len(data) - start})
        if self.command == "GET":
            hub.downloads.append((name, start))
            if name in hub.damaged:
                data = data[:-1] + bytes([data[-1] ^ 1])
            self.wfile.write(data[start : hub.cut.get(name)])

    do_HEAD = do_GET


@contextlib.contextmanager
def listening():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.hub = Hub()
        server.hub.address = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.hub
        finally:
            server.shutdown()


@contextlib.contextmanager
def serving(monkeypatch):
    """Points this process and its children at an empty hub, and away from the user's Hugging Face cache."""
    with listening() as hub, tempfile.TemporaryDirectory() as cache:
        for name in ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_DISABLE_TELEMETRY"):
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", True)
            monkeypatch.setenv(name, "1")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", cache)
        monkeypatch.setenv("HF_HUB_CACHE", cache)
        monkeypatch.setattr("huggingface_hub.utils._http.time", types.SimpleNamespace(sleep=hub.pauses.append))
        monkeypatch.setenv("HF_ENDPOINT", hub.address)  # after the client's first import, which would keep it
        monkeypatch.setattr("qtts.files.hub_client._PAUSES", (0, 0))
        yield hub


def empty_home(monkeypatch, folder, shared_home):
    """A QTTS_HOME with nothing installed, which shares the compiled kernels."""
    (folder / "cache").mkdir(parents=True)
    link_or_copy(folder / "cache" / "kernels", shared_home / "cache" / "kernels")
    monkeypatch.setenv("QTTS_HOME", str(folder))
    return folder
