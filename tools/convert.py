"""From a checkpoint of any family, on the hub or on disk, to a model folder."""

import contextlib
import filecmp
import logging
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

import psutil
from tqdm import tqdm

from qtts.errors import ModelError, OptionError, OutputError, one_line
from qtts.families import families, find_model
from qtts.files import atomic
from qtts.files.conversion import Conversion
from qtts.files.gguf_writer import QUANTS
from qtts.files.hub import ADDRESS, REPOSITORY, HubSource, Source

log = logging.getLogger("qtts")
_STAGING = ".converting-"


def check_quant(quant: str) -> str:
    if not isinstance(quant, str) or quant.lower() not in QUANTS:
        raise OptionError(f"There is no weight type {quant!r}. Use one of: {', '.join(QUANTS)}.")
    return quant.lower()


def convert(source: str | os.PathLike[str], out: Path, quant: str = "q8_0", *, keep: bool = False) -> Path:
    """Convert a folder, an entry file, a hub id or an hf:// address. Returns the model's main file."""
    quant, (found, entry) = check_quant(quant), _find(source)
    with found.in_use(keep=keep):
        return convert_source(found, entry, Path(out), quant)


def _find(source: str | os.PathLike[str]) -> tuple[Source, str | None]:
    path = Path(source)
    if path.is_dir():
        return Source(path), None
    if path.exists():
        return Source(path.parent), path.name
    named = REPOSITORY.fullmatch(source) or ADDRESS.fullmatch(source) if isinstance(source, str) else None
    if not named or (path.suffix.lower() in (".yaml", ".yml") and "name" not in named.groupdict()):
        raise ModelError(
            f"There is no checkpoint at {source}. Give a folder, a config, or a hub id such as OWNER/NAME."
        )
    return HubSource(named["id"], named["revision"]), named.groupdict().get("name")


def convert_source(source: Source, entry: str | None, out: Path, quant: str) -> Path:
    with _staging(out) as staging:  # first, so that a bad folder fails before a download
        conversion = _plan(source, entry, quant)
        atomic.require_room(out, conversion.size, "The converted model")
        bar = tqdm(desc="Converting", total=conversion.values, unit=" weights", unit_scale=True, disable=None)
        with bar:
            conversion.write(staging, bar.update)
        return _move_in(staging, out)


def _plan(source: Source, entry: str | None, quant: str) -> Conversion:
    for family in families().values():
        if conversion := family.plan_conversion(source, quant, entry):
            return conversion
    raise ModelError(
        f"{f'{source}/{entry}' if entry else source} is not a checkpoint of a family that qtts knows "
        f"({', '.join(families())}). Give the whole folder, as it is on the hub, or Pocket TTS's YAML file."
    )


@contextlib.contextmanager
def _staging(out: Path) -> Iterator[Path]:
    """A hidden folder in `out`, which loading never looks into. A failure leaves `out` as it was."""
    was_there = out.exists()
    staging = out / f"{_STAGING}{os.getpid()}-{secrets.token_hex(3)}"
    try:
        for earlier in out.glob(f"{_STAGING}*"):
            owner = earlier.name.split("-")[1]
            if owner.isdecimal() and not psutil.pid_exists(int(owner)):
                shutil.rmtree(earlier, ignore_errors=True)
        staging.mkdir(parents=True)
        yield staging
    except OSError as error:
        raise OutputError(
            f"Cannot write the model to {out}: {one_line(error)}. Give a folder that is writable and has room."
        ) from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        if not was_there:
            with contextlib.suppress(OSError):
                out.rmdir()


def _is_model(path: Path) -> bool:
    try:
        return path.is_file() and any(family.recognises(path) for family in families().values())
    except ModelError:
        return False


def _move_in(staging: Path, out: Path) -> Path:
    """The main file goes last, so that it is never seen without the files that it needs."""
    main = find_model(staging)[1]
    parts = [path for path in staging.iterdir() if path != main]
    others = [path.name for path in sorted(out.glob("[!.]*")) if path.name != main.name and _is_model(path)]
    shared = [path for path in parts if others and (out / path.name).exists()]
    for path in shared:
        if not filecmp.cmp(path, out / path.name, shallow=False):
            raise OutputError(f"{out} holds {others[0]}, which uses another {path.name}. Convert into a new folder.")
    target = out / main.name
    if target.exists():
        log.warning("Replacing %s.", target)
        target.unlink()
    for path in (*parts, main):
        if path not in shared:
            path.replace(out / path.name)
    if others:
        log.warning("%s also holds %s, so name the file to load this model: %s", out, ", ".join(others), target)
    return target
