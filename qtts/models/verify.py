"""Measuring a converted model against its source weights."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

from qtts.errors import DownloadError, ModelError
from qtts.families import find_model
from qtts.families.base import Family
from qtts.families.measuring import measure
from qtts.files import atomic, ownership
from qtts.files.hub import HubSource, Source, exclusively
from qtts.machine import cache_folder
from qtts.models import catalogue, checksums, installed
from qtts.models.convert import find_source, plan, write_with_progress
from qtts.models.locate import locate_installed
from qtts.models.origin import is_gone, recorded_source
from qtts.weights.gguf_file import scratch_folder

log = logging.getLogger("qtts")
_PURPOSE = "Verifying"


class _NoSource(ModelError):
    """Nothing says where on this machine the source is."""


def _source_of(path: Path, given: str | None, scratch: Path) -> tuple[Source, str | None]:
    if given is not None:
        return find_source(given)
    for name, present in installed.models().items():
        listed = None if present.is_own else catalogue.lookup(name)  # `pull --as` may take a name of the catalogue
        if listed and present.folder.resolve() == path.parent.resolve():
            entry = dataclasses.replace(listed, revision=present.revision)
            source = entry.source()
            download = max(0, entry.download_bytes - source.bytes_held())
            atomic.require_room(scratch, download + entry.fixed_bytes + 4 * entry.parameters, _PURPOSE)
            return source, entry.entry
    recorded = recorded_source(path)
    if recorded is None:
        raise _NoSource(f"{path} has no record of its source on this machine. Name the checkpoint with --source.")
    if is_gone(recorded):
        raise _NoSource(f"{path} was converted from {recorded}, which is gone. Name the checkpoint with --source.")
    return find_source(recorded)


def verify(model: str, source: str | None = None, *, keep: bool = False) -> dict[str, Any]:
    """The family's figures, or a `note` on why there are none. It is an error if nothing at all can be checked."""
    location = locate_installed(model)
    has_checksums = checksums.verify(location)
    family, path = find_model(location)
    log.info("The files match their checksums." if has_checksums else "The model carries no checksums.")
    result = {"model": str(path), "family": family.name, "checksums": has_checksums}
    if family.reference_quant is None:
        more = " more" if has_checksums else ""
        note = f"There is nothing{more} to verify: a {family.name} model is used as it was published."
        return result | {"note": note}
    try:
        return result | _measured(family, family.reference_quant, path, source, keep)
    except (_NoSource, DownloadError) as error:
        if source is not None or not has_checksums:
            raise
        return result | {"note": f"The files are intact, but were not measured against their source. {error}"}


def _measured(family: Family, quant: str, path: Path, source: str | None, keep: bool) -> dict[str, Any]:
    """The source is converted without loss into the cache, and deleted from it afterwards."""
    scratch = cache_folder() / ".verify"
    found, entry = _source_of(path, source, scratch)
    was_kept = isinstance(found, HubSource) and found.folder.exists()
    with exclusively(scratch, "another verification"), found.in_use(keep=keep or was_kept):
        ownership.discard(scratch)
        with scratch_folder(scratch):
            source_family, conversion = plan(found, entry, quant)
            if source_family is not family:
                raise ModelError(f"{found} is not a {family.name} checkpoint. Name the right one with --source.")
            atomic.require_room(scratch, 2 * conversion.size, _PURPOSE)  # its weights are repacked too
            atomic.make_folder(scratch)
            write_with_progress(conversion, scratch)
            log.info("Measuring %s against %s.", path.name, found)
            return {"source": str(found)} | measure(path, find_model(scratch)[1])
