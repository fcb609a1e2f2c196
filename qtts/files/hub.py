"""Where a checkpoint's files come from: a folder, or a hub repository whose files are fetched as they are asked for."""

import contextlib
import errno
import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from qtts.errors import DownloadError, Error, ModelError, OutputError, one_line
from qtts.files import atomic, hashes, ownership
from qtts.machine import cache_folder

log = logging.getLogger("qtts")
REPOSITORY = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w.-]*))?")
ADDRESS = re.compile(r"hf://(?P<id>\w[\w.-]*/\w[\w.-]*)/(?P<name>[^@]+)(?:@(?P<revision>\w[\w.-]*))?")
_TAG_DIGITS = 12
_DISK_FAULTS = (errno.EACCES, errno.ENOSPC, errno.EROFS, errno.EDQUOT, errno.EFBIG)


class HubRefusal(DownloadError):
    """The hub answered, and will not give this model. Trying again would not help."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason or message  # short, and with no advice


@contextlib.contextmanager
def exclusively(folder: Path, what: str) -> Iterator[None]:
    """Lock a folder against other processes that call this. The lock of a killed process is released."""
    from filelock import FileLock, Timeout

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
            ownership.discard(folder)


class Source:
    """A checkpoint in a local folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.takes_lesser = True  # whether open weights may stand in for gated ones that are refused
        self.licence: str | None = None  # as the catalogue states it, which outranks the model card
        # A plan gives this the names that it will write, the main file's first, before it fetches any weights.
        self.check_outputs: Callable[[list[str]], object] = lambda names: None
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
            folder = cache_folder() / "downloads" / f"config-{hashes.of_name(self.folder.resolve(), _TAG_DIGITS)}"
            self._holding.enter_context(_downloading(folder, str(self), keep=self._keep))
            self._downloads = folder
        tag = hashes.of_name(f"{repository}@{revision}", _TAG_DIGITS)
        return HubSource(repository, revision, self._downloads / f".{tag}")

    def referenced(self, reference: str) -> Path:
        """A file that a config names, by a path or as hf://OWNER/NAME/PATH[@REVISION]."""
        if (path := self.find_referenced(reference)) is None:
            raise ModelError(f"A config in {self} names {reference[:300]}, which does not exist. Correct that path.")
        return path

    def holder_of(self, reference: str) -> "Source":
        """The repository or folder of a file that a config names."""
        return self._locate(reference)[0]

    def find_referenced(self, reference: str) -> Path | None:
        source, name = self._locate(reference)
        return source.find(name)


def _has_digest(path: Path, tag: str | None, *, unknown: bool) -> bool:
    """A large file's ETag is its SHA-256. With another kind of ETag, the answer is `unknown`."""
    if not re.fullmatch(r"[0-9a-f]{64}", tag or ""):
        return unknown
    return hashes.of_file(path) == tag


def _matches(path: Path, remote: Any, *, unknown: bool) -> bool:
    return remote.size in (None, path.stat().st_size) and _has_digest(path, remote.etag, unknown=unknown)


