"""Check that a wheel is pure Python, owns only the name qtts, and leaves out nothing of the source tree."""

import sys
import zipfile
from pathlib import Path

PLACES = {"qtts": "qtts", "kernels": "qtts/kernels", "tools": "qtts/tools"}
DATA = {"qtts/_data/models.toml", "qtts/py.typed"}


def faults(wheel: Path, source: Path) -> list[str]:
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if not name.split("/")[0].endswith(".dist-info")}
    expected = DATA | {
        f"{place}/{file.relative_to(source / folder).as_posix()}"
        for folder, place in PLACES.items()
        for pattern in ("*.py", "*.toml")
        for file in (source / folder).rglob(pattern)
    }
    found = [] if wheel.name.endswith("-py3-none-any.whl") else ["is not pure Python"]
    found += [f"lacks {name}" for name in sorted(expected - names)]
    found += [f"holds {name}, outside qtts" for name in sorted(names) if not name.startswith("qtts/")]
    return found + [f"holds the binary {name}" for name in sorted(names) if name.endswith((".so", ".pyd", ".dll"))]


if __name__ == "__main__":
    wheel, source = map(Path, sys.argv[1:])
    sys.exit("\n".join(f"{wheel.name} {fault}." for fault in faults(wheel, source)) or 0)
