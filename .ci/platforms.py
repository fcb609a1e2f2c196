"""Check that pip would install qtts[all,discovery] from wheels alone, on each platform in docs/installing.md.

Usage: python .ci/platforms.py UV
"""

import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
ARCHITECTURES = {"x86-64": "x86_64", "Intel": "x86_64", "aarch64": "aarch64", "Apple silicon": "aarch64"}
PI_GLIBC = {"Bookworm": "2.36", "Trixie": "2.40"}  # Trixie has 2.41, for which uv has no name


def rows() -> Iterator[tuple[str, str, str, str]]:
    """The system, the processor, one Python, and what [all] lacks."""
    section = (ROOT / "docs/installing.md").read_text("utf-8").split("\n## Where it installs")[1].split("\n## ")[0]
    for line in re.findall(r"^\|(.*)\|$", section, re.MULTILINE)[2:]:
        system, processor, pythons, lacks = map(str.strip, line.split("|"))
        minors = [int(minor) for minor in re.findall(r"3\.(\d+)", pythons)]
        for minor in range(minors[0], minors[-1] + 1):
            yield system, processor, f"3.{minor}", lacks


def target(system: str, processor: str) -> tuple[str, dict[str, str], dict[str, str]]:
    """uv's name for the platform, the variables that give uv its version, and the values of its markers."""
    arch = ARCHITECTURES[processor]
    variables, kernel = {}, ""
    if system == "Windows":
        name, platform, machine = "pc-windows-msvc", "win32", "AMD64"
    elif match := re.match(r"macOS (\d+)", system):
        name, platform, machine = "apple-darwin", "darwin", arch.replace("aarch64", "arm64")
        variables = {"MACOSX_DEPLOYMENT_TARGET": f"{match[1]}.0"}
        kernel = f"Darwin Kernel Version {int(match[1]) + 9}.0.0"
    elif match := re.search(r"glibc ([\d.]+)|Pi OS (\w+)", system):
        name, platform, machine = "manylinux_" + (match[1] or PI_GLIBC[match[2]]).replace(".", "_"), "linux", arch
    else:
        raise SystemExit(f"{__file__} does not know the system '{system}'.")
    markers = {"sys_platform": platform, "platform_machine": machine, "platform_version": kernel}
    return f"{arch}-{name}", variables, markers


def requirements(lines: list[str], markers: dict[str, str]) -> Iterator[str]:
    """Those that apply. uv cannot be told another system's platform_version, so markers are settled here."""
    for requirement in map(Requirement, lines):
        if requirement.marker and not requirement.marker.evaluate(markers):
            continue
        if requirement.name == PROJECT["name"]:
            for extra in requirement.extras:
                yield from requirements(PROJECT["optional-dependencies"][extra], markers)
        else:
            requirement.marker = None
            yield str(requirement)


def fault(row: tuple[str, str, str, str]) -> str | None:
    system, processor, python, lacks = row
    platform, variables, markers = target(system, processor)
    command = [sys.argv[1], "pip", "compile", "-q", "-", "--format", "pylock.toml", "--python", sys.executable]
    command += ["--python-platform", platform, "--python-version", python, "--no-python-downloads"]
    place = f"{system} on {processor}, Python {python}"
    wanted = "\n".join(
        requirements([*PROJECT["dependencies"], "qtts[all,discovery]"], markers | {"python_version": python})
    )
    # Source releases are allowed, as they are by pip. The lock lists only those wheels that suit the platform.
    # It is asked for once, since two answers of an index can differ just after a release.
    result = subprocess.run(
        command, input=wanted, env=os.environ | variables, capture_output=True, text=True, timeout=300
    )
    if result.returncode:
        return f"{place}: {result.stderr.strip()}"
    packages = tomllib.loads(result.stdout)["packages"]
    if sources := [f"{each['name']} {each['version']}" for each in packages if not each.get("wheels")]:
        return f"{place}: there is no wheel of {', '.join(sources)}."
    chosen = {each["name"]: each["version"] for each in packages}
    if (chosen["av"] not in Requirement("av>=18.1").specifier) != ("M4B" in lacks):
        return f"{place}: the table is wrong about M4B, with av {chosen['av']}."
    return None


if __name__ == "__main__":
    first, *rest = rows()
    faults = [fault(first)]  # alone, to fill uv's cache
    with ThreadPoolExecutor(4) as pool:
        faults += pool.map(fault, rest)
    print(f"{faults.count(None)} of {len(faults)} combinations resolve to wheels.")
    sys.exit("\n".join(filter(None, faults)) or 0)
