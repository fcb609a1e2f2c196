"""The servers that these tests share."""

import functools

import pytest

from support.server import running


@pytest.fixture(scope="session", autouse=True)
def certificates_read_once():
    """httpx would read them all for each request, which takes longer than most answers."""
    from httpx import create_ssl_context

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("httpx._transports.default.create_ssl_context", functools.cache(create_ssl_context))
        yield


@pytest.fixture(scope="session")
def voice_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("voice_dir")


@pytest.fixture(scope="session")
def server_temp(tmp_path_factory):
    """Where `server` would put temporary files."""
    return tmp_path_factory.mktemp("server_temp")


@pytest.fixture(scope="session")
def server(qtts_home, qwen_model, pocket_model, voice_dir, server_temp):
    """Tiny generated models that never stop talking, and no key."""
    models = {
        "qwen": qwen_model(),
        "base": qwen_model("0.6B-Base"),
        "design": qwen_model("1.7B-VoiceDesign"),
        "pocket": pocket_model(),
    }
    named = [f"--model={name}={folder}" for name, folder in models.items()]
    with running(*named, "--wyoming-port", 0, "--voice-dir", voice_dir, env={"TMPDIR": server_temp}) as started:
        yield started


@pytest.fixture(scope="session")
def piper_server(qtts_home, steady_piper_model):
    """A real voice, named `piper`, for slow tests. It is the steady one, since not every protocol takes a seed."""
    with running("-m", f"piper={steady_piper_model}", "--wyoming-port", 0) as started:
        yield started
