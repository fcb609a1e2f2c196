"""A real server whose work on voices is held back for as long as the test likes."""

import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from wyoming.event import read_event

import qtts
from qtts.server import references
from qtts.voices import store
from support.scripted_server import SPEECH, TEXT, asking, assistant, post, serving
from support.server import Server, eventually
from support.server_clients import client, data_uri, recording


@pytest.fixture
def server(qtts_home):
    with serving() as started:
        yield started


def clone(seed):
    return SPEECH | {"ref_audio": data_uri(recording(seed=seed))}


def others_are_served(server):
    assert client.get(f"{server.url}/v1/audio/voices").status_code == 200
    assert post(server, **SPEECH, voice="second", word_timestamps=True).status_code == 200
    assert post(server, **SPEECH, speaker_embedding=[1, 2]).status_code == 200


def test_clones_hold_up_nobody_else_and_abandoned_ones_are_skipped(server):
    count = 33  # the default executor has 32 threads at most
    with ThreadPoolExecutor(1) as pool:
        with contextlib.ExitStack() as connections:
            for seed in range(count):
                fields = SPEECH | {"ref_audio": data_uri(recording(1.1, seed, 8000))}
                connections.enter_context(asking(server, **fields))
            eventually(lambda: server.service.busy == count and server.family.encodings)
            others_are_served(server)
        eventually(lambda: server.service.busy == 0)
        stays = pool.submit(post, server, **clone(count))
        server.family.may_encode.set()
        assert stays.result().status_code == 200
    assert server.family.encodings == 2


def test_reading_recordings_holds_up_nobody_else_and_abandoned_ones_are_skipped(server, monkeypatch):
    may_read, begun, read = threading.Event(), [], references._read
    monkeypatch.setattr(references, "_read", lambda *given: (begun.append(1), may_read.wait(60), read(*given))[-1])
    waiting = server.service.readers._pool._work_queue
    try:
        with contextlib.ExitStack() as connections:
            for _ in range(33):
                connections.enter_context(asking(server, **SPEECH, ref_audio="data:;base64,"))
            eventually(lambda: waiting.qsize() == 31)
            others_are_served(server)
        queued = [waiting.get() for _ in range(31)]
        eventually(lambda: all(item.future.cancelled() for item in queued))
    finally:
        may_read.set()
    assert len(begun) == 2


def test_wyoming_notices_a_client_that_leaves_before_its_voice_is_made(server):
    store.add("one who leaves", qtts.Voice.from_recording(recording(seed=1)))
    try:
        with asking(server, **clone(0)):
            eventually(lambda: server.family.encodings)
            with assistant(server, ("synthesize", {"text": TEXT, "voice": {"name": "one who leaves"}})) as file:
                assert read_event(file).type == "audio-start"
            eventually(lambda: server.service.busy == 1)
    finally:
        store.remove("one who leaves")


ENDLESS_ENCODER = """
import sys
import numpy as np
import onnxruntime
import qtts
from onnx import TensorProto, helper
from qtts.cli import main
from support.cloning import Cloning, model_of

class Endless(Cloning):
    def encode(self, *arguments):
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [300, 300]) for name in "xy")
        graph = helper.make_graph([helper.make_node("MatMul", ["x", "x"], ["y"])], "square", [x], [y])
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        session = onnxruntime.InferenceSession(model.SerializeToString())
        print("encoding", file=sys.stderr, flush=True)
        while True:
            session.run(None, {"x": np.ones((300, 300), np.float32)})

qtts.load = lambda name: model_of(Endless())
sys.exit(main(["serve", "-m", "endless", "--port", "0"]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGTERM")
def test_sigterm_does_not_wait_for_an_encoder(qtts_home, monkeypatch):
    monkeypatch.delenv("QTTS_API_KEY", raising=False)
    command, tests = [sys.executable, "-c", ENDLESS_ENCODER], Path(__file__).parents[1]
    with subprocess.Popen(command, cwd=tests, stderr=subprocess.PIPE, text=True) as process:
        try:
            server = Server(process)
            server.wait_until_ready()
            with asking(server, **clone(0)):
                eventually(lambda: "encoding" in server.log())
            process.terminate()
            assert process.wait(60) == 0
            assert server.log().endswith("encoding\n")
        finally:
            process.kill()
