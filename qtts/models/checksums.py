"""The SHA-256 of each file of a model, kept beside its main file in the form that `sha256sum -c` reads."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from qtts.errors import ModelError, one_line
from qtts.families import find_model, is_model
from qtts.families.base import INT8_SUFFIX, SOURCE_SUFFIX
from qtts.files import atomic, hashes
from qtts.files.sniff import read_small
from qtts.weights.gguf_file import GGUFFile

SUFFIX = ".sha256"
_LINE = re.compile(rb"(?P<digest>[0-9a-fA-F]{64}) [ *](?:\./)?(?P<name>[^/\0]+)")
_REMEDY = "Copy the model again, or convert or pull it anew."


def _digest(path: Path) -> str:
    try:
        return hashes.of_file(path)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {one_line(error)}. Check its permissions and the disk.") from error


def _files_of(main: Path) -> list[Path]:
    """All the files in a model's folder, except other models and what is named after them."""
    files = [path for path in sorted(main.parent.glob("[!.]*")) if path.is_file() and path.suffix != SUFFIX]
    others = [path for path in files if path != main and is_model(path)]
    theirs = {name for path in others for name in (path.stem, path.name)}
    return [path for path in files if path == main or path.stem not in theirs]


def write(main: Path) -> None:
    lines = (f"{_digest(path)}  {path.name}\n" for path in _files_of(main))
    atomic.write_bytes(main.with_suffix(SUFFIX), os.fsencode("".join(lines)))


def listed(main: Path) -> dict[str, str]:
    """The checksum of each of a model's files, by name. Empty if it carries none."""
    path = main.with_suffix(SUFFIX)
    if not path.is_file():
        return {}
    lines = read_small(path, "checksums").removeprefix(b"\xef\xbb\xbf").splitlines()
    matches = [_LINE.fullmatch(line) for line in lines if line.strip()]
    found = {os.fsdecode(match["name"]): match["digest"].decode().lower() for match in matches if match}
    # Windows reads a backslash or a drive as a path.
    if not all(matches) or main.name not in found or any(Path(name).name != name for name in found):
        raise ModelError(f"{path} is damaged, or is not the list of checksums for {main.name}. {_REMEDY}")
    return found


def noted(mains: Iterable[Path]) -> set[str]:
    """Every checksum in the sound lists of these models, and those of the lists themselves."""
    found: set[str] = set()
    for main in mains:
        with contextlib.suppress(ModelError):
            if digests := listed(main).values():
                found |= {*digests, _digest(main.with_suffix(SUFFIX))}
    return found


def _mismatch(path: Path, main: Path) -> ModelError:
    has_its_weights: bool | None = None
    if path.suffix.lower() in (".gguf", INT8_SUFFIX):
        try:
            has_its_weights = GGUFFile(path).has_its_weights()
        except ModelError:
            has_its_weights = False
    accept = f"accept the change by deleting {main.with_suffix(SUFFIX)}"
    if has_its_weights:
        return ModelError(
            f"The metadata of {path} was changed, as by gguf-new-metadata, so it does not match its checksum. "
            f"Its weights are intact. If that was meant, {accept} (or else copy the model again)."
        )
    state = "is damaged or was edited" if has_its_weights is None else "is damaged"
    tool = ", as with gguf-new-metadata" if has_its_weights is None and path.suffix == ".gguf" else ""
    return ModelError(
        f"{path} {state}: it does not match its checksum. {_REMEDY} If you edited it on purpose{tool}, {accept}"
    )


def verify(model: Path) -> bool:
    """Check a model, given by its folder or main file. False if it carries no checksums."""
    lists = sorted(model.glob(f"[!.]*{SUFFIX}")) if model.is_dir() else []
    # Damage may keep a main file from being recognised, so its list is the surer way to it.
    mains = [path.with_suffix(kind) for path in lists for kind in (".gguf", ".onnx") if path.with_suffix(kind).exists()]
    if not mains:
        if lists and not any(map(is_model, model.iterdir())):
            raise ModelError(f"{model} lacks the model file that {lists[0].name} is named after. {_REMEDY}")
        mains = [find_model(model)[1] if model.is_dir() else model]
    expected = {entry for main in mains for entry in listed(main).items()}
    for name, digest in sorted(expected):
        path = mains[0].parent / name
        if not os.path.isfile(path):  # noqa: PTH113  (Path's raises for a name that is too long)
            if path.suffix in (INT8_SUFFIX, SOURCE_SUFFIX):  # the user may delete these
                continue
            raise ModelError(f"{path} is missing, though the model's checksums list it. {_REMEDY}")
        if _digest(path) != digest:
            raise _mismatch(path, next(main for main in mains if (name, digest) in listed(main).items()))
    return bool(expected)
