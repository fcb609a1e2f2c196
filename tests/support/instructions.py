"""Count the instructions that a product runs for one block of 32 columns, for each row and strip."""

import argparse
import heapq
import re
import subprocess

from qtts.terminal import print_table
from support.assembly import BLOCK_LOOP, basic_blocks, listings

# llvm-mca takes a Cortex-A76 for the far older A57, so its server twin, the Neoverse N1, stands in for it.
CORES = (
    ("neon-sdot", "aarch64", "neoverse-n1"),
    ("neon", "aarch64", "cortex-a72"),
    ("avx512vnni", "x86_64", "icelake-server"),
    ("avx512vnni", "x86_64", "znver4"),
)
ITERATIONS = 50


def successors(blocks, index):
    named = re.findall(r"\.LBB\w+", " ".join(blocks[index].instructions))
    jumps = [at for at, block in enumerate(blocks) if block.label in named]
    leaves = re.match(r"(b|jmp|retq?)(\s|$)", "".join(blocks[index].instructions[-1:]))
    return jumps if leaves else [*jumps, index + 1]


def shortest_round(blocks, start):
    """The basic blocks from `start`, through the loop over blocks of columns, and back."""
    queue, seen = [(0, False, [start])], set()
    while True:
        length, went_out, route = heapq.heappop(queue)
        if went_out and route[-1] == start:
            return route[:-1]
        if (went_out, route[-1]) in seen:
            continue
        seen.add((went_out, route[-1]))
        for index in successors(blocks, route[-1]):
            block = blocks[index]
            if block.depth:
                step = length + len(block.instructions), went_out or block.depth == BLOCK_LOOP, [*route, index]
                heapq.heappush(queue, step)


def one_block(blocks, rows):
    """What runs for one block of one tile, and the pairs of a row and a strip in it. `rows` is 1, or fills the loop."""
    smallest = min((block for block in blocks if block.sums), key=lambda block: block.sums)
    body = smallest if rows == 1 else max(blocks, key=lambda block: block.sums)
    sums = rows * smallest.sums
    around = [line for index in shortest_round(blocks, blocks.index(body))[1:] for line in blocks[index].instructions]
    return body.instructions * (sums // body.sums) + around, sums


def estimated_cycles(mca, triple, core, instructions):
    command = [mca, f"-mtriple={triple}", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(command, input="\n".join(instructions), stdout=subprocess.PIPE, text=True, check=True)
    return int(re.search(r"Total Cycles:\s+(\d+)", report.stdout)[1]) / ITERATIONS


def table(kernels_folder, mca):
    cases = [(kind, rows) for kind in ("Q8", "Q4") for rows in (1, 16)]
    lines = [["Instructions (estimated cycles)", *(f"{kind}, batch of {rows}" for kind, rows in cases)]]
    for path, triple, core in CORES:
        found = listings(path, *(["--kernels", kernels_folder] if kernels_folder else []))
        cells = []
        for kind, rows in cases:
            instructions, sums = one_block(basic_blocks(found[kind]), rows)
            cycles = f" ({estimated_cycles(mca, triple, core, instructions) / sums:.1f})" if mca else ""
            cells.append(f"{len(instructions) / sums:.1f}{cycles}")
        lines.append([f"{path} on {core}", *cells])
    return lines


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", help="the kernels folder of another checkout")
    parser.add_argument("--mca", help="an llvm-mca, of version 19 or later, to estimate cycles too")
    arguments = parser.parse_args()
    print_table(table(arguments.kernels, arguments.mca))
