"""Where a checkpoint's files come from: a folder, or a hub repository whose files are fetched as they are asked for."""

import hashlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from qtts.errors import DownloadError, Error, ModelError, OutputError, one_line
from qtts.files import atomic

log = logging.getLogger("qtts")
REPOSITORY = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w[\w.-]*))?")


class Source:
    """A checkpoint in a local folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __str__(self) -> str:
        return str(self.folder)

    def _local(self, name: str) -> Path:
        parts = PurePosixPath(name)
        if parts.is_absolute() or ".." in parts.parts or re.search(r"[\\:\0]", name) or not parts.parts:
            raise ModelError(f"{self} names the file {name!r}, which lies outside it. Correct that name.")
        return self.folder / parts

    def find(self, name: str) -> Path | None:
        path = self._local(name)
        return path if path.is_file() else None

    def file(self, name: str) -> Path:
        path = self.find(name)
        if path is None:
            raise ModelError(f"{self} lacks the file {name}. Give a whole checkpoint, as it is on the hub.")
        return path


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _status(error: BaseException) -> int | None:
    responses = (getattr(cause, "response", None) for cause in _causes(error))
    return next((response.status_code for response in responses if response is not None), None)


class HubSource(Source):
    """A repository on the hub. Files land under `downloads`, and a broken download resumes."""

    def __init__(self, repository: str, revision: str | None, downloads: Path) -> None:
        self.repository, self.revision = repository, revision or "main"
        super().__init__(downloads / repository.replace("/", "--") / self.revision)

    def __str__(self) -> str:
        return self.repository

    def find(self, name: str) -> Path | None:
        from huggingface_hub import get_hf_file_metadata, hf_hub_url
        from huggingface_hub.errors import EntryNotFoundError

        path = self._local(name)
        pinned = re.fullmatch(r"[0-9a-f]{40}", self.revision)
        if pinned and path.is_file():
            return path
        try:
            url = hf_hub_url(self.repository, name, revision=self.revision)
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
        """The hub's tag is a large file's SHA-256."""
        if remote.size is not None and path.stat().st_size != remote.size:
            return False
        if not re.fullmatch(r"[0-9a-f]{64}", remote.etag or ""):
            return unknown
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == remote.etag

    def _download(self, url: str, remote: Any, path: Path) -> None:
        # `hf_hub_download` throws a partial file away when its process ends, so use the layer below it.
        from filelock import FileLock
        from huggingface_hub.file_download import http_get
        from huggingface_hub.utils import build_hf_headers

        atomic.make_folder(path.parent)
        tag = hashlib.sha256(str(remote.etag).encode()).hexdigest()[:12]
        partial = path.with_name(f".{path.name}.{tag}.incomplete")
        with FileLock(path.with_name(f".{path.name}.lock")):
            have = partial.stat().st_size if partial.exists() else 0
            atomic.require_room(path.parent, (remote.size or 0) - have, f"Downloading {path.name}")
            with partial.open("ab") as file:
                if remote.size is None or have < remote.size:
                    options = {"expected_size": remote.size, "displayed_filename": path.name}
                    http_get(url, file, resume_size=have, headers=build_hf_headers(), **options)
            if not self._matches(partial, remote, unknown=True):
                partial.unlink()
                raise DownloadError(f"{path.name} of {self} arrived damaged. Run the command again.")
            partial.replace(path)

    def _explain(self, name: str, error: Exception) -> Error:
        status = _status(error)
        if status is None and isinstance(error, OSError) and error.errno in (13, 28, 30, 122):
            return OutputError(f"Cannot save {name} in {self.folder}: {one_line(error)}. Make room, then run it again.")
        if status in (401, 403):
            return DownloadError(
                f"The hub refused {self} (HTTP {status}). Check the name; if the model is gated, accept its terms at "
                f"https://huggingface.co/{self} and run `hf auth login`."
            )
        if status == 404:
            return DownloadError(f"The hub has no {self} at revision {self.revision}. Check the name.")
        return DownloadError(
            f"Cannot download {name} of {self}: {one_line(error)}. Check the connection and run it again; it resumes."
        )
