"""Requests to the hub and looks into its client's cache, through the client's public functions."""

import contextlib
import functools
import logging
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import huggingface_hub as client
from huggingface_hub import constants
from huggingface_hub.errors import CachedRepoTreeNotFoundError, CacheNotFound, EntryNotFoundError
from huggingface_hub.utils import build_hf_headers, http_backoff, httpx
from tqdm import tqdm

from qtts.errors import printable

log = logging.getLogger("qtts")
T = TypeVar("T")
Token = str | bool  # False sends none
_PAUSES = (0, 1, 2, 4, 8)  # seconds before each new attempt at a download that has stopped advancing
_LONGEST_REASON = 200
_STALE_TOKENS: set[str] = set()  # which the user has been warned of


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _response(error: BaseException) -> Any:
    responses = (getattr(cause, "response", None) for cause in _causes(error))
    return next((response for response in responses if response is not None), None)


def status_of(error: BaseException) -> int | None:
    response = _response(error)
    return None if response is None else int(response.status_code)


def refused_the_token(error: BaseException) -> bool:
    return status_of(error) == 401 and "Authorization" in _response(error).request.headers


def reason_of(error: BaseException) -> str:
    """The status of an answer and the hub's own words, as one short line that is safe to print."""
    response = _response(error)
    words = response.headers.get("X-Error-Message") or getattr(error, "server_message", None) or ""
    if not words and response.headers.get("Content-Type", "").startswith("text/plain"):
        words = response.text
    words = printable(words).rstrip(".")
    if len(words) > _LONGEST_REASON:
        words = words[:_LONGEST_REASON] + "..."
    return f"HTTP {response.status_code}: {words}" if words else f"HTTP {response.status_code}"


def _endpoint() -> str:
    return os.environ.get("HF_ENDPOINT", "").rstrip("/") or constants.ENDPOINT  # the client reads it only on import


def _asking(request: Callable[[Token], T]) -> T:
    """The hub answers a stale token with 401, even for a public file."""
    token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else client.get_token()
    try:
        return request(token or False)
    except Exception as error:
        if not token or status_of(error) != 401:
            raise
        refusal = error
    try:
        answer = request(False)
    except Exception as error:
        if status_of(error) in (401, 403):  # it is not public, so the token is what stands in the way
            raise refusal from refusal.__cause__
        raise
    if token not in _STALE_TOKENS:
        _STALE_TOKENS.add(token)
        log.warning(
            "The hub does not accept your token (%s), so public files are fetched without it. "
            "Run `hf auth login` again, or correct HF_TOKEN.",
            reason_of(refusal),
        )
    return answer


def _may_pass(error: Exception) -> bool:
    """Whether another attempt could succeed. The HTTP library's own errors carry no errno, and the disk's do."""
    status = status_of(error)
    return not getattr(error, "errno", None) if status is None else status in (408, 429) or status >= 500


def _retrying(request: Callable[[bool, Token], T], retry: bool) -> T:
    """Ask once, and then with the client's backoff, unless no connection was made: an offline user must not wait."""
    try:
        return _asking(functools.partial(request, False))
    except Exception as error:
        if not (retry and _may_pass(error)):
            raise
        connected = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
    return _asking(functools.partial(request, connected))


