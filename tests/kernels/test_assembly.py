"""The inner loop of a product, as compiled for each path, whatever CPU runs the tests."""

import pytest

from qtts.kernels.cpu import LANES
from qtts.kernels.tiles import ZERO_POINT, Format
from support.assembly import ROW_LOOP, TARGETS, basic_blocks, listings
from support.instructions import one_block

pytestmark = pytest.mark.slow
DOT = {
    "avx512vnni": r"vpdpbusd\s.*zmm",
    "avx512": r"vpmaddubsw\s.*zmm",
    "avxvnni": r"vpdpbusd\s.*ymm",
    "avx2": r"vpmaddubsw\s.*ymm",
    "neon-sdot": r"sdot\s.*4b\[",
    "neon": r"sm(ull|lal)\s",
    "portable": r"pmaddwd\s",
    "portable-arm": r"sm(ull|lal)\s",
}
Q8_DOT = DOT | {"avx512": r"vpmaddwd\s.*zmm", "avx2": r"vpmaddwd\s.*ymm"}
DOTS_PER_SUM = {Format.Q6: 2}  # it turns each half of a block into floats, and the half's scales too
VECTOR_SPILL = r"\b([xyz]mm|[qd])\d+\b.*-byte (Folded )?Spill"


def compiled(target, *options):
    try:
        found = listings(target, *options)
    except RuntimeError as error:
        if "No available targets" in str(error):
            pytest.skip("this llvmlite was built without that target")
        raise
    return {Format[name]: basic_blocks(listing) for name, listing in found.items()}


def assert_no_spill(blocks):
    """Before the loops, anything may go to the stack. Outside the loop over rows, an address may."""
    for block in blocks:
        assert not (block.depth and block.count(VECTOR_SPILL)), "a loop spills a vector"
        assert not (block.depth == ROW_LOOP and block.count("Spill|Reload")), "the loop over rows spills"


def test_every_path_is_compiled():
    assert set(LANES) <= set(TARGETS)


@pytest.mark.parametrize("target", TARGETS)
def test_each_path_has_its_dot_instruction_and_does_not_spill(target):
    for kind, blocks in compiled(target).items():
        loops = [block for block in blocks if block.depth == ROW_LOOP]
        if kind in ZERO_POINT:
            assert sum(block.sums for block in loops), kind.name
            dot = (Q8_DOT if kind == Format.Q8 else DOT)[target]
            for block in blocks:  # the rows that are left over too
                assert block.count(dot) >= DOTS_PER_SUM.get(kind, 8) * block.sums, kind.name
        else:
            multiply = "mulps|fmul" if target.startswith("portable") else "vfmadd|fmla"
            assert sum(block.count(multiply) for block in loops) >= 32, kind.name
        assert_no_spill(blocks)
        assert target == "neon-sdot" or not any(block.count("sdot") for block in blocks)


@pytest.mark.parametrize("rows", [1, 16])
def test_the_counted_instructions_have_one_sdot_for_each_group_of_columns(rows):
    instructions, sums = one_block(compiled("neon-sdot")[Format.Q8], rows)
    assert sums == 4 * rows
    assert sum(line.startswith("sdot") for line in instructions) == 8 * sums


@pytest.mark.parametrize("target", ["avx2", "neon-sdot"])
def test_a_loop_that_needs_too_many_registers_is_caught(target):
    with pytest.raises(AssertionError, match="spills"):
        assert_no_spill(compiled(target, "--rows-at-once", "16")[Format.Q8])
