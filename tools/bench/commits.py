"""An earlier commit of qtts, as an engine to compare with."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from qtts.errors import OptionError
from qtts.files.hub import exclusively
from qtts.machine import cache_folder


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace", check=False)
    if done.returncode:
        reason = " ".join(done.stderr.split())
        raise OptionError(
            f"git failed: {reason.rstrip('.')}. Run this in a clone of qtts, and name one of its commits."
        )
    return done.stdout.strip()


@dataclass(frozen=True)
class Commit:
    name: str
    folder: Path

    @property
    def package(self) -> Path:
        return self.folder / "qtts"

    @property
    def environment(self) -> dict[str, str]:
        """It has a home of its own, or the two versions would outdate each other's caches."""
        return {**os.environ, "PYTHONPATH": str(self.folder), "QTTS_HOME": str(self.folder / "home")}

    @classmethod
    def unpack(cls, revision: str) -> "Commit":
        """Copy a commit of the clone around the working folder into the cache, laid out as its wheel would be."""
        name = _git("rev-parse", "--short", "--verify", "--end-of-options", f"{revision}^{{commit}}")
        commit = cls(name, cache_folder() / "peers" / f"qtts-{name}")
        with exclusively(commit.folder, "the earlier commit"):
            if not commit.package.is_dir():
                commit.folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=commit.folder) as scratch:
                    source, archive = Path(scratch), Path(scratch, "source.zip")
                    _git("-C", _git("rev-parse", "--show-toplevel"), "archive", "-o", str(archive), name)
                    shutil.unpack_archive(archive, source)
                    (source / "qtts" / "_data").mkdir()
                    for part in ("kernels", "tools", "_data/models.toml"):
                        (source / Path(part).name).rename(source / "qtts" / part)
                    (source / "qtts").rename(commit.package)
        return commit