def names(repository: str, revision: str, *, retry: bool) -> list[str]:
    url = f"{_endpoint()}/api/models/{repository}/revision/{revision}"  # the client's `model_info` never retries

    def request(backoff: bool, token: Token) -> list[str]:
        send: Callable[..., httpx.Response] = http_backoff if backoff else client.get_session().request
        response = send("GET", url, headers=build_hf_headers(token=token), timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
        client.hf_raise_for_status(response)
        return sorted(file["rfilename"] for file in response.json().get("siblings") or ())

    return _retrying(request, retry)


def address(repository: str, revision: str, name: str) -> str:
    return client.hf_hub_url(repository, name, revision=revision, endpoint=_endpoint())


def metadata(url: str, *, retry: bool) -> client.HfFileMetadata | None:
    """A file's size, ETag and commit, or None if the repository has no such file."""
    try:
        return _retrying(lambda backoff, token: client.get_hf_file_metadata(url, token, retry_on_errors=backoff), retry)
    except EntryNotFoundError:
        return None


def _append_once(url: str, file: BinaryIO, size: int | None, bar: "tqdm[Any]", token: Token) -> None:
    headers = {"Accept-Encoding": "identity"}  # so that a range counts the file's own bytes
    if token:
        headers["Authorization"] = f"Bearer {token}"  # the session drops this on a redirect to another host
    if file.tell() and size is not None:
        headers["Range"] = f"bytes={file.tell()}-"
    timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
    with client.get_session().stream("GET", url, headers=headers, follow_redirects=True, timeout=timeout) as response:
        if response.is_error:
            response.read()
        client.hf_raise_for_status(response)
        if response.status_code != 206 and file.tell():  # the whole file is coming
            file.seek(0)
            file.truncate()
            bar.reset()
        for chunk in response.iter_bytes():
            bar.update(file.write(chunk))
    if size is not None and file.tell() < size:
        raise ConnectionError("the connection closed early")


def append(url: str, file: BinaryIO, size: int | None, label: str) -> None:
    """Download the rest of a file. The client's `hf_hub_download` would throw a part away when its process ends."""
    hidden = constants.HF_HUB_DISABLE_PROGRESS_BARS or None
    with tqdm(desc=label, total=size, initial=file.tell(), unit="B", unit_scale=True, disable=hidden) as bar:
        furthest, pauses = file.tell(), list(_PAUSES)
        while size is None or file.tell() < size:
            try:
                return _asking(functools.partial(_append_once, url, file, size, bar))
            except Exception as error:
                if file.tell() > furthest:
                    furthest, pauses = file.tell(), list(_PAUSES)
                if not (pauses and _may_pass(error)):
                    raise
            time.sleep(pauses.pop(0))


def _look_up(repository: str, revision: str, name: str) -> object:
    with contextlib.suppress(OSError, ValueError):  # a cache that cannot be read is as good as empty
        return client.try_to_load_from_cache(repository, name, revision=revision)
    return None


def _listed_sizes(repository: str, revision: str) -> dict[str, int]:
    """The sizes of all the revision's files, held or not. `hf download` saves this list."""
    with contextlib.suppress(CachedRepoTreeNotFoundError, OSError, ValueError):
        return {file.path: file.size for file in client.get_cached_repo_tree(repository, revision=revision)}
    return {}


def cached(repository: str, revision: str, name: str) -> Path | None:
    """A file of the user's own cache, which is only ever read."""
    found = _look_up(repository, revision, name)
    if not (isinstance(found, str) and os.access(found, os.R_OK)):
        return None
    path = Path(found)
    return path if _listed_sizes(repository, revision).get(name) in (None, path.stat().st_size) else None


def is_cached_as_absent(repository: str, revision: str, name: str) -> bool:
    if listed := _listed_sizes(repository, revision):
        return name not in listed
    return not isinstance(_look_up(repository, revision, name), str | None)


def cached_sizes(repository: str, revision: str) -> dict[str, int]:
    """The sizes of the files that the user's cache holds of a revision, by name."""
    try:
        repositories = client.scan_cache_dir(constants.HF_HUB_CACHE).repos
    except (CacheNotFound, OSError, ValueError):
        return {}
    return {
        file.file_path.relative_to(snapshot.snapshot_path).as_posix(): file.size_on_disk
        for each in repositories
        if (each.repo_type, each.repo_id) == ("model", repository)
        for snapshot in each.revisions
        if revision in (snapshot.commit_hash, *snapshot.refs)
        for file in snapshot.files
    }
