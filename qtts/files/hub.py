"""Where a checkpoint's files come from: a folder, or a hub repository whose files are fetched as they are asked for."""

import contextlib
import errno
import hashlib
import logging
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock, Timeout

from qtts.errors import DownloadError, Error, ModelError, OutputError, one_line
from qtts.files import atomic
from qtts.machine import cache_folder

log = logging.getLogger("qtts")
REPOSITORY = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w.-]*))?")
ADDRESS = re.compile(r"hf://(?P<id>\w[\w.-]*/\w[\w.-]*)/(?P<name>[^@]+)(?:@(?P<revision>\w[\w.-]*))?")
_DISK_FAULTS = (errno.EACCES, errno.ENOSPC, errno.EROFS, errno.EDQUOT, errno.EFBIG)


class HubRefusal(DownloadError):
    """The hub answered, and will not give this model. Trying again would not help."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason or message  # short, and with no advice


@contextlib.contextmanager
def exclusively(folder: Path, what: str) -> Iterator[None]:
    """Lock a folder against other processes that call this. The lock of a killed process is released."""
    atomic.make_folder(folder.parent)
    lock = FileLock(folder.with_name(f".{folder.name}.lock"))
    try:
        try:
            lock.acquire(timeout=0)
        except Timeout:
            log.warning("Waiting for another process that is working on %s.", what)
            lock.acquire()
    except OSError as error:
        raise OutputError(
            f"Cannot write in {folder.parent}: {one_line(error)}. Check its permissions, or set QTTS_HOME."
        ) from error
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _downloading(folder: Path, what: str, *, keep: bool) -> Iterator[None]:
    with exclusively(folder, f"the download of {what}"):
        yield
        if keep:
            log.info("The download is kept in %s.", folder)
        else:
            shutil.rmtree(folder, ignore_errors=True)


def _tag(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:12]


class Source:
    """A checkpoint in a local folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.takes_lesser = True  # whether open weights may stand in for gated ones that are refused
        self._downloads: Path | None = None
        self._holding, self._keep = contextlib.ExitStack(), True

    @contextlib.contextmanager
    def in_use(self, *, keep: bool) -> Iterator[None]:
        """Fetch files inside this block. They are dropped if it ends well, and otherwise stay for the next attempt."""
        self._keep, self._downloads = keep, None
        with self._holding:
            yield

    def __str__(self) -> str:
        return str(self.folder)

    def _local(self, name: str) -> Path:
        parts = PurePosixPath(name)
        if parts.is_absolute() or ".." in parts.parts or re.search(r"[\\:\0]", name) or not parts.parts:
            raise ModelError(f"{self} names the file {name!r}, which lies outside it. Correct that name.")
        return self.folder / parts

    def find(self, name: str) -> Path | None:
        path = self._local(name)
        return path if os.path.isfile(path) else None  # noqa: PTH113  (Path's raises for a name that is too long)

    def file(self, name: str) -> Path:
        path = self.find(name)
        if path is None:
            raise ModelError(f"{self} lacks the file {name}. Give a whole checkpoint, as it is on the hub.")
        return path

    def _locate(self, reference: str) -> tuple["Source", str]:
        if address := ADDRESS.fullmatch(reference):
            return self.other(address["id"], address["revision"]), address["name"]
        if "://" in reference:
            raise ModelError(f"A config in {self} names {reference[:200]}. Download that, and name it by its path.")
        return self._local_reference(reference)

    def _local_reference(self, reference: str) -> tuple["Source", str]:
        """The user's own config may name any file: from its folder, or else from the working one."""
        path = Path(os.path.expanduser(reference))  # noqa: PTH111  (Path's raises for an unknown user)
        beside_config = self.folder / path
        if os.path.isfile(beside_config) or not os.path.isfile(path):  # noqa: PTH113
            path = beside_config
        return Source(path.parent), path.name

    def other(self, repository: str, revision: str | None) -> "HubSource":
        """All that one source fetches lies in one folder under one lock, so no two can wait for each other."""
        if self._downloads is None:
            folder = cache_folder() / "downloads" / f"config-{_tag(str(self.folder.resolve()))}"
            self._holding.enter_context(_downloading(folder, str(self), keep=self._keep))
            self._downloads = folder
        return HubSource(repository, revision, self._downloads / f".{_tag(f'{repository}@{revision}')}")

    def referenced(self, reference: str) -> Path:
        """A file that a config names, by a path or as hf://OWNER/NAME/PATH[@REVISION]."""
        if (path := self.find_referenced(reference)) is None:
            raise ModelError(f"A config in {self} names {reference[:300]}, which does not exist. Correct that path.")
        return path

    def find_referenced(self, reference: str) -> Path | None:
        source, name = self._locate(reference)
        return source.find(name)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    responses = (getattr(cause, "response", None) for cause in _causes(error))
    return next((response.status_code for response in responses if response is not None), None)


