"""The assembly of `dot.add_band` for any vector path, whatever CPU this is. Run as a script, it prints it as JSON."""

import argparse
import json
import re
import subprocess
import sys
from dataclasses import dataclass

from llvmlite import binding, ir

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
TARGETS = {
    "avx512vnni": (X86, "icelake-server"),
    "avx512": (X86, "skylake-avx512"),
    "avxvnni": (X86, "alderlake"),
    "avx2": (X86, "haswell"),
    "neon-sdot": (ARM, "generic"),  # the hard case: LLVM does not know of dotprod
    "neon": (ARM, "cortex-a72"),
    "portable": (X86, "x86-64"),
    "portable-arm": (ARM, "generic"),
}
BLOCK_LOOP, ROW_LOOP = 1, 3  # how deep each is nested


@dataclass
class BasicBlock:
    label: str
    depth: int
    instructions: list[str]

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line in self.instructions)

    @property
    def sums(self):
        """How many pairs of a row and a strip it finishes, since each integer sum is turned into floats once."""
        return self.count("scvtf|cvtdq2ps")


def basic_blocks(listing):
    blocks = []
    for text in re.split(r"^(?=\.LBB|\S+ %bb\.)", listing, flags=re.M)[1:]:
        depth = re.search(r"(?:Loop Header:|in Loop: \S+) Depth=(\d)", text)
        instructions = re.findall(r"^\t([a-z{].*)", text, re.M)
        blocks.append(BasicBlock(text.partition(":")[0], int(depth[1]) if depth else 0, instructions))
    return blocks


def listings(target, *options):
    """By weight format. It takes a new process, because the kernels read their path once."""
    command = [sys.executable, "-P", __file__, target, *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return json.loads(result.stdout)


def compile_for(target, kernels_folder, rows_at_once):
    import qtts.kernels

    if kernels_folder:
        qtts.kernels.__path__ = [kernels_folder]
    from qtts.kernels import cpu

    path, (triple, model) = target.removesuffix("-arm"), TARGETS[target]
    native = path != "portable"
    cpu.PATH, cpu.IS_ARM = cpu.KernelPath(path, cpu.LANES[path], native, native), triple == ARM
    from qtts.kernels import dot

    if rows_at_once:
        dot.sum_for(dot.Format.Q8).rows_at_once = lambda kind: rows_at_once
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple(triple).create_target_machine(model, opt=3)
    machine.set_asm_verbosity(True)
    found = {}
    for kind in dot.Format:
        module = ir.Module()
        module.triple, module.data_layout = triple, str(machine.target_data)
        dot.define_band(module, kind).linkage = "external"
        parsed = binding.parse_assembly(str(module))
        passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=3))
        passes.getModulePassManager().run(parsed, passes)
        found[kind.name] = machine.emit_assembly(parsed)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--kernels", help="the kernels folder of another checkout")
    parser.add_argument("--rows-at-once", type=int, help="for Q8, in place of the path's own number")
    arguments = parser.parse_args()
    print(json.dumps(compile_for(arguments.target, arguments.kernels, arguments.rows_at_once)))
