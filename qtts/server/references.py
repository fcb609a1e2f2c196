"""Recordings that clients send or name. Nothing is fetched or opened unless the operator has allowed it."""

import base64
import http.client
import urllib.request
from pathlib import Path
from urllib.parse import urlsplit

from qtts.audio.reading import read_recording
from qtts.server.limits import FETCH_SECONDS, LARGEST_RECORDING, LONGEST_REFERENCE_SECONDS
from qtts.server.messages import RequestError
from qtts.server.service import Service
from qtts.server.settings import Settings


def file_within(folder: Path, name: str) -> Path | None:
    """The file that this names, if it lies in the folder once `..` and links are followed."""
    try:
        path = (folder / name).resolve(strict=True)
        return path if path.is_relative_to(folder.resolve()) and path.is_file() else None
    except (OSError, ValueError, RuntimeError):
        return None


def checked_recording(data: bytes, param: str) -> bytes:
    if len(data) > LARGEST_RECORDING:
        raise RequestError(
            f"{param} is over the limit of {LARGEST_RECORDING >> 20} MiB. Shorten or compress it.", 413, param
        )
    recording = read_recording(data)
    if len(recording.samples) > (LONGEST_REFERENCE_SECONDS + 0.5) * recording.sample_rate:
        raise RequestError(f"{param} is over the limit of {LONGEST_REFERENCE_SECONDS} s. Shorten it.", param=param)
    return data


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments: object, **named: object) -> None:
        """An allowed host must not lead to another."""


def _read(address: str, settings: Settings) -> bytes:
    if address[:5].lower() == "data:":
        head, _, payload = address.partition(",")
        if not head.lower().endswith(";base64"):
            raise ValueError("a data: URI must be base64")
        return base64.b64decode("".join(payload.split()), validate=True)
    parts = urlsplit(address)
    if parts.scheme == "file" and settings.reference_dir:
        path = file_within(settings.reference_dir, urllib.request.url2pathname(parts.path))
        if path is None or parts.netloc not in ("", "localhost"):
            raise ValueError("it is not a file in the allowed folder")
        with path.open("rb") as file:
            return file.read(LARGEST_RECORDING + 1)
    if parts.scheme in ("http", "https") and parts.netloc.lower() in settings.reference_hosts:
        with urllib.request.build_opener(_NoRedirects).open(address, timeout=FETCH_SECONDS) as response:
            return bytes(response.read(LARGEST_RECORDING + 1))
    raise ValueError("this server opens no such address unless it is started with --reference-dir or --reference-host")


async def read_reference(address: str, service: Service) -> bytes:
    """The recording that `ref_audio` names."""
    threads = service.fetchers if address[:4].lower() == "http" else service.readers
    try:
        data = await threads.run(_read, address, service.settings)
    except (ValueError, OSError, http.client.HTTPException) as error:
        reason = "it cannot be read" if isinstance(error, OSError) else str(error)[:200]
        raise RequestError(f"ref_audio: {reason}. Send a data:audio/wav;base64,... URI.", param="ref_audio") from error
    return await service.readers.run(checked_recording, data, "ref_audio")
