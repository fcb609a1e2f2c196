"""Tokens, redirects, the hub's own words, retries, and the user's Hugging Face cache."""

import errno
import hashlib
import io
import itertools
import os
import random
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub._tree_cache import TreeCacheEntry, write_tree_cache
from huggingface_hub.utils import httpx

import qtts
from qtts.files import hub_client
from qtts.files.hub import HubRefusal, HubSource
from support.hub import listening, serving
from support.links import link_or_skip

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


def cached_repository():
    return Path(huggingface_hub.constants.HF_HUB_CACHE) / "models--someone--model"


@pytest.fixture(params=["no links", "blobs", "shared store"])
def held(request):
    """The weights, in each layout of the client's cache."""
    folder = cached_repository()
    path = folder / "snapshots" / COMMIT / NAME
    blob = folder / "blobs" / hashlib.sha256(DATA).hexdigest()
    shared = folder.parent / "blobs" / "cc" / ("c" * 64)  # named by a Xet hash
    chain = {"no links": [path], "blobs": [path, blob], "shared store": [path, blob, shared]}[request.param]
    for file in (folder / "refs" / "main", blob, *chain):
        file.parent.mkdir(parents=True, exist_ok=True)
    (folder / "refs" / "main").write_text(COMMIT)
    chain[-1].write_bytes(DATA)
    for link, target in itertools.pairwise(chain):
        link_or_skip(link, Path(os.path.relpath(target, link.parent)))
    return path


@pytest.fixture
def listed():
    """The list of files that `hf download` saves."""
    sizes = {NAME: len(DATA), "config.json": 2}
    write_tree_cache(
        cached_repository(), COMMIT, {name: TreeCacheEntry(size, "d" * 40) for name, size in sizes.items()}
    )


@pytest.fixture
def network_faults(monkeypatch):
    """The errors that the next requests meet, at once."""
    faults, send = [], httpx.HTTPTransport.handle_request

    def handle_request(transport, request):
        if faults:
            raise faults.pop(0)("no answer")
        return send(transport, request)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", handle_request)
    return faults


def names(revision=COMMIT):
    return HubSource(REPOSITORY, revision).names()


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


ANSWERS = pytest.mark.parametrize(
    ("ask", "answer"), [(fetch, DATA), (names, ["config.json", NAME])], ids=["file", "list"]
)


@ANSWERS
@pytest.mark.parametrize("status", [429, 500, 503, None])
def test_a_busy_hub_is_asked_again(hub, ask, answer, status):
    hub.faults = [status] * 3
    assert ask() == answer and len(hub.pauses) == 2
    assert (min(hub.pauses) >= 30) == (status == 429)


@ANSWERS
@pytest.mark.parametrize("faults", [[httpx.ReadTimeout] * 3, [httpx.ConnectTimeout], [httpx.ConnectError]])
def test_a_passing_fault_of_the_network_is_survived(network_faults, ask, answer, faults):
    network_faults += faults
    assert ask() == answer and not network_faults


@pytest.mark.parametrize("ask", [fetch, names])
@pytest.mark.parametrize("fault", [httpx.ConnectError, httpx.ConnectTimeout])
def test_being_offline_is_told_with_no_pause(hub, network_faults, ask, fault, caplog):
    network_faults += [fault] * 2
    with pytest.raises(qtts.DownloadError, match="Check the connection"):
        ask()
    assert not hub.pauses and not caplog.text


@pytest.mark.parametrize("ask", [fetch, names])
@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_refusal_is_not_tried_again(hub, ask, status):
    hub.faults = [status]
    with pytest.raises(HubRefusal):
        ask()
    assert hub.requests == 1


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


@pytest.mark.parametrize("revision", [COMMIT, "main"])
def test_the_cached_list_tells_offline_what_a_repository_lacks(held, listed, revision, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    source = HubSource(REPOSITORY, revision)
    assert source.find(NAME) == held and source.find("optional.json") is None
    with pytest.raises(qtts.DownloadError, match="offline"):
        source.find("config.json")


def test_a_failing_hub_is_not_waited_for_when_the_cache_can_answer(hub, held, listed):
    hub.faults = [503] * 9
    assert fetch("main") == DATA and names("main") == [NAME]
    assert HubSource(REPOSITORY, None).find("optional.json") is None
    assert hub.requests == 3


def test_an_outdated_copy_is_not_used(hub, held):
    hub.repositories[REPOSITORY, "main"][NAME] = DATA[::-1]
    assert fetch("main") == DATA[::-1] and held.read_bytes() == DATA


@pytest.mark.parametrize(
    ("held", "damaged"),
    [("no links", DATA[:-1]), ("blobs", DATA[::-1]), ("shared store", DATA[::-1])],
    ids=["no links", "blobs", "shared store"],
    indirect=["held"],
)
def test_a_damaged_copy_is_not_used(held, listed, damaged, monkeypatch):
    held.write_bytes(damaged)
    assert fetch() == DATA and held.read_bytes() == damaged
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(qtts.DownloadError, match="offline"):
        fetch()
