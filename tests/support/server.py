"""A real `qtts serve` process on loopback."""

import contextlib
import os
import re
import subprocess
import sys
import threading
import time

_PATIENCE = 180  # a first start compiles the kernels


def eventually(check, seconds=_PATIENCE / 6):
    """What `check` gives, once that is true."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
    return result


class Server:
    def __init__(self, process):
        self.process, self._lines = process, []
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stderr:
            self._lines.append(line)

    def log(self):
        """Its stderr so far, and all of it once the process has ended."""
        if self.process.poll() is not None:
            self._reader.join()
        return "".join(self._lines)

    def wait_until_ready(self):
        serving = r"Serving .* at (http://\S+)"
        eventually(lambda: self.process.poll() is not None or re.search(serving, self.log()), _PATIENCE)
        assert self.process.poll() is None, self.log()
        self.url = re.search(serving, self.log())[1]
        self.ws_url, self.port = "ws" + self.url.removeprefix("http"), int(self.url.rpartition(":")[2])
        wyoming = re.search(r"Wyoming is at \S+:(\d+)", self.log())
        self.wyoming_port = wyoming and int(wyoming[1])


@contextlib.contextmanager
def running(*arguments, env=None):
    """`env` is added to this process's environment."""
    command = [sys.executable, "-m", "qtts", "serve", "--port", "0", *map(str, arguments)]
    inherited = {name: value for name, value in os.environ.items() if name != "QTTS_API_KEY"}
    added = {name: str(value) for name, value in (env or {}).items()}
    process = subprocess.Popen(command, env=inherited | added, stderr=subprocess.PIPE, text=True, errors="replace")
    server = Server(process)
    try:
        server.wait_until_ready()
        yield server
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        print(server.log())  # shown with a failure
        process.stderr.close()
