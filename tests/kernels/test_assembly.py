"""The inner loop of a product, as compiled for each path, whatever CPU runs the tests."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from qtts.kernels.cpu import LANES
from qtts.kernels.tiles import ZERO_POINT, Format

pytestmark = pytest.mark.slow
DOT = {
    "avx512vnni": r"vpdpbusd\s.*zmm",
    "avx512": r"vpmaddubsw\s.*zmm",
    "avxvnni": r"vpdpbusd\s.*ymm",
    "avx2": r"vpmaddubsw\s.*ymm",
    "neon-sdot": r"sdot\s.*4b\[",
    "neon": r"sm(ull|lal)\s",
    "portable": r"pmaddwd\s",
}
VECTOR_SPILL = re.compile(r"\b([xyz]mm\d+|q\d+)\b.*-byte (Folded )?Spill")


def listings(path, *crowding):
    command = [sys.executable, Path(__file__).with_name("assembly.py"), path, *crowding]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    if "No available targets" in result.stderr:
        pytest.skip("this llvmlite was built without that target")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def innermost(listing):
    """The bodies of the loops over rows."""
    return "".join(re.findall(r"Inner Loop Header: Depth=3\n(.*?)(?=^\.LBB|^\S+ %bb\.)", listing, re.S | re.M))


def assert_no_spill(listing):
    """A constant may go to the stack before the loops, and be read from there once for each block."""
    assert not VECTOR_SPILL.search(listing[listing.index("Loop Header") :]), "a loop spills a vector"
    assert not re.search("Spill|Reload", innermost(listing)), "the loop over rows spills"


@pytest.mark.parametrize("path", LANES)
def test_each_path_has_its_dot_instruction_and_does_not_spill(path):
    found = listings(path)
    for kind in Format:
        listing, loop = found[kind.name], innermost(found[kind.name])
        if kind in ZERO_POINT:
            assert len(re.findall(DOT[path], loop)) >= 8, kind.name
        else:
            assert len(re.findall("mulps" if path == "portable" else "vfmadd|fmla", loop)) >= 32, kind.name
        if path == "portable" and kind in ZERO_POINT:
            # Widened for SSE2, a block alone fills all 16 registers, so the loop reads part of it from the stack.
            assert "Spill" not in loop, kind.name
        else:
            assert_no_spill(listing)
        assert path == "neon-sdot" or "sdot" not in listing


@pytest.mark.parametrize("path", ["avx2", "neon-sdot"])
def test_a_loop_that_needs_too_many_registers_is_caught(path):
    with pytest.raises(AssertionError, match="spills"):
        assert_no_spill(listings(path, "40")["Q8"])