class HubSource(Source):
    """A repository on the hub. Files land in our cache, and a broken download resumes.

    A file that the user's own Hugging Face cache holds is read where it lies, so never move or change a found file.
    """

    def __init__(self, repository: str, revision: str | None, folder: Path | None = None) -> None:
        self.repository, self.revision = repository, revision or "main"
        super().__init__(folder or cache_folder() / "downloads" / f"{repository.replace('/', '--')}@{self.revision}")
        self._downloads = self.folder
        self._borrowed: dict[str, Path] = {}  # from the user's cache, and checked
        self._names: list[str] | None = None  # the hub's answer, which is asked for once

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
        """What need not be downloaded. It may count other models of the repository, so each download checks again."""
        from qtts.files import hub_client

        own = sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())
        return own + sum(hub_client.cached_sizes(self.repository, self.revision).values())

    def names(self) -> list[str]:
        """The repository's files. If the hub is out of reach, those that the user's cache holds."""
        from qtts.files import hub_client

        if self._names is not None:
            return self._names
        held = hub_client.cached_sizes(self.repository, self.revision)
        try:
            with self._explaining("the list of files"):
                self._names = hub_client.names(self.repository, self.revision, retry=not held)
                return self._names
        except DownloadError as error:
            if isinstance(error, HubRefusal) or not held:
                raise
            return sorted(held)

    def find(self, name: str) -> Path | None:
        from qtts.files import hub_client

        path = self._local(name)
        pinned = re.fullmatch(r"[0-9a-f]{40}", self.revision)
        if pinned and path.is_file():
            return path
        if name in self._borrowed or (pinned and self._borrow(name)):
            return self._borrowed[name]
        absent = hub_client.is_cached_as_absent(self.repository, self.revision, name)
        # Nobody should wait for a failing hub when the cache can answer.
        retry = not absent and (bool(pinned) or not hub_client.cached(self.repository, self.revision, name))
        try:
            with self._explaining(name):
                url = hub_client.address(self.repository, self.revision, name)
                remote = hub_client.metadata(url, retry=retry)
        except DownloadError as error:
            if not pinned and self._borrow(name):
                log.info("The hub did not give %s of %s, so the Hugging Face cache's copy is used.", name, self)
                return self._borrowed[name]
            if isinstance(error, HubRefusal) or not absent:
                raise
            return None
        if remote is None:
            return None
        with self._explaining(name):
            if path.is_file() and _matches(path, remote, unknown=False):
                return path
            # Another commit's copy will do if its checksum is the same.
            for revision in dict.fromkeys(filter(None, (remote.commit_hash, self.revision, "main"))):
                held = hub_client.cached(self.repository, revision, name)
                if held and _matches(held, remote, unknown=revision == remote.commit_hash):
                    return self._borrowed.setdefault(name, held)
            self._download(url, remote, path)
        return path

    def _borrow(self, name: str) -> bool:
        """Take a file from the user's cache without asking the hub."""
        from qtts.files import hub_client

        held = hub_client.cached(self.repository, self.revision, name)
        # Only the first link is to a file named after the ETag. A second, into the shared store, gives a Xet hash.
        etag = held.readlink().name if held and held.is_symlink() else None
        if held and _has_digest(held, etag, unknown=True):
            self._borrowed[name] = held
        return name in self._borrowed

    def _download(self, url: str, remote: Any, path: Path) -> None:
        from qtts.files import hub_client

        atomic.make_folder(path.parent)
        partial = path.with_name(f".{path.name}.{hashes.of_name(str(remote.etag), _TAG_DIGITS)}.incomplete")
        have = partial.stat().st_size if partial.exists() and remote.size is not None else 0
        atomic.require_room(path.parent, (remote.size or 0) - have, f"Downloading {path.name}")
        with partial.open("ab" if have else "wb") as file:
            hub_client.append(url, file, remote.size, path.name)
        if not _matches(partial, remote, unknown=True):
            ownership.discard(partial)
            raise DownloadError(f"{path.name} of {self} arrived damaged. Run the command again.")
        partial.replace(path)

    @contextlib.contextmanager
    def _explaining(self, name: str) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except Exception as error:  # the hub client passes on the errors of whichever HTTP library it uses
            raise self._explain(name, error) from error

    def _explain(self, name: str, error: Exception) -> Error:
        from qtts.files import hub_client

        status = hub_client.status_of(error)
        if status is None and isinstance(error, OSError) and error.errno in _DISK_FAULTS:
            return OutputError(f"Cannot save {name} in {self.folder}: {one_line(error)}. Make room, then run it again.")
        reason = one_line(error) if status is None else hub_client.reason_of(error)
        if status in (401, 403):
            terms = f"if the model is gated, accept its terms at https://huggingface.co/{self}"
            if hub_client.refused_the_token(error):
                remedy = f"It does not accept your token: run `hf auth login` again, or correct HF_TOKEN; {terms}."
            else:
                remedy = f"Check the name; {terms} and run `hf auth login`."
            return HubRefusal(f"The hub refused {self} ({reason}). {remedy}", reason)
        if status == 404:
            return HubRefusal(f"The hub has no {self} at revision {self.revision} ({reason}). Check the name.", reason)
        remedy = "Check the connection and run it again" if status is None else "Run it again later"
        return DownloadError(f"Cannot download {name} of {self}: {reason}. {remedy}; it resumes.")