class HubSource(Source):
    """A repository on the hub. Files land in the cache, and a broken download resumes."""

    def __init__(self, repository: str, revision: str | None, folder: Path | None = None) -> None:
        self.repository, self.revision = repository, revision or "main"
        super().__init__(folder or cache_folder() / "downloads" / f"{repository.replace('/', '--')}@{self.revision}")
        self._downloads = self.folder

    def __str__(self) -> str:
        return self.repository

    @contextlib.contextmanager
    def in_use(self, *, keep: bool) -> Iterator[None]:
        with _downloading(self.folder, str(self), keep=keep):
            yield

    def _local_reference(self, reference: str) -> tuple[Source, str]:
        """A config from the hub may name no file of this machine."""
        return self, reference

    def other(self, repository: str, revision: str | None) -> "HubSource":
        is_own = (repository, revision or "main") == (self.repository, self.revision)
        return self if is_own else super().other(repository, revision)

    def bytes_held(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())

    def names(self) -> list[str]:
        """The repository's files."""
        from huggingface_hub import HfApi

        try:
            info = HfApi(os.environ.get("HF_ENDPOINT", "").rstrip("/") or None).model_info(
                self.repository, revision=self.revision
            )
        except Exception as error:
            raise self._explain("the list of files", error) from error
        return sorted(file.rfilename for file in info.siblings or ())

    def find(self, name: str) -> Path | None:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url
        from huggingface_hub.errors import EntryNotFoundError

        path = self._local(name)
        pinned = re.fullmatch(r"[0-9a-f]{40}", self.revision)
        if pinned and path.is_file():
            return path
        endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None  # the client reads it only on import
        try:
            url = hf_hub_url(self.repository, name, revision=self.revision, endpoint=endpoint)
            remote = get_hf_file_metadata(url)
            if not (path.is_file() and self._matches(path, remote, unknown=False)):
                self._download(url, remote, path)
        except EntryNotFoundError:
            return None
        except Error:
            raise
        except Exception as error:  # the hub client passes on the errors of whichever HTTP library it uses
            raise self._explain(name, error) from error
        return path

    @staticmethod
    def _matches(path: Path, remote: Any, *, unknown: bool) -> bool:
        """A large file's ETag is its SHA-256. With another kind of ETag and the right size, the answer is `unknown`."""
        if remote.size is not None and path.stat().st_size != remote.size:
            return False
        if not re.fullmatch(r"[0-9a-f]{64}", remote.etag or ""):
            return unknown
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == remote.etag

    def _download(self, url: str, remote: Any, path: Path) -> None:
        # `hf_hub_download` throws a partial file away when its process ends, so use the layer below it.
        from huggingface_hub.file_download import http_get
        from huggingface_hub.utils import build_hf_headers

        atomic.make_folder(path.parent)
        partial = path.with_name(f".{path.name}.{_tag(str(remote.etag))}.incomplete")
        have = partial.stat().st_size if partial.exists() and remote.size is not None else 0
        atomic.require_room(path.parent, (remote.size or 0) - have, f"Downloading {path.name}")
        with partial.open("ab" if have else "wb") as file:
            if remote.size is None or have < remote.size:
                options = {"expected_size": remote.size, "displayed_filename": path.name}
                http_get(url, file, resume_size=have, headers=build_hf_headers(), **options)
        if not self._matches(partial, remote, unknown=True):
            partial.unlink()
            raise DownloadError(f"{path.name} of {self} arrived damaged. Run the command again.")
        partial.replace(path)

    def _explain(self, name: str, error: Exception) -> Error:
        status = _status(error)
        if status is None and isinstance(error, OSError) and error.errno in _DISK_FAULTS:
            return OutputError(f"Cannot save {name} in {self.folder}: {one_line(error)}. Make room, then run it again.")
        if status in (401, 403):
            return HubRefusal(
                f"The hub refused {self} (HTTP {status}). Check the name; if the model is gated, accept its terms at "
                f"https://huggingface.co/{self} and run `hf auth login`.",
                f"HTTP {status}",
            )
        if status == 404:
            return HubRefusal(f"The hub has no {self} at revision {self.revision}. Check the name.", "HTTP 404")
        return DownloadError(
            f"Cannot download {name} of {self}: {one_line(error)}. Check the connection and run it again; it resumes."
        )
