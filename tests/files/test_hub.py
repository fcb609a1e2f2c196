"""Tokens, redirects, the hub's own words, and the user's Hugging Face cache."""

import errno
import hashlib
import io
import random
from pathlib import Path

import huggingface_hub
import pytest

import qtts
from qtts.files import hub_client
from qtts.files.hub import HubRefusal, HubSource
from support.hub import listening, serving

REPOSITORY, COMMIT, NAME = "someone/model", "a" * 40, "part/weights.bin"
DATA = random.Random(0).randbytes(20_000)


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    monkeypatch.setenv("QTTS_HOME", str(tmp_path))
    with serving(monkeypatch) as hub:
        for revision in (COMMIT, "main"):
            hub.repositories[REPOSITORY, revision] = {NAME: DATA, "config.json": b"{}"}
        yield hub


@pytest.fixture
def token(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    monkeypatch.setattr(hub_client, "_STALE_TOKENS", set())
    return "made-up"


@pytest.fixture
def held():
    """The weights, as the hub's client caches them where it can make no links."""
    folder = Path(huggingface_hub.constants.HF_HUB_CACHE) / "models--someone--model"
    path = folder / "snapshots" / COMMIT / NAME
    for parent in (path.parent, folder / "refs", folder / "blobs"):
        parent.mkdir(parents=True)
    (folder / "refs" / "main").write_text(COMMIT)
    path.write_bytes(DATA)
    return path


def fetch(revision=COMMIT, name=NAME, repository=REPOSITORY):
    source = HubSource(repository, revision)
    with source.in_use(keep=False):
        return source.file(name).read_bytes()


def test_a_repository_is_listed():
    assert HubSource(REPOSITORY, None).names() == ["config.json", NAME]
    with pytest.raises(HubRefusal):
        HubSource("someone/other", None).names()


def test_a_stale_token_is_left_out_with_one_warning(hub, token, caplog):
    hub.stale_token = token
    assert fetch() == DATA and HubSource(REPOSITORY, None).names()
    assert HubSource(REPOSITORY, None).find("absent.json") is None
    assert caplog.text.count("does not accept your token (HTTP 401: Invalid credentials") == 1
    assert token not in caplog.text


def test_a_stale_token_is_blamed_for_a_gated_model(hub, token):
    hub.stale_token, hub.refusal = token, 401
    with pytest.raises(HubRefusal, match=r"does not accept your token.*accept its terms"):
        fetch(repository="someone/gated")


def test_a_good_token_is_not_blamed(hub, token):
    with pytest.raises(HubRefusal, match=r"\(HTTP 403\)\. Check the name; if the model is gated"):
        fetch(repository="someone/gated")
    assert hub.authorizations == {f"Bearer {token}"}


@pytest.mark.parametrize("status", [403, 404, 503])
def test_the_hubs_reason_is_one_plain_line(hub, status):
    hub.refusal, hub.reason = status, "Your request\x1b[2J is\tawaiting review. " + "x" * 900
    with pytest.raises(qtts.DownloadError, match=rf"HTTP {status}: Your request \[2J is awaiting review") as failure:
        fetch(repository="someone/gated")
    assert str(failure.value).isprintable() and len(str(failure.value)) < 450
    assert isinstance(failure.value, HubRefusal) == (status != 503)
    if status != 503:
        assert failure.value.reason.startswith(f"HTTP {status}: Your") and "Check" not in failure.value.reason


def test_a_redirect_resumes_and_gets_no_token(hub, token):
    with listening() as storage:
        hub.storage, storage.repositories, storage.cut = storage.address, hub.repositories, {NAME: 5000}
        with pytest.raises(qtts.DownloadError, match="resumes"):
            fetch()
        storage.cut.clear()
        assert fetch() == DATA
    assert storage.starts_of(NAME)[-1] == 5000
    assert hub.authorizations == {f"Bearer {token}"} and storage.authorizations == {None}


def test_a_server_that_takes_no_range_starts_again(hub):
    hub.takes_ranges, hub.cut = False, {NAME: 5000}
    with pytest.raises(qtts.DownloadError):
        fetch()
    hub.cut.clear()
    assert fetch() == DATA


def test_a_full_disk_is_not_tried_again(hub):
    class Full(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        hub_client.append(hub_client.address(REPOSITORY, COMMIT, NAME), Full(), len(DATA), NAME)
    assert hub.starts_of(NAME) == [0]


@pytest.mark.parametrize("revision", [COMMIT, "main", "b" * 40])
def test_the_users_cache_is_read_and_left_alone(hub, held, revision):
    hub.repositories[REPOSITORY, revision] = {NAME: DATA}
    assert fetch(revision) == DATA == held.read_bytes()
    assert not hub.downloads


@pytest.mark.parametrize("revision", [COMMIT, "main"])
def test_the_users_cache_serves_offline(hub, held, revision, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    source = HubSource(REPOSITORY, revision)
    assert fetch(revision) == DATA and source.names() == [NAME] and source.bytes_held() == len(DATA)
    with pytest.raises(qtts.DownloadError, match="offline"):
        fetch(revision, "config.json")
    assert not hub.requests


def test_an_outdated_copy_is_not_used(hub, held):
    hub.repositories[REPOSITORY, "main"][NAME] = DATA[::-1]
    assert fetch("main") == DATA[::-1] and held.read_bytes() == DATA


def test_a_damaged_copy_is_not_used(held):
    blob = held.parents[3] / "blobs" / hashlib.sha256(DATA).hexdigest()
    blob.write_bytes(DATA[::-1])
    held.unlink()
    try:
        held.symlink_to(blob)
    except OSError:
        pytest.skip("this system makes no links")
    assert fetch() == DATA and blob.read_bytes() == DATA[::-1]
