"""What qtts may replace or delete: what the user named, or what it can prove that it wrote and can make again.

Every writer asks here, before its work starts. There are three proofs:

- The user named this very file. Then it may be replaced, unless it is also an input or is write-protected.
- Its checksum is the one that qtts noted when it wrote the file.
- It lies where only qtts writes: in the cache, or under a hidden name that qtts made up for work in progress.
"""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from qtts.errors import OutputError, one_line
from qtts.files import hashes
from qtts.machine import cache_folder


def is_same_file(first: str | os.PathLike[str], second: str | os.PathLike[str]) -> bool:
    """Whether two names lead to one file, through links too. It need not exist yet."""
    with contextlib.suppress(OSError, ValueError):
        return os.path.realpath(first) == os.path.realpath(second) or Path(first).samefile(second)
    return False


def require_distinct(outputs: Iterable[Path], inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse an output that is one of the inputs, or another of the outputs."""
    taken = [(path, "an input") for path in inputs]
    for output in outputs:
        for path, role in taken:
            if is_same_file(output, path):
                raise OutputError(f"Cannot write {output}: it is {role} too, which would be lost. Choose another name.")
        taken.append((output, "another output"))


def require_unprotected(target: Path) -> None:
    """A rename, and the superuser, would both pass over the owner's wish."""
    if os.path.isfile(target) and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):  # noqa: PTH113
        raise OutputError(f"Cannot write {target}: it is write-protected. Choose another name, or allow writing to it.")


def is_ours(path: Path, noted: Collection[str]) -> bool:
    """Whether it is a plain file with one of the checksums that qtts noted on writing it."""
    try:
        return bool(noted) and not path.is_symlink() and hashes.of_file(path) in noted
    except OSError:
        return False


def require_ours(path: Path, noted: Collection[str]) -> None:
    """For a name that qtts chose itself: refuse to replace any file that is not just as qtts wrote it."""
    if os.path.lexists(path) and not is_ours(path, noted):
        raise OutputError(
            f"Cannot write {path}: the file of that name is not one that qtts made, or has been edited. "
            "Move it, or use another folder."
        )


def delete_named(path: Path) -> None:
    """Delete a file or a folder that the user asked to have deleted. A link goes, and what it leads to stays."""
    try:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot delete {path}: {one_line(error)}. Check its permissions, or close it.") from error


def delete_if_ours(path: Path, noted: Collection[str]) -> bool:
    """Delete a file if it is just as qtts wrote it, and say whether it was."""
    if may_delete := is_ours(path, noted):
        delete_named(path)
    return may_delete


def delete_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def discard(path: Path) -> None:
    """Delete something derived or unfinished, if possible. What stays in the way is noticed by its next writer."""
    is_hidden = path.name.startswith(".") or path.parent.name.startswith(".")
    if not (is_hidden or path.absolute().is_relative_to(cache_folder())):
        raise ValueError(f"{path} is neither in the cache nor hidden, so it may be the user's")
    with contextlib.suppress(OutputError):
        delete_named(path)
